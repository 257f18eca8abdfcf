"""Rate limits on attempts, counted in the database so they hold across processes and restarts."""

import hashlib
import ipaddress
import math
import time
from collections.abc import Mapping
from typing import Any

from portal.base.clock import is_due
from portal.base.database import is_postgres, lock, transaction, tuples
from portal.base.errors import RateLimited
from portal.models.sign_in import AttemptCount

WINDOW_SECONDS = 15 * 60
#: Counter name -> the number of attempts allowed in one window.
Limits = Mapping[str, int]


def network_of(address: str | None) -> str:
    """Return the rate limit key for an IP address. IPv6 is grouped by /64: one customer's range."""
    try:
        ip = ipaddress.ip_address(address or "")
    except ValueError:
        return "unknown"
    if isinstance(ip, ipaddress.IPv4Address):
        return str(ip)
    return str(ip.ipv4_mapped or ipaddress.IPv6Network((int(ip), 64), strict=False))


def counter_id(name: str) -> str:
    return hashlib.sha256(name.encode(errors="replace")).hexdigest()


def _limits_by_row_id(limits: Limits) -> dict[str, int]:
    return {counter_id(name): limit for name, limit in limits.items()}


def _check_limits(allowed: Mapping[str, int], has_ended: Any) -> None:
    now = time.time()
    counts = AttemptCount.select(AttemptCount.id, AttemptCount.count, AttemptCount.expires_at)
    rows = tuples(counts.where(AttemptCount.id.in_(list(allowed)), ~has_ended))
    if window_ends := [end for key, count, end in rows if count >= allowed[key]]:
        seconds = math.ceil(max(window_ends) - now)
        minutes = "a minute" if seconds <= 60 else f"{math.ceil(seconds / 60)} minutes"
        raise RateLimited(f"Too many attempts. Try again in {minutes}.", seconds)


def _expired(now: float) -> Any:
    """Leaves out a counter that a submission has locked, or every sign-in would wait for it."""
    expired = AttemptCount.select(AttemptCount.id).where(AttemptCount.expires_at <= now)
    return expired.for_update("FOR UPDATE SKIP LOCKED") if is_postgres() else expired  # type: ignore[arg-type]


def count_attempt(limits: Limits, window_seconds: float = WINDOW_SECONDS, amount: int = 1) -> None:
    """Count an attempt, or raise RateLimited.

    Call this before making the attempt, so that concurrent attempts cannot exceed the limit.
    """
    allowed, now = _limits_by_row_id(limits), time.time()
    # A window that began before the clock was stepped back has ended too.
    has_ended = AttemptCount.id.in_(list(allowed)) & is_due(AttemptCount.expires_at, window_seconds)
    # Check first without the write lock, so that a flood of attempts does not contend for it.
    _check_limits(allowed, has_ended)
    with transaction():
        lock("attempts")
        _check_limits(allowed, has_ended)
        AttemptCount.delete().where(AttemptCount.id.in_(_expired(now)) | has_ended).execute()
        new_rows = [
            {"id": key, "count": amount, "expires_at": now + window_seconds} for key in allowed
        ]
        AttemptCount.insert_many(new_rows).on_conflict(
            conflict_target=[AttemptCount.id], update={"count": AttemptCount.count + amount}
        ).execute()


def mark(name: str) -> None:
    """Remember for one window that something happened, for `is_marked_since_blocked`."""
    key = counter_id(name)
    ends = {"expires_at": time.time() + WINDOW_SECONDS}
    with transaction():
        AttemptCount.insert(id=key, count=0, **ends).on_conflict(
            conflict_target=[AttemptCount.id], update=ends
        ).execute()


def is_marked_since_blocked(name: str, limits: Limits) -> bool:
    """Whether `name` was marked after the start of every window whose limit has been reached."""
    allowed, key = _limits_by_row_id(limits), counter_id(name)
    counts = AttemptCount.select(AttemptCount.id, AttemptCount.count, AttemptCount.expires_at)
    rows = list(tuples(counts.where(AttemptCount.id.in_([key, *allowed]))))
    marked = max((end for each, _, end in rows if each == key), default=0)
    blocked = [end for each, count, end in rows if each != key and count >= allowed[each]]
    return bool(marked > max([time.time(), *blocked]))


def refund_attempt(limits: Limits) -> None:
    """Uncount one attempt that succeeded.

    Earlier failures stay counted. If success reset them, someone with an account in one tenant
    could make unlimited guesses at the password for the same email in another.
    """
    with transaction():
        lock("attempts")
        counted = AttemptCount.id.in_(list(_limits_by_row_id(limits))) & (AttemptCount.count > 0)
        AttemptCount.update(count=AttemptCount.count - 1).where(counted).execute()
