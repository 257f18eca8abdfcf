"""Deleting the tool definitions that no tool, approval or call refers to any more."""

from collections.abc import Iterator
from typing import Any

from peewee import chunked

from portal.base.database import lock, transaction, tuples
from portal.base.settings import DAY
from portal.base.telemetry import metrics
from portal.models.calls import Call
from portal.models.connections import SeenDefinition, StandingApproval, Tool, ToolDefinition

#: Every column that holds a definition's id, apart from a call's.
CATALOG_COLUMNS = (
    Tool.definition_id,
    Tool.previous_definition_id,
    SeenDefinition.definition_id,
    StandingApproval.definition_id,
)
CALL_COLUMNS = (Call.definition_id, Call.previous_definition_id)
# Calls have no index by definition, so a definition that a call uses is not checked again for this
# long.
RECHECK_SECONDS = DAY
_BATCH = 50


def _referenced_ids(*columns: Any) -> set[str]:
    rows = tuples(columns[0].model.select(*columns).distinct())
    return {key for row in rows for key in row if key}


class Collector:
    """Deletes a definition once two passes in a row have found it in no catalog.

    One pass is not enough, because a call that refers to it may not be committed yet.
    """

    def __init__(self) -> None:
        self._candidates: set[str] = set()
        self._candidates_at = 0.0

    def run(self, now: float) -> Iterator[None]:
        stored = ToolDefinition.select(ToolDefinition.id, ToolDefinition.tenant)
        tenants = dict(tuples(stored))
        recently_seen = dict(tuples(stored.where(ToolDefinition.seen_at > now - RECHECK_SECONDS)))
        unreferenced = set(tenants).difference(*map(_referenced_ids, CATALOG_COLUMNS))
        confirmed, since = unreferenced & self._candidates, self._candidates_at
        self._candidates, self._candidates_at = unreferenced, now
        if not confirmed - recently_seen.keys():
            return
        used_by_calls = _referenced_ids(*CALL_COLUMNS)
        # Include the recently seen ones, so that all are due together and calls are scanned once a
        # day.
        for batch in chunked(confirmed & used_by_calls, _BATCH):
            with transaction():
                ToolDefinition.update(seen_at=now).where(ToolDefinition.id.in_(batch)).execute()
            yield
        unused = confirmed - used_by_calls
        for tenant_id in {tenants[key] for key in unused}:
            for batch in chunked((key for key in unused if tenants[key] == tenant_id), _BATCH):
                _delete(tenant_id, batch, since)
                yield


def _delete(tenant_id: str, ids: list[str], unreferenced_since: float) -> None:
    """Skips any that a discovery has listed again, which updates `seen_at` under the same lock."""
    not_seen_since = ToolDefinition.id.in_(ids) & (ToolDefinition.seen_at < unreferenced_since)
    with transaction():
        lock(f"definitions {tenant_id}")
        deleted = ToolDefinition.delete().where(not_seen_since).execute()
    metrics.ROWS_CLEARED.add("definitions", amount=deleted)
