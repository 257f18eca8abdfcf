"""One JSON object a line on standard error, with no secrets, arguments or results."""

import json
import logging
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from portal.base.ids import rfc3339
from portal.base.settings import settings

_context: ContextVar[dict[str, str] | None] = ContextVar("log_context", default=None)


@contextmanager
def context(**ids: str) -> Iterator[None]:
    """Add these ids to every line that this thread logs meanwhile."""
    token = _context.set((_context.get() or {}) | ids)
    try:
        yield
    finally:
        _context.reset(token)


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line: dict[str, object] = {
            "time": rfc3339(record.created),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
            **(_context.get() or {}),
        }
        if record.exc_info and record.exc_info[0]:
            # An exception's own text may quote a header or a row, so only its place is kept.
            frames = traceback.extract_tb(record.exc_info[2])
            line["exception"] = record.exc_info[0].__name__
            line["stack"] = [f"{frame.filename}:{frame.lineno} {frame.name}" for frame in frames]
        return json.dumps(line)


def setup() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter())
    # Libraries stay at ERROR: below it they log URLs, tokens and query parameters.
    logging.basicConfig(level=logging.ERROR, handlers=[handler], force=True)
    for ours in ("portal", "worker"):
        logging.getLogger(ours).setLevel(settings().log_level.upper())
