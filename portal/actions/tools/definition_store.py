"""Storing tool definitions, within each user's and each tenant's quota of bytes."""

import time
from typing import Any

from peewee import chunked, fn

from portal.base.database import lock, transaction, tuples
from portal.base.errors import TooLarge
from portal.base.settings import settings, variable
from portal.models.connections import ToolDefinition

# A large catalog takes several transactions, so that other writers do not wait for all of it.
_BATCH_SIZE = 100
# About what a row takes besides its body, with its index entries.
_ROW_BYTES = 400


def store_definitions(tenant_id: str, user_id: str, bodies: dict[str, str]) -> None:
    """`bodies` is the JSON text by id. The user pays for those that the tenant does not have yet.

    Raises `too_large` if they do not all fit. The check takes no lock, so discoveries that end
    together may each pass it.
    """
    missing = bodies.keys() - _stored_ids(list(bodies))
    if added := sum(_size(bodies[key]) for key in missing):
        in_tenant = ToolDefinition.tenant == tenant_id
        by_user = in_tenant & (ToolDefinition.added_by == user_id)
        _check_quota("user_definition_bytes", "your", by_user, added)
        _check_quota("tenant_definition_bytes", "your organization's", in_tenant, added)
    owners = {"tenant": tenant_id, "added_by": user_id}
    for batch in chunked(bodies, _BATCH_SIZE):
        rows = [
            owners | {"id": key, "body": bodies[key], "size": _size(bodies[key])} for key in batch
        ]
        insert = ToolDefinition.insert_many(rows).on_conflict(
            conflict_target=[ToolDefinition.id], update={"seen_at": time.time()}
        )
        with transaction():
            lock(f"definitions {tenant_id}")
            insert.execute()


def _size(body: str) -> int:
    return len(body) + _ROW_BYTES


def _stored_ids(ids: list[str]) -> set[str]:
    query = ToolDefinition.select(ToolDefinition.id)
    return {
        key
        for batch in chunked(ids, _BATCH_SIZE)
        for (key,) in tuples(query.where(ToolDefinition.id.in_(batch)))
    }


def _check_quota(setting: str, whose: str, counted: Any, added: int) -> None:
    if not (limit := getattr(settings(), setting)):
        return
    used = ToolDefinition.select(fn.SUM(ToolDefinition.size)).where(counted).scalar() or 0
    if used + added > limit:
        raise TooLarge(
            f"This server's tools would take {whose} stored tool definitions past {limit:,} "
            "bytes. Those that no connection or call uses are deleted after a day. "
            f"The host can raise {variable(setting)}."
        )
