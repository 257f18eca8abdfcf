"""Verifying a tenant's audit chain, and telling its administrators if that fails."""

import logging
import time
from collections.abc import Iterator

from peewee import Tuple, fn

from portal.access.audit.chain import SEALED_COLUMNS, in_chain_order, read_chain
from portal.access.notifications.channels import mail_is_set_up
from portal.actions import audit
from portal.actions.audit.sealing import chain_transaction, changing_chain, raw_rows, seal_batch
from portal.actions.notifications import outbox
from portal.base.errors import Misconfigured
from portal.base.ids import first_id_at
from portal.base.settings import DAY, settings
from portal.logic.audit.chain import GRACE_SECONDS, Walk
from portal.logic.notifications.messages import Line, Message, display_name
from portal.models.audit import AuditEntry
from portal.models.people import Tenant

PAGE_SIZE = 2000
_FAILED = "audit.verification_failed"

log = logging.getLogger(__name__)


def verify(tenant: Tenant, walk: Walk) -> Iterator[None]:
    """Seal what waits, check every entry, and store the result. Yields between transactions."""
    try:
        while seal_batch(tenant.id):
            yield
        yield from _walk(tenant, walk)
        with changing_chain(tenant.id) as chain:
            chain.verified_at, chain.faults, chain.late = time.time(), walk.faults, walk.late
    except Misconfigured as error:
        walk.fault(error.message)


def _walk(tenant: Tenant, walk: Walk) -> Iterator[None]:
    is_late = fn.ABS(AuditEntry.sealed_at - AuditEntry.at) > GRACE_SECONDS
    entries = in_chain_order(tenant.id, AuditEntry.seal, is_late, *SEALED_COLUMNS).limit(PAGE_SIZE)
    rest = AuditEntry.seq.is_null(False)
    while True:
        # Together, since sealing and retention change both.
        with chain_transaction(tenant.id):
            chain, rows = read_chain(tenant.id), raw_rows(entries.where(rest))
        for row in rows:
            walk.check(chain, row[0], row[1], row[2:])
        if len(rows) < PAGE_SIZE:
            break
        seq, _, entry_id = rows[-1][2:5]
        rest = Tuple(AuditEntry.seq, AuditEntry.id) > Tuple(seq, entry_id)
        yield
    walk.finish(chain)
    if chain.slug != tenant.slug:
        walk.fault(f"This is the log of the tenant {chain.slug}.")


def is_due(tenant_id: str) -> bool:
    """A log that failed stays due, so that administrators hear of it whoever found the fault."""
    try:
        chain = read_chain(tenant_id)
    except Misconfigured:
        return True
    return bool(chain.faults) or abs(time.time() - (chain.verified_at or 0)) > DAY


def report_failure(tenant: Tenant, faults: list[str]) -> None:
    """Logs it each time, and audits and mails it once a day, however many workers find it."""
    log.error("The audit log of %s failed verification. %s", tenant.slug, faults[0])
    recent = AuditEntry.id.between(first_id_at(time.time() - DAY), first_id_at(time.time() + 60))
    reported = (AuditEntry.tenant == tenant.id) & (AuditEntry.action == _FAILED) & recent
    message = Message(
        f"The audit log of {display_name(tenant.name)} failed verification",
        [Line(fault) for fault in faults],
        f"{settings().base_url}/admin/audit",
        "Open the audit log",
    )
    with chain_transaction(tenant.id):
        if not AuditEntry.select().where(reported).exists():
            audit.record(tenant.id, audit.SYSTEM, _FAILED, outcome="failed", reason=faults[0])
            if mail_is_set_up():
                outbox.mail_administrators(tenant.id, "audit", message)
