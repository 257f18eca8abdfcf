"""Remembering and forgetting a person's destinations."""

import time
from collections.abc import Iterable, Sequence

from peewee import chunked

from portal.access.actor import Actor
from portal.access.approvals.concerns import destination_arguments
from portal.access.approvals.destinations import known_on, recently_used
from portal.access.tools.definitions import declared_arguments
from portal.access.tools.lookup import Target
from portal.actions import audit
from portal.base import jsontext
from portal.base.database import is_postgres, lock, transaction
from portal.base.errors import Invalid, NotFound
from portal.base.jsontext import JsonObject
from portal.logic.approvals.contents.concerns import MAX_OF_A_KIND, distinct
from portal.logic.approvals.contents.destinations import MAX_LENGTH, Destination
from portal.logic.approvals.contents.walk import Contents, TooMuch
from portal.models.approvals import RememberedDestination
from portal.models.connections import UserConnection
from portal.models.people import User

#: For one person on one connection.
MAX_REMEMBERED = 5000
_CODE = "cannot_remember"


def to_remember(target: Target, arguments: JsonObject, named: Iterable[str]) -> list[Destination]:
    """The call's unknown destinations. No more than its concerns can show to the person."""
    contents = Contents(arguments, declared_arguments(target.tool.definition_id))
    message = (
        f"One call can add {MAX_OF_A_KIND} destinations of up to {MAX_LENGTH} characters. "
        "Approve it without remembering."
    )
    try:
        found = contents.destinations(destination_arguments(target).union(named))
    except TooMuch:
        raise Invalid(message, _CODE) from None
    unknown = distinct(known_on(target.spec, target.user_connection.id).unknown(found))
    if len(unknown) > MAX_OF_A_KIND or any(len(each.value) > MAX_LENGTH for each in unknown):
        raise Invalid(message, _CODE)
    return unknown


def remember(actor: Actor, target: Target, destinations: Sequence[Destination]) -> None:
    """Call it in the transaction that approves their call."""
    user_connection_id = target.user_connection.id
    lock(f"destinations {user_connection_id}")
    common = {"tenant": actor.tenant.id, "user_connection": user_connection_id}
    rows = [
        common | {"digest": jsontext.digest(each.key), "value": jsontext.clean_text(each.value)}
        for each in destinations
    ]
    RememberedDestination.insert_many(rows).on_conflict_ignore().execute()
    kept = RememberedDestination.select().where(
        RememberedDestination.user_connection == user_connection_id
    )
    if kept.count() > MAX_REMEMBERED:
        message = f"You can remember {MAX_REMEMBERED:,} destinations on a connection. Forget some."
        raise Invalid(message, _CODE)
    # Only how many, since administrators read the log.
    about = "destination.remembered", target.connection.slug, target.connection.id
    audit.record(actor.tenant.id, actor, *about, "ok", target.tool.user_id, count=len(rows))


def record_uses() -> None:
    """Store the time for the destinations that this worker has found in calls since it last did."""
    table = RememberedDestination
    for batch in chunked({recently_used.popleft() for _ in range(len(recently_used))}, 500):
        used = table.select(table.id).where(table.id.in_(batch))
        if is_postgres():
            # Waiting could deadlock with another worker, or with the deletion of several rows.
            used = used.for_update(skip_locked=True)
        with transaction():
            table.update(last_used_at=time.time()).where(table.id.in_(used)).execute()


def forget(actor: Actor, destination_id: str, owner: User | None = None) -> None:
    """The actor's own, or else `owner`'s. A queued call that relied on it fails before sending."""
    owner_ids = [owner.id] if owner else actor.own_ids
    with transaction():
        owned = (
            RememberedDestination.select()
            .join(UserConnection)
            .where(UserConnection.user.in_(owner_ids))
        )
        found = owned.where(RememberedDestination.id == destination_id).first()
        if found is None:
            raise NotFound("There is no such destination.")
        connection, holder = found.user_connection.connection, found.user_connection.user
        found.delete_instance()
        audit.record(
            actor.tenant.id,
            actor,
            "destination.forgotten",
            connection.slug,
            connection.id,
            affects=holder.id,
            owner=None if holder == actor.user else holder.email,
        )
