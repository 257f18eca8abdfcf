"""Reading a connection's `secretHeaders`. A shared connection has one set for all its users."""

from portal.access.secrets import (
    SecretLocation,
    connection_secret_location,
    read_if_decryptable,
    read_secret,
)
from portal.base import jsontext
from portal.base.jsontext import JsonObject
from portal.logic.connections.custom_headers import header_problems, names_in_use
from portal.logic.connections.document import CODE
from portal.logic.connections.spec import ConnectionSpec
from portal.logic.json_schemas import invalid_field
from portal.models.connections import Connection


def secret_headers_location(connection: Connection) -> SecretLocation:
    return connection_secret_location("secret_headers", connection, connection.owner_id)


def secret_headers_view(connection: Connection) -> JsonObject:
    names = connection.secret_header_names
    return {"secretHeaderNames": names} if names else {}


def read_secret_headers(connection: Connection) -> tuple[dict[str, str], str]:
    """The headers and their revision. A connection without any costs no query."""
    stored = connection.secret_header_names and read_secret(secret_headers_location(connection))
    return (jsontext.loads(stored.value), stored.revision) if stored else ({}, "")


def saved_headers(connection: Connection) -> dict[str, str]:
    """Empty if their key is lost, since entering the headers again is the remedy."""
    has_names = connection.secret_header_names
    stored = has_names and read_if_decryptable(secret_headers_location(connection))
    return dict(jsontext.loads(stored or "{}"))


def headers_without_value(connection: Connection) -> list[str]:
    """An import saves the name of a header whose value the file lacks."""
    saved = saved_headers(connection)
    return [name for name in connection.secret_header_names if name not in saved]


def has_same_secret_headers(connection: Connection, headers: dict[str, str]) -> bool:
    same_names = set(connection.secret_header_names) == set(headers)
    return same_names and saved_headers(connection) == headers


def resolve_secret_headers(
    current: Connection | None, document: JsonObject, given: dict[str, str] | None
) -> dict[str, str] | None:
    """The headers to save with `document`, or None to leave the saved ones as they are.

    `given` replaces them all. A blank value in it keeps the one saved under that name, but no value
    follows a connection to another endpoint.
    """
    if current and current.spec.endpoint != document["endpoint"]:
        current = None
    kept = dict.fromkeys(current.secret_header_names if current else (), "")
    keeps_all = kept and given is None
    if current and keeps_all and current.spec.identity != ConnectionSpec(document).identity:
        given = kept  # They are stored under the identity, so they must be stored again.
    taken = names_in_use(document, "headers", "secretHeaderReferences")
    if problem := next(header_problems(kept if given is None else given, taken), None):
        raise invalid_field("secretHeaders", problem, CODE)
    if given is None or all(given.values()):
        return given
    stored = read_secret_headers(current)[0] if current else {}
    saved = {name.lower(): value for name, value in stored.items()}
    filled = {name: value or saved.get(name.lower(), "") for name, value in given.items()}
    if blank := next((name for name, value in filled.items() if not value), None):
        message = f"Enter a value for {blank}. None is saved for this server."
        raise invalid_field("secretHeaders", message, CODE)
    return filled
