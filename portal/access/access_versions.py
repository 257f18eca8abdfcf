"""Access versions: counters that rise with every change that can take a permission away.

Read the version before a permission check. While it stays the same, so does everything in the
database that the check read. `portal/actions/access_versions.py` raises and locks the counters.
"""

import zlib
from dataclasses import dataclass
from typing import Any

from peewee import fn

from portal.base.database.prepared import Prepared, param
from portal.models.people import AccessCounter

# Users and connections have counters apart from the tenant's, so that someone who changes their
# own access all the time delays no one else. They are hashed into a fixed number of slots, so no
# counter is ever deleted and a sum of counters never falls. Sharing one only costs another check.
SLOTS = 1024
TENANT_SLOT = 0
_SLOT_NAMES = ("user", "connection", "approver")


def sum_of_changes() -> Any:
    """A query whose parameters are `tenant` and those of `slot_params`."""
    return AccessCounter.select(fn.COALESCE(fn.SUM(AccessCounter.changes), 0)).where(
        AccessCounter.tenant == param("tenant"),
        AccessCounter.slot.in_([TENANT_SLOT, *map(param, _SLOT_NAMES)]),
    )


_SUM = Prepared(sum_of_changes)


def slot_of(subject_id: str | None) -> int:
    """The slot for a user's or a connection's id, or for None the whole tenant's."""
    return 1 + zlib.crc32(subject_id.encode()) % SLOTS if subject_id else TENANT_SLOT


@dataclass(frozen=True)
class AccessVersion:
    tenant_id: str
    slots: tuple[int, ...]
    changes: int

    def is_current(self) -> bool:
        return _count_changes(self.tenant_id, self.slots) == self.changes


def access_version(
    tenant_id: str, user_id: str, connection_id: str | None = None, approver_id: str | None = None
) -> AccessVersion:
    """The version of all that decides what this user may do, on this connection if one is given."""
    slots = tuple(map(slot_of, (user_id, connection_id, approver_id)))
    return AccessVersion(tenant_id, slots, _count_changes(tenant_id, slots))


def slot_params(slots: tuple[int, ...]) -> dict[str, int]:
    return dict(zip(_SLOT_NAMES, slots, strict=True))


def _count_changes(tenant_id: str, slots: tuple[int, ...]) -> int:
    return int(_SUM.value(tenant=tenant_id, **slot_params(slots)))
