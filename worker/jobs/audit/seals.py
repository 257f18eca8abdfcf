"""Timers that seal new audit entries, and verify each tenant's log once a day."""

import time
from contextlib import suppress
from functools import partial

from portal.actions.audit import sealing, verification
from portal.base import waits
from portal.base.errors import Misconfigured
from portal.base.settings import DAY
from portal.logic.audit.chain import Walk
from portal.models.people import Tenant
from worker.runtime.registry import every
from worker.runtime.rq_worker import guarded
from worker.runtime.tenant_limits import draining

SEAL_SECONDS = 2
# Between transactions, which leaves the write lock to calls.
PAUSE_SECONDS = 0.01
#: By tenant, when this process last verified its log.
_verified_at: dict[str, float] = {}


@every(SEAL_SECONDS)
def seal_entries() -> None:
    """Tenants take turns, a batch each, so that one's backlog does not hold up the others."""
    while True:
        behind: list[str] = []
        for tenant_id in sealing.tenants_to_seal():
            guarded(partial(_seal, tenant_id, behind))
        if not behind or waits.wait(draining, PAUSE_SECONDS):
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
    for _ in verification.verify(tenant, walk):
        if waits.wait(draining, PAUSE_SECONDS):
            return
    if walk.faults:
        verification.report_failure(tenant, walk.faults)
    _verified_at[tenant.id] = time.monotonic()
