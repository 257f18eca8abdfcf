"""Creating, changing and deleting conversations."""

import time

from portal.access.actor import Actor
from portal.access.calls.conversations import access_conversation
from portal.access.calls.lookup import load_call
from portal.actions import audit
from portal.actions.approvals.decisions import try_cancel
from portal.actions.approvals.tools_read import keep_reads_of_conversation
from portal.actions.audit.retention import delete_finished_calls
from portal.actions.audit.usage import count_before_deleting, lock_usage
from portal.actions.batches import PAUSE
from portal.actions.connections.mcp_sessions import drop_sessions
from portal.actions.tools.selections import connection_ids
from portal.base import jsontext, queue
from portal.base.database import transaction, tuples
from portal.base.errors import Conflict
from portal.base.jsontext import JsonObject
from portal.logic.calls.states import OPEN, Status
from portal.logic.json_schemas import Checker, list_of, nullable, record, text
from portal.logic.tools.local_tools import LOCAL_TOOLS, stored_local_tools
from portal.logic.tools.selection import ALL
from portal.models.calls import Call, Conversation
from portal.models.mcp_sessions import McpSession

CONVERSATION_FIELDS = record(
    title=nullable(text(200)), selection=list_of(text(64, 1), 10_000), localTools=LOCAL_TOOLS
)
_FIELDS = Checker(CONVERSATION_FIELDS)


def _columns(actor: Actor, fields: JsonObject, earlier_ids: JsonObject) -> JsonObject:
    _FIELDS.check(fields)
    columns: JsonObject = {}
    if "title" in fields:
        columns["title"] = jsontext.clean_text((fields["title"] or "").strip())
    if "selection" in fields:
        columns["selection"] = jsontext.clean(list(dict.fromkeys(fields["selection"])))
        columns["connection_ids"] = connection_ids(
            actor.tenant.id, actor.user.id, columns["selection"], earlier_ids
        )
    if "localTools" in fields:
        columns["local_tools"] = stored_local_tools(fields["localTools"])
    return columns


def create_conversation(actor: Actor, fields: JsonObject) -> Conversation:
    columns = _columns(actor, {"selection": [ALL]} | fields, {})
    with transaction():
        return Conversation.create(tenant=actor.tenant.id, user=actor.user.id, **columns)


def update_conversation(actor: Actor, conversation_id: str, fields: JsonObject) -> Conversation:
    conversation = access_conversation(actor, conversation_id)
    if conversation.assistant_id and "selection" in fields:
        message = "This conversation belongs to an assistant, whose tools are not chosen here."
        raise Conflict(message, "invalid_state")
    columns = _columns(actor, fields, conversation.connection_ids)
    update = Conversation.update(updated_at=time.time(), **columns)
    with transaction():
        update.where(Conversation.id == conversation.id).execute()
    return access_conversation(actor, conversation_id)


def delete_conversation(actor: Actor, conversation_id: str) -> int:
    """Delete it with its calls and media. Open calls are cancelled first, for the audit log.

    Return how many were running or uncertain, and so may have happened.
    """
    conversation = access_conversation(actor, conversation_id)
    by_id = Conversation.id == conversation.id
    # One transaction for gigabytes of results would hold up every other writer.
    for _ in delete_finished_calls(Call.conversation == conversation.id):
        time.sleep(PAUSE)
    with transaction():
        lock_usage(actor.tenant.id)
        # Takes the row's lock, so that no call changes or arrives from here on.
        Conversation.update(updated_at=time.time()).where(by_id).execute()
        calls = Call.select(Call.id).where(Call.conversation == conversation.id)
        # One at a time, because thousands of calls with large arguments may wait.
        for (call_id,) in tuples(calls.where(Call.status.in_(sorted(OPEN)))):
            if call := load_call(call_id):
                try_cancel(call, actor)
        uncertain = int(calls.where(Call.status == Status.UNCERTAIN).count())
        keep_reads_of_conversation(conversation.id)
        count_before_deleting(Call.conversation == conversation.id)
        Conversation.delete().where(by_id).execute()
        own = (McpSession.user == actor.user.id) & (McpSession.conversation_id == conversation.id)
        drop_sessions(own)
        audit.record(
            actor.tenant.id,
            actor,
            "conversation.deleted",
            "",
            conversation.id,
            uncertainCalls=uncertain or None,
        )
        queue.wake(conversation.id)
    return uncertain
