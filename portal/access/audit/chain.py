"""Reading a tenant's audit chain, and its entries in the order of their places."""

from itertools import count, takewhile
from typing import Any

import msgspec

from portal.access.audit.log import FIELDS, views
from portal.access.paging import count_that_fit
from portal.base.database import tuples
from portal.base.errors import Conflict, Misconfigured
from portal.base.jsontext import JsonObject
from portal.logic.audit.chain import Chain, cursor_at, place_of
from portal.models.audit import AuditChain, AuditEntry

#: What a seal covers. Stored seals depend on this list and its order.
SEALED_COLUMNS = [
    getattr(AuditEntry, name)
    for name in (
        "seq", "sealed_at", "id", "at", "actor", "actor_id", "action", "target", "target_id",
        "outcome", "details",
    )
]  # fmt: skip


def read_chain(tenant_id: str) -> Chain:
    stored = AuditChain.select(AuditChain.state).where(AuditChain.id == tenant_id).scalar()
    try:
        return msgspec.json.decode(AuditChain.state.unseal(tenant_id, stored or ""), type=Chain)
    except (Misconfigured, ValueError):
        raise Misconfigured(
            "The audit log's chain was removed or altered, or needs an encryption key that the "
            "portal no longer has. Until the host restores it, nothing is sealed.",
            "unreadable_chain",
        ) from None


def in_chain_order(tenant_id: Any, *columns: Any) -> Any:
    """The order is that of the index, which also lists unsealed entries by id."""
    entries = AuditEntry.select(*columns).where(AuditEntry.tenant == tenant_id)
    return entries.order_by(AuditEntry.seq, AuditEntry.id)


def seal_at(tenant_id: str, chain: Chain, seq: int) -> str | None:
    """None if the entry has gone, and its seal with it."""
    found = tuples(in_chain_order(tenant_id, AuditEntry.seal).where(AuditEntry.seq == seq).limit(1))
    return found[0][0] if found else chain.kept_seal(seq)


def read_feed(tenant_id: str, after: int, limit: int, skip_missing: bool) -> JsonObject:
    """The feed goes by place in the chain, since ids do not follow the order of commits.

    A page ends before a gap, so that the next request is told of it.
    """
    chain, last_read = read_chain(tenant_id), place_of(after)
    seal = seal_at(tenant_id, chain, last_read)
    if last_read > chain.seq or (seal and cursor_at(last_read, seal) != after):
        raise Conflict(
            "The log does not have the entry that `after` stands for. It may have been restored "
            "from a backup, or resealed. Read it again from 0, and drop the ids that you have.",
            "unknown_cursor",
        )
    entries = in_chain_order(tenant_id, AuditEntry.seq, AuditEntry.seal, *FIELDS)
    rows = tuples(entries.where(AuditEntry.seq.between(last_read + 1, chain.seq)).limit(limit))
    first = rows[0][0] if rows else chain.seq + 1
    if first > last_read + 1 and after and not skip_missing:
        raise Conflict(
            f"Entries {last_read + 1} to {first - 1} were deleted before you read them, by "
            "retention or otherwise. Add `skipMissing=true` to go on after them.",
            "entries_missing",
        )
    places = count(first)
    rows = list(takewhile(lambda row: row[0] == next(places), rows))
    rows = rows[: count_that_fit([row[2] for row in rows], [AuditEntry.details], limit)]
    seq, seal = rows[-1][:2] if rows else (chain.seq, chain.seal)
    return {"entries": views(tenant_id, [row[2:] for row in rows]), "next": cursor_at(seq, seal)}
