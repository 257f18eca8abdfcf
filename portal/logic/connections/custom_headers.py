"""The rules for a connection's own HTTP headers: `headers` and `secretHeaders`."""

import re
from collections.abc import Iterable, Iterator, Mapping

from portal.base.jsontext import JsonObject

MAX_HEADERS = 32
IDENTITY_HEADER = "X-Portal-Identity"
HEADER_NAME = re.compile("[A-Za-z][A-Za-z0-9_.-]{0,63}")
_OWN_SCHEME = re.compile(r"[A-Za-z][A-Za-z0-9_.+-]* +\S")
_OWNED_BY_TRANSPORT = re.compile(
    r"(?i)host|connection|keep-alive|cookie|te|trailer|upgrade|expect|user-agent|last-event-id"
    rf"|accept|accept-encoding|traceparent|{IDENTITY_HEADER}|(content|transfer|proxy|mcp)-.*"
)


def headers_schema(value: JsonObject) -> JsonObject:
    return {"type": "object", "additionalProperties": value, "maxProperties": MAX_HEADERS}


def is_owned_by_transport(name: str) -> bool:
    # Servers behind CGI or WSGI read an underscore as a hyphen.
    return bool(_OWNED_BY_TRANSPORT.fullmatch(name.replace("_", "-")))


def authorization_value(token: str) -> str:
    """A token that begins with a scheme of its own, such as Basic, is sent as it is."""
    return token if _OWN_SCHEME.match(token) else f"Bearer {token}"


def trimmed(headers: Mapping[str, str | None]) -> dict[str, str]:
    return {name.strip(): (value or "").strip() for name, value in headers.items()}


def names_in_use(document: JsonObject, *keys: str) -> list[str]:
    """The header that carries the credential, and the headers under `keys`."""
    auth = document["auth"]
    credential = [] if auth["mode"] == "anonymous" else [auth.get("header", "Authorization")]
    return [*credential, *(name for key in keys for name in document.get(key, ()))]


def header_problems(headers: Mapping[str, str], taken: Iterable[str]) -> Iterator[str]:
    """No message quotes a value or a malformed name, since either may be a pasted secret."""
    seen = {name.lower() for name in taken}
    for name, value in headers.items():
        if not HEADER_NAME.fullmatch(name):
            yield "A header's name has up to 64 letters, digits and hyphens, as in X-API-Key."
        elif is_owned_by_transport(name):
            yield f"The portal sets {name} itself."
        elif name.lower() in seen:
            yield f"{name} is set twice, by the headers or the authentication settings."
        elif not (value.isascii() and value.isprintable()):
            yield f"The value of {name} must be one line of ASCII characters."
        seen.add(name.lower())
