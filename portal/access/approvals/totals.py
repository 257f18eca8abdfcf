"""Reading a running total.

While the rules stay the same, each call adds itself, and a read does not depend on their number.
After a change, the calls that the total has missed are looked up, until it has caught up.
"""

import time
from collections.abc import Iterator
from fractions import Fraction
from typing import Any, NamedTuple

from peewee import SQL, fn

from portal.access.access_versions import slot_of, slot_params, sum_of_changes
from portal.access.tools.definitions import declared_arguments
from portal.base import jsontext
from portal.base.database import tuples
from portal.base.database.prepared import Prepared, param
from portal.logic.approvals.argument_rules.evaluation import Evaluation
from portal.logic.approvals.argument_rules.totals import Total
from portal.logic.calls.states import Status
from portal.models.approvals import CountedCall, RunningTotal
from portal.models.calls import Call

_MAY_HAVE_RUN = (Status.RUNNING, Status.COMPLETED, Status.UNCERTAIN, Status.ACKNOWLEDGED)
_BEFORE = Prepared(
    lambda: CountedCall.select(CountedCall.total_before).where(
        is_calls_part(), CountedCall.expires_at > param("now")
    )
)
_ARGUMENTS = Prepared(
    lambda: Call.select(Call.definition_id, Call.proposed_arguments, Call.edited_arguments).where(
        Call.id == param("call")
    )
)
# One statement, so that an amount which is being taken off is not subtracted twice.
_WITH_EXPIRED = Prepared(
    lambda: (
        RunningTotal.select(
            (RunningTotal.version == sum_of_changes()).alias("is_current"),
            RunningTotal.amount,
            CountedCall.amount,
            fn.COUNT(SQL("*")),
        )
        .left_outer_join(
            CountedCall,
            on=(CountedCall.total == RunningTotal.id) & (CountedCall.expires_at <= param("now")),
        )
        .where(RunningTotal.id == param("total"))
        .group_by(RunningTotal.version, RunningTotal.amount, CountedCall.amount)
    )
)


class Part(NamedTuple):
    """What one call adds to a total. The names are those of `CountedCall`."""

    counted_at: float
    call_id: str
    user_id: str
    connection_id: str
    remote_name: str
    amount: Fraction


def is_calls_part() -> Any:
    """The condition for the row of one `call` in one `total`."""
    # An expression, or PostgreSQL may prefer the index on the total and read all of its calls.
    return (CountedCall.call_id == param("call")) & (CountedCall.total.concat("") == param("total"))


def version_params(total: Total) -> dict[str, Any]:
    """For `sum_of_changes`, which then rises with every change to rules that keep this total."""
    slots = slot_of(None), slot_of(total.connection_id), slot_of(None)
    return {"tenant": total.tenant_id, **slot_params(slots)}


def total_before(total: Total, call_id: str | None) -> Fraction:
    """The total without this call. One that is counted already is not judged by later calls."""
    now = time.time()
    if call_id and (before := _BEFORE.value(call=call_id, total=total.id, now=now)):
        return Fraction(before)
    rows = _WITH_EXPIRED.rows(total=total.id, now=now, **version_params(total))
    is_current, stored = rows[0][:2] if rows else (False, 0)
    expired = sum(Fraction(amount) * calls for *_, amount, calls in rows if amount)
    missed = () if is_current else missed_by(total, call_id)
    return Fraction(stored) - expired + sum(each.amount for each in missed)


def missed_by(total: Total, except_call_id: str | None) -> list[Part]:
    """The calls of its period that it has not counted, oldest first."""
    since = time.time() - total.seconds
    parts = [*_stored_calls(total, since), *_in_other_totals(total, since)]
    parts.sort(key=lambda each: each.amount)  # Where totals differ about a call, the most counts.
    by_call = {each.call_id: each for each in parts if each.call_id != except_call_id}
    return sorted(by_call.values())


def _uncounted(total: Total, model: Any, call_id: Any, time_field: Any) -> Any:
    """For `Call` or `CountedCall`: the first columns of a `Part`."""
    own = CountedCall.alias()
    counted = own.select(own.call_id).where(own.call_id == call_id, own.total == total.id)
    query = model.select(time_field, call_id, model.user_id, model.connection_id, model.remote_name)
    if total.user_id:
        query = query.where(model.user_id == total.user_id)
    if total.connection_id:
        query = query.where(model.connection_id == total.connection_id)
    if not total.tools.patterns:
        query = query.where(model.remote_name.in_(sorted(total.tools)))
    return query.where(~fn.EXISTS(counted))


def _stored_calls(total: Total, since: float) -> Iterator[Part]:
    """Queued calls are left out, since they are counted when they are claimed."""
    calls = _uncounted(total, Call, Call.id, Call.updated_at).where(
        Call.status.in_(_MAY_HAVE_RUN), Call.tenant_id == total.tenant_id, Call.updated_at > since
    )
    for at, call_id, user_id, connection_id, name in tuples(calls):
        if total.tools.covers(name) and (amount := _stored_amount(total, call_id, name)):
            yield Part(at, call_id, user_id, connection_id, name, amount)


def _stored_amount(total: Total, call_id: str, remote_name: str) -> Fraction | None:
    """Arguments can be large, so they are read one call at a time."""
    if not total.argument:
        return Fraction(1)
    for definition_id, proposed, edited in _ARGUMENTS.rows(call=call_id):
        call = Evaluation(jsontext.loads(edited or proposed), declared_arguments(definition_id))
        if isinstance(amount := total.amount(remote_name, call), Fraction):
            return amount
    return None


def _in_other_totals(total: Total, since: float) -> Iterator[Part]:
    """Such as that of the rule before an edit. These also have the calls that were deleted."""
    counted = _uncounted(total, CountedCall, CountedCall.call_id, CountedCall.counted_at)
    counted = counted.select_extend(CountedCall.amount).join(RunningTotal)
    counted = counted.where(RunningTotal.tenant == total.tenant_id, CountedCall.counted_at > since)
    if total.argument:
        counted = counted.where(RunningTotal.argument == total.argument)
    for at, call_id, user_id, connection_id, name, stored in tuples(counted):
        if total.tools.covers(name):
            amount = Fraction(stored if total.argument else 1)
            yield Part(at, call_id, user_id, connection_id, name, amount)
