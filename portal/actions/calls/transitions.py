"""The only code that writes a call's status: one conditional UPDATE, its event, its audit row."""

import time
from functools import lru_cache
from typing import Any

from peewee import SQL, Select, fn

from portal.access.actor import Principal
from portal.access.calls.conversations import no_such_conversation
from portal.access.calls.lookup import is_harmless
from portal.actions import audit, leases
from portal.actions.approvals.totals import uncount_call
from portal.actions.audit import evidence
from portal.actions.calls import telemetry
from portal.actions.notifications.call_events import announce_call
from portal.base import queue
from portal.base.database import is_postgres, transaction
from portal.base.database.prepared import Insert, Prepared, param
from portal.base.errors import Conflict
from portal.logic.calls.states import HARMLESS, IN_FLIGHT, Status, can_change, outcome_of
from portal.models.calls import Call, CallEvent, Conversation
from portal.models.notifications import Webhook

CALL_JOB = "worker.jobs.calls.run.run_call"


def _conversation_update() -> Any:
    return (
        Conversation.update(
            last_seq=Conversation.last_seq + 1,
            pending_count=Conversation.pending_count + param("pending"),
            uncertain_count=Conversation.uncertain_count + param("uncertain"),
            updated_at=param("now"),
        )
        .where(Conversation.id == param("conversation"))
        .returning(Conversation.last_seq, Conversation.uncertain_count)
    )


_ADVANCE_CONVERSATION = Prepared(_conversation_update)
_CLEARED = {**leases.RELEASED, "approval_expires_at": None, "questions": None, "answers": None}
_insert_call, _insert_event = Insert(Call, deferred=True), Insert(CallEvent, deferred=True)


class StatusConflict(Conflict):
    """The call is no longer in the state that the change was meant for."""

    code = "invalid_state"

    def __init__(self, status: str | None = None) -> None:
        state = f"is {status.replace('_', ' ')}" if status else "has moved on"
        super().__init__(f"The call {state}, so this can no longer be done.")


def advance_conversation(conversation_id: str, old: str | None, new: str) -> tuple[int, bool]:
    """Lock the conversation's row and update its counters for a call's change of status.

    Return the event's sequence number, and whether an uncertain call pauses the conversation.
    """
    rows = _ADVANCE_CONVERSATION.rows(**_conversation_values(conversation_id, old, new))
    if not rows:
        raise no_such_conversation() if old is None else StatusConflict()
    seq, uncertain_count = rows[0]
    return seq, uncertain_count > 0


def _conversation_values(conversation_id: str, old: str | None, new: str) -> dict[str, Any]:
    return {
        "conversation": conversation_id,
        "pending": _count_change(Status.PENDING_APPROVAL, old, new),
        "uncertain": _count_change(Status.UNCERTAIN, old, new),
        "now": time.time(),
    }


def _count_change(status: Status, old: str | None, new: str) -> int:
    """1 if a call enters `status`, -1 if it leaves it, and otherwise 0."""
    return int(new == status) - int(old == status)


def insert(by: Principal, **fields: Any) -> Call:
    """Insert a call, in the transaction where `advance_conversation` returned its `seq`."""
    call = _insert_call(**fields)
    _insert_event_of(call, call.seq, call.status)
    _record_and_notify(call, None, call.seq, by)
    telemetry.report(call)
    return call


def _call_update(fields: tuple[str, ...], checks_lease: bool) -> Any:
    same_lease = [Call.leased_until == param("old_leased_until")] if checks_lease else []
    # An expression, so that the row is found by its id. Without statistics PostgreSQL prefers the
    # index on the status, which has an entry for every call that had it since the last vacuum.
    same_status = Call.status.concat("") == param("old", Call.status)
    update = Call.update({name: param(name, getattr(Call, name)) for name in fields})
    return update.where(Call.id == param("id"), same_status, *same_lease)


@lru_cache(maxsize=64)
def _conditional_update(fields: tuple[str, ...], checks_lease: bool) -> Prepared:
    return Prepared(lambda: _call_update(fields, checks_lease))


@lru_cache(maxsize=64)
def _change_in_one_statement(fields: tuple[str, ...], checks_lease: bool) -> Prepared:
    """The three writes of `_write_change`, for PostgreSQL, where each would be a round trip."""

    def build() -> Any:
        advanced = _conversation_update().cte("advanced")
        # Reading `advanced` first keeps the lock order: the conversation, then the call.
        changed = (
            _call_update(fields, checks_lease)
            .where(fn.EXISTS(advanced.select(SQL("1"))))
            .returning(Call.tenant_id, Call.conversation, Call.id, Call.status)
            .cte("changed")
        )
        event = {
            CallEvent.tenant_id: changed.c.tenant_id,
            CallEvent.conversation: changed.c.conversation_id,
            CallEvent.seq: advanced.c.last_seq,
            CallEvent.call_id: changed.c.id,
            CallEvent.status: changed.c.status,
        }
        insert = CallEvent.insert_from(Select([advanced, changed], [*event.values()]), [*event])
        webhooks = Webhook.select(SQL("1")).where(Webhook.tenant == param("tenant"))
        return insert.with_cte(advanced, changed).returning(CallEvent.seq, fn.EXISTS(webhooks))

    return Prepared(build)


def _write_change(
    call: Call, fields: dict[str, Any], if_leased_until: float | None
) -> tuple[int, bool]:
    """Advance the conversation, update the call and add its event.

    Return the event's number, and False if the tenant was seen to have no webhooks.
    """
    old, new = call.status, fields["status"]
    shape = tuple(fields), if_leased_until is not None
    values = {"id": call.id, "old": old, "old_leased_until": if_leased_until, **fields}
    if is_postgres():
        counts = _conversation_values(call.conversation_id, old, new)
        rows = _change_in_one_statement(*shape).rows(tenant=call.tenant_id, **values, **counts)
        if not rows:
            raise StatusConflict
        seq, has_webhooks = rows[0]
        return seq, has_webhooks
    seq, _ = advance_conversation(call.conversation_id, old, new)
    if not _conditional_update(*shape).run(**values).rowcount:
        raise StatusConflict
    _insert_event_of(call, seq, new)
    return seq, True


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
    renewed meanwhile is a conflict too.
    """
    old, since = call.status, call.updated_at
    if not can_change(old, new, restoring):
        raise StatusConflict(old)
    fields = {**_CLEARED, **fields, "status": str(new), "updated_at": time.time()}
    seq, may_have_webhooks = _write_change(call, fields, if_leased_until)
    call.__data__.update(fields)
    if new in (Status.FAILED, Status.CANCELLED) and old != Status.PENDING_APPROVAL:
        uncount_call(call)
    _record_and_notify(call, old, seq, by, may_have_webhooks)
    telemetry.report(call, old, since)
    if new == Status.UNCERTAIN and not restoring and is_harmless(call):
        change(call, Status.ACKNOWLEDGED, audit.SYSTEM, finding=HARMLESS)


def add_event(call: Call) -> int:
    """Repeat the call's status as an event, so that a client which follows them reads it again."""
    seq, _ = advance_conversation(call.conversation_id, call.status, call.status)
    _insert_event_of(call, seq, call.status)
    return seq


def _insert_event_of(call: Call, seq: int, status: str) -> None:
    _insert_event(
        tenant_id=call.tenant_id,
        conversation=call.conversation_id,
        seq=seq,
        call_id=call.id,
        status=status,
    )


def change_approvers(call: Call, by: Principal, **fields: Any) -> None:
    """Hand a pending call to other approvers, who are told as for a new call. Like `change`."""
    pending, seq = Status.PENDING_APPROVAL, add_event(call)
    fields["updated_at"] = time.time()
    unchanged = (Call.status == pending) & (Call.updated_at == call.updated_at)
    if not Call.update(fields).where(Call.id == call.id, unchanged).execute():
        raise StatusConflict
    call.__data__.update(fields)
    _record_and_notify(call, pending, seq, by)


def try_change(call: Call, new: Status, by: Principal = audit.SYSTEM, **fields: Any) -> bool:
    try:
        with transaction():
            change(call, new, by, **fields)
    except StatusConflict:
        return False
    return True


def _record_and_notify(
    call: Call, old: str | None, seq: int, by: Principal, may_have_webhooks: bool = True
) -> None:
    status, tenant_id = call.status, call.tenant_id
    if call.evidence_days:
        evidence.record(call, old)
    audit.record(
        tenant_id,
        by,
        f"call.{status}",
        call.tool_alias,
        call.id,
        outcome=outcome_of(status, call.error_code),
        userId=call.user_id,
        connection=call.connection_slug,
        allowedBy=call.allowed_by if status == Status.QUEUED else None,
        allowedById=call.allowed_by_id if status == Status.QUEUED else None,
        confirmedWith=call.confirmed_with if status == Status.QUEUED else None,
        edited=True if status == Status.QUEUED and Call.edited_arguments.text(call) else None,
        error=call.error_code,
        rule=call.rule and call.rule["number"],
        tenantWide=call.rule and call.rule.get("tenantWide"),
    )
    announce_call(call, seq, may_have_webhooks)
    if status == Status.QUEUED:
        queue.enqueue(queue.QueueName.CALLS, CALL_JOB, call.id)
    if Status.PENDING_APPROVAL in (old, status):
        # Inboxes listen on the tenant's id, since an approver's inbox lists other users' calls.
        queue.wake(call.id, call.conversation_id, tenant_id)
    elif status in IN_FLIGHT:
        queue.wake_batched(call.conversation_id)
    else:
        queue.wake(call.id, call.conversation_id)
