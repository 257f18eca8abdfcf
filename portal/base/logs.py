"""One JSON object a line on standard error, with no secrets, arguments or results."""

import json
import logging
import sys
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from portal.base.ids import rfc3339
from portal.base.settings import settings

log = logging.getLogger(__name__)

OURS = ("portal", "worker")
# How gunicorn begins the lines that go on to quote a request's URL or one of its headers.
_QUOTING = ("Invalid request", "Error handling request")
_context: ContextVar[dict[str, str] | None] = ContextVar("log_context", default=None)


@contextmanager
def context(**ids: str) -> Iterator[None]:
    """Add these ids to every line that this thread logs meanwhile."""
    token = _context.set((_context.get() or {}) | ids)
    try:
        yield
    finally:
        _context.reset(token)


def note(**ids: str) -> None:
    """Add ids to the context that is open, if there is one, until it closes."""
    if (current := _context.get()) is not None:
        current.update(ids)


def event(logger: logging.Logger, level: int, message: str, **fields: object) -> None:
    """A line with fields of its own. It is on the path of every call, so it finds no caller."""
    if logger.isEnabledFor(level):
        record = logging.LogRecord(logger.name, level, "", 0, message, (), None)
        record.fields = fields
        logger.handle(record)


def _message(record: logging.LogRecord) -> str:
    source = record.name.partition(".")[0]
    if source in OURS:
        return record.getMessage()
    if source == "gunicorn":
        said = record.getMessage()
        return next((f"{start}." for start in _QUOTING if said.startswith(start)), said)
    # What a library fills in may be a URL or a query's parameters.
    return str(record.msg)


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line: dict[str, object] = {
            "time": rfc3339(record.created),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": _message(record),
            "pid": record.process,
            **(_context.get() or {}),
        }
        for name, value in getattr(record, "fields", {}).items():
            if value is not None:
                line[name] = value
        if record.exc_info and record.exc_info[0]:
            # An exception's own text may quote a header or a row, so only its place is kept.
            frames = traceback.extract_tb(record.exc_info[2])
            line["exception"] = record.exc_info[0].__name__
            line["stack"] = [f"{frame.filename}:{frame.lineno} {frame.name}" for frame in frames]
        return json.dumps(line)


def _log_uncaught(*raised: Any) -> None:
    log.critical("Nothing caught an exception.", exc_info=raised[:3])


def setup() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter())
    # Libraries stay at ERROR: below it they log URLs, tokens and query parameters.
    logging.basicConfig(level=logging.ERROR, handlers=[handler], force=True)
    logging.captureWarnings(True)
    for ours in OURS:
        logging.getLogger(ours).setLevel(settings().log_level.upper())
    sys.excepthook = _log_uncaught
    threading.excepthook = lambda raised: _log_uncaught(*raised)
