"""The tools that have been seen on a shared connection, by any user or in a discovery."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Set

from peewee import chunked, fn

from portal.access.tools.definitions import definitions
from portal.base.database import tuples
from portal.base.jsontext import JsonObject
from portal.logic.approvals.argument_rules.warnings import rule_warnings
from portal.models.connections import Connection, SeenDefinition, Tool, UserConnection


def latest_definition_ids(
    connection: Connection, among: Collection[str] | None = None
) -> dict[str, str]:
    """Map each tool's name to the id of the definition that was seen last.

    That may not be the newest one, since a server can return to an earlier definition.
    """
    rows = SeenDefinition.select(
        SeenDefinition.remote_name, SeenDefinition.definition_id, SeenDefinition.created_at
    ).where(SeenDefinition.connection == connection.id)
    seen = [(name, key, at) for name, key, at in tuples(rows) if among is None or key in among]
    versions = Counter(name for name, _, _ in seen)
    listed_at = _last_listed(connection, [key for name, key, _ in seen if versions[name] > 1])
    oldest_first = sorted((name, max(at, listed_at.get(key) or 0), key) for name, key, at in seen)
    return {name: key for name, _, key in oldest_first}


def offered_names(connection_ids: list[str]) -> defaultdict[str, set[str]]:
    """Map each connection's id to the names of all the tools ever seen on it."""
    seen = SeenDefinition.select(SeenDefinition.connection, SeenDefinition.remote_name)
    names = defaultdict(set)
    for connection_id, name in tuples(seen.where(SeenDefinition.connection.in_(connection_ids))):
        names[connection_id].add(name)
    return names


def _last_listed(connection: Connection, ids: list[str]) -> dict[str, float | None]:
    listings = (
        Tool.select(Tool.definition_id, fn.MAX(UserConnection.listed_at))
        .join(UserConnection)
        .where(UserConnection.connection == connection.id)
        .group_by(Tool.definition_id)
    )
    batches = (listings.where(Tool.definition_id.in_(batch)) for batch in chunked(ids, 500))
    return {key: listed_at for batch in batches for key, listed_at in tuples(batch)}


def known_tools(
    connection: Connection, among: Collection[str] | None = None
) -> dict[str, JsonObject]:
    """Each tool's latest definition by its id, in the order of their names."""
    return definitions(latest_definition_ids(connection, among).values())


def newest_tools(connection_ids: list[str]) -> dict[str, JsonObject]:
    """The newest definition under each tool name on any of these connections, by its id."""
    seen = SeenDefinition.select(SeenDefinition.remote_name, SeenDefinition.definition_id)
    seen = seen.where(SeenDefinition.connection.in_(connection_ids))
    newest = dict(tuples(seen.order_by(SeenDefinition.remote_name, SeenDefinition.created_at)))
    return definitions(newest.values())


def withheld_reasons(connection: Connection) -> dict[str, str]:
    """Map each unusable definition's id to the reason, which is known once a user has listed it."""
    one_listing = (
        Tool.select(Tool.withheld)
        .join(UserConnection)
        .where(
            Tool.definition_id == SeenDefinition.definition_id,
            UserConnection.connection == connection.id,
        )
        .limit(1)
    )
    seen = SeenDefinition.select(SeenDefinition.definition_id, one_listing.alias("withheld"))
    rows = tuples(seen.where(SeenDefinition.connection == connection.id))
    return {definition_id: reason for definition_id, reason in rows if reason}


def stored_rule_warnings(connection: Connection, slugs: Set[str]) -> Iterator[str]:
    """`slugs` are the ids of the tenant's shared connections."""
    if rules := connection.spec.rules:
        tools = {tool["name"]: tool for tool in known_tools(connection).values()}
        yield from rule_warnings(rules, tools, slugs)
