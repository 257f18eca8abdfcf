"""The writes of a discovery job: the tools or the error that it finds."""

import time
from typing import Any

from peewee import chunked

from portal.actions import audit
from portal.actions.calls.waiting_calls import recheck_waiting_calls
from portal.actions.connections.stale_catalogs import expire_differing_catalogs, may_be_outdated
from portal.actions.connections.user_connections import update_status
from portal.actions.sharing.approval_exemptions import record_seen_definitions
from portal.actions.tools.definition_store import store_definitions
from portal.base import jsontext, queue
from portal.base.database import lock, transaction
from portal.base.database.prepared import Prepared, Select, param
from portal.logic.connections.states import ConnectionStatus
from portal.logic.tools.aliases import alias_of
from portal.logic.tools.catalog import CatalogEntry
from portal.models.connections import (
    Connection,
    StandingApproval,
    Tool,
    UserConnection,
)

DEFAULT_LIFETIME = 300
MIN_LIFETIME = 1
MAX_LIFETIME = 24 * 3600
RETRY_AFTER_ERROR = 10
_BATCH_SIZE = 100

# Prepared, because a call that no person approves lists the tools again after a short pause.
_CONNECTION = Select(
    Connection,
    lambda: (Connection.id == param("id")) & (Connection.generation == param("generation")),
)
_TOOLS = Select(Tool, lambda: Tool.user_connection == param("id"))
_DEFINITION_IDS = Prepared(
    lambda: Tool.select(Tool.definition_id).where(Tool.user_connection == param("id"))
)
_APPROVALS = Select(StandingApproval, lambda: StandingApproval.user_connection == param("id"))


def _record_outcome(
    user_connection: UserConnection, status: ConnectionStatus, **fields: Any
) -> bool:
    """Returns False if the user or an administrator changed the status after it was read."""
    with transaction():
        queue.wake(user_connection.user_id)
        return bool(update_status(user_connection.same_attempt, status, **fields))


def record_problem(
    user_connection: UserConnection,
    status: ConnectionStatus,
    code: str,
    message: str,
    **fields: Any,
) -> bool:
    """`status` is error or needs_sign_in; `fields` may be `authorization_url` or `providers`."""
    fields |= {"error_code": code, "error_message": message}
    retry_at = time.time() + RETRY_AFTER_ERROR
    return _record_outcome(user_connection, status, fresh_until=retry_at, **fields)


def record_needs_sign_in(user_connection: UserConnection, message: str, **fields: Any) -> bool:
    status = ConnectionStatus.NEEDS_SIGN_IN
    return record_problem(user_connection, status, "needs_sign_in", message, **fields)


def record_catalog(
    user_connection: UserConnection,
    tools: list[CatalogEntry],
    lifetime: float | None,
    version: str | None,
    instructions: str | None = None,
) -> bool:
    """Store a tool list. Returns False if the status or the connection changed during discovery.

    `instructions` is None if the server was not asked for them, which keeps the stored ones.
    """
    connection, now = user_connection.connection, time.time()
    lifetime = DEFAULT_LIFETIME if lifetime is None else lifetime
    fresh_until = now + min(max(lifetime, MIN_LIFETIME), MAX_LIFETIME)
    definition_ids = {
        each.name: jsontext.digest([user_connection.tenant_id, each.definition]) for each in tools
    }
    if not _store_unlisted_definitions(user_connection, tools, definition_ids):
        return False
    with transaction():
        # A personal connection's list changes only its owner's rows, so these need not take turns.
        lock(f"definitions {connection.tenant_id}", shared=not connection.shared)
        # Read it again: a tool may have been exempted from approval during the discovery.
        current = _CONNECTION.first(id=connection.id, generation=connection.generation)
        if current is None:
            return False
        if current.shared and may_be_outdated(user_connection, definition_ids):
            fresh_until = 0
        listed = {"listed_at": now, "fresh_until": fresh_until, "protocol_version": version}
        if instructions is not None:
            listed["instructions"] = instructions or None
        if not _record_outcome(user_connection, ConnectionStatus.CONNECTED, **listed):
            return False
        old_tools = {tool.remote_name: tool for tool in _TOOLS.all(id=user_connection.id)}
        before = {
            name: (t.definition_id, t.position, t.withheld, t.runs_as_task, t.meta)
            for name, t in old_tools.items()
        }
        after = {
            t.name: (definition_ids[t.name], position, t.withheld, t.runs_as_task, t.meta)
            for position, t in enumerate(tools)
        }
        if before != after:
            _replace_tools(user_connection, tools, definition_ids, old_tools)
            if connection.shared:
                _record_seen_definitions(current, definition_ids)
                expire_differing_catalogs(current, dict.fromkeys(old_tools) | definition_ids)
            recheck_waiting_calls(connection.tenant_id, user_connection.user_id, connection.id)
        _delete_outdated_approvals(user_connection, definition_ids)
    return True


def _store_unlisted_definitions(
    user_connection: UserConnection, tools: list[CatalogEntry], definition_ids: dict[str, str]
) -> bool:
    """Store those that the user does not have. Returns False if the status has changed."""
    listed = set(_DEFINITION_IDS.rows(id=user_connection.id))
    bodies = {
        definition_ids[each.name]: jsontext.dumps(each.definition)
        for each in tools
        if (definition_ids[each.name],) not in listed
    }
    if not bodies:
        return True
    if not UserConnection.select().where(user_connection.same_attempt).exists():
        return False
    store_definitions(user_connection.tenant_id, user_connection.user_id, bodies)
    return True


def _replace_tools(
    user_connection: UserConnection,
    tools: list[CatalogEntry],
    definition_ids: dict[str, str],
    old_tools: dict[str, Tool],
) -> None:
    def previous_definition_id(name: str) -> str | None:
        old = old_tools.get(name)
        if old is None:
            return None
        last_approved = old.previous_definition_id or old.definition_id
        return None if last_approved == definition_ids[name] else last_approved

    rows = (
        {
            "tenant": user_connection.tenant_id,
            "user_connection": user_connection.id,
            "user_id": user_connection.user_id,
            "name": alias_of(user_connection.spec.slug, each.name),
            "remote_name": each.name,
            "position": position,
            "definition_id": definition_ids[each.name],
            "previous_definition_id": previous_definition_id(each.name),
            "withheld": each.withheld,
            "runs_as_task": each.runs_as_task,
            "meta": each.meta,
        }
        for position, each in enumerate(tools)
    )
    Tool.delete().where(Tool.user_connection == user_connection.id).execute()
    for batch in chunked(rows, _BATCH_SIZE):
        Tool.insert_many(batch).execute()


def _delete_outdated_approvals(
    user_connection: UserConnection, definition_ids: dict[str, str]
) -> None:
    """Delete the standing approvals of changed tools. Reverting a tool does not restore them."""
    for approval in _APPROVALS.all(id=user_connection.id):
        if definition_ids.get(approval.remote_name) != approval.definition_id:
            approval.delete_instance()
            alias = alias_of(user_connection.spec.slug, approval.remote_name)
            action = "standing_approval.lapsed"
            audit.record(approval.tenant_id, audit.SYSTEM, action, alias, approval.id)


def _record_seen_definitions(connection: Connection, definition_ids: dict[str, str]) -> None:
    for name in sorted(record_seen_definitions(connection, connection.spec, definition_ids)):
        alias = alias_of(connection.slug, name)
        audit.record(connection.tenant_id, audit.SYSTEM, "tool.changed", alias, connection.id)
