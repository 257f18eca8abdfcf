"""The audit feed. It goes by place in the chain, since ids do not follow the order of commits."""

from itertools import count, takewhile

from portal.access.audit.chain import in_chain_order, read_chain, seal_at
from portal.access.audit.log import FIELDS, views
from portal.access.paging import count_that_fit
from portal.base.database import tuples
from portal.base.errors import Conflict
from portal.base.jsontext import JsonObject
from portal.logic.audit.chain import cursor_at, place_of
from portal.models.audit import AuditEntry


def read_feed(tenant_id: str, after: int, limit: int, skip_missing: bool) -> JsonObject:
    """A page ends before a gap, so that the next request is told of it."""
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
