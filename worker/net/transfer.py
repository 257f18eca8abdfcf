"""The limits of one request: its deadline, its size, and cancellation from another thread."""

import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

from portal.base import waits
from worker.net.errors import RemoteError

IDLE_SECONDS = 0.1


class Deadline:
    """A total time limit. The timeout error names `setting` as the way to raise it."""

    def __init__(self, seconds: float, setting: str | None = None) -> None:
        self.seconds = seconds
        self.setting = setting
        self._end = time.monotonic() + seconds

    def remaining(self) -> float:
        return max(0.0, self._end - time.monotonic())

    def check(self) -> float:
        """Returns the seconds left, or raises. Never zero, which makes a socket non-blocking."""
        if left := self.remaining():
            return left
        raise self.error()

    def extend(self, seconds: float) -> None:
        self._end += seconds

    def within(self, seconds: float) -> "Deadline":
        """A deadline for one step, which ends no later than this one."""
        return self if self.remaining() <= seconds else Deadline(seconds)

    def error(self) -> RemoteError:
        advice = f" The host can allow longer with {self.setting}." if self.setting else ""
        return RemoteError(
            "timeout",
            f"The server did not answer within {round(self.seconds, 1):g} seconds. "
            f"Check that it is working.{advice}",
        )


class ByteLimit:
    """How many decoded bytes may be read, over one response or several."""

    def __init__(self, limit: int, setting: str | None = None, subject: str = "answer") -> None:
        self.limit = limit
        self.left = limit
        # Raw socket bytes have a higher limit, which leaves room for headers and chunk framing.
        # It stops endless data that decodes to nothing, such as trailers.
        self._raw_left = 2 * limit + 256 * 1024
        self._setting = setting
        self._subject = subject

    def consume(self, size: int) -> None:
        self.left -= size
        if self.left < 0:
            raise self.error()

    def consume_raw(self, size: int) -> None:
        self._raw_left -= size
        if self._raw_left < 0:
            raise self.error()

    def error(self) -> RemoteError:
        advice = f" The host can raise {self._setting}." if self._setting else ""
        return RemoteError(
            "too_large",
            f"The server's {self._subject} is larger than the limit of "
            f"{self.limit:,} bytes.{advice}",
        )


class Cancellation:
    """Lets another thread interrupt the request that is using it."""

    def __init__(self) -> None:
        self._cancelled = threading.Event()
        self._lock = threading.Lock()
        self._sockets: set[socket.socket] = set()

    def cancel(self) -> None:
        with self._lock:
            self._cancelled.set()
            for sock in self._sockets:
                # Not `sock.shutdown`: on a TLS socket that would also switch encryption off.
                with suppress(OSError):
                    socket.socket.shutdown(sock, socket.SHUT_RDWR)

    def check(self) -> None:
        if self._cancelled.is_set():
            raise RemoteError("cancelled", "The call was cancelled before the server answered.")

    def sleep(self, seconds: float) -> None:
        waits.wait(self._cancelled, seconds)
        self.check()

    def attach(self, sock: socket.socket) -> None:
        with self._lock:
            self.check()
            self._sockets.add(sock)

    def detach(self, sock: socket.socket) -> None:
        """After this, `cancel` cannot interrupt the next request that reuses the socket."""
        with self._lock:
            self._sockets.discard(sock)


@dataclass(slots=True)
class Transfer:
    """One HTTP request's limits, and whether any of it has been sent."""

    deadline: Deadline
    byte_limit: ByteLimit
    cancellation: Cancellation | None = None
    # Runs once the connection is open, just before the first byte is written.
    before_send: Callable[[], None] | None = None
    # Runs before each read, and again every IDLE_SECONDS for as long as nothing arrives.
    while_waiting: Callable[[], None] | None = None
    # Set before the first write, because no exception says whether anything was written.
    # The caller resets it when the response shows that the server did not process the request.
    sent: bool = field(default=False, init=False)

    def check(self) -> float:
        """Returns the seconds left. Raises if the transfer is cancelled or past its deadline."""
        if self.cancellation:
            self.cancellation.check()
        return self.deadline.check()
