"""Keeping each selection with the connections that it was made for.

A selection holds names, and its row's `connection_ids` says which connection each stood for. A name
passes to another connection only in `take_over_slug` and `follow_rename`, which correct the
selections in the same commit. Reading a selection therefore needs no further check.
"""

from collections.abc import Iterator
from typing import Any

from portal.base.database import is_postgres, tuples
from portal.base.jsontext import JsonObject
from portal.logic.tools.aliases import names_connection, renamed
from portal.logic.tools.selection import ALL
from portal.models.assistants import Assistant, AuthorizationCode
from portal.models.calls import Conversation
from portal.models.connections import Connection
from portal.models.people import ApiToken

_WITH_SELECTION: tuple[Any, ...] = (Conversation, AuthorizationCode, Assistant, ApiToken)


def connection_ids(
    tenant_id: str, user_id: str, selection: list[str], earlier: JsonObject
) -> JsonObject:
    """The `connection_ids` for a selection that is being saved over one with `earlier` ids.

    An entry whose connection was removed keeps that id. One that names none yet gets null, and
    selects the first connection to have the name.
    """
    kept = {entry: earlier.get(entry) for entry in selection if entry != ALL}
    if kept:
        usable = Connection.owner.is_null() | (Connection.owner == user_id)
        connections = Connection.select(Connection.id, Connection.slug)
        for key, slug in tuples(connections.where(Connection.tenant == tenant_id, usable)):
            kept |= {entry: key for entry in kept if names_connection(slug, entry)}
    return kept


def take_over_slug(connection: Connection) -> None:
    """Call this when a connection gets its slug. Entries made for an earlier holder are dropped."""
    for row, entries, ids in _selections_naming(connection, connection.slug):
        named = {entry for entry in entries if names_connection(connection.slug, entry)}
        awaited = {entry for entry in named if entry in ids and ids[entry] is None}
        outdated = named - awaited
        kept = [entry for entry in entries if entry not in outdated]
        _store(row, kept, ids | dict.fromkeys(awaited, connection.id))


def follow_rename(connection: Connection, old_slug: str) -> None:
    """Give the entries that select a connection its new slug."""
    take_over_slug(connection)
    for row, entries, ids in _selections_naming(connection, old_slug):
        own = (entry for entry in entries if ids.get(entry) == connection.id)
        names = {entry: renamed(entry, old_slug, connection.slug) for entry in own}
        followed = dict.fromkeys(names.get(entry, entry) for entry in entries)
        _store(row, list(followed), ids | dict.fromkeys(names.values(), connection.id))


def _of_its_users(model: Any, connection: Connection) -> Any:
    if connection.shared:
        return model.tenant == connection.tenant_id
    return model.user == connection.owner_id


def _selections_naming(
    connection: Connection, slug: str
) -> Iterator[tuple[Any, list[str], dict[str, str | None]]]:
    # A hashed alias spells a slug differently from its first underscore on.
    start = slug.partition("_")[0]
    for model in _WITH_SELECTION:
        rows = model.select(model.id, model.selection, model.connection_ids).where(
            _of_its_users(model, connection), model.selection.contains(start)
        )
        for row in list(rows.for_update() if is_postgres() else rows):
            entries = row.selection
            if any(names_connection(slug, entry) for entry in entries):
                yield row, entries, row.connection_ids


def _store(row: Any, entries: list[str], ids: dict[str, str | None]) -> None:
    row.selection = entries
    row.connection_ids = {entry: ids[entry] for entry in entries if entry in ids}
    row.save()
