"""A person's decisions, and their standing approvals."""

from portal.access.actor import Actor, Scope
from portal.access.approvals.inbox import UNCERTAIN_WARNING, blocked_conversations
from portal.access.approvals.standing_approvals import standing_approvals_of
from portal.access.approvals.views import STANDING_APPROVAL, standing_approval_view
from portal.access.calls.lookup import access_call, awaiting_decision
from portal.access.calls.views import CALL, call_view
from portal.actions.approvals import decisions, standing_approvals
from portal.base.jsontext import JsonObject
from portal.logic.approvals.argument_rules.rule import ARGUMENT_NAMES
from portal.logic.calls.states import IN_FLIGHT
from portal.logic.json_schemas import BOOLEAN, OBJECT, list_of, nullable, record, reply, text
from portal.models.calls import Call
from portal.web.api.calls.submit_and_poll import CALLS, wait_for_call
from portal.web.api.routing import NEXT_CURSOR, PAGING, WAIT, Section

api = Section("approvals", Scope.APPROVE)

ALWAYS = record(
    match=list_of(text(512), 100),
    expiresIn={"type": "number", "minimum": 1, "maximum": 10**9},
    noOtherArguments=BOOLEAN,
    destinations=ARGUMENT_NAMES | {"minItems": 1},
) | {"type": ["object", "boolean", "null"]}


def _view_with_warning(call: Call, blocked: set[str]) -> JsonObject:
    view = call_view(call)
    if call.conversation_id in blocked:
        view["warnings"].append(UNCERTAIN_WARNING)
    return view


@api.route("GET", "/approvals", query=PAGING, replies={200: CALLS})
def list_approvals(actor: Actor, limit: int, cursor: str | None) -> JsonObject:
    """List the calls that wait for your decision, oldest first."""
    page = awaiting_decision(actor, cursor, limit)
    blocked = blocked_conversations(page.items)
    views = [_view_with_warning(call, blocked) for call in page.items]
    return {"calls": views, "nextCursor": page.next_cursor}


@api.route(
    "POST",
    "/calls/<call_id>/approve",
    query=WAIT,
    body=record(
        arguments=nullable(OBJECT), always=ALWAYS, note=decisions.NOTE, remember=nullable(BOOLEAN)
    ),
    replies={200: CALL},
)
def approve(actor: Actor, call_id: str, wait: float, body: JsonObject) -> JsonObject:
    """Approve a call, as proposed or with other `arguments`. A `note` is kept with the call.

    `always` also approves later calls to the tool: all of them, or those whose arguments named in
    `match` equal this call's, for `expiresIn` seconds. With `match` or `noOtherArguments`, a call
    that passes an argument which is neither in this call nor in `match` asks again. With
    `destinations`, those arguments must hold a destination, and all of the call's must be known.

    `remember` makes this call's unknown destinations known, for you on this connection.
    """
    limits = {} if body.get("always") is True else body.get("always")
    always = None
    if isinstance(limits, dict):
        always = standing_approvals.StandingApprovalLimits(
            limits.get("match", ()),
            float(limits.get("expiresIn", 0)),
            limits.get("noOtherArguments", False),
            limits.get("destinations", ()),
        )
    blocked = blocked_conversations([access_call(actor, call_id)])
    arguments, remember = body.get("arguments"), bool(body.get("remember"))
    call = decisions.approve(actor, call_id, arguments, always, body.get("note"), remember)
    # A wait would return the result, which only the chat scope may read.
    should_wait = wait and Scope.CHAT in actor.scopes
    if should_wait:
        call = wait_for_call(actor, call_id, wait, IN_FLIGHT)
    return _view_with_warning(call, blocked)


@api.route("POST", "/calls/<call_id>/reject", body=decisions.REJECTION, replies={200: CALL})
def reject(actor: Actor, call_id: str, body: JsonObject) -> JsonObject:
    """Reject a call. The chat client sees the `reason`."""
    return call_view(decisions.reject(actor, call_id, body.get("reason")))


@api.route(
    "POST",
    "/calls/<call_id>/acknowledge",
    body=decisions.ACKNOWLEDGMENT,
    replies={200: CALL},
)
def acknowledge(actor: Actor, call_id: str, body: JsonObject) -> JsonObject:
    """Continue after an uncertain call, without sending it again."""
    return call_view(decisions.acknowledge(actor, call_id, body.get("note"), body.get("finding")))


@api.route(
    "GET",
    "/standing-approvals",
    query={"cursor": PAGING["cursor"]},
    replies={200: reply(standingApprovals=list_of(STANDING_APPROVAL), nextCursor=NEXT_CURSOR)},
)
def list_standing_approvals(actor: Actor, cursor: str | None) -> JsonObject:
    """List your standing approvals."""
    page = standing_approvals_of(actor, cursor)
    views = [standing_approval_view(each) for each in page.items]
    return {"standingApprovals": views, "nextCursor": page.next_cursor}


@api.route("DELETE", "/standing-approvals/<approval_id>", replies={204: None})
def revoke_standing_approval(actor: Actor, approval_id: str) -> None:
    """Revoke a standing approval, so that the tool asks again."""
    standing_approvals.revoke(actor, approval_id)
