"""Submitting a call."""

import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from peewee import SQL, fn

from portal.access.actor import Actor
from portal.access.approvals.argument_rules import decide_call, read_so_far
from portal.access.approvals.concerns import find_concerns
from portal.access.approvals.standing_approvals import accepted_definitions, find_auto_approval
from portal.access.calls.conversations import conversation_read
from portal.access.calls.send_permission import NOT_SENT
from portal.access.tools.definitions import check_arguments, mend_nulls
from portal.access.tools.lookup import Target, access_tool, tool_reads
from portal.actions.approvals.totals import catch_up, count_call, until_counted
from portal.actions.approvals.use_counts import count_use
from portal.actions.calls import transitions
from portal.actions.calls.submit_limits import (
    backlog_reads,
    check_backlog,
    check_unapproved_bytes,
    lock_and_check_backlog,
    submitting,
)
from portal.actions.connections.discovery_waits import await_connections
from portal.actions.connections.user_connections import refresh_stale
from portal.base import jsontext
from portal.base.database.prepared import Prepared, Read, Select, param
from portal.base.errors import Conflict, Invalid, PortalError, TooLarge
from portal.base.ids import new_id
from portal.base.jsontext import JsonObject
from portal.base.settings import settings
from portal.logic.approvals.argument_rules.decision import DENIED
from portal.logic.approvals.argument_rules.rule import DENY
from portal.logic.calls import pauses
from portal.logic.calls.states import Status
from portal.logic.json_schemas import invalid_field
from portal.models.calls import Call, Conversation

MAX_LISTING_WAIT = 5
_BY_KEY = Select(
    Call,
    lambda: (Call.conversation == param("conversation")) & (Call.idempotency_key == param("key")),
)


def _accepts_call() -> Any:
    """Finds the conversation unless the key is taken or an uncertain call blocks the tool.

    An assistant's other tools stay usable, so that it can look at what happened.
    """
    own = Call.select(SQL("1")).where(Call.conversation == Conversation.id)
    uncertain = own.where(
        Call.status == Status.UNCERTAIN,
        Call.tenant_id == Conversation.tenant,
        Call.user_id == Conversation.user,
        Call.tool_alias == param("alias"),
    )
    return Conversation.select(SQL("1")).where(
        Conversation.id == param("conversation"),
        ~fn.EXISTS(own.where(Call.idempotency_key == param("key"))),
        (Conversation.uncertain_count == 0)
        | (Conversation.assistant_id.is_null(False) & ~fn.EXISTS(uncertain)),
    )


_ACCEPTS_CALL = Prepared(_accepts_call)


def _not_accepted() -> Conflict:
    """If it was the key, `submit_call` returns the call that has it instead."""
    message = "A call in this conversation is uncertain. Check its outcome and acknowledge it."
    return Conflict(message, "conversation_paused")


def submission_reads(actor: Actor, conversation_id: str, alias: str, key: str | None) -> list[Read]:
    """What finding the conversation and `submit_call` read before they know the tool."""
    duplicate = [_BY_KEY.read(conversation=conversation_id, key=key)] if key else []
    conversation = conversation_read(actor, conversation_id)
    return [conversation, *duplicate, *tool_reads(actor, alias), *backlog_reads(actor)]


def submit_call(
    actor: Actor,
    conversation: Conversation,
    alias: str,
    arguments: JsonObject,
    idempotency_key: str | None = None,
    call_id: str | None = None,
    traceparent: str | None = None,
) -> tuple[Call, bool]:
    """Return the call and whether it is new. A repeated idempotency key returns the first call."""
    if existing := _find_duplicate(conversation, alias, arguments, idempotency_key):
        return existing, False
    try:
        target = up_to_date_target(actor, lambda: access_tool(actor, conversation, alias))
        call = create_call(
            actor,
            conversation,
            target,
            arguments,
            idempotency_key,
            call_id,
            traceparent=traceparent,
        )
        return call, True
    except PortalError:
        # A duplicate may have been accepted while this request waited for the conversation's lock.
        if existing := _find_duplicate(conversation, alias, arguments, idempotency_key):
            return existing, False
        raise


def _find_duplicate(
    conversation: Conversation, alias: str, arguments: JsonObject, key: str | None
) -> Call | None:
    existing = _BY_KEY.first(conversation=conversation.id, key=key) if key else None
    if existing is None:
        return None
    proposed = existing.proposed_arguments
    if existing.warnings and arguments != proposed:  # nulls may have been left out of it
        with suppress(PortalError):
            arguments, _, _ = _accept_proposal(existing.definition_id, arguments)
    if jsontext.digest([existing.tool_alias, proposed]) != jsontext.digest([alias, arguments]):
        message = "This Idempotency-Key was used for another call in this conversation."
        raise Conflict(message, "idempotency_conflict")
    return existing


def validate_and_serialize_arguments(definition_id: str, arguments: JsonObject) -> str:
    """Validate proposed or edited arguments, and return the JSON text that is stored and sent."""
    limits = settings()
    if jsontext.deeper_than(arguments, limits.max_json_depth):
        raise jsontext.too_deep(limits.max_json_depth)
    try:
        size = jsontext.size_in_utf8(arguments)
    except UnicodeEncodeError:
        message = "The arguments hold half of a surrogate pair, which is not text."
        raise invalid_field("", message, "invalid_arguments") from None
    if size > limits.max_argument_bytes:
        raise TooLarge(
            f"The arguments are larger than {limits.max_argument_bytes} bytes "
            "(MCP_PORTAL_MAX_ARGUMENT_BYTES)."
        )
    check_arguments(definition_id, arguments)
    return jsontext.dumps_unescaped(arguments)


def _accept_proposal(
    definition_id: str, arguments: JsonObject
) -> tuple[JsonObject, str, list[str]]:
    """The arguments without forbidden nulls, their JSON, and any warnings."""
    try:
        return arguments, validate_and_serialize_arguments(definition_id, arguments), []
    except Invalid:
        if not (mended := mend_nulls(definition_id, arguments)):
            raise
    arguments, warning = mended
    serialized = validate_and_serialize_arguments(definition_id, arguments)
    return arguments, serialized, [warning]


@until_counted
def create_call(
    actor: Actor,
    conversation: Conversation,
    target: Target,
    arguments: JsonObject,
    key: str | None = None,
    call_id: str | None = None,
    on_insert: Callable[[Call], None] | None = None,
    traceparent: str | None = None,
) -> Call:
    """Add a call to a tool whose access was just checked. `on_insert` joins the transaction."""
    connection, tool = target.connection, target.tool
    if reason := pauses.reason_for(tool.remote_name, connection.pause, actor.tenant.pause):
        raise Conflict(pauses.explain(reason), pauses.PAUSED)
    arguments, proposed, warnings = _accept_proposal(tool.definition_id, arguments)
    read = read_so_far(actor, conversation, target)
    decision = decide_call(actor, target, arguments, read)
    auto_approval = find_auto_approval(connection, tool, arguments, decision)
    denied = decision.then == DENY
    pending = not (denied or auto_approval)
    status = Status.FAILED if denied else Status.PENDING_APPROVAL if pending else Status.QUEUED
    previous = _previous_definition(target) if pending else None
    nearly_full = not denied and check_backlog(actor, status)
    if not auto_approval:
        check_unapproved_bytes(actor, proposed)
    concerns = find_concerns(target, arguments, decision, conversation.id) if pending else []
    with submitting(actor):
        if nearly_full:
            lock_and_check_backlog(actor, status)
        transitions.advance_conversation(conversation.id, None, status)
        _ACCEPTS_CALL.require(_not_accepted, conversation=conversation.id, alias=tool.name, key=key)
        if auto_approval and auto_approval.id:
            count_use(auto_approval.id, conversation.id)
        call = transitions.insert(
            actor,
            id=call_id or new_id(),
            tenant_id=actor.tenant.id,
            user_id=actor.user.id,
            conversation=conversation.id,
            status=str(status),
            connection_id=connection.id,
            connection_slug=connection.slug,
            connection_name=target.spec.name,
            shared_name=f"{actor.tenant.slug}/{connection.slug}" if connection.shared else None,
            server=target.spec.server,
            generation=connection.generation,
            tool_alias=tool.name,
            remote_name=tool.remote_name,
            definition_id=tool.definition_id,
            previous_definition_id=previous,
            idempotency_key=key,
            token_id=actor.token_id,
            application=actor.application,
            assistant_id=conversation.assistant_id if actor.assistant else None,
            assistant_name=actor.assistant,
            allowed_by=auto_approval.kind if auto_approval else None,
            allowed_by_id=auto_approval.id if auto_approval else None,
            requested_by=actor.email,
            approver_roles=decision.approvers.stored if pending else None,
            rule=decision.stored,
            concerns=concerns,
            tools_read=read,
            error_code=DENIED if denied else None,
            error_message=f"{NOT_SENT} {decision.reason}" if denied else None,
            approval_expires_at=time.time() + settings().approval_timeout if pending else None,
            proposed_arguments=proposed,
            evidence_days=target.spec.evidence_days,
            warnings=warnings,
            traceparent=traceparent,
        )
        if auto_approval:
            count_call(call, decision.counts)
        else:
            catch_up(decision.counts)
        if on_insert:
            on_insert(call)
    return call


def up_to_date_target(actor: Actor, look_up: Callable[[], Target]) -> Target:
    """Look up the tool. Do not ask about an exempt one because of a list known to be outdated."""
    target = look_up()
    tool = target.tool
    if (
        target.user_connection.fresh_until == 0
        and target.spec.may_skip_approval(tool.remote_name)
        and tool.definition_id not in accepted_definitions(target.connection)
    ):
        refresh_stale(actor, [target.user_connection])
        await_connections(actor, {target.spec.slug}, MAX_LISTING_WAIT)
        return look_up()
    return target


def _previous_definition(target: Target) -> str | None:
    """The definition to diff against: the one this user last saw, or else the last accepted."""
    tool = target.tool
    if tool.previous_definition_id or not target.spec.may_skip_approval(tool.remote_name):
        return tool.previous_definition_id
    accepted = accepted_definitions(target.connection)
    if tool.definition_id in accepted:  # It asks because of its arguments, and has not changed.
        return None
    return next((key for key, name in reversed(accepted.items()) if name == tool.remote_name), None)
