"""The only code that writes a call's status: one conditional UPDATE, its event, its audit row."""

import time
from functools import lru_cache
from typing import Any

from portal.access.actor import Principal
from portal.access.calls.conversations import last_seq, no_such_conversation
from portal.access.calls.lookup import is_harmless
from portal.actions import audit, leases
from portal.actions.approvals.totals import uncount_call
from portal.actions.audit import evidence
from portal.actions.calls import telemetry
from portal.actions.notifications.call_events import announce_call, webhooks_for
from portal.base import queue
from portal.base.database import transaction
from portal.base.database.prepared import Insert, Prepared, param
from portal.base.errors import Conflict
from portal.logic.calls.states import HARMLESS, IN_FLIGHT, Status, can_change, outcome_of
from portal.models.calls import Call, CallEvent, Conversation
from portal.models.notifications import Webhook

CALL_JOB = "worker.jobs.calls.run.run_call"


_ADVANCE_CONVERSATION = Prepared(
    lambda: Conversation.update(
        last_seq=Conversation.last_seq + 1,
        pending_count=Conversation.pending_count + param("pending"),
        uncertain_count=Conversation.uncertain_count + param("uncertain"),
        updated_at=param("now"),
    ).where(Conversation.id == param("conversation"))
)
_CLEARED = {**leases.RELEASED, "approval_expires_at": None, "questions": None, "answers": None}
_insert_call, _insert_event = Insert(Call, seq=last_seq()), Insert(CallEvent, seq=last_seq())


class StatusConflict(Conflict):
    """The call is no longer in the state that the change was meant for."""

    code = "invalid_state"

    def __init__(self, status: str | None = None) -> None:
        state = f"is {status.replace('_', ' ')}" if status else "has moved on"
        super().__init__(f"The call {state}, so this can no longer be done.")


def advance_conversation(conversation_id: str, old: str | None, new: str) -> None:
    """Lock the conversation's row, number the next event, and count a call's change of status."""
    _ADVANCE_CONVERSATION.require(
        no_such_conversation if old is None else StatusConflict,
        conversation=conversation_id,
        pending=_count_change(Status.PENDING_APPROVAL, old, new),
        uncertain=_count_change(Status.UNCERTAIN, old, new),
        now=time.time(),
    )


def _count_change(status: Status, old: str | None, new: str) -> int:
    """1 if a call enters `status`, -1 if it leaves it, and otherwise 0."""
    return int(new == status) - int(old == status)


def insert(by: Principal, **fields: Any) -> Call:
    """Insert a call, in the transaction of `advance_conversation`. The result lacks its `seq`."""
    call = _insert_call(**fields)
    _insert_event_of(call, call.status)
    _record_and_notify(call, None, by, webhooks_for(call.tenant_id, call.status))
    telemetry.report(call)
    return call


@lru_cache(maxsize=64)
def _conditional_update(fields: tuple[str, ...], checks_lease: bool) -> Prepared:
    same_lease = [Call.leased_until == param("old_leased_until")] if checks_lease else []
    # An expression, so that the row is found by its id. Without statistics PostgreSQL prefers the
    # index on the status, which has an entry for every call that had it since the last vacuum.
    same_status = Call.status.concat("") == param("old", Call.status)
    values = {name: param(name, getattr(Call, name)) for name in fields}
    return Prepared(
        lambda: Call.update(values).where(Call.id == param("id"), same_status, *same_lease)
    )


def change(
    call: Call,
    new: Status,
    by: Principal,
    *,
    restoring: bool = False,
    if_leased_until: float | None = None,
    **fields: Any,
) -> None:
    """Change the call's status if it is still the one that was read, and update `call` in place.

    Raises `StatusConflict` if someone else changed it first. Call it inside `transaction()` and
    let that exception propagate, or use `try_change`. With `if_leased_until`, a lease that was
    renewed meanwhile is a conflict too. In a pipelined transaction, `call` is updated even then.
    """
    old, since = call.status, call.updated_at
    if not can_change(old, new, restoring):
        raise StatusConflict(old)
    fields = {**_CLEARED, **fields, "status": str(new), "updated_at": time.time()}
    # Read before the first lock is taken, so that none is held across this round trip.
    webhooks = webhooks_for(call.tenant_id, new)
    advance_conversation(call.conversation_id, old, new)
    _conditional_update(tuple(fields), if_leased_until is not None).require(
        StatusConflict, id=call.id, old=old, old_leased_until=if_leased_until, **fields
    )
    _insert_event_of(call, fields["status"])
    call.__data__.update(fields)
    if new in (Status.FAILED, Status.CANCELLED) and old != Status.PENDING_APPROVAL:
        uncount_call(call)
    _record_and_notify(call, old, by, webhooks)
    telemetry.report(call, old, since)
    if new == Status.UNCERTAIN and not restoring and is_harmless(call):
        change(call, Status.ACKNOWLEDGED, audit.SYSTEM, finding=HARMLESS)


def add_event(call: Call) -> None:
    """Repeat the call's status as an event, so that a client which follows them reads it again."""
    advance_conversation(call.conversation_id, call.status, call.status)
    _insert_event_of(call, call.status)


def _insert_event_of(call: Call, status: str) -> None:
    _insert_event(
        tenant_id=call.tenant_id, conversation=call.conversation_id, call_id=call.id, status=status
    )


def change_approvers(call: Call, by: Principal, **fields: Any) -> None:
    """Hand a pending call to other approvers, who are told as for a new call. Like `change`."""
    pending = Status.PENDING_APPROVAL
    add_event(call)
    fields["updated_at"] = time.time()
    unchanged = (Call.status == pending) & (Call.updated_at == call.updated_at)
    if not Call.update(fields).where(Call.id == call.id, unchanged).execute():
        raise StatusConflict
    call.__data__.update(fields)
    _record_and_notify(call, pending, by, webhooks_for(call.tenant_id, pending))


def try_change(call: Call, new: Status, by: Principal = audit.SYSTEM, **fields: Any) -> bool:
    try:
        with transaction():
            change(call, new, by, **fields)
    except StatusConflict:
        return False
    return True


def audit_details(call: Call) -> dict[str, Any]:
    """Of the entry for the status that the call has just entered."""
    rule = call.rule or {}
    details: dict[str, Any] = {"userId": call.user_id, "connection": call.connection_slug}
    if call.status == Status.QUEUED:
        details |= {
            "allowedBy": call.allowed_by,
            "allowedById": call.allowed_by_id,
            "confirmedWith": call.confirmed_with,
            "edited": True if Call.edited_arguments.text(call) else None,
        }
    details |= {
        "error": call.error_code,
        "rule": rule.get("number"),
        "tenantWide": rule.get("tenantWide"),
    }
    return {key: value for key, value in details.items() if value is not None}


def _record_and_notify(call: Call, old: str | None, by: Principal, webhooks: list[Webhook]) -> None:
    status, tenant_id = call.status, call.tenant_id
    if call.evidence_days:
        evidence.record(call, old)
    outcome, details = outcome_of(status, call.error_code), audit_details(call)
    audit.record(tenant_id, by, f"call.{status}", call.tool_alias, call.id, outcome, **details)
    announce_call(call, webhooks)
    if status == Status.QUEUED:
        queue.enqueue(queue.QueueName.CALLS, CALL_JOB, call.id)
    if Status.PENDING_APPROVAL in (old, status):
        # Inboxes listen on the tenant's id, since an approver's inbox lists other users' calls.
        queue.wake(call.id, call.conversation_id, tenant_id)
    elif status in IN_FLIGHT:
        queue.wake_batched(call.conversation_id)
    else:
        queue.wake(call.id, call.conversation_id)
