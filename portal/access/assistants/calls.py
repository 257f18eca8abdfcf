"""An assistant's conversations and calls. It sees no others, not even its user's."""

import time
from typing import Any, NamedTuple

from portal.access.calls.lookup import load_call, no_such_call
from portal.access.calls.send_permission import SendDenied
from portal.access.sharing.governed_endpoints import GOVERNED
from portal.base.database import tuples
from portal.base.database.prepared import Prepared, Read, Select, param
from portal.logic.approvals.argument_rules.decision import DENIED
from portal.logic.calls.states import OPEN, Status
from portal.models.assistants import Assistant, UndeliveredCall
from portal.models.calls import Call, Conversation, Media

#: For how long after a call has settled a repeat still joins it.
JOIN_SECONDS = 3600
# Permission may have come back since such a refusal, so a repeat is judged as a new call.
_NOT_PERMITTED = (SendDenied.code, DENIED, GOVERNED)

_CONVERSATION = Select(
    Conversation,
    lambda: (
        (Conversation.assistant_id == param("assistant"))
        & (Conversation.connection_slug == param("slug"))
    ),
)


def is_joinable(settled_since: Any) -> Any:
    refused = (Call.status == Status.FAILED) & Call.error_code.in_(_NOT_PERMITTED)
    return Call.status.in_(sorted(OPEN)) | ((Call.updated_at > settled_since) & ~refused)


def _awaits_person() -> Any:
    return (Call.status == Status.PENDING_APPROVAL) | Call.questions.is_null(False)


def undelivered_query() -> Any:
    """Its parameters are those of `undelivered_read`."""
    # A join that PostgreSQL planned while there were few calls would go on reading them all.
    call = Call.select(_awaits_person()).where(Call.id == UndeliveredCall.call)
    rows = UndeliveredCall.select(UndeliveredCall.call, UndeliveredCall.holder, call.alias("waits"))
    joinable = call.select(is_joinable(param("since")))
    return rows.where(UndeliveredCall.request_key == param("key"), joinable)


_UNDELIVERED = Prepared(undelivered_query)


class EqualCalls(NamedTuple):
    #: Their ids, oldest first, each with its holder.
    holders: dict[str, str | None]
    #: The oldest that waits for a person.
    awaiting_person: str | None


def undelivered_read(key: str) -> Read:
    # In whole seconds, so that what was read ahead a moment ago has the same values.
    return _UNDELIVERED.read(key=key, since=float(int(time.time()) - JOIN_SECONDS))


def undelivered_calls(key: str) -> EqualCalls:
    """The calls that a request could join."""
    query, values = undelivered_read(key)
    rows = sorted(query.rows(**values))
    awaiting = next((call_id for call_id, _, awaits_person in rows if awaits_person), None)
    return EqualCalls({call_id: holder for call_id, holder, _ in rows}, awaiting)


def recent_calls(assistant: Assistant, since: float) -> dict[str, bool]:
    """Its undelivered calls that are open or changed lately, and whether each awaits a person."""
    found = UndeliveredCall.select(Call.id, _awaits_person()).join(Call)
    own = (UndeliveredCall.tenant_id == assistant.tenant_id) & (Call.assistant_id == assistant.id)
    recent = Call.status.in_(sorted(OPEN)) | (Call.updated_at > since)
    return dict(tuples(found.where(own, recent)))


def conversation_read(assistant: Assistant, slug: str) -> Read:
    return _CONVERSATION.read(assistant=assistant.id, slug=slug)


def conversation_for(assistant: Assistant, slug: str) -> Conversation | None:
    return _CONVERSATION.first(assistant=assistant.id, slug=slug)


def access_assistant_call(assistant: Assistant, call_id: str) -> Call:
    call = load_call(call_id)
    if call is None or call.assistant_id != assistant.id:
        raise no_such_call()
    return call


def uncertain_call_ids(conversation: Conversation, alias: str) -> list[str]:
    """The calls that block this tool. The others stay usable, to look at what happened."""
    found = Call.select(Call.id).where(
        Call.status == Status.UNCERTAIN,
        Call.tenant_id == conversation.tenant_id,
        Call.user_id == conversation.user_id,
        Call.conversation == conversation.id,
        Call.tool_alias == alias,
    )
    return [call_id for (call_id,) in tuples(found.order_by(Call.id).limit(5))]


def media_of(call: Call) -> dict[str, bytes]:
    rows = tuples(Media.select(Media.id, Media.data).where(Media.call == call.id))
    return {media_id: bytes(data) for media_id, data in rows}
