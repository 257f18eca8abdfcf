"""The timer that keeps the usage figures current."""

import time

from portal.actions.audit import usage
from portal.base import waits
from worker.jobs.audit.retention import PAUSE_SECONDS
from worker.runtime.registry import every
from worker.runtime.tenant_limits import draining

COUNT_SECONDS = 10


@every(COUNT_SECONDS)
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
