"""Queries for the inbox and the timeline. Calls that await a decision are in `calls.lookup`."""

from collections.abc import Iterable

from peewee import fn

from portal.access.actor import Actor
from portal.access.paging import count_that_fit
from portal.base.database import tuples
from portal.logic.calls.states import Status
from portal.models.calls import Call, Conversation
from portal.models.people import User

UNCERTAIN_WARNING = (
    "Another call in this conversation may or may not have happened. "
    "This one could repeat it, or depend on it."
)


def uncertain_calls(actor: Actor, limit: int) -> list[Call]:
    """The user's own, oldest first, without their arguments."""
    shown = (Call.remote_name, Call.connection_name, Call.server, Call.updated_at)
    same_user = (Call.tenant_id == actor.tenant.id) & Call.user_id.in_(actor.own_ids)
    found = Call.select(Call.id, Call.conversation, Call.user_id, *shown).where(
        Call.status == Status.UNCERTAIN, same_user
    )
    return list(found.order_by(Call.id).limit(limit))


def with_arguments(calls: Iterable[Call]) -> list[Call]:
    """The first of these calls, as many as have arguments that fit on a page."""
    ids, arguments = [call.id for call in calls], (Call.proposed_arguments, Call.edited_arguments)
    fitting = ids[: count_that_fit(ids, arguments)]
    return list(Call.select(Call.id, *arguments).where(Call.id.in_(fitting))) if fitting else []


def owners_of(actor: Actor, calls: Iterable[Call]) -> dict[str, User]:
    ids = list({call.user_id for call in calls})
    users = User.select().where(User.tenant == actor.tenant.id, User.id.in_(ids))
    return {user.id: user for user in users}


def own_titles(actor: Actor, calls: Iterable[Call]) -> dict[str, str]:
    """Titles by conversation id, for the actor's own only: a second approver may not see them."""
    ids = list({call.conversation_id for call in calls})
    titles = Conversation.select(Conversation.id, Conversation.title)
    return dict(tuples(titles.where(Conversation.user == actor.user.id, Conversation.id.in_(ids))))


def blocked_conversations(calls: Iterable[Call]) -> set[str]:
    """The ids of these calls' conversations in which some call is uncertain."""
    ids = list({call.conversation_id for call in calls})
    blocked = Conversation.select(Conversation.id).where(Conversation.uncertain_count > 0)
    return {key for (key,) in tuples(blocked.where(Conversation.id.in_(ids)))} if ids else set()


def running_progress(conversation: Conversation) -> list[str | None]:
    """The questions or the progress of running calls, which change without an event."""
    same_user = (Call.tenant_id == conversation.tenant_id) & (Call.user_id == conversation.user_id)
    # Given the conversation in the query, SQLite would read all of its calls through that index.
    running = Call.select(Call.id, Call.conversation, fn.COALESCE(Call.questions, Call.progress))
    rows = sorted(tuples(running.where(Call.status == Status.RUNNING, same_user)))
    return [progress for _, conversation_id, progress in rows if conversation_id == conversation.id]
