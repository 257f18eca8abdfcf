"""Approving, rejecting, cancelling and acknowledging a call."""

from collections.abc import Callable
from typing import Any

from portal.access.actor import Actor, Principal
from portal.access.approvals.concerns import find_concerns
from portal.access.calls.lookup import (
    access_call,
    access_own_call,
    load_call,
    no_such_call,
    without_outcome,
)
from portal.access.calls.send_permission import current_decision, current_target
from portal.actions.approvals import destinations, standing_approvals
from portal.actions.approvals.standing_approvals import StandingApprovalLimits
from portal.actions.approvals.totals import count_call, until_counted
from portal.actions.calls.submit import validate_and_serialize_arguments
from portal.actions.calls.transitions import StatusConflict, change, change_approvers, try_change
from portal.actions.calls.waiting_calls import recheck_call
from portal.base import jsontext, queue
from portal.base.database import transaction
from portal.base.errors import Forbidden, Invalid
from portal.base.jsontext import JsonObject
from portal.logic.approvals.argument_rules.decision import DENIED, UNCONFIRMED
from portal.logic.approvals.argument_rules.rule import DENY
from portal.logic.approvals.contents.concerns import forbids_bulk_approval
from portal.logic.calls.states import OPEN, Status
from portal.logic.json_schemas import Checker, choice, nullable, record, text
from portal.models.calls import Call
from portal.models.connections import Tool

FINDINGS = ("happened", "did_not_happen", "unknown")
NOTE = nullable(text(2000))
REJECTION = record(reason=nullable(text(2000)))
ACKNOWLEDGMENT = record(note=NOTE, finding=nullable(choice(FINDINGS)))
_APPROVAL = Checker(record(note=NOTE))
_REJECTION, _ACKNOWLEDGMENT = Checker(REJECTION), Checker(ACKNOWLEDGMENT)


def _cannot_confirm(_approved: JsonObject) -> str:
    message = "A rule requires a passkey, a code or a fresh single sign-on to approve this call. "
    raise Forbidden(f"{message}A person gives that on the call's own page.", UNCONFIRMED)


@until_counted
def approve(
    actor: Actor,
    call_id: str,
    arguments: JsonObject | None = None,
    always: StandingApprovalLimits | None = None,
    note: str | None = None,
    remember: bool = False,
    in_bulk: bool = False,
    confirm: Callable[[JsonObject], str] = _cannot_confirm,
) -> Call:
    """Queue the call, or send it on to a second person if its owner's edit needs one.

    If its owner has lost access meanwhile, it comes back `failed` instead. `remember` keeps its
    unknown destinations for its owner. `in_bulk` is for a person who has not opened the call.
    Where a rule asks for it, `confirm` gets the approved arguments. It returns how the actor
    proved who they are for this call with exactly those, or raises.
    """
    _APPROVAL.check({"note": note})
    call = _require_pending(access_call(actor, call_id))
    if not (own := actor.decides_for(call.user_id)):
        call = load_call(call_id) or call  # Whole, since its concerns are stored again.
    if (call := recheck_call(call)).status == Status.FAILED:
        return call if own else without_outcome(call)
    owner, target = current_target(_require_pending(call))
    decision = current_decision(call, owner, target)
    if own and decision.approvers:
        raise Forbidden("Another person must approve this call.", "second_person_required")
    if not own and not decision.approvers.admit(actor.roles):
        raise no_such_call()
    concerns = call.concerns
    if in_bulk and forbids_bulk_approval(concerns):
        message = "A call with a secret, a card number or a destination from a result is approved "
        raise Invalid(f"{message}on its own page.")
    approved, edited = call.arguments, Call.edited_arguments.text(call) or None
    if arguments is not None and jsontext.digest(arguments) != jsontext.digest(approved):
        if not own:
            raise Forbidden("A second person cannot edit the arguments.", "edit_forbidden")
        approved, edited = (
            arguments,
            validate_and_serialize_arguments(call.definition_id, arguments),
        )
        decision = current_decision(call, owner, target, approved)
        concerns = find_concerns(target, approved, decision, call.conversation_id, call)
    if decision.then == DENY:
        raise Invalid(decision.reason, DENIED)
    if always and decision.approvers:
        message = "A call that needs a second person cannot give a standing approval."
        raise Forbidden(message, "standing_approval_forbidden")
    if remember and decision.approvers:
        raise Forbidden("Only its owner's own approval can remember a call.", "remember_forbidden")
    if always:
        standing_approvals.check_grant(target, always, approved)
    named = always.destinations if always else ()
    new_destinations = destinations.to_remember(target, approved, named) if remember else []
    decided: dict[str, Any] = {
        "edited_arguments": edited,
        "approval_note": _with_owners_note(call, _clean_optional_text(note), own),
        # A call that waited while the connection began to keep evidence is kept too.
        "evidence_days": max(call.evidence_days or 0, target.spec.evidence_days or 0) or None,
        "rule": decision.stored,
        "concerns": concerns,
        "approver_roles": decision.approvers.stored,
    }
    if own and decision.approvers:
        with transaction():
            change_approvers(call, actor, **decided)
        return call
    if decision.confirm:
        decided["confirmed_with"] = confirm(approved)
    with transaction():
        change(
            call,
            Status.QUEUED,
            actor,
            allowed_by="owner" if own else "second_person",
            allowed_by_id=actor.user.id,
            decided_by=actor.email,
            decided_by_id=actor.user.id,
            **decided,
        )
        count_call(call, decision.counts)
        if target.tool.previous_definition_id:
            unchanged = (Tool.id == target.tool.id) & (Tool.definition_id == call.definition_id)
            Tool.update(previous_definition_id=None).where(unchanged).execute()
        if always:
            standing_approvals.grant(actor, target, always, approved)
        if new_destinations:
            destinations.remember(actor, target, new_destinations)
    return call if own else without_outcome(call)


def _require_pending(call: Call) -> Call:
    if call.status != Status.PENDING_APPROVAL:
        raise StatusConflict(call.status)
    return call


def reject(actor: Actor, call_id: str, reason: str | None = None) -> Call:
    _REJECTION.check({"reason": reason})
    call = _require_pending(access_call(actor, call_id))
    with transaction():
        change(
            call,
            Status.REJECTED,
            actor,
            reason=_clean_optional_text(reason),
            decided_by=actor.email,
            decided_by_id=actor.user.id,
        )
    return call


def _with_owners_note(call: Call, note: str | None, own: bool) -> str | None:
    """An owner's note from the edit that sent the call on comes last, so it poses as no other."""
    if own or not call.approval_note:
        return note or call.approval_note
    return f"{note or ''}\n\nFrom its owner: {call.approval_note}".strip()


def cancel(actor: Actor, call_id: str) -> Call:
    """Cancel an open call. A running one may have been sent, so it becomes `uncertain`."""
    while (call := access_own_call(actor, call_id)).status in OPEN:
        if try_cancel(call, actor):
            return call
    raise StatusConflict(call.status)


def try_cancel(call: Call, by: Principal) -> bool:
    """Return False if the call's status changed after it was read."""
    if call.status != Status.RUNNING:
        return try_change(call, Status.CANCELLED, by)
    message = "The call was cancelled while it ran. Check whether the server carried it out."
    changed = try_change(call, Status.UNCERTAIN, by, error_code="cancelled", error_message=message)
    if changed:
        queue.interrupt(call.id)
    return changed


def acknowledge(
    actor: Actor, call_id: str, note: str | None = None, finding: str | None = None
) -> Call:
    """Resume the conversation that an uncertain call blocked. Nothing is sent."""
    _ACKNOWLEDGMENT.check({"note": note, "finding": finding})
    call = access_own_call(actor, call_id)
    with transaction():
        change(call, Status.ACKNOWLEDGED, actor, note=_clean_optional_text(note), finding=finding)
    return call


def _clean_optional_text(value: str | None) -> str | None:
    return jsontext.clean_text((value or "").strip()) or None
