"""Submitting an assistant's call, as an ordinary call in its conversation for that connection."""

from portal.access.approvals.standing_approvals import approval_reads
from portal.access.assistants.calls import conversation_for, conversation_read, uncertain_call_ids
from portal.access.assistants.offered_tools import Caller
from portal.access.calls.views import call_url
from portal.access.tools.lookup import Target
from portal.actions.assistants import undelivered
from portal.actions.assistants.held_requests import HeldRequest
from portal.actions.calls.submit import create_call
from portal.actions.calls.submit_limits import backlog_reads
from portal.base.database import transaction
from portal.base.database.prepared import read_ahead
from portal.base.errors import Conflict
from portal.base.jsontext import JsonObject
from portal.logic.tools.aliases import group_of
from portal.models.assistants import Assistant
from portal.models.calls import Call, Conversation


def submit_for_assistant(
    caller: Caller,
    target: Target,
    arguments: JsonObject,
    call_id: str,
    held: HeldRequest,
    traceparent: str | None,
) -> Call:
    """`target` comes from `Caller.access_tool`."""
    assistant, connection, tool = caller.assistant, target.connection, target.tool
    of_tool = tool.user_id, connection.id, tool.remote_name, tool.definition_id, connection.shared
    reads = conversation_read(assistant, connection.slug), *approval_reads(*of_tool)
    try:
        with read_ahead(*reads, *backlog_reads(caller.actor)):
            found = conversation_for(assistant, connection.slug)
            conversation = found or _add_conversation(assistant, target)
            return create_call(
                caller.actor,
                conversation,
                target,
                arguments,
                call_id=call_id,
                on_insert=lambda call: undelivered.add(call, held, conversation.last_seq),
                traceparent=traceparent,
            )
    except Conflict as error:
        if error.code != "conversation_paused":
            raise
        links = " ".join(map(call_url, uncertain_call_ids(conversation, target.tool.name)))
        raise Conflict(
            "This tool is blocked, because an earlier call to it may or may not have "
            f"happened. A person must check that first. Show the user this link: {links}",
            error.code,
        ) from None


def _add_conversation(assistant: Assistant, target: Target) -> Conversation:
    """Several requests may try this at once."""
    slug = target.connection.slug
    insert = Conversation.insert(
        tenant=assistant.tenant_id,
        user=assistant.user_id,
        title=f"{assistant.name}: {target.spec.name}"[:200],
        selection=[group_of(slug)],
        assistant_id=assistant.id,
        connection_slug=slug,
    )
    with transaction():
        insert.on_conflict_ignore().execute()
        conversation = conversation_for(assistant, slug)
    assert conversation is not None
    return conversation
