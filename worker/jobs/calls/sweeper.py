"""Timers that end the calls which time, a dead worker or a restore left open, or hold them."""

import time

from portal.access.calls.pauses import outdated_holds
from portal.actions.calls.pauses import update_holds
from portal.actions.calls.restore_detection import notice_restore
from portal.actions.calls.running import HAS_LEASE, end_unless_renewed
from portal.actions.calls.waiting_calls import (
    end_calls_of_ended_tokens,
    expire_overdue_approvals,
    recheck_due,
)
from portal.base.database import UNAVAILABLE, tuples
from portal.base.queue import QueueName
from portal.base.settings import settings
from portal.logic.calls.states import Status
from portal.models.calls import Call
from portal.models.rechecks import DueRecheck
from worker.runtime.registry import every, job_when_due


class LeaseWatch:
    """Times each lease from when it was last seen to change, on this process's monotonic clock.

    By the wall clock, a step forward or a machine that runs ahead would end live calls, and a step
    back would leave a dead worker's calls running.
    """

    def __init__(self) -> None:
        #: When each pair of a call's id and `leased_until` was first seen.
        self._first_seen: dict[tuple[str, float], float] = {}

    def start_over(self) -> None:
        """No lease can be renewed during a database outage, so time before its end cannot count."""
        self._first_seen = {}

    def end_abandoned(self) -> None:
        leased = Call.select(Call.id, Call.leased_until).where(
            Call.status == Status.RUNNING, HAS_LEASE
        )
        leases, now = tuples(leased), time.monotonic()
        self._first_seen = {lease: self._first_seen.get(lease, now) for lease in leases}
        for (call_id, leased_until), since in self._first_seen.items():
            if now - since >= settings().lease_timeout:
                end_unless_renewed(call_id, leased_until)


_leases = LeaseWatch()
every(5)(end_calls_of_ended_tokens)


@job_when_due(QueueName.BACKGROUND, lambda: DueRecheck.select(DueRecheck.tenant).distinct())
def recheck_after_edits(tenant_id: str) -> None:
    recheck_due(tenant_id)


@every(1)
def end_overdue_calls() -> None:
    try:
        expire_overdue_approvals()
        _leases.end_abandoned()
    except UNAVAILABLE:
        _leases.start_over()
        raise


@every(2)
def hold_and_release_calls() -> None:
    update_holds(outdated_holds())


@every(2, before_jobs=True)
def look_for_restore() -> None:
    """A claim looks too. This is for idle times, and renews the marks that Redis lost."""
    notice_restore()
