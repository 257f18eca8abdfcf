"""Storing encrypted values, and moving them to the newest key."""

import time
from collections import Counter

from portal.access.secrets import Slot
from portal.base import keys
from portal.base.database import transaction
from portal.base.errors import Misconfigured
from portal.base.ids import new_id
from portal.models.connections import Secret


def _fresh(where: Slot, value: str) -> dict[str, object]:
    return {"sealed": keys.seal(value, where.id), "revision": new_id(), "updated_at": time.time()}


def put_secret(where: Slot, value: str) -> None:
    fresh = _fresh(where, value)
    owners = {"tenant": where.tenant_id, "user": where.user_id, "connection": where.connection_id}
    row = Secret.insert(id=where.id, name=where.name, **owners, **fresh)
    with transaction():
        row.on_conflict(conflict_target=[Secret.id], update=fresh).execute()


def swap_secret(where: Slot, value: str, revision: str) -> bool:
    """Replace the value only if it is still the one that was read."""
    unchanged = (Secret.id == where.id) & (Secret.revision == revision)
    with transaction():
        return bool(Secret.update(**_fresh(where, value)).where(unchanged).execute())


def delete_secret(where: Slot) -> None:
    with transaction():
        Secret.delete().where(Secret.id == where.id).execute()


def rotate_keys() -> Counter[str]:
    """Counts rows as `rotated`, `current` or `unreadable`. An unreadable one is left as it is."""
    newest, counts, after = keys.key_id(keys.ring()[0]), Counter[str](), ""
    while batch := list(Secret.select().where(Secret.id > after).order_by(Secret.id).limit(200)):
        with transaction():
            counts.update(_rotate(row, newest) for row in batch)
        after = batch[-1].id
    return counts


def _rotate(row: Secret, newest: str) -> str:
    if keys.sealed_by(row.sealed) == newest:
        return "current"
    try:
        sealed = keys.seal(keys.unseal(row.sealed, row.id), row.id)
    except Misconfigured:
        return "unreadable"
    # A value that was saved meanwhile must win.
    Secret.update(sealed=sealed).where(Secret.id == row.id, Secret.sealed == row.sealed).execute()
    return "rotated"


def missing_keys() -> set[str]:
    """The ids of keys that stored secrets need and the ring lacks."""
    used = {
        keys.sealed_by(sealed) for (sealed,) in Secret.select(Secret.sealed).tuples().iterator()
    }
    return used - {keys.key_id(key) for key in keys.ring()}
