"""Limits on submitting calls: their rate, how many may wait, and the bytes that no one approved.

They are counted in the database, so they hold across processes and while Redis is down.
"""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

from peewee import EXCLUDED, Case, fn

from portal.access.actor import Actor
from portal.actions.rate_limits import counter_id
from portal.base.clock import MAX_SKEW
from portal.base.database import lock, stored_bytes, transaction
from portal.base.database.prepared import Prepared, Read, param
from portal.base.errors import RateLimited
from portal.base.settings import settings
from portal.logic.calls.states import Status
from portal.models.calls import Call
from portal.models.sign_in import AttemptCount

# A backlog with more room than this is checked without a lock. It could only overflow if more
# submissions than this arrived at once.
LOCK_WHEN_REMAINING = 2000
# One with twice that room is not counted again for this long, in which that many cannot arrive.
RECOUNT_SECONDS = 0.2

RATE_WINDOW_SECONDS = 60
# Shorter arguments take little more than the call's other rows, which the rate limit bounds.
# Leaving them unchecked keeps these queries off the path of an ordinary call.
SMALL_ARGUMENTS = 4096
_UNAPPROVED = [
    Status.PENDING_APPROVAL,
    Status.REJECTED,
    Status.CANCELLED,
    Status.EXPIRED,
    Status.FAILED,
]


def _count(*conditions: object) -> object:
    matching = (Call.status == param("status")) & (Call.tenant_id == param("tenant"))
    return Call.select(fn.COUNT(1)).where(matching, *conditions)


_COUNT_FOR_TENANT = Prepared(_count)
_COUNT_FOR_USER = Prepared(lambda: _count(Call.user_id == param("user")))


class _RateReached(Exception):
    pass


def _count_in_window() -> Any:
    """Changes no row if the window is full. A window starts with the first call after the last."""
    counter, new_end = AttemptCount, EXCLUDED.expires_at
    # An end that is too far ahead is from before the clock was stepped back.
    has_ended = (counter.expires_at <= param("now")) | (counter.expires_at > new_end + MAX_SKEW)
    first = counter.insert(id=param("id"), count=1, expires_at=param("end"))
    return first.on_conflict(
        conflict_target=[counter.id],
        update={
            counter.count: Case(None, [(has_ended, 1)], counter.count + 1),
            counter.expires_at: Case(None, [(has_ended, new_end)], counter.expires_at),
        },
        where=has_ended | (counter.count < param("limit")),
    ).returning()


_COUNT_IN_WINDOW = Prepared(_count_in_window)


@contextmanager
def submitting(actor: Actor) -> Iterator[None]:
    """The pipelined transaction that adds a call. Raises `RateLimited` if the user has no more."""
    key, now, limit = counter_id(f"calls {actor.user.id}"), time.time(), settings().calls_per_minute
    try:
        with transaction(pipelined=True):
            if limit:
                window = {"now": now, "end": now + RATE_WINDOW_SECONDS}
                _COUNT_IN_WINDOW.require(_RateReached, id=key, limit=limit, **window)
            yield
    except _RateReached:
        end = AttemptCount.select(AttemptCount.expires_at).where(AttemptCount.id == key).scalar()
        message = f"You have submitted {limit} calls in a minute (MCP_PORTAL_CALLS_PER_MINUTE)."
        raise RateLimited(message, max(math.ceil((end or now) - now), 1)) from None


@lru_cache(maxsize=1)
def _set_for(interval: int) -> set[tuple[str, int]]:
    return set()


def _roomy_backlogs() -> set[tuple[str, int]]:
    """The owners and limits of the backlogs found far from full. Each interval starts empty."""
    return _set_for(int(time.monotonic() / RECOUNT_SECONDS))


def _has_room(owner_id: str, limit: int) -> bool:
    """Whether that is known without counting."""
    return not limit or (owner_id, limit) in _roomy_backlogs()


def backlog_reads(actor: Actor) -> list[Read]:
    """What `check_backlog` reads for a call that needs no approval."""
    if _has_room(actor.tenant.id, settings().tenant_backlog):
        return []
    return [_COUNT_FOR_TENANT.read(status=str(Status.QUEUED), tenant=actor.tenant.id)]


def check_backlog(actor: Actor, status: Status) -> bool:
    """Raise if the backlog is full. Return True if it is nearly full, and so needs a lock."""
    if status == Status.QUEUED:
        count, owner_id, limit = _COUNT_FOR_TENANT, actor.tenant.id, settings().tenant_backlog
        message = f"{limit} calls are already queued (MCP_PORTAL_TENANT_BACKLOG)."
    else:
        count, owner_id, limit = _COUNT_FOR_USER, actor.user.id, settings().user_pending_approvals
        message = f"{limit} calls already wait for approval (MCP_PORTAL_USER_PENDING_APPROVALS)."
    if _has_room(owner_id, limit):
        return False
    roomy = _roomy_backlogs()  # of the interval in which the count begins
    remaining: int = limit - count.value(
        status=str(status), tenant=actor.tenant.id, user=actor.user.id
    )
    if remaining > 2 * LOCK_WHEN_REMAINING:
        roomy.add((owner_id, limit))
    if remaining <= 0:
        raise RateLimited(message, 5, "backlog_full")
    return remaining <= LOCK_WHEN_REMAINING


def lock_and_check_backlog(actor: Actor, status: Status) -> None:
    """Check again under the backlog's lock. Call it in the transaction that adds the call."""
    lock(f"backlog {actor.tenant.id if status == Status.QUEUED else actor.user.id}")
    check_backlog(actor, status)


def check_unapproved_bytes(actor: Actor, arguments: str) -> None:
    """Raise if a call with these arguments may not be stored to wait for approval.

    Ended calls count for their user, or submitting and cancelling would fill the disk. No lock is
    held while megabytes are measured, so simultaneous submissions can each pass the limit once.
    """
    size = len(arguments.encode())
    if size <= SMALL_ARGUMENTS:
        return
    limit = settings().user_unapproved_bytes
    own = (Call.user_id == actor.user.id) & Call.status.in_(_UNAPPROVED) & Call.allowed_by.is_null()
    if limit and size + _bytes_stored(actor, own) > limit:
        message = (
            f"Your calls that were never approved would hold more than {limit} bytes "
            "(MCP_PORTAL_USER_UNAPPROVED_BYTES). Approve them, or delete their conversations."
        )
        raise RateLimited(message, 60, "backlog_full")
    limit = settings().tenant_pending_bytes
    if limit and size + _bytes_stored(actor, Call.status == Status.PENDING_APPROVAL) > limit:
        message = (
            f"The organization's calls that wait for approval would hold more than {limit} bytes "
            "(MCP_PORTAL_TENANT_PENDING_BYTES)."
        )
        raise RateLimited(message, 60, "backlog_full")


def _bytes_stored(actor: Actor, condition: Any) -> int:
    total = Call.select(fn.SUM(stored_bytes(Call.proposed_arguments)))
    return int(total.where(Call.tenant_id == actor.tenant.id, condition).scalar() or 0)
