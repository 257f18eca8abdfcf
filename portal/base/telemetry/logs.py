"""Logging: one JSON object per line on standard error, with no secrets, arguments or results."""

import json
import logging
import os
import sys
import threading
import time
import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any

from portal.base.ids import rfc3339
from portal.base.settings import settings

log = logging.getLogger(__name__)

_OWN_PACKAGES = ("portal", "worker")
# gunicorn's messages with these prefixes quote a request's URL or headers, so the rest is cut.
_SENSITIVE_PREFIXES = ("Invalid request", "Error handling request")
_STANDARD_ERROR = 2
_context: ContextVar[dict[str, str] | None] = ContextVar("log_context", default=None)


@contextmanager
def context(**ids: str) -> Iterator[None]:
    """Add these ids to every line that this thread logs inside the block."""
    token = _context.set((_context.get() or {}) | ids)
    try:
        yield
    finally:
        _context.reset(token)


def add_to_context(**ids: str) -> None:
    """Add ids to the context that is open, if there is one, until it closes."""
    if (current := _context.get()) is not None:
        current.update(ids)


def _json_line(
    timestamp: float, level: int, logger: str, message: str, fields: Mapping[str, object]
) -> str:
    return json.dumps(
        {
            "time": rfc3339(timestamp),
            "level": logging.getLevelName(level).lower(),
            "logger": logger,
            "message": message,
            "pid": os.getpid(),
            **(_context.get() or {}),
            **{name: value for name, value in fields.items() if value is not None},
        }
    )


def event(logger: logging.Logger, level: int, message: str, **fields: object) -> None:
    """Log a line with fields, for each request or call. It bypasses handlers, which are slow."""
    if logger.isEnabledFor(level):
        line = _json_line(time.time(), level, logger.name, message, fields)
        with suppress(OSError):
            os.write(_STANDARD_ERROR, f"{line}\n".encode())


def _message(record: logging.LogRecord) -> str:
    source = record.name.partition(".")[0]
    if source in _OWN_PACKAGES:
        return record.getMessage()
    if source == "gunicorn":
        message = record.getMessage()
        return next(
            (f"{start}." for start in _SENSITIVE_PREFIXES if message.startswith(start)), message
        )
    # Only the format string: a library's arguments may be a URL or a query's parameters.
    return str(record.msg)


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        fields: dict[str, object] = {}
        if record.exc_info and record.exc_info[0]:
            # An exception's own text may quote a header or a row, so only its type and stack stay.
            frames = traceback.extract_tb(record.exc_info[2])
            fields["exception"] = record.exc_info[0].__name__
            fields["stack"] = [f"{frame.filename}:{frame.lineno} {frame.name}" for frame in frames]
        return _json_line(record.created, record.levelno, record.name, _message(record), fields)


def _log_uncaught(*exc_info: Any) -> None:
    log.critical("Nothing caught an exception.", exc_info=exc_info[:3])


def setup() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter())
    # Libraries stay at ERROR: below it they log URLs, tokens and query parameters.
    logging.basicConfig(level=logging.ERROR, handlers=[handler], force=True)
    logging.captureWarnings(True)
    for package in _OWN_PACKAGES:
        logging.getLogger(package).setLevel(settings().log_level.upper())
    sys.excepthook = _log_uncaught
    threading.excepthook = lambda exc_info: _log_uncaught(*exc_info)
