"""Noticing that the database was restored, before a call that was open in it can run again.

A copy has another identity. A snapshot or a replica has the same one, but lacks claims: each claim
raises a mark in the database, which is copied elsewhere before the call is sent. A restart, a crash
and a synchronous failover keep both the identity and the marks.
"""

import logging
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

from peewee import EXCLUDED, SQL, Case, IntegrityError, fn

from portal.access.actor import Principal
from portal.access.calls.lookup import load_call
from portal.actions import audit
from portal.actions.access_versions import AccessChanged
from portal.actions.calls.transitions import try_change
from portal.actions.connections.mcp_sessions import forget_all_sessions
from portal.base.claim_marks import SLOTS, Marks, copies_for
from portal.base.database import (
    DatabaseUnavailable,
    before_commit,
    database,
    is_postgres,
    lock,
    release,
    transaction,
    tuples,
)
from portal.base.database.identity import OID_SQL, Identity, read_identity
from portal.base.database.prepared import Prepared, param
from portal.logic.calls.states import OPEN, Status
from portal.models.calls import Call, ParkedCall
from portal.models.people import Tenant
from portal.models.restores import ClaimMark, DatabaseIdentity

log = logging.getLogger(__name__)

#: How far a copy of the marks may trail the database and still count as recent.
_COPY_DELAY_SECONDS = 5
#: The identity that this process last checked.
_checked: WeakKeyDictionary[Any, Identity] = WeakKeyDictionary()
_RESTORED: dict[str, Any] = {
    "error_code": "restored",
    "error_message": (
        "The portal was restored from a backup made while this call was open, so it may have run "
        "since. Check whether the server ran it."
    ),
}


def mark_open_calls_uncertain(
    backup_time: str | None = None, by: Principal = audit.COMMAND_LINE
) -> int:
    """Make every open call uncertain, and return how many."""
    with transaction():
        found = tuples(Call.select(Call.id).where(Call.status.in_(sorted(OPEN))))
        for (call_id,) in found:
            # A running web process may change the call meanwhile.
            while (call := load_call(call_id)) and call.status in OPEN:
                try_change(call, Status.UNCERTAIN, by, restoring=True, **_RESTORED)
        # A copy that is restored as a trial must not cancel the tasks of the live portal.
        ParkedCall.delete().execute()
        # Nor end its sessions. Continuing one would repeat the request ids used since the backup.
        forget_all_sessions()
        for tenant_id, slug in tuples(Tenant.select(Tenant.id, Tenant.slug)):
            audit.record(tenant_id, by, "backup.restored", slug, backupTime=backup_time)
    return len(found)


def notice_restore() -> int:
    """If the database was restored, make its open calls uncertain. Return how many."""
    identity, uncertain = read_identity(), 0
    release()
    copies = copies_for(identity.name)
    # Read before the database, which then has every claim that they tell of.
    known = copies.read_all()
    if _stored(identity) != (identity.name, identity.timeline) or _lacks(known):
        uncertain = _accept(identity, known)
    marks = _marks()
    release()
    copies.refresh(marks)
    _checked[database.obj] = identity
    return uncertain


def _accept(identity: Identity, known: Marks) -> int:
    """Record the identity, in the commit that ends the open calls if claims may be missing."""
    with transaction():
        lock("restore")
        name, timeline = _stored(identity)
        is_copy = name not in (None, identity.name)
        # Without recent marks, a replica that was behind looks like one that was not.
        is_stale = max(known) < max(_marks()) - _COPY_DELAY_SECONDS
        unproven_failover = timeline not in (None, identity.timeline) and is_stale
        restored, uncertain = is_copy or unproven_failover or _lacks(known), 0
        if restored:
            uncertain = mark_open_calls_uncertain(by=audit.SYSTEM)
            log.warning("The database was restored. Open calls now uncertain: %d.", uncertain)
        DatabaseIdentity.update(identity=identity.name, timeline=identity.timeline).execute()
        if restored or name is None:
            # Past every copy, so that this restore is noticed once, and a repeat of it again.
            now = _time_after(known)
            rows = [{"slot": slot, "claimed_at": now} for slot in range(SLOTS)]
            _raise_marks(ClaimMark.insert_many(rows), otherwise=ClaimMark.claimed_at).execute()
    return uncertain


def _time_after(marks: Marks) -> float:
    """Now, unless this machine's clock is behind."""
    return max(time.time(), max(marks) + 0.000_001)


def _stored(identity: Identity) -> tuple[Any, ...]:
    rows = tuples(DatabaseIdentity.select(DatabaseIdentity.identity, DatabaseIdentity.timeline))
    if not rows or identity.oid is None:
        raise DatabaseUnavailable("the database is being restored")
    return tuple(rows[0])


def _marks() -> Marks:
    stored = dict(tuples(ClaimMark.select(ClaimMark.slot, ClaimMark.claimed_at)))
    return [stored.get(slot, 0.0) for slot in range(SLOTS)]


def _lacks(known: Marks) -> bool:
    return any(stored < at for stored, at in zip(_marks(), known, strict=True))


def _raise_marks(insert: Any, otherwise: Any) -> Any:
    new = EXCLUDED.claimed_at
    raised = {ClaimMark.claimed_at: Case(None, [(ClaimMark.claimed_at < new, new)], otherwise)}
    return insert.on_conflict(conflict_target=[ClaimMark.slot], update=raised).returning()


def _mark_unless_restored() -> Any:
    """Raises a slot's mark. In a restored database the new value is null, which is refused.

    So it is if a later mark was committed first, since this claim would then leave no trace.
    Failing by a constraint lets the write join the claim's last statement, with no reply to await.
    """

    def has_mark(name: str) -> Any:
        mark = ClaimMark.alias(name)
        stored = mark.select(mark.claimed_at).where(mark.slot == param(f"{name}_slot"))
        return fn.COALESCE(stored, 0) >= param(f"{name}_at", ClaimMark.claimed_at)

    now = DatabaseIdentity.select(param("now", ClaimMark.claimed_at)).where(
        DatabaseIdentity.identity == param("identity"),
        SQL(OID_SQL if is_postgres() else "0") == param("oid", ClaimMark.slot),
        has_mark("own"),
        has_mark("latest"),
    )
    return _raise_marks(ClaimMark.insert(slot=param("own_slot"), claimed_at=now), otherwise=None)


_MARK = Prepared(_mark_unless_restored)


@contextmanager
def claim_transaction(call_id: str) -> Iterator[None]:
    """A pipelined transaction that lets a call be sent. Raises `AccessChanged` after a restore."""
    if database.obj not in _checked:
        notice_restore()
    identity = _checked[database.obj]
    copies, slot = copies_for(identity.name), zlib.crc32(call_id.encode()) % SLOTS
    release()
    known = copies.read()
    mark = partial(
        _MARK.defer,
        identity=identity.name,
        oid=identity.oid,
        # An earlier claim of this very call would be in its own slot.
        own_slot=slot,
        own_at=known[slot],
        latest_slot=known.index(max(known)),
        latest_at=max(known),
    )
    try:
        with transaction(pipelined=True):
            yield
            # Read last, so that claims seldom commit out of order and have to start again.
            now = _time_after(known)
            before_commit(partial(mark, now=now))
    except IntegrityError:
        notice_restore()
        raise AccessChanged from None
    release()
    copies.write({slot: now})
