"""Check again whether a call that was accepted earlier may still be sent."""

import time
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

from peewee import fn

from portal.access.access_versions import AccessVersion, slot_of, slot_params, sum_of_changes
from portal.access.actor import Actor, group_reads, load_actor, read_actor
from portal.access.approvals.argument_rules import InspectionFailed, decide_again
from portal.access.approvals.standing_approvals import approval_reads, find_auto_approval
from portal.access.assistants.lookup import assistant_read, load_assistant, may_use
from portal.access.people.ownerships import ownership_still_fits
from portal.access.permission import reauthorize_checks, tool_checks
from portal.access.sign_in.tokens import token_tools
from portal.access.tools.lookup import Target, find_target, target_read
from portal.base.database.prepared import Prepared, Read, param, read_ahead
from portal.base.errors import Forbidden
from portal.base.jsontext import JsonObject
from portal.logic.approvals.argument_rules.decision import DENIED, UNCONFIRMED, Decision
from portal.logic.approvals.argument_rules.rule import DENY
from portal.logic.approvals.argument_rules.totals import Count
from portal.logic.calls import pauses
from portal.models.assistants import Assistant, AssistantGrant
from portal.models.calls import Call
from portal.models.people import ApiToken, Tenant, User

NOT_SENT = "The call was not sent."
MAX_CHECKS = 5
_NEVER = 1e18
_REMOVED = "Its tool or connection was removed, changed or signed out."


def token_columns(token_id: Any, assistant_id: Any) -> tuple[Any, Any]:
    """When a call's token or grant expires (null if it is gone), and the token's tools."""
    assistant_token = Assistant.select(Assistant.token).where(Assistant.id == assistant_id)
    token = ApiToken.select(fn.COALESCE(ApiToken.expires_at, _NEVER)).where(
        ApiToken.id == fn.COALESCE(assistant_token, token_id)
    )
    grant = AssistantGrant.select(AssistantGrant.expires_at).where(
        AssistantGrant.id == assistant_id
    )
    tools = ApiToken.select(ApiToken.selection).where(ApiToken.id == token_id).alias("tools")
    return fn.COALESCE(token, grant), tools


def _owner_query() -> Any:
    token = token_columns(param("token"), param("assistant"))
    columns = sum_of_changes().alias("changes"), *token, User, Tenant
    return User.select(*columns).join(Tenant).where(User.id == param("id"))


_OWNER = Prepared(_owner_query)


class SendDenied(Forbidden):
    code = "access_denied"

    def __init__(self, reason: str, code: str | None = None) -> None:
        super().__init__(f"{NOT_SENT} {reason}", code)
        self.reason = reason


class PermissionUnknown(SendDenied):
    """There was no answer, as when a hook raises. Nothing is sent, but a waiting call can wait."""

    status = 503
    code = "hook_failed"


class Paused(PermissionUnknown):
    """The call is held until an administrator resumes, however long that takes."""

    status = 409
    code = pauses.PAUSED


@dataclass(frozen=True)
class Permit:
    """The result of a passed check. A claim accepts it only while it is up to date."""

    owner: Actor
    target: Target
    version: AccessVersion
    expires_at: float
    #: Whether a standing approval or an exemption allows the call, so that no person has seen it.
    unattended: bool = False
    #: What the claim adds to running totals.
    counts: tuple[Count, ...] = ()

    @property
    def has_expired(self) -> bool:
        return self.expires_at <= time.time()


def current_target(call: Call) -> tuple[Actor, Target]:
    """Load the call's owner and tool. Raise if access was lost or the tool has changed."""
    permit = _check_access(call, background=False)
    return permit.owner, permit.target


def authorize_polling(call: Call) -> Permit:
    """Check that the portal may go on asking a server about the call's task.

    That starts no work, so it outlasts the approval, the tool's definition and the token's expiry.
    """
    return _check_access(call, background=True, starts_work=False)


def _version_slots(call: Call) -> tuple[int, ...]:
    approver_id = call.allowed_by_id if call.allowed_by in ("owner", "second_person") else None
    return tuple(map(slot_of, (call.user_id, call.connection_id, approver_id)))


def _owner_params(call: Call) -> dict[str, Any]:
    ids = {"id": call.user_id, "token": call.token_id, "assistant": call.assistant_id}
    return {"tenant": call.tenant_id, **ids, **slot_params(_version_slots(call))}


def _reads_for(call: Call) -> list[Read]:
    """What `authorize_send` is likely to read. As there, the access version comes first."""
    reads = [_OWNER.read(**_owner_params(call)), target_read(call.user_id, call.tool_alias)]
    if call.assistant_id:
        reads.append(assistant_read(call.assistant_id))
    if shared := call.shared_name is not None:
        reads += group_reads(call.tenant_id, call.user_id, call.requested_by or "")
    if not call.decided_by_id:
        tool = call.connection_id, call.remote_name, call.definition_id
        reads += approval_reads(call.user_id, *tool, shared)
    return reads


def _check_access(call: Call, background: bool, starts_work: bool = True) -> Permit:
    # The version comes first, so that a change during the checks makes the permit out of date.
    if not (rows := _OWNER.rows(**_owner_params(call))):
        raise SendDenied(_REMOVED)
    changes, expires_at, tools, *columns = rows[0]
    owner = read_actor(columns)
    owner.tools = token_tools(owner, tools)
    found = find_target(call.user_id, call.tool_alias)
    assistant = load_assistant(call.assistant_id) if call.assistant_id else None
    owner, target = check_loaded(call, owner, found, assistant, expires_at, background, starts_work)
    version = AccessVersion(call.tenant_id, _version_slots(call), int(changes))
    return Permit(owner, target, version, expires_at or _NEVER)


def check_loaded(
    call: Call,
    owner: Actor | None,
    target: Target | None,
    assistant: Assistant | None,
    expires_at: float | None,
    background: bool = False,
    starts_work: bool = True,
) -> tuple[Actor, Target]:
    """The checks of access, on what was read for one call or for many. None is what is gone."""
    if expires_at is None and call.token_id and not call.assistant_id:
        raise SendDenied("The token that submitted it was revoked.")
    if starts_work and (expires_at or _NEVER) <= time.time():
        raise SendDenied("The token that submitted it has expired.")
    if owner is None or target is None or target.connection.id != call.connection_id:
        raise SendDenied(_REMOVED)
    if call.assistant_id:
        _check_assistant(assistant, owner, target)
    connection, tool = target.connection, target.tool
    reauthorization = reauthorize_checks(owner, connection, tool.remote_name) if background else ()
    unanswered = None
    for check in chain(reauthorization, tool_checks(owner, target.user_connection, tool)):
        if not check.answered:
            unanswered = check
        elif not check.passed:
            raise SendDenied(check.reason, check.code)
    if connection.generation != call.generation:
        raise SendDenied("Its connection has changed since. Submit it again.", "connection_changed")
    if starts_work and tool.definition_id != call.definition_id:
        raise SendDenied("The server has changed the tool. Submit it again.", "definition_changed")
    if unanswered:
        raise PermissionUnknown(unanswered.reason)
    return owner, target


def _check_assistant(assistant: Assistant | None, owner: Actor, target: Target) -> None:
    if not owner.tenant.assistants_enabled:
        raise SendDenied("The MCP endpoint was switched off.")
    if assistant is None:
        raise SendDenied("The assistant that asked for it was revoked.")
    if not may_use(assistant, target.spec, target.tool.name):
        raise SendDenied("The assistant that asked for it may no longer use this tool.")


def current_decision(
    call: Call, owner: Actor, target: Target, edited: JsonObject | None = None
) -> Decision:
    """What today's rules say about the call, or about it with other arguments."""
    try:
        return decide_again(call, owner, target, edited)
    except InspectionFailed as error:
        raise PermissionUnknown(error.message) from None


def authorize_send(call: Call) -> Permit:
    """Run the checks of `current_target`, and check that the call's approval is still valid."""
    with read_ahead(*_reads_for(call)):
        return _check_approval(call, _check_access(call, background=True))


def _check_approval(call: Call, permit: Permit) -> Permit:
    target = permit.target
    in_force = target.connection.pause, permit.owner.tenant.pause
    if reason := pauses.reason_for(call.remote_name, *in_force):
        raise Paused(pauses.explain(reason))
    decision = current_decision(call, permit.owner, target)
    if decision.then == DENY:
        raise SendDenied(decision.reason, DENIED)
    if decision.confirm and not call.confirmed_with:
        raise SendDenied("A rule now needs a confirmed approval. Submit it again.", UNCONFIRMED)
    permit = replace(permit, counts=decision.counts)
    if _approved_by_a_person(call, permit.owner, decision):
        return permit
    approval = find_auto_approval(target.connection, target.tool, call.arguments, decision)
    if approval is None:
        raise SendDenied("The approval that allowed it no longer holds. Submit it again.")
    expires_at = min(permit.expires_at, approval.expires_at or _NEVER)
    return replace(permit, expires_at=expires_at, unattended=True)


def authorize_resend(call: Call) -> Permit:
    """Like `authorize_send`, for a further request of a running call, which no claim follows."""
    for _ in range(MAX_CHECKS):
        permit = authorize_send(call)
        if permit.version.is_current() and not permit.has_expired:
            return permit
    raise PermissionUnknown("Access kept changing while it was checked.", "access_denied")


def _approved_by_a_person(call: Call, owner: Actor, decision: Decision) -> bool:
    approvers = decision.approvers
    if owner.user.is_service and not ownership_still_fits(call):
        return False
    if call.allowed_by == "second_person":
        approver = load_actor(call.allowed_by_id or "")
        return approver is not None and approver.is_active and approvers.admit(approver.roles)
    return call.allowed_by == "owner" and not approvers
