"""Ending calls that wait for approval or in the queue, as soon as they can no longer be sent."""

import time
from typing import Any

from peewee import fn

from portal.access.approvals.argument_rules import InspectionFailed
from portal.access.approvals.concerns import find_concerns
from portal.access.calls.lookup import load_call
from portal.access.calls.send_permission import (
    NOT_SENT,
    PermissionUnknown,
    SendDenied,
    current_decision,
    current_target,
)
from portal.access.calls.waiting_batch import FEW, WaitingBatch, waiting_batches
from portal.access.sign_in.tokens import is_unexpired
from portal.actions import audit, batches
from portal.actions.access_versions import raise_access_version
from portal.actions.calls.batch_changes import change_all
from portal.actions.calls.transitions import StatusConflict, change_approvers, try_change
from portal.base.database import after_commit, transaction, tuples
from portal.logic.approvals.argument_rules.decision import DENIED
from portal.logic.approvals.argument_rules.rule import DENY
from portal.logic.calls.states import WAITING, Status
from portal.models.assistants import Assistant, AssistantGrant
from portal.models.calls import Call, ParkedCall
from portal.models.people import ApiToken
from portal.models.rechecks import DueRecheck


def fail_unsent(call: Call, code: str, message: str) -> None:
    try_change(call, Status.FAILED, error_code=code, error_message=message)


def recheck_call(call: Call) -> Call:
    """End a waiting call that has expired or lost access, and return the current call."""
    if call.status not in WAITING or _bring_up_to_date(call):
        return call
    return load_call(call.id) or call


def _is_overdue(call: Call) -> bool:
    pending = call.status == Status.PENDING_APPROVAL and not call.pause_reason
    return pending and (call.approval_expires_at or 0) <= time.time()


def _bring_up_to_date(call: Call) -> bool:
    """Apply today's access and rules, in place. False if someone else changed the call first."""
    if _is_overdue(call):
        return try_change(call, Status.EXPIRED)
    if not (changes := _changes_to(call)):
        return True
    if changes.pop("status", None):
        return try_change(call, Status.FAILED, **changes)
    if "approver_roles" in changes:
        try:
            with transaction():
                change_approvers(call, audit.SYSTEM, **changes)
        except StatusConflict:
            return False
    else:
        unchanged = (Call.id == call.id) & (Call.updated_at == call.updated_at)
        with transaction():
            Call.update(changes).where(unchanged).execute()
        call.__data__.update(changes)
    return True


def _changes_to(call: Call, batch: WaitingBatch | None = None) -> dict[str, Any] | None:
    """The columns that today's access and rules change. None if `batch` has too little to tell."""
    failed = {"status": str(Status.FAILED)}
    try:
        owner, target = batch.current_target(call) if batch else current_target(call)
        decision = (batch.decision if batch else current_decision)(call, owner, target)
    except (PermissionUnknown, InspectionFailed):
        return {}
    except SendDenied as denial:
        return failed | {"error_code": denial.code, "error_message": denial.message}
    if decision is None:
        return None
    if decision.then == DENY:
        message = f"{NOT_SENT} {decision.reason}"
        return failed | {"error_code": DENIED, "error_message": message, "rule": decision.stored}
    if call.status != Status.PENDING_APPROVAL:
        return {}
    due: dict[str, Any] = {"approver_roles": decision.approvers.stored, "rule": decision.stored}
    if batch is None:
        due["concerns"] = find_concerns(
            target, call.arguments, decision, call.conversation_id, call
        )
    elif not batch.has_same_concerns(call, owner, target, bool(decision.approvers)):
        return None
    return {name: value for name, value in due.items() if value != getattr(call, name)}


def _recheck_batch(tenant_id: str, batch: WaitingBatch) -> None:
    found = [
        (call, None if _is_overdue(call) else _changes_to(call, batch)) for call in batch.calls
    ]
    singly = {call.id for call, changes in found if changes is None}
    if changed := [(call, changes) for call, changes in found if changes]:
        singly |= change_all(tenant_id, changed)
    if len(singly) > FEW:
        rows = [{"id": call_id, "tenant": tenant_id} for call_id in sorted(singly)]
        with transaction():
            DueRecheck.insert_many(rows).on_conflict_ignore().execute()
    elif singly:
        _recheck_waiting(Call.select(Call.id).where(Call.id.in_(list(singly))))


def recheck_due(tenant_id: str) -> None:
    """Check some of the calls that edits have left to a worker."""
    due = DueRecheck.select(DueRecheck.id).where(DueRecheck.tenant == tenant_id)
    for (call_id,) in tuples(due.order_by(DueRecheck.id).limit(batches.SIZE)):
        # Deleted first, so that an edit during the check has the call checked again.
        with transaction():
            is_taken = DueRecheck.delete().where(DueRecheck.id == call_id).execute()
        if is_taken and (call := load_call(call_id)):
            recheck_call(call)


def expire_overdue_approvals() -> None:
    overdue = (Call.status == Status.PENDING_APPROVAL) & (Call.approval_expires_at <= time.time())
    _recheck_waiting(Call.select(Call.id).where(overdue, Call.pause_reason.is_null()))


def end_calls_of_ended_tokens() -> None:
    """A token expires without any action, and a call can be stored just after its revocation."""
    valid_token = ApiToken.select().where(ApiToken.id == Call.token_id, is_unexpired())
    assistant = Assistant.select().where(Assistant.id == Call.assistant_id)
    expired_grant = AssistantGrant.select().where(
        AssistantGrant.id == Call.assistant_id, AssistantGrant.expires_at <= time.time()
    )
    token_ended = (Call.token_id != "") & ~fn.EXISTS(valid_token)
    revoked = Call.assistant_id.is_null(False) & ~fn.EXISTS(assistant)
    _recheck_waiting(Call.select(Call.id).where(token_ended | revoked | fn.EXISTS(expired_grant)))


def _recheck_waiting(calls: Any) -> None:
    for (call_id,) in tuples(calls.where(Call.status.in_(sorted(WAITING)))):
        if call := load_call(call_id):
            recheck_call(call)


def recheck_waiting_calls(
    tenant_id: str, user_id: str | None = None, connection_id: str | None = None
) -> None:
    """Follows a change that can take access away, in its transaction. `audit.record` calls it.

    A worker that checked a call before the change cannot claim it afterwards without a new check.
    After the commit, the waiting calls that have lost access are ended, and the parked ones are
    woken so that a worker checks them.
    """
    raise_access_version(tenant_id, user_id or connection_id)

    def run() -> None:
        affected = [Call.user_id == user_id] if user_id else []
        affected += [Call.connection_id == connection_id] if connection_id else []
        for batch in waiting_batches(tenant_id, *affected):
            _recheck_batch(tenant_id, batch)
        calls = Call.select(Call.id).where(Call.tenant_id == tenant_id, *affected)
        parked = calls.where(Call.status == Status.RUNNING, Call.lease_holder.is_null())
        if parked.exists():
            with transaction():
                ParkedCall.update(wake_at=0).where(ParkedCall.call_id.in_(parked)).execute()

    after_commit(run)
