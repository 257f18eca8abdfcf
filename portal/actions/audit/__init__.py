"""Writing the audit log. Call it in the transaction of the change that it records."""

from functools import partial
from typing import Any

from portal.access.actor import Actor, Principal, Trusted
from portal.actions.audit.access_effects import recheck_after
from portal.base.database import before_commit, transaction
from portal.base.database.prepared import Insert
from portal.models.audit import AuditEntry

SYSTEM = Trusted("system")
COMMAND_LINE = Trusted("command line")
_insert = Insert(AuditEntry)


def record(
    tenant_id: str,
    by: Principal,
    action: str,
    target: str = "",
    target_id: str | None = None,
    outcome: str = "ok",
    affects: Any = None,
    **details: object,
) -> None:
    """Add an entry, and check again the calls that the action may affect.

    `affects` is the id of the only user whose access changes, if that is not the target.
    Administrators read `details`, so never pass arguments, results, secrets or text from a server.
    """
    given = {key: value for key, value in details.items() if value is not None}
    write = partial(
        _insert,
        tenant=tenant_id,
        actor=by.label,
        actor_id=by.user_id,
        action=action,
        target=target,
        target_id=target_id,
        outcome=outcome,
        details=given,
    )
    # The entry gets its id and time after the transaction has all its locks, so that the log shows
    # a claim and a revocation in the order in which they took effect.
    before_commit(write)
    if outcome == "ok":
        recheck_after(tenant_id, by, action, [target_id], affects)


def record_read(
    actor: Actor, action: str, target: str = "", target_id: str | None = None, **details: object
) -> None:
    """A read has no transaction to join. Commit its entry before handing over what was read."""
    with transaction():
        record(actor.tenant.id, actor, action, target, target_id, "ok", **details)


def record_each(
    tenant_id: str, by: Principal, action: str, targets: dict[str, str], **details: object
) -> None:
    """Add the same entry for each of a batch of targets, given by id, in one statement."""
    shared = {
        "tenant": tenant_id,
        "actor": by.label,
        "actor_id": by.user_id,
        "action": action,
        "details": details,
    }
    rows = [shared | {"target_id": key, "target": target} for key, target in targets.items()]
    if rows:
        before_commit(lambda: AuditEntry.insert_many(rows).execute())
        recheck_after(tenant_id, by, action, targets)
