"""Recording which definitions of a tool an administrator has exempted from approval.

An exemption covers only accepted definitions, so a tool that the server changes needs approval
again. For a connection that others can see, the caller holds the tenant's `definitions` lock.
"""

from collections import defaultdict
from collections.abc import Set

from peewee import chunked

from portal.access.actor import Actor
from portal.access.sharing.shared_connections import access_shared
from portal.actions import audit
from portal.actions.connections.stale_catalogs import expire_differing_catalogs
from portal.base.database import transaction, tuples
from portal.base.errors import NotFound
from portal.base.jsontext import JsonObject
from portal.logic.connections.spec import ConnectionSpec
from portal.logic.tools.aliases import alias_of
from portal.models.connections import Connection, SeenDefinition


def _history(connection: Connection) -> dict[str, list[str]]:
    """Map tool names to definition ids, oldest first."""
    seen = SeenDefinition.select(SeenDefinition.remote_name, SeenDefinition.definition_id)
    on_connection = seen.where(SeenDefinition.connection == connection.id)
    history = defaultdict(list)
    for name, definition_id in tuples(on_connection.order_by(SeenDefinition.id)):
        history[name].append(definition_id)
    return dict(history)


def record_seen_definitions(
    connection: Connection, spec: ConnectionSpec | None, definition_ids: dict[str, str]
) -> set[str]:
    """Record the new ones, given by tool name. Returns the tools that `spec` exempts and changed.

    An exemption covers a tool's first definition. An administrator must accept any later one, where
    the difference is shown.
    """
    history = _history(connection)
    seen = {key for keys in history.values() for key in keys}
    new = {name: key for name, key in definition_ids.items() if key not in seen}
    changed = {name for name in new if name in history and spec and spec.may_skip_approval(name)}
    owners = {"tenant": connection.tenant_id, "connection": connection.id}
    rows = (
        owners | {"remote_name": name, "definition_id": key, "accepted": name not in changed}
        for name, key in new.items()
    )
    for batch in chunked(rows, 100):
        SeenDefinition.insert_many(batch).execute()
    return changed


def accept_newly_exempt_tools(
    connection: Connection, before: ConnectionSpec, shown: Set[str]
) -> None:
    """For each tool that became exempt, accept the definitions in `shown`, or else its first one.

    Its other definitions are marked as not accepted.
    """
    spec = connection.spec
    now, earlier = ((s.approval, s.exempt_tools, s.rule_allowed) for s in (spec, before))
    if now == earlier:
        return
    accepted: set[str] = set()
    affected: set[str] = set()
    for name, ids in _history(connection).items():
        if spec.may_skip_approval(name) and not before.may_skip_approval(name):
            accepted.update(shown & set(ids) or ids[:1])
            affected.update(ids)
    for is_accepted, keys in ((True, accepted), (False, affected - accepted)):
        for batch in chunked(keys, 500):
            SeenDefinition.update(accepted=is_accepted).where(
                SeenDefinition.connection == connection.id, SeenDefinition.definition_id.in_(batch)
            ).execute()


def forget_unexempt_tools(connection: Connection) -> None:
    """Forget an earlier server's tools, apart from the exempt ones.

    Those keep their history, or the new server's definitions would count as first ones, and be
    exempt without anyone's acceptance.
    """
    names = (name for name in _history(connection) if not connection.spec.may_skip_approval(name))
    for batch in chunked(names, 500):
        SeenDefinition.delete().where(
            SeenDefinition.connection == connection.id, SeenDefinition.remote_name.in_(batch)
        ).execute()


def accept_discovered_tools(
    connection: Connection, before: ConnectionSpec | None, tools: dict[str, JsonObject]
) -> None:
    """Accept what the administrator saw in a discovery, apart from changes to exempt tools."""
    definition_ids = {tool["name"]: key for key, tool in tools.items()}
    record_seen_definitions(connection, before, definition_ids)
    expire_differing_catalogs(connection, definition_ids)


def accept_definition(actor: Actor, slug: str, definition_id: str) -> None:
    """Accept one changed definition. Its id is a hash, so a later change is not accepted too."""
    connection = access_shared(actor, slug)
    with transaction():
        seen = SeenDefinition.get_or_none(connection=connection.id, definition_id=definition_id)
        if seen is None:
            raise NotFound("This connection has no such tool definition.")
        waiting = (SeenDefinition.id == seen.id) & ~SeenDefinition.accepted
        if SeenDefinition.update(accepted=True).where(waiting).execute():
            tenant_id, alias = actor.tenant.id, alias_of(slug, seen.remote_name)
            audit.record(
                tenant_id, actor, "tool.accepted", alias, connection.id, definition=definition_id
            )
