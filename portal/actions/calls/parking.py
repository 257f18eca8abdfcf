"""Parking a running call while it waits for an answer or a task, and continuing it.

A parked call has no lease, so it is never ended as a dead worker's, and counts against no limit on
running calls. A job leases its `ParkedCall` row to continue it. If that job's worker dies, another
takes the row over.
"""

import time
from typing import Any

from peewee import JOIN

from portal.access.calls.send_permission import Permit
from portal.actions import audit, leases
from portal.actions.calls import running
from portal.actions.calls.questions import lock_running, open_questions
from portal.actions.calls.transitions import StatusConflict
from portal.base.database import transaction
from portal.base.settings import settings
from portal.logic.calls.pending import Pending
from portal.logic.calls.states import Status
from portal.models.calls import Call, ParkedCall
from portal.models.connections import UserConnection


def park(call: Call, user_connection_id: str, pending: Pending) -> None:
    """Give up the call's lease. If the call has ended meanwhile, a job cancels its task."""
    now, config = time.time(), settings()
    delay = config.question_timeout
    if pending.task_id:
        delay = min(pending.next_poll_in(0), config.task_timeout)
    with transaction():
        if lock_running(call):
            Call.update(**leases.RELEASED).where(Call.id == call.id).execute()
            open_questions(call, pending.questions, config.question_timeout)
            if pending.task_id:
                show_task_status(call, pending.status_message)
                audit.record(call.tenant_id, audit.SYSTEM, "task.started", call.tool_alias, call.id)
        elif not pending.task_id:
            return
        ParkedCall.insert(
            call_id=call.id,
            tenant=call.tenant_id,
            user_connection=UserConnection.select(UserConnection.id).where(
                UserConnection.id == user_connection_id
            ),
            conversation_id=call.conversation_id,
            generation=call.generation,
            state=ParkedCall.state.seal(call.id, pending.dumps()),
            parked_at=now,
            wake_at=now + delay,
        ).on_conflict_ignore().execute()


def show_task_status(call: Call, message: str | None) -> None:
    text = message or "The server is working on this as a task."
    running.record_progress(call, {"progress": 0, "total": None, "message": text})


def due_calls() -> Any:
    """The parked calls whose time has come, that can send their answers, or that have ended."""
    now = time.time()
    ended = Call.id.is_null() | (Call.status != Status.RUNNING)
    answered = Call.questions.is_null() & Call.answers.is_null(False) & Call.pause_reason.is_null()
    due = (
        ParkedCall.select(ParkedCall.call_id)
        .join(Call, JOIN.LEFT_OUTER, on=Call.id == ParkedCall.call_id)
        .where(leases.is_free(ParkedCall), (ParkedCall.wake_at <= now) | ended | answered)
    )
    return due.order_by(ParkedCall.wake_at)


def take(call_id: str) -> ParkedCall | None:
    """Returns None if the call is not parked, or another job holds it."""
    return leases.acquire(ParkedCall, ParkedCall.call_id == call_id)


def confirm_lease(parked: ParkedCall) -> bool:
    """Renew it, waiting for any lock. Returns False if another job has taken the row over."""
    renewal = ParkedCall.update(leased_until=time.time() + settings().lease_timeout)
    with transaction():
        return bool(renewal.where(leases.is_held(parked)).execute())


def put_back(parked: ParkedCall, pending: Pending, wake_at: float, not_before: float = 0) -> None:
    """An answer or the call's end wakes it before `wake_at`. Nothing does before `not_before`."""
    state = ParkedCall.state.seal(parked.call_id, pending.dumps())
    update = ParkedCall.update(
        state=state, wake_at=wake_at, lease_holder=None, leased_until=not_before
    )
    with transaction():
        update.where(leases.is_held(parked)).execute()


def forget(parked: ParkedCall) -> bool:
    """Returns False if another job has taken the row over."""
    with transaction():
        return bool(ParkedCall.delete().where(leases.is_held(parked)).execute())


def claim_round(call: Call, parked: ParkedCall, permit: Permit) -> None:
    """Take a lease again. Only the one worker for which this returns may send the next round.

    Raises what `running.claim` does. The row is deleted, so a crash cannot lead to a second send.
    """
    lease = leases.new_lease()
    call.lease_holder = lease["lease_holder"]
    with running.claiming(call, permit):
        if not (lock_running(call) and forget(parked)):
            raise StatusConflict
        Call.update(**lease, answers=None).where(Call.id == call.id).execute()
        audit.record(call.tenant_id, audit.SYSTEM, "call.resumed", call.tool_alias, call.id)
