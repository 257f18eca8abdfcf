"""Adding calls to running totals, and taking them off.

A call is counted when it is queued, and its time starts again when it is claimed. A total's row is
locked after the call's conversation, and several in the order of their ids.
"""

import time
from collections.abc import Callable, Container, Iterable
from contextlib import suppress
from fractions import Fraction
from functools import wraps
from typing import Any, ParamSpec, TypeVar

from peewee import SQL, fn

from portal.access.access_versions import sum_of_changes
from portal.access.approvals.totals import Part, is_calls_part, missed_by, version_params
from portal.actions.access_versions import AccessChanged
from portal.base.database import tuples
from portal.base.database.prepared import Insert, Prepared, param
from portal.base.settings import DAY
from portal.logic.approvals.argument_rules.totals import Count, Total
from portal.models.approvals import CountedCall, RunningTotal
from portal.models.calls import Call

Given = ParamSpec("Given")
Done = TypeVar("Done")
_TOTALS_OF_CALL = Prepared(
    lambda: CountedCall.select(CountedCall.total, CountedCall.expires_at).where(
        CountedCall.call_id == param("call")
    )
)
_insert_counted = Insert(CountedCall)
_STORE = Prepared(
    lambda: RunningTotal.update(
        amount=param("amount"), version=param("version"), expires_at=param("expires_at")
    ).where(RunningTotal.id == param("total"))
)
_KEEP = Prepared(
    lambda: RunningTotal.update(expires_at=param("expires_at")).where(
        RunningTotal.id == param("total")
    )
)
_RESTART = Prepared(
    lambda: CountedCall.update(counted_at=param("now"), expires_at=param("expires_at")).where(
        is_calls_part()
    )
)
_REMOVE_EXPIRED = Prepared(
    lambda: CountedCall.delete().where(_is_expired()).returning(CountedCall.amount)
)


def _is_expired() -> Any:
    return (CountedCall.total == param("total")) & (CountedCall.expires_at <= param("now"))


def _lock_query() -> Any:
    """Creates the row or locks it."""
    new = {"id": param("total"), "tenant": param("tenant"), "argument": param("argument")}
    counted = CountedCall.select(SQL("1"))
    own = counted.where(is_calls_part(), CountedCall.expires_at > param("now"))
    return (
        RunningTotal.insert(**new, amount="0", expires_at=0)
        .on_conflict(conflict_target=[RunningTotal.id], preserve=[RunningTotal.argument])
        .returning(
            RunningTotal.amount,
            RunningTotal.version,
            sum_of_changes().alias("current"),
            fn.EXISTS(counted.where(_is_expired())).alias("any_expired"),
            fn.EXISTS(own).alias("own"),
        )
    )


_LOCK = Prepared(_lock_query)


def totals_counting(call: Call) -> list[str]:
    """The ids of the totals that the call is still part of."""
    now = time.time()
    return [total_id for total_id, ends in _TOTALS_OF_CALL.rows(call=call.id) if ends > now]


def count_call(call: Call, counts: Iterable[Count], counted_in: Container[str] = ()) -> None:
    """Add the call to its totals, or start its time again where it is part of one already.

    Raises `AccessChanged` if other calls have used up the room that its decision relied on.
    `counted_in`, from `totals_counting`, saves reading a total under its lock.
    """
    for count in sorted(counts, key=lambda each: each.total.id):
        total, now = count.total, time.time()
        if total.id in counted_in:
            _KEEP.defer(total=total.id, expires_at=_end_of(total))
            _restart(total, call)
            continue
        amount, version, is_counted = _bring_up_to_date(total, call.id)
        if is_counted:
            _restart(total, call)
        elif count.limit is not None and amount + count.amount > count.limit:
            raise AccessChanged
        else:
            of_call = call.id, call.user_id, call.connection_id, call.remote_name
            amount = _add(total, amount, [Part(now, *of_call, count.amount)])
        _store(total, amount, version)


def _restart(total: Total, call: Call) -> None:
    now, own = time.time(), {"total": total.id, "call": call.id}
    _RESTART.require(AccessChanged, now=now, expires_at=now + total.seconds, **own)


def catch_up(counts: Iterable[Count]) -> None:
    """For a call that adds nothing yet, so that the next need not look for missed calls again."""
    for count in sorted(counts, key=lambda each: each.total.id):
        amount, version, _ = _bring_up_to_date(count.total, None)
        _store(count.total, amount, version)


def _bring_up_to_date(total: Total, call_id: str | None) -> tuple[Fraction, int, bool]:
    """Lock the total, add what it has missed but for this call, and drop what has expired.

    Return the amount and the version to store, and whether the call is part of it.
    """
    at = {"total": total.id, "now": time.time()}
    ((stored, version, current, any_expired, is_counted),) = _LOCK.rows(
        argument=total.argument, call=call_id, **at, **version_params(total)
    )
    amount = Fraction(stored)
    if version != current:
        amount = _add(total, amount, missed_by(total, call_id))
    # Afterwards, so that this finds the same missed calls as the decision did.
    if any_expired or version != current:
        amount -= sum(Fraction(each) for (each,) in _REMOVE_EXPIRED.rows(**at))
    return amount, int(current), bool(is_counted)


def _add(total: Total, amount: Fraction, parts: Iterable[Part]) -> Fraction:
    for part in parts:
        row = part._asdict() | {"amount": str(part.amount), "total_before": str(amount)}
        ends = part.counted_at + total.seconds
        _insert_counted(**row, expires_at=ends, tenant_id=total.tenant_id, total=total.id)
        amount += part.amount
    return amount


def _store(total: Total, amount: Fraction, version: int) -> None:
    _STORE.defer(total=total.id, amount=str(amount), version=version, expires_at=_end_of(total))


def _end_of(total: Total) -> float:
    """The row outlasts its calls, since a new one has to look for missed calls."""
    return time.time() + total.seconds + DAY


def until_counted(attempt: Callable[Given, Done]) -> Callable[Given, Done]:
    """Decide again whenever `count_call` refuses. Each refusal means that another call got on."""

    @wraps(attempt)
    def repeated(*args: Given.args, **kwargs: Given.kwargs) -> Done:
        while True:
            with suppress(AccessChanged):
                return attempt(*args, **kwargs)

    return repeated


def uncount_call(call: Call) -> None:
    """For a call that certainly did not run."""
    for total_id, _ in sorted(_TOTALS_OF_CALL.rows(call=call.id)):
        of_total = RunningTotal.id == total_id
        locked = RunningTotal.update(amount=RunningTotal.amount).where(of_total)
        own = (CountedCall.total == total_id) & (CountedCall.call_id == call.id)
        for (stored,) in tuples(locked.returning(RunningTotal.amount)):
            removed = tuples(CountedCall.delete().where(own).returning(CountedCall.amount))
            amount = Fraction(stored) - sum(Fraction(each) for (each,) in removed)
            RunningTotal.update(amount=str(amount)).where(of_total).execute()
