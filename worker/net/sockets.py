"""Sockets that connect only to allowed addresses and respect their request's deadline."""

import http.client
import os
import socket
import ssl
import tempfile
import threading
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from requests.utils import DEFAULT_CA_BUNDLE_PATH

from portal.base.database import release
from portal.base.settings.proxy import Proxy
from portal.logic.network import NetworkPolicy, literal_address
from worker.net import errors
from worker.net.errors import RemoteError
from worker.net.transfer import IDLE_SECONDS, ByteLimit, Deadline, Transfer

# An address that drops packets, as IPv6 ones often do, must leave time to try the next one.
CONNECT_SECONDS_PER_ADDRESS = 3.0
# Behind a proxy, the local resolver may never answer for outside names.
LOOKUP_SECONDS_WITH_PROXY = 2.0
MAX_PROXY_REPLY_BYTES = 16 * 1024


class Origin(NamedTuple):
    scheme: str
    host: str
    port: int
    #: None if there is none, or if it is bypassed for this host.
    proxy: Proxy | None

    @property
    def forwarding_proxy(self) -> Proxy | None:
        """The proxy that is sent each request itself, as it is for plain HTTP."""
        return self.proxy if self.scheme == "http" else None


class BoundedSocket(socket.socket):
    """A socket that enforces its transfer's deadline, byte limit and cancellation.

    A socket timeout applies to each read or write, so it is set to the remaining time before each.
    """

    transfer: Transfer | None = None

    def set_transfer(self, transfer: Transfer | None) -> None:
        if self.transfer and self.transfer.cancellation:
            self.transfer.cancellation.detach(self)
        self.transfer = transfer
        if transfer and transfer.cancellation:
            transfer.cancellation.attach(self)

    def recv_into(self, *args: Any, **kwargs: Any) -> int:
        assert self.transfer
        while True:
            if while_waiting := self.transfer.while_waiting:
                while_waiting()
            release()  # the caller may have made a query since the last read
            seconds = self.transfer.check()
            self.settimeout(min(seconds, IDLE_SECONDS) if while_waiting else seconds)
            try:
                size = super().recv_into(*args, **kwargs)
                break
            except TimeoutError as error:
                # With an errno, it is the connection that timed out and not this read.
                if error.errno or not while_waiting:
                    raise
        if not size:
            self.transfer.check()  # a cancellation looks like the end of the stream
        self.transfer.byte_limit.consume_raw(size)
        return size

    def write_all(self, data: bytes) -> None:
        assert self.transfer
        unsent = memoryview(data)
        while unsent:
            self.settimeout(self.transfer.check())
            self.transfer.sent = True
            unsent = unsent[self.send(unsent) :]

    def _real_close(self) -> None:
        # Overriding `close` would be too early: http.client keeps reading a response after it.
        self.set_transfer(None)
        super()._real_close()  # type: ignore[misc]


class BoundedTlsSocket(BoundedSocket, ssl.SSLSocket):
    pass


def tls_context(ca_bundle: Path | str | None) -> ssl.SSLContext:
    """Trusts the public certificate authorities, and those in `ca_bundle` as well."""
    context = ssl.create_default_context(cafile=DEFAULT_CA_BUNDLE_PATH)
    if ca_bundle:
        context.load_verify_locations(ca_bundle)
    return context


def _load_certificate(context: ssl.SSLContext, pem: str) -> None:
    # `ssl` reads keys only from files. Where the system allows it, this one is only in memory.
    in_memory = hasattr(os, "memfd_create")
    with (
        os.fdopen(os.memfd_create("certificate"), "wb")
        if in_memory
        else tempfile.NamedTemporaryFile()
    ) as file:
        file.write(pem.encode())
        file.flush()
        try:
            context.load_cert_chain(f"/proc/self/fd/{file.fileno()}" if in_memory else file.name)
        except ssl.SSLError as error:
            message = f"The client certificate cannot be used ({error.reason}). Replace it."
            raise RemoteError("client_certificate", message) from None


class Resolver:
    """DNS lookups with a deadline.

    `getaddrinfo` takes no timeout, so it runs on a thread. Concurrent lookups of a name share one.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._pending: dict[str, Future[list[str]]] = {}

    def addresses(self, host: str, deadline: Deadline) -> list[str]:
        if literal_address(host) is not None:
            return [host]
        with self._lock:
            if (lookup := self._pending.get(host)) is None:
                lookup = Future()
                threading.Thread(target=self._look_up, args=(host, lookup), daemon=True).start()
                self._pending[host] = lookup
        try:
            found = lookup.result(deadline.check())
        except TimeoutError:
            raise RemoteError(
                "timeout", f"Looking up {host} took too long. Check the name, then try again."
            ) from None
        if not found:
            raise RemoteError("unreachable", f"The name {host} was not found. Check the URL.")
        return found

    def _look_up(self, host: str, lookup: Future[list[str]]) -> None:
        try:
            records = socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)
        except (OSError, UnicodeError):
            records = []
        with self._lock:
            del self._pending[host]
        lookup.set_result(list(dict.fromkeys(str(record[4][0]) for record in records)))


class SocketFactory:
    """Opens TCP and TLS sockets to addresses that the network policy allows."""

    def __init__(self, policy: NetworkPolicy, ca_bundle: Path | None, pem: str | None) -> None:
        self._policy = policy
        self._resolver = Resolver()
        self._tls = tls_context(ca_bundle)
        self._tls.set_alpn_protocols(["http/1.1"])
        self._tls.sslsocket_class = BoundedTlsSocket
        if pem:
            _load_certificate(self._tls, pem)

    def connect(self, origin: Origin, transfer: Transfer) -> BoundedSocket:
        if origin.proxy:
            sock = self._connect_through(origin.proxy, origin, transfer)
        else:
            sock = self._connect_directly(origin, transfer)
        if origin.scheme == "http":
            return sock
        with sock:  # wrapping takes the descriptor over, so this closes it only on failure
            sock.settimeout(transfer.check())  # covers the whole handshake, not each read
            try:
                wrapped = self._tls.wrap_socket(sock, server_hostname=origin.host.rstrip("."))
            except TimeoutError:
                raise transfer.deadline.error() from None
            except OSError as error:
                raise errors.tls_failure(origin.host, error) from None
        assert isinstance(wrapped, BoundedTlsSocket)
        return wrapped

    def _allowed(self, found: list[str], origin: Origin, need_all: bool = False) -> list[str]:
        """The addresses that the policy allows. Raises if there are too few."""
        refusals = {
            each: refusal
            for each in found
            if (refusal := self._policy.address_refusal(each, origin.port, origin.host))
        }
        allowed = [address for address in found if address not in refusals]
        if refusals and (need_all or not allowed):
            raise RemoteError("network_policy", next(iter(refusals.values())))
        return allowed

    def _connect_directly(self, origin: Origin, transfer: Transfer) -> BoundedSocket:
        """Connects to the address that was checked. One lookup only, to prevent DNS rebinding."""
        allowed = self._allowed(self._resolver.addresses(origin.host, transfer.deadline), origin)
        try:
            return _open_first(allowed, origin.port, transfer)
        except OSError as error:
            raise errors.unreachable(origin.host, origin.port, error) from None

    def _connect_through(self, proxy: Proxy, origin: Origin, transfer: Transfer) -> BoundedSocket:
        """A tunnel for TLS. For plain HTTP, a socket on which to send the proxy whole URLs."""
        target = self._proxy_target(origin, transfer)
        try:
            # The host chose the proxy, so the policy does not judge its address.
            addresses = self._resolver.addresses(proxy.host, transfer.deadline)
            sock = _open_first(addresses, proxy.port, transfer)
        except (OSError, RemoteError):
            transfer.check()
            raise errors.proxy_unreachable("no connection to it") from None
        if not origin.forwarding_proxy:
            try:
                limit = ByteLimit(MAX_PROXY_REPLY_BYTES)
                sock.set_transfer(Transfer(transfer.deadline, limit, transfer.cancellation))
                _open_tunnel(sock, proxy, target, origin.port)
            except RemoteError:
                sock.close()
                transfer.check()
                raise
            sock.set_transfer(None)
        return sock

    def _proxy_target(self, origin: Origin, transfer: Transfer) -> str:
        """What to ask the proxy for. It gets the name if possible, since its rules go by names."""
        try:
            deadline = transfer.deadline.within(LOOKUP_SECONDS_WITH_PROXY)
            found = self._resolver.addresses(origin.host, deadline)
        except RemoteError:
            # A proxy that serves listed names must allow internal addresses, so it is no check.
            if self._policy.lists(origin.host, origin.port):
                raise
            return origin.host
        # Given the name, the proxy might choose a refused address. Only a tunnel can avoid that.
        allowed = self._allowed(found, origin, need_all=bool(origin.forwarding_proxy))
        return origin.host if allowed == found else allowed[0]


def _open_first(addresses: list[str], port: int, transfer: Transfer) -> BoundedSocket:
    for address in addresses[:-1]:
        with suppress(OSError):
            return _open_socket(address, port, min(transfer.check(), CONNECT_SECONDS_PER_ADDRESS))
    return _open_socket(addresses[-1], port, transfer.check())


def _open_socket(address: str, port: int, seconds: float) -> BoundedSocket:
    sock = BoundedSocket(socket.AF_INET6 if ":" in address else socket.AF_INET)
    try:
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        sock.settimeout(seconds)
        sock.connect((address, port))
    except OSError:
        sock.close()
        raise
    return sock


def _open_tunnel(sock: socket.socket, proxy: Proxy, host: str, port: int) -> None:
    """`sock` is connected to the proxy, and limits the time and size of what is read from it."""
    target = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
    headers = {"Host": target} | proxy.headers
    lines = [f"CONNECT {target} HTTP/1.1", *map(": ".join, headers.items()), "", ""]
    # The server sends nothing before our TLS greeting, so buffering cannot swallow its bytes.
    with http.client.HTTPResponse(sock, method="CONNECT") as response:
        try:
            sock.sendall("\r\n".join(lines).encode())
            response.begin()
        except (OSError, http.client.HTTPException):
            raise errors.proxy_unreachable("it did not answer CONNECT") from None
        if not 200 <= response.status < 300:
            raise errors.proxy_refused(response.status)
