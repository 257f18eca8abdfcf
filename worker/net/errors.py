"""Errors from talking to a remote server. Each message tells the user what to do next."""

import re
import ssl
from http import HTTPStatus
from urllib.parse import urljoin, urlsplit

from portal.logic.connections.url_keys import without_keys

_CERTIFICATE_ALERT = re.compile("ALERT_.*(CERTIFICATE|UNKNOWN_CA)")


class RemoteError(Exception):
    """A failed request to a remote server.

    `maybe_ran` is true when a tool call may have reached the server and the server did not
    definitely refuse it. Such a call must not be sent again.
    """

    def __init__(self, code: str, message: str, maybe_ran: bool = False) -> None:
        super().__init__(message)
        self.code = code
        self.message = message
        self.maybe_ran = maybe_ran


def unreachable(host: str, port: int, cause: OSError) -> RemoteError:
    reason = cause.strerror or "no response"
    return RemoteError(
        "unreachable",
        f"Could not connect to {host} on port {port} ({reason}). "
        "Check the URL and that the server is running, then try again.",
    )


def certificate_refusal(error: BaseException | None) -> RemoteError | None:
    """The error to raise if the server ended the TLS handshake over our certificate.

    In TLS 1.3 this shows only at the first read.
    """
    while error is not None and not isinstance(error, ssl.SSLError):
        error = error.__cause__ or error.__context__
    if not _CERTIFICATE_ALERT.search(getattr(error, "reason", None) or ""):
        return None
    return RemoteError(
        "tls_error",
        "The server wants a client certificate that it trusts. "
        "An administrator can set clientCertificate on a shared connection.",
    )


def tls_failure(host: str, cause: OSError) -> RemoteError:
    if isinstance(cause, ssl.SSLCertVerificationError):
        return RemoteError(
            "tls_error",
            f"The certificate of {host} was refused: {cause.verify_message.rstrip('.')}. Check "
            "the URL. The host can trust a private authority with MCP_PORTAL_CA_BUNDLE.",
        )
    return certificate_refusal(cause) or RemoteError(
        "tls_error",
        f"No secure connection to {host} could be agreed. "
        "Check that the server speaks HTTPS (TLS 1.2 or newer) on this port.",
    )


def answer_lost() -> RemoteError:
    return RemoteError(
        "answer_lost",
        "The connection ended before the server had answered. Check the server's state.",
    )


def redirected(url: str, location: str) -> RemoteError:
    try:
        target = urlsplit(urljoin(url, location))
    except ValueError:
        target = urlsplit("")
    if not location or target.scheme not in ("http", "https"):
        return RemoteError("redirect", "The server redirects to no usable address. Check the URL.")
    # Behind a proxy, a server often redirects to its own http: address by mistake.
    scheme = "https" if urlsplit(url).scheme == "https" else target.scheme
    # Leave out the query and the user info, which may contain an API key.
    safe_url = without_keys(f"{scheme}://{target.netloc.rpartition('@')[2]}{target.path}"[:500])
    query = " (its query is not shown)" if target.query else ""
    return RemoteError(
        "redirect",
        f"The server redirects to {safe_url}{query} and redirects are never followed. "
        "If you trust that address, use it as the URL.",
    )


def proxy_unreachable(reason: str) -> RemoteError:
    return RemoteError(
        "unreachable",
        f"The portal's proxy could not be used ({reason}). Ask the host to check MCP_PORTAL_PROXY.",
    )


def proxy_refused(status: int) -> RemoteError:
    # Some proxies answer a wrong password with 401.
    if status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.PROXY_AUTHENTICATION_REQUIRED):
        return proxy_unreachable("it wants a valid user name and password")
    return RemoteError(
        "unreachable",
        f"The portal's proxy did not connect to the server (HTTP {status}). "
        "Check the URL, or ask the host whether the proxy allows it.",
    )
