"""The `requests` adapter: keep-alive connections that enforce the current `Transfer`'s limits."""

import http.client
import threading
import time
from collections import deque
from contextvars import ContextVar
from http import HTTPStatus
from typing import Any, cast

from requests import PreparedRequest
from requests.adapters import HTTPAdapter
from urllib3 import BaseHTTPResponse, HTTPConnectionPool
from urllib3.connection import HTTPConnection

from portal.base.database import release
from portal.logic.network import DEFAULT_PORTS
from worker.net.sockets import BoundedSocket, Origin, SocketFactory
from worker.net.transfer import Transfer

# If a server closes an idle connection just as a request is written, we cannot tell whether it ran.
# So stay below the keep-alive timeout of common servers, which is two seconds or more.
MAX_IDLE_SECONDS = 1.0

# A context variable, because `requests` cannot pass an object down to the connection.
_current_transfer: ContextVar[Transfer] = ContextVar("transfer")


class Request(PreparedRequest):
    """Its `url` is as the request line has it: a path, or the whole URL for a forwarding proxy."""

    origin: Origin


class _FinalResponse(http.client.HTTPResponse):
    def _read_status(self) -> tuple[str, int, str]:
        # The base class skips only 100 Continue. It would treat 102 or 103 as the final response
        # and leave the real one on the connection, where the next request would read it.
        version, status, reason = super()._read_status()  # type: ignore[misc]
        return version, (HTTPStatus.CONTINUE if status < HTTPStatus.OK else status), reason


class _Connection(HTTPConnection):
    response_class = _FinalResponse
    sock: BoundedSocket | None

    def __init__(self, socket_factory: SocketFactory, origin: Origin) -> None:
        super().__init__(origin.host, origin.port)
        self.default_port = DEFAULT_PORTS[origin.scheme]  # type: ignore[misc]
        self.idle_since = 0.0
        self._was_used = False
        self._socket_factory, self._origin = socket_factory, origin
        self._request_parts: list[bytes] = []

    @property
    def stale(self) -> bool:
        return time.monotonic() - self.idle_since > MAX_IDLE_SECONDS

    def send(self, data: Any) -> None:
        """Buffers the data, so that `request` controls when the first byte is written."""
        self._request_parts.append(data)

    def request(self, *args: Any, **kwargs: Any) -> None:
        """Builds the request and connects before `before_send`, so little can fail after it."""
        super().request(*args, **kwargs)
        data, self._request_parts = b"".join(self._request_parts), []
        transfer = _current_transfer.get()
        sock = self._open_socket(transfer)
        if transfer.before_send:
            transfer.check()
            transfer.before_send()
            release()
            sock = self._open_socket(transfer)  # it may have gone stale during the hook
        sock.set_transfer(transfer)
        sock.write_all(data)

    def _open_socket(self, transfer: Transfer) -> BoundedSocket:
        if self.sock and (self.stale or (self._was_used and not self.is_connected)):
            self.sock.close()
            self.sock = None
        if self.sock is None:
            self.sock = self._socket_factory.connect(self._origin, transfer)
            self.idle_since, self._was_used = time.monotonic(), False
        return self.sock

    def mark_idle(self) -> None:
        assert self.sock
        self.sock.set_transfer(None)
        # `is_connected` treats a readable socket as closed. That holds only after the first use,
        # because a new TLS socket is readable when its session tickets arrive.
        self.idle_since, self._was_used = time.monotonic(), True


class _Pool(HTTPConnectionPool):
    """An unbounded pool for one origin. A connection is not reused after MAX_IDLE_SECONDS."""

    def __init__(self, socket_factory: SocketFactory, origin: Origin) -> None:
        super().__init__(origin.host, origin.port)
        self._socket_factory, self._origin = socket_factory, origin
        self._lock = threading.Lock()
        self._idle: deque[_Connection] = deque()

    def _get_conn(self, timeout: float | None = None) -> Any:
        with self._lock:
            if self._idle:
                return self._idle.pop()
        return _Connection(self._socket_factory, self._origin)

    def _put_conn(self, conn: Any) -> None:
        # A proxy that forwards plain HTTP may close after each response, without saying so.
        if conn and self._origin.forwarding_proxy:
            conn.close()
        elif conn and conn.sock:
            conn.mark_idle()
            with self._lock:
                self._idle.append(conn)

    def close_stale(self) -> bool:
        """Returns whether any idle connections remain."""
        with self._lock:
            while self._idle and self._idle[0].stale:
                self._idle.popleft().close()
            return bool(self._idle)


class GuardedAdapter(HTTPAdapter):
    """Used without a `Session`, so it has no redirects, cookies, netrc or HTTPS_PROXY."""

    def __init__(self, socket_factory: SocketFactory) -> None:
        super().__init__(max_retries=0)
        self._socket_factory = socket_factory
        self._lock = threading.Lock()
        self._pools: dict[Origin, _Pool] = {}
        self._next_cleanup = 0.0

    def send_with_transfer(self, request: Request, transfer: Transfer) -> BaseHTTPResponse:
        token = _current_transfer.set(transfer)
        try:
            return cast(BaseHTTPResponse, self.send(request, stream=True))
        finally:
            _current_transfer.reset(token)

    def build_response(self, req: Any, resp: Any) -> Any:
        """urllib3's response is used as it is, which saves copying its headers and cookies."""
        return resp

    def request_url(self, request: Any, proxies: Any) -> str:
        return str(request.url)

    def get_connection_with_tls_context(self, request: Any, *_: Any, **__: Any) -> _Pool:
        with self._lock:
            if time.monotonic() > self._next_cleanup:
                self._pools = {key: pool for key, pool in self._pools.items() if pool.close_stale()}
                self._next_cleanup = time.monotonic() + 5 * MAX_IDLE_SECONDS
            if request.origin not in self._pools:
                self._pools[request.origin] = _Pool(self._socket_factory, request.origin)
            return self._pools[request.origin]

    def cert_verify(self, *_: Any, **__: Any) -> None:
        """Nothing to configure: the socket factory's TLS context always verifies certificates."""
