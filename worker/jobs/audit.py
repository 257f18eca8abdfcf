"""Timers that seal and verify the audit log, count usage, apply retention and publish metrics."""

import time
from collections.abc import Iterator
from contextlib import suppress
from functools import partial

from portal.actions import form_receipts
from portal.actions.audit import retention, sealing, usage, verification
from portal.actions.audit.retained_tables import RETAINED_TABLES
from portal.actions.tools import unused_definitions
from portal.base import waits
from portal.base.errors import Misconfigured
from portal.base.settings import DAY
from portal.base.telemetry import metrics
from portal.logic.audit.chain import Walk
from portal.models.people import Tenant
from worker.runtime.registry import every
from worker.runtime.rq_worker import guarded
from worker.runtime.tenant_limits import draining

# The pauses between transactions, which leave the write lock to calls for most of the time.
PAUSE_SECONDS = 0.03
CHAIN_PAUSE_SECONDS = 0.01
_definitions = unused_definitions.Collector()
#: By tenant, when this process last verified its log.
_verified_at: dict[str, float] = {}

every(metrics.FLUSH_SECONDS)(metrics.flush)
every(form_receipts.CONTENT_SECONDS)(form_receipts.erase_unreadable_content)


def _run_with_pauses(transactions: Iterator[None], pause: float = PAUSE_SECONDS) -> None:
    for _ in transactions:
        if waits.wait(draining, pause):
            return


@every(600)
def apply_retention() -> None:
    now = time.time()
    # Guarded one by one, so that a table that fails does not keep the others' rows alive.
    for table in RETAINED_TABLES:
        if draining.is_set():
            return
        guarded(partial(_run_with_pauses, table.apply(now)))
    _run_with_pauses(_definitions.run(now))
    retention.empty_write_ahead_log()


@every(10)
def update_usage() -> None:
    """Tenants take turns, so that one's long history keeps no other's figures waiting."""
    while True:
        more = False
        for tenant_id in usage.tenants_with_uncounted_calls():
            more |= usage.count_oldest(tenant_id)
            if waits.wait(draining, PAUSE_SECONDS):
                return
        more |= usage.delete_old_usage(time.time())
        if not more or waits.wait(draining, PAUSE_SECONDS):
            return


@every(2)
def seal_entries() -> None:
    """Tenants take turns, a batch each, so that one's backlog does not hold up the others."""
    while True:
        behind: list[str] = []
        for tenant_id in sealing.tenants_to_seal():
            guarded(partial(_seal, tenant_id, behind))
        if not behind or waits.wait(draining, CHAIN_PAUSE_SECONDS):
            return


def _seal(tenant_id: str, behind: list[str]) -> None:
    with suppress(Misconfigured):  # Verification reports a chain that cannot be read.
        if sealing.seal_batch(tenant_id):
            behind.append(tenant_id)


@every(600)
def verify_logs() -> None:
    for tenant in list(Tenant.select()):
        if time.monotonic() - _verified_at.get(tenant.id, -DAY) >= DAY and not draining.is_set():
            guarded(partial(_verify, tenant))


def _verify(tenant: Tenant) -> None:
    if not verification.is_due(tenant.id):
        return
    walk = Walk()
    _run_with_pauses(verification.verify(tenant, walk), CHAIN_PAUSE_SECONDS)
    if walk.faults and not draining.is_set():
        verification.report_failure(tenant, walk.faults)
    _verified_at[tenant.id] = time.monotonic()
