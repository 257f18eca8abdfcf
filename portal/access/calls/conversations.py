"""A user's conversations and their events."""

from typing import Any

from portal.access.actor import Actor
from portal.access.paging import DEFAULT_LIMIT, Page, paginate
from portal.base.database.prepared import Read, Select, param
from portal.base.errors import NotFound
from portal.models.calls import CallEvent, Conversation

_OWNED = Select(
    Conversation, lambda: (Conversation.id == param("id")) & (Conversation.user == param("user"))
)


def last_seq() -> Any:
    """A query for the number of the newest event. Its parameter is `conversation`."""
    return Conversation.select(Conversation.last_seq).where(
        Conversation.id == param("conversation")
    )


def no_such_conversation() -> NotFound:
    return NotFound("There is no such conversation.")


def conversation_read(actor: Actor, conversation_id: str) -> Read:
    return _OWNED.read(id=conversation_id, user=actor.user.id)


def access_conversation(actor: Actor, conversation_id: str) -> Conversation:
    if conversation := _OWNED.first(id=conversation_id, user=actor.user.id):
        return conversation
    raise no_such_conversation()


def conversations_of(
    actor: Actor, cursor: str | None = None, limit: int = DEFAULT_LIMIT
) -> Page[Conversation]:
    """Newest first."""
    owned = Conversation.select().where(Conversation.user == actor.user.id)
    large = (Conversation.selection, Conversation.local_tools)
    return paginate(owned, Conversation.id, cursor, limit, descending=True, large_fields=large)


def events_after(conversation: Conversation, seq: int, limit: int) -> list[CallEvent]:
    # Each held poll asks this every few seconds, and mostly nothing has happened.
    if conversation.last_seq <= seq:
        return []
    later = CallEvent.select().where(CallEvent.conversation == conversation.id, CallEvent.seq > seq)
    return list(later.order_by(CallEvent.seq).limit(limit))
