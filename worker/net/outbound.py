"""The HTTP client for every address that a user or a remote server chose (SSRF protection)."""

import copy
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from http import HTTPStatus
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from requests import PreparedRequest
from requests.structures import CaseInsensitiveDict
from urllib3.exceptions import HTTPError
from urllib3.util import SKIP_HEADER

from portal.base.database import release
from portal.base.settings.proxy import Proxy
from portal.logic.network import DEFAULT_PORTS, NetworkPolicy
from worker.net import errors
from worker.net.adapter import GuardedAdapter, Request
from worker.net.errors import RemoteError
from worker.net.sockets import Origin, SocketFactory
from worker.net.stream import Stream
from worker.net.transfer import ByteLimit, Deadline, Transfer

DEFAULT_MAX_BYTES = 1024 * 1024

_DEFAULT_HEADERS = {"User-Agent": "mcp-portal", "Accept-Encoding": "gzip, deflate"}
# These control framing and routing, so a connection's settings must not override them.
_RESERVED_HEADERS = {"host", "content-length", "transfer-encoding", "connection", "upgrade"}
_HEADER_NAME = re.compile(r"[!#$%&'*+.^_`|~0-9A-Za-z-]+")
_HEADER_VALUE = re.compile(r"[\t\x20-\x7e\x80-\xff]*")


@dataclass(frozen=True)
class Reply:
    status: int
    headers: Mapping[str, str]  # case-insensitive
    body: bytes


class Outbound:
    """Each process has one, shared by its threads. Every failure raises `RemoteError`."""

    def __init__(
        self, policy: NetworkPolicy, ca_bundle: Path | None = None, proxy: Proxy | None = None
    ) -> None:
        self.policy = policy
        self._proxy = proxy
        self._headers: Mapping[str, str] = {}
        self._adapter = GuardedAdapter(SocketFactory(policy, ca_bundle, None))
        # Each certificate has its own pools, so no other request uses a socket that it opened.
        self._adapter_with = lru_cache(maxsize=256)(
            lambda pem: GuardedAdapter(SocketFactory(policy, ca_bundle, pem))
        )
        self._cached_route = lru_cache(maxsize=4096)(self._route)

    def for_connection(self, headers: Mapping[str, str], certificate: str | None) -> "Outbound":
        """A client that adds these headers, and presents this PEM certificate with its key."""
        if not (headers or certificate):
            return self
        client = copy.copy(self)
        client._headers = headers
        if certificate:
            client._adapter = self._adapter_with(certificate)
        return client

    def open(
        self,
        method: str,
        url: str,
        headers: Mapping[str, str],
        body: bytes | None,
        transfer: Transfer,
    ) -> Stream:
        """Sends one request, without retries, and returns once the response headers arrive."""
        release()
        request = Request()
        request.method, request.body = method, body
        request.origin, request.url = self._cached_route(url)
        request.headers = _request_headers({**self._headers, **headers}, body)
        if proxy := request.origin.forwarding_proxy:
            request.headers.update(proxy.headers)
        try:
            response = self._adapter.send_with_transfer(request, transfer)
        except (HTTPError, OSError) as error:  # the exceptions of `requests` are OSErrors
            transfer.check()
            if refusal := errors.certificate_refusal(error):
                # `transfer.sent` stays set: a server can also ask in the middle of a connection.
                raise refusal from None
            if transfer.sent:
                raise errors.answer_lost() from None
            raise RemoteError("unreachable", "The request could not be sent. Try again.") from None
        if proxy and response.status == HTTPStatus.PROXY_AUTHENTICATION_REQUIRED:
            response.close()
            transfer.sent = False
            raise errors.proxy_refused(response.status)
        return Stream(response, transfer)

    def fetch(
        self,
        method: str,
        url: str,
        *,
        headers: Mapping[str, str] | None = None,
        body: bytes | None = None,
        deadline: Deadline,
        max_bytes: int = DEFAULT_MAX_BYTES,
    ) -> Reply:
        """Reads a whole response of any status, except that a redirect raises `RemoteError`."""
        transfer = Transfer(deadline, ByteLimit(max_bytes))
        with self.open(method, url, headers or {}, body, transfer) as stream:
            if 300 <= stream.status < 400:
                raise errors.redirected(url, stream.headers.get("Location", ""))
            return Reply(stream.status, stream.headers, stream.read())

    def _route(self, url: str) -> tuple[Origin, str]:
        """Where to connect, and the request line's target. Raises if the policy forbids it."""
        if refusal := self.policy.url_refusal(url):
            raise RemoteError("network_policy", refusal)
        request = PreparedRequest()
        try:
            request.prepare_url(url, None)
        except ValueError:
            raise RemoteError("network_policy", "The URL's host name is not valid.") from None
        normalized = str(request.url).partition("#")[0]
        parts = urlsplit(normalized)
        host, port = str(parts.hostname), parts.port or DEFAULT_PORTS[parts.scheme]
        proxy = self._proxy if self._proxy and self._proxy.is_used_for(host, port) else None
        origin = Origin(parts.scheme, host, port, proxy)
        return origin, normalized if origin.forwarding_proxy else request.path_url


def _request_headers(given: Mapping[str, str], body: bytes | None) -> CaseInsensitiveDict[Any]:
    headers = CaseInsensitiveDict(_DEFAULT_HEADERS)
    for name, value in given.items():
        # Checked here because the libraries' own errors quote the value, which may be a secret.
        is_valid = _HEADER_NAME.fullmatch(name) and _HEADER_VALUE.fullmatch(value)
        # urllib3 reads SKIP_HEADER as an instruction, not as a value.
        if not is_valid or value == SKIP_HEADER:
            raise RemoteError(
                "invalid_header",
                "A header holds a character that HTTP does not allow. "
                "If this connection has a token, enter it again.",
            )
        if name.lower() not in _RESERVED_HEADERS:
            headers[name] = value
    if body is not None:
        headers["Content-Length"] = str(len(body))
    return headers
