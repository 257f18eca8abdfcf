"""What a request's socket shows about its client. WSGI has no way to ask."""

import select
import socket
from contextlib import suppress
from wsgiref.types import WSGIEnvironment

MAX_UNSENT_BYTES = 16_384
# Python lacks the name if it was built for old versions of Linux, as conda's is.
_TCP_NOTSENT_LOWAT = getattr(socket, "TCP_NOTSENT_LOWAT", 25)


def _socket_of(environ: WSGIEnvironment) -> socket.socket | None:
    return environ.get("gunicorn.socket") or environ.get("werkzeug.socket")


def has_disconnected(environ: WSGIEnvironment) -> bool:
    if (connection := _socket_of(environ)) is None:
        return False
    try:
        poller = select.poll()
        poller.register(connection, select.POLLIN)
        return bool(poller.poll(0)) and not connection.recv(1, socket.MSG_PEEK)
    except (OSError, ValueError):
        return True


def write_as_client_reads(environ: WSGIEnvironment) -> None:
    """Make a write fail if the client hangs up part-way. The kernel would buffer megabytes."""
    if connection := _socket_of(environ):
        with suppress(OSError):  # already closed, or not TCP
            connection.setsockopt(socket.IPPROTO_TCP, _TCP_NOTSENT_LOWAT, MAX_UNSENT_BYTES)
