"""Importing personal connections from another tool's configuration file, and exporting them."""

from contextlib import suppress
from dataclasses import dataclass, field

from portal.access.actor import Actor
from portal.access.connections.lookup import access_personal, visible_connections
from portal.access.connections.secret_headers import (
    saved_headers,
    secret_headers_view,
)
from portal.access.secrets import client_secret_location, read_if_decryptable, token_location
from portal.actions.connections import connection_store, user_connections
from portal.actions.connections.personal_connections import (
    add_connection,
    check_connection,
    update_connection,
)
from portal.actions.connections.user_connections import IMPORTED_DISABLED, set_status
from portal.base.database import transaction
from portal.base.errors import Conflict, Invalid
from portal.base.jsontext import JsonObject
from portal.logic.connections.config_import.entry import Entry
from portal.logic.connections.config_import.file import read_entries
from portal.logic.connections.config_import.updates import masked, match_earlier, merged
from portal.logic.connections.config_parser import read_config
from portal.logic.connections.custom_headers import MAX_HEADERS, header_problems, names_in_use
from portal.logic.connections.document import GivenSecrets, normalize, split_secrets
from portal.logic.connections.spec import ConnectionSpec
from portal.logic.connections.states import ConnectionStatus
from portal.logic.connections.url_keys import endpoint_with_keys, without_keys
from portal.models.connections import Connection, UserConnection

OUTCOMES = ("imported", "updated", "skipped")
_UNCHANGED = "You already have this connection."


@dataclass
class Row:
    """What becomes of one entry. It holds no secret."""

    name: str
    outcome: str
    #: The warnings, or the reason for skipping it.
    notes: list[str]
    id: str = ""
    endpoint: str = ""
    #: The names of the settings that an update changes.
    changed: list[str] = field(default_factory=list)


class _RollBack(Exception):
    """Ends a preview's transaction."""


def read_file(actor: Actor, data: bytes) -> tuple[list[Entry], list[str]]:
    """The entries, and the warnings about the whole file. Call it outside a transaction.

    A refusal may ask the host's hook which shared connection to name.
    """
    entries, warnings = read_entries(read_config(data))
    for entry in entries:
        try:
            if not entry.skipped:
                check_connection(actor, entry.document)
        except (Invalid, Conflict) as refusal:
            entry.skipped = refusal.message
    return entries, warnings


def import_entries(actor: Actor, entries: list[Entry]) -> list[Row]:
    """Add each valid entry, or update the connection that an earlier import made of it."""
    with transaction():
        connection_store.lock_ids(actor.tenant.id)
        present = [each.connection for each in visible_connections(actor)]
        matches = match_earlier(
            entries, {each.slug: each.imported for each in present if each.imported}
        )
        seen = {(each.spec.name, each.spec.endpoint) for each in present}
        seen |= {(name, without_keys(url)) for name, url in seen}
        rows = []
        for position, entry in enumerate(entries):
            try:
                if entry.skipped:
                    raise Invalid(entry.skipped)
                identity = entry.name, entry.document["endpoint"]
                if position not in matches and identity in seen:
                    raise Conflict(_UNCHANGED)
                with transaction():
                    rows.append(_import_entry(actor, entry, matches.get(position)))
                seen.add(identity)
            except (Invalid, Conflict) as refusal:
                rows.append(Row(entry.name, "skipped", [refusal.message]))
    return rows


def preview_entries(actor: Actor, entries: list[Entry]) -> list[Row]:
    with suppress(_RollBack), transaction():
        rows = import_entries(actor, entries)
        raise _RollBack
    return rows


def _import_entry(actor: Actor, entry: Entry, slug: str | None) -> Row:
    body = {"displayName": entry.name} | entry.document
    if slug or isinstance(body["id"], str):
        body["id"] = slug or connection_store.free_slug(actor.tenant.id, actor.user.id, body["id"])
    fields, secrets = split_secrets(body)
    document = normalize(fields, shared=False)
    document.pop("revision", None)
    names = [*(secrets.headers or ()), *entry.missing_headers]
    taken = names_in_use(document, "headers") + list(secrets.headers or ())
    if problem := next(header_problems(dict.fromkeys(entry.missing_headers, ""), taken), None):
        raise Invalid(problem)
    if len(names) > MAX_HEADERS:
        raise Invalid(f"It has more than {MAX_HEADERS} secret headers.")
    record = {
        "name": entry.name,
        "document": masked(document),
        "headers": names,
        "reasons": entry.reasons,
    }
    if slug:
        old = access_personal(actor, slug)
        earlier, before = old.connection.imported, _settings_of(old)
        saved = _update(actor, old.connection, document, secrets, entry.missing_headers)
    else:
        earlier, before, saved = {}, {}, add_connection(actor, body)
    _store_record(saved.connection, record, entry.missing_headers)
    _switch(actor, saved, entry.reasons, earlier.get("reasons", []))
    after = _settings_of(access_personal(actor, document["id"]))
    changed = sorted(key for key in before | after if before.get(key) != after.get(key))
    if not changed:
        raise Conflict(_UNCHANGED)
    endpoint = saved.spec.masked_document["endpoint"]
    if slug:
        return Row(entry.name, "updated", entry.warnings, slug, endpoint, changed)
    return Row(entry.name, "imported", entry.warnings, document["id"], endpoint)


def _settings_of(user_connection: UserConnection) -> JsonObject:
    """With the secrets, so only for comparing."""
    connection = user_connection.connection
    return connection.spec.document | {
        "bearerToken": read_if_decryptable(token_location(user_connection)),
        "oauthClientSecret": read_if_decryptable(client_secret_location(connection)),
        "secretHeaders": [saved_headers(connection), set(connection.secret_header_names)],
        "disabled": user_connection.status == ConnectionStatus.DISABLED,
    }


def _update(
    actor: Actor,
    connection: Connection,
    given: JsonObject,
    secrets: GivenSecrets,
    missing: list[str],
) -> UserConnection:
    """A saved secret stays with its endpoint, and the file's go only where the file sends them."""
    earlier, current = connection.imported, connection.spec.document
    body = merged(earlier["document"], current, given) | {"revision": connection.revision}
    if ConnectionSpec(body).identity != ConnectionSpec(given).identity:
        secrets, missing = GivenSecrets(None, None, None), []
        earlier["headers"] = []
    headers = {}
    if endpoint_with_keys(body, current) == current["endpoint"]:
        replaced = {
            name.lower()
            for name in (
                *earlier["headers"],
                *(secrets.headers or ()),
                *names_in_use(body, "headers"),
            )
        }
        replaced -= {name.lower() for name in missing}
        # A blank value keeps the saved one.
        headers = {name: "" for name in saved_headers(connection) if name.lower() not in replaced}
    body["secretHeaders"] = headers | (secrets.headers or {})
    body |= {"bearerToken": secrets.token, "oauthClientSecret": secrets.client_secret}
    return update_connection(actor, connection.slug, body)


def _store_record(connection: Connection, record: JsonObject, missing: list[str]) -> None:
    """Also save the names of the headers that still lack a value, for the settings to ask for."""
    names = connection.secret_header_names
    have = {name.lower() for name in (*names, *names_in_use(connection.spec.document, "headers"))}
    connection.secret_header_names = names + [name for name in missing if name.lower() not in have]
    connection.imported = record
    connection.save(only=[Connection.secret_header_names, Connection.imported])


def _switch(actor: Actor, saved: UserConnection, reasons: list[str], earlier: list[str]) -> None:
    """The user's own choice stands until the file has a new reason, or leaves a value out."""
    if user_connections.what_is_lacking(saved.connection) or set(reasons) - set(earlier):
        user_connections.disable(actor, saved.spec.slug)
        message = " ".join(f"It was imported disabled, because {each}" for each in reasons[:5])
        set_status(
            saved, ConnectionStatus.DISABLED, error_code=IMPORTED_DISABLED, error_message=message
        )
    elif not reasons and saved.error_code == IMPORTED_DISABLED:
        set_status(saved, ConnectionStatus.DISCONNECTED, enabling=True)
        user_connections.audit_use(actor, saved, "connection.enabled")


def export_connections(actor: Actor) -> JsonObject:
    servers = []
    for each in visible_connections(actor):
        if not each.connection.shared:
            disabled = {"disabled": True} if each.status == ConnectionStatus.DISABLED else {}
            entry = each.spec.masked_document | secret_headers_view(each.connection)
            servers.append(entry | disabled)
    return {"servers": servers}
