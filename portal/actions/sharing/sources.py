"""Copying the connections from a tenant's file or `servers` hook into the database."""

import logging

from portal.access.sharing.sources import (
    SourceContents,
    conflicting_ids,
    describe_conflicts,
    origin,
)
from portal.actions import audit
from portal.actions.access_versions import raise_access_version
from portal.actions.connections import connection_store
from portal.base.database import transaction
from portal.base.jsontext import JsonObject
from portal.logic.connections.tool_patterns import keep_inactive
from portal.logic.connections.url_keys import without_keys
from portal.models.connections import Connection
from portal.models.people import Tenant
from portal.models.sharing import SourceProblem

log = logging.getLogger(__name__)

_SOURCE_MISSING = (
    "It is no longer there, so its connections are suspended. Bring it back, or remove them on "
    "the Connections page."
)


def apply_source(
    tenant_id: str, tenant_slug: str, source: str, contents: SourceContents
) -> dict[str, str]:
    """Write only what differs. Returns the ids that were skipped, as `conflicting_ids` does."""
    place, problem, conflicts = origin(source, tenant_slug), contents.problem, {}
    with transaction():
        connection_store.lock_ids(tenant_id)
        if not Tenant.select().where(Tenant.id == tenant_id).exists():
            return {}
        rows = {row.slug: row for row in Connection.shared_in(tenant_id)}
        own = [row for row in rows.values() if row.source == source]
        if contents.documents is not None:
            conflicts = conflicting_ids(tenant_id, source, contents.documents)
            problem = describe_conflicts(conflicts) or None
            wanted = {
                each["id"]: each for each in contents.documents if each["id"] not in conflicts
            }
            for row in own:
                if row.slug not in wanted:
                    connection_store.remove(audit.SYSTEM, row)
            for slug, document in wanted.items():
                _save(tenant_id, source, rows.get(slug), document)
        elif contents.suspends and own:
            problem = problem or _SOURCE_MISSING
            for row in own:
                _set_suspended(row, True, source)
        is_new = _set_problem(tenant_id, source, place, problem)
    if is_new:
        log.error("Tenant %s, %s: %s", tenant_slug, place, problem, exc_info=contents.exception)
    return conflicts


def _save(tenant_id: str, source: str, row: Connection | None, document: JsonObject) -> None:
    if row is None:
        connection_store.create(audit.SYSTEM, tenant_id, None, source, document)
        return
    _set_suspended(row, False, source)
    if row.source != source:
        clear_missing_source_problem(tenant_id, row.source)
    stored = row.spec.document | {"revision": row.revision}
    wanted = {"revision": 1} | keep_inactive(document, stored)
    # The stored endpoint is masked while its encryption key is missing. That is no change.
    if stored not in (wanted, wanted | {"endpoint": without_keys(document["endpoint"])}):
        connection_store.update(audit.SYSTEM, row, document)


def _set_suspended(row: Connection, suspended: bool, source: str) -> None:
    """Suspend or resume a connection.

    Another source may resume it, so moving a connection from a file to the hook keeps users'
    tokens.
    """
    if row.suspended != suspended:
        Connection.update(suspended=suspended, source=source).where(
            Connection.id == row.id
        ).execute()
        raise_access_version(row.tenant_id, row.id)
        action = "connection.suspended" if suspended else "connection.resumed"
        audit.record(row.tenant_id, audit.SYSTEM, action, row.slug, row.id, source=source)


def _set_problem(tenant_id: str, source: str, place: str, message: str | None) -> bool:
    """Store or clear a source's problem. True if it is new, so that only one worker logs it."""
    stored = SourceProblem.get_or_none(tenant=tenant_id, source=source)
    if message == (stored and stored.message):
        return False
    if stored:
        stored.delete_instance()
    if message:
        SourceProblem.create(tenant=tenant_id, source=source, message=message)
        audit.record(tenant_id, audit.SYSTEM, "connection.source_refused", place, None, "failed")
    return message is not None


def clear_missing_source_problem(tenant_id: str, source: str) -> None:
    """Stop reporting a missing source once no connection comes from it."""
    if not Connection.shared_in(tenant_id).where(Connection.source == source).exists():
        of_source = (SourceProblem.tenant == tenant_id) & (SourceProblem.source == source)
        SourceProblem.delete().where(of_source, SourceProblem.message == _SOURCE_MISSING).execute()
