"""Putting claims and revocations in one order, in every process.

Both take the tenant's access lock: a revocation exclusively, and claims shared, so that they do not
wait for each other. Each takes it as the last lock of its transaction. Whoever holds it therefore
waits for nothing else, and it can be part of no deadlock.
"""

from functools import partial

from peewee import SQL

from portal.access.access_versions import AccessVersion, slot_of, slot_params, sum_of_changes
from portal.base.database import before_commit, lock
from portal.base.database.prepared import Prepared, param
from portal.models.people import AccessCounter, Tenant

_INCREMENT = Prepared(
    lambda: (
        AccessCounter.insert(tenant=param("tenant"), slot=param("slot"), changes=1)
        .on_conflict(
            conflict_target=[AccessCounter.tenant, AccessCounter.slot],
            update={AccessCounter.changes: AccessCounter.changes + 1},
        )
        .returning()
    )
)
_IS_CURRENT = Prepared(
    lambda: Tenant.select(SQL("1")).where(
        Tenant.id == param("tenant"), sum_of_changes() == param("changes")
    )
)


class AccessChanged(Exception):
    """Something that a permission rested on has changed since the check. Check again."""


def raise_access_version(tenant_id: str, subject_id: str | None = None) -> None:
    """Invalidate the checks made so far for a user or a connection, or for the whole tenant.

    Call it anywhere in the transaction of the change. It takes effect before that transaction's
    audit entries are written, so they follow those of every claim that the change was too late for.
    """
    before_commit(partial(_increment, tenant_id, slot_of(subject_id)), first=True)


def _increment(tenant_id: str, slot: int) -> None:
    lock(f"access {tenant_id}")
    _INCREMENT.run(tenant=tenant_id, slot=slot)


def hold_access_version(version: AccessVersion) -> None:
    """Raise `AccessChanged`, or else keep the version current until this transaction commits.

    Call it last in the transaction.
    """
    lock(f"access {version.tenant_id}", shared=True)
    slots = slot_params(version.slots)
    _IS_CURRENT.require(AccessChanged, tenant=version.tenant_id, changes=version.changes, **slots)
