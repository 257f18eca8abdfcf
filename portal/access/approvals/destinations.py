"""Remembered destinations. Only their person, or a service account's owners, read their values."""

from collections import deque
from collections.abc import Set

from peewee import chunked

from portal.access.actor import Actor
from portal.access.paging import Page, paginate
from portal.base import jsontext
from portal.base.database import release, tuples
from portal.logic.approvals.contents.known import Known
from portal.logic.connections.spec import ConnectionSpec
from portal.models.approvals import RememberedDestination
from portal.models.connections import Connection, UserConnection
from portal.models.people import User

PAGE_SIZE = 5000
#: The ids of the destinations that this process has found in calls. A worker stores their use.
recently_used: deque[str] = deque(maxlen=50_000)


def known_on(spec: ConnectionSpec, user_connection_id: str) -> Known:
    """What one user knows. It makes a query only for a destination that is not listed.

    Where a second person approves, a caller's own choice must not replace them.
    """

    def find_remembered(keys: Set[str]) -> Set[str]:
        by_digest = {jsontext.digest(key): key for key in keys}
        own = RememberedDestination.select(RememberedDestination.id, RememberedDestination.digest)
        own = own.where(RememberedDestination.user_connection == user_connection_id)
        found = {
            row_id: by_digest[digest]
            for batch in chunked(by_digest, 500)
            for row_id, digest in tuples(own.where(RememberedDestination.digest.in_(batch)))
        }
        release()
        recently_used.extend(found)
        return set(found.values())

    listed = spec.known_destinations
    return Known(listed) if spec.approver_roles else Known(listed, find_remembered)


def remembered_by(actor: Actor, cursor: str | None = None) -> Page[RememberedDestination]:
    """With those of the user's service accounts, newest first."""
    shown = Connection.slug, User.email, User.is_service
    owned = (
        RememberedDestination.select(RememberedDestination, UserConnection.id, *shown)
        .join(UserConnection)
        .join(Connection)
        .join_from(UserConnection, User)
        .where(UserConnection.user.in_(actor.own_ids))
    )
    return paginate(owned, RememberedDestination.id, cursor, PAGE_SIZE, True)
