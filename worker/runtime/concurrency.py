"""Enqueuing calls again: those that a concurrency limit deferred, and those whose job was lost."""

import threading
import time
from collections import Counter

from peewee import SQL, fn

from portal.actions.calls.running import HAS_LEASE, parked_limit
from portal.actions.calls.transitions import CALL_JOB
from portal.base import queue
from portal.base.clock import is_older_than
from portal.base.database import tuples
from portal.base.settings import settings
from portal.logic.calls.states import Status
from portal.models.calls import Call
from worker.runtime.registry import every
from worker.runtime.tenant_limits import calls_by_tenant, draining

# A job that has not begun after this long may have been lost with Redis.
LOST_JOB_SECONDS = 2.0
# Other workers do not tell this one when they finish a call, so it also checks this often.
RECHECK_SECONDS = 0.5

_lock = threading.Lock()
#: Tenants that have deferred calls, and when to check each again (monotonic time).
_recheck_at: dict[str, float] = {}
#: Calls that this process enqueued lately, and when (monotonic time), to avoid repeating that.
_enqueued_at: dict[str, float] = {}


def defer(call: Call) -> None:
    """The call hit a concurrency limit. It is enqueued again when there is room for it."""
    with _lock:
        _recheck_at.setdefault(call.tenant_id, time.monotonic() + RECHECK_SECONDS)
        _enqueued_at.pop(call.id, None)


def has_deferred_calls(tenant_id: str) -> bool:
    return tenant_id in _recheck_at


def call_finished(tenant_id: str) -> None:
    """One of the tenant's calls has ended, so check its deferred calls without delay."""
    if has_deferred_calls(tenant_id):
        _recheck_at[tenant_id] = 0


@every(0.05)
def enqueue_deferred_calls() -> None:
    now = time.monotonic()
    for tenant_id in [key for key, due in _recheck_at.copy().items() if due <= now]:
        del _recheck_at[tenant_id]
        if _enqueue_runnable(tenant_id, min_age=0):
            _recheck_at.setdefault(tenant_id, now + RECHECK_SECONDS)


@every(1)
def enqueue_lost_calls() -> None:
    before = time.monotonic() - LOST_JOB_SECONDS
    queued = Call.select(Call.tenant_id).where(Call.status == Status.QUEUED).distinct()
    for (tenant_id,) in tuples(queued):
        if _enqueue_runnable(tenant_id, LOST_JOB_SECONDS):
            _recheck_at.setdefault(tenant_id, time.monotonic() + RECHECK_SECONDS)
    with _lock:
        for call_id in [key for key, at in _enqueued_at.items() if at < before]:
            del _enqueued_at[call_id]


def _enqueue_runnable(tenant_id: str, min_age: float) -> bool:
    """Enqueue the calls that could start, each user's oldest first. True if others must wait."""
    if draining.is_set():
        return False
    per_user, per_server = settings().user_concurrency, settings().server_concurrency
    room = calls_by_tenant.available(tenant_id)
    if room <= 0:
        return True
    tenant_calls = Call.select(Call.user_id, Call.server).where(Call.tenant_id == tenant_id)
    running = tuples(tenant_calls.where(Call.status == Status.RUNNING, HAS_LEASE))
    users = Counter(user for user, _ in running)
    servers = Counter(server for _, server in running)
    without_lease = tenant_calls.where(Call.status == Status.RUNNING, ~HAS_LEASE)
    parked = Counter(user for user, _ in tuples(without_lease))
    others_wait = False
    # One more than can start, to learn whether any is left waiting.
    limit = min(per_user or room, room) + 1
    for call_id, user, server in _oldest_queued(tenant_id, min_age, limit):
        user_is_full = per_user > 0 and (users[user] >= per_user or parked[user] >= parked_limit())
        server_is_full = per_server > 0 and servers[server] >= per_server
        if room <= 0 or user_is_full or server_is_full:
            others_wait = True
            continue
        room -= 1
        users[user] += 1
        servers[server] += 1
        with _lock:
            if call_id in _enqueued_at:
                continue
            _enqueued_at[call_id] = time.monotonic()
        queue.enqueue(queue.QueueName.CALLS, CALL_JOB, call_id)
    return others_wait


def _oldest_queued(tenant_id: str, min_age: float, limit: int) -> list[tuple[str, str, str]]:
    """The oldest calls for each user and server, so that one backlog does not starve the rest."""
    row_number = fn.ROW_NUMBER().over(partition_by=[Call.user_id, Call.server], order_by=[Call.id])
    numbered = Call.select(Call.id, Call.user_id, Call.server, row_number.alias("row_num")).where(
        Call.status == Status.QUEUED,
        Call.tenant_id == tenant_id,
        Call.pause_reason.is_null(),
        is_older_than(Call.updated_at, min_age),
    )
    oldest = numbered.select_from(SQL("id"), SQL("user_id"), SQL("server")).where(
        SQL("row_num") <= limit
    )
    return tuples(oldest.order_by(SQL("row_num"), SQL("id")))
