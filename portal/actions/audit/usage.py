"""Adding calls to the usage figures, each exactly once.

A call is marked in the transaction that adds it, so the order of commits, a crash and a restore
make no difference. Whatever deletes calls counts them first.
"""

import time
from collections import defaultdict
from typing import Any

from peewee import EXCLUDED, SQL, Case, Select, Tuple, Value, fn

from portal.access.paging import count_that_fit
from portal.actions.batches import PAUSE
from portal.base.database import is_postgres, lock, transaction, tuples
from portal.base.settings import DAY, settings
from portal.logic.calls.states import DENIALS, FAILED_LATE, WAITING, Status
from portal.models.audit import AuditEntry
from portal.models.calls import UNCOUNTED, Call, CallEvent
from portal.models.connections import Connection
from portal.models.people import Tenant
from portal.models.usage import EVERYONE, FIGURES, OUTCOMES, PERSONAL, DailyUsage

BATCH_SIZE = 500
_KEY = ("tenant_id", "day", "user_id", "connection", "tool")
_ONE = SQL("1")
#: Also the open calls, which are counted only if they are about to be deleted.
_UNCOUNTED_OR_OPEN = UNCOUNTED | Call.outcome_counted.is_null()
_OUTCOME = Case(
    None,
    [
        ((Call.status == Status.FAILED) & Call.error_code.in_(sorted(DENIALS)), "denied"),
        (Call.status.in_(OUTCOMES) & (Call.status != Status.UNCERTAIN), Call.status),
        (Call.status.in_(sorted(WAITING)), "cancelled"),
        # An acknowledged call keeps its status when its outcome arrives late.
        (Call.result.is_null(False), "completed"),
        (Call.error_code == FAILED_LATE, "failed"),
    ],
    "uncertain",
)


def lock_usage(tenant_id: str) -> None:
    """A transaction that changes the figures takes this before it locks a conversation or call."""
    lock(f"usage:{tenant_id}")


def tenants_with_uncounted_calls() -> list[str]:
    """Not the suspended ones: no one can read their figures, and they may be half deleted."""
    uncounted = Call.select(_ONE).where(Call.tenant_id == Tenant.id, UNCOUNTED)
    tenants = Tenant.select(Tenant.id).where(~Tenant.suspended, fn.EXISTS(uncounted))
    return [key for (key,) in tuples(tenants)]


def count_oldest(tenant_id: str) -> bool:
    """Count a batch of the calls that have ended. Return whether there may be more."""
    uncounted = Call.select(Call.id).where(Call.tenant_id == tenant_id, UNCOUNTED)
    ids = [key for (key,) in tuples(uncounted.order_by(Call.created_at).limit(BATCH_SIZE))]
    _count(tenant_id, ids)
    return len(ids) == BATCH_SIZE


def count_before_deleting(calls: Any) -> None:
    """Count the calls that match. A waiting one is cancelled, and a running one uncertain."""
    by_tenant = defaultdict(list)
    uncounted = Call.select(Call.tenant_id, Call.id).where(calls, _UNCOUNTED_OR_OPEN)
    for tenant_id, call_id in tuples(uncounted):
        by_tenant[tenant_id].append(call_id)
    for tenant_id, ids in by_tenant.items():
        _count(tenant_id, ids)


def _count(tenant_id: str, ids: list[str]) -> None:
    done = 0
    while batch := ids[done : done + BATCH_SIZE]:
        if done:
            time.sleep(PAUSE)
        # SQLite reads a whole row to mark it, and must not hold its write lock for gigabytes.
        batch = batch[: count_that_fit(batch, [Call.result, Call.proposed_arguments], 100)]
        done += len(batch)
        with transaction():
            lock_usage(tenant_id)
            # Selected again, since another worker may have counted them. The row locks keep
            # each outcome the same from here to its mark.
            still = Call.select(Call.id).where(Call.id.in_(batch), _UNCOUNTED_OR_OPEN)
            rows = tuples(still.for_update() if is_postgres() else still)
            calls = Call.id.in_([key for (key,) in rows])
            _add(_sums(calls, per_user=True))
            _add(_sums(calls, per_user=False))
            Call.update(outcome_counted=_OUTCOME != "uncertain").where(calls).execute()


def _facts(calls: Any) -> Any:
    """A row for each call, with its key and what it adds."""
    # The oldest calls do not record whether their connection was shared.
    shared_now = Connection.select(_ONE).where(
        Connection.id == Call.connection_id, Connection.owner.is_null()
    )
    shared = Call.shared_name.is_null(False) | fn.EXISTS(shared_now)
    first_status = CallEvent.select(CallEvent.status).where(
        CallEvent.conversation == Call.conversation, CallEvent.seq == Call.seq
    )
    decided_at = AuditEntry.select(fn.MIN(AuditEntry.at)).where(
        AuditEntry.target_id == Call.id, AuditEntry.action.in_(["call.queued", "call.rejected"])
    )
    # PostgreSQL's cast rounds, and SQLite may lack FLOOR.
    day = fn.FLOOR(Call.created_at / DAY) if is_postgres() else Call.created_at / DAY
    is_new = Call.outcome_counted.is_null()
    columns = {
        "tenant_id": Call.tenant_id,
        "day": day.cast("INTEGER"),
        "user_id": Call.user_id,
        "connection": Case(None, [(shared, Call.connection_slug)], PERSONAL),
        "tool": Case(None, [(shared, Call.tool_alias)], PERSONAL),
        "outcome": _OUTCOME,
        "is_new": is_new,
        "first_status": Case(None, [(is_new, first_status)]),
        "decided_at": Case(None, [(is_new & Call.decided_by.is_null(False), decided_at)]),
        "created_at": Call.created_at,
    }
    return Call.select(*(each.alias(name) for name, each in columns.items())).where(calls)


def _sums(calls: Any, per_user: bool) -> Any:
    facts, count = _facts(calls).alias("facts"), fn.COUNT(SQL("*"))
    fact = facts.c
    figures: dict[str, Any] = {name: count.filter(fact.outcome == name) for name in OUTCOMES} | {
        "calls": count.filter(fact.is_new),
        "asked": count.filter(fact.first_status == str(Status.PENDING_APPROVAL)),
        "decisions": fn.COUNT(fact.decided_at),
        "decision_seconds": fn.COALESCE(fn.SUM(fact.decided_at - fact.created_at), 0),
    }
    # A call that is not new was counted as uncertain, and moves to its late outcome.
    figures["uncertain"] -= count.filter(~fact.is_new)
    grouped = {name: fact[name] for name in _KEY if per_user or name != "user_id"}
    columns = {"user_id": Value(EVERYONE)} | grouped | figures
    return Select([facts], [columns[name] for name in _KEY + FIGURES]).group_by(*grouped.values())


def _add(rows: Any) -> None:
    """Add the rows of a query for `_KEY` and `FIGURES` to those that are stored."""
    column = DailyUsage._meta.columns
    DailyUsage.insert_from(rows, [column[name] for name in _KEY + FIGURES]).on_conflict(
        conflict_target=[column[name] for name in _KEY],
        update={column[name]: column[name] + EXCLUDED[name] for name in FIGURES},
    ).returning().execute()


def move_usage(tenant_id: str, from_user_id: str, to_user_id: str) -> None:
    """Call it with `lock_usage`, in the transaction that moves the user's calls."""
    own = (DailyUsage.tenant == tenant_id) & (DailyUsage.user_id == from_user_id)
    columns = DailyUsage._meta.columns | {"user_id": Value(to_user_id)}
    _add(DailyUsage.select(*(columns[name] for name in _KEY + FIGURES)).where(own))
    DailyUsage.delete().where(own).execute()


def delete_old_usage(now: float) -> bool:
    """Delete a batch of the rows that are past their retention. Return whether there were any."""
    if not (days := settings().usage_retention_days):
        return False
    key = [DailyUsage._meta.columns[name] for name in _KEY]
    # Naming the tenants lets the primary key find the days.
    old = DailyUsage.select(*key).where(
        DailyUsage.tenant.in_(Tenant.select(Tenant.id)), DailyUsage.day < int(now // DAY) - days
    )
    with transaction():
        lock("retention")
        return bool(DailyUsage.delete().where(Tuple(*key).in_(old.limit(BATCH_SIZE))).execute())
