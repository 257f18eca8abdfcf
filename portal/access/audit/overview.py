"""A tenant's overview. It holds no arguments, results or text from a personal server."""

import time
from collections.abc import Iterator
from functools import lru_cache, reduce
from operator import or_
from typing import Any

import redis
from peewee import SQL, fn

from portal.access.actor import Actor
from portal.access.connections.failures import failing_personal
from portal.base import queue
from portal.base.database import release, tuples
from portal.base.ids import first_id_at, rfc3339
from portal.base.jsontext import JsonObject
from portal.base.queue.redis_errors import log_redis_error
from portal.logic.calls.states import Status
from portal.models.audit import AuditEntry
from portal.models.calls import Call
from portal.models.people import User

HOUR = 3600
#: The length of a bar in seconds, and how many there are.
PERIODS = {"24h": (HOUR, 24), "7d": (6 * HOUR, 28), "30d": (24 * HOUR, 30)}
OUTCOMES = ("completed", "failed", "uncertain", "rejected", "cancelled", "expired")
#: Calls that a person was asked about, that needed no one, that were edited, and rejected ones.
APPROVALS = ("asked", "unasked", "edited", "rejected")
OPEN_STATUSES = (Status.PENDING_APPROVAL, Status.QUEUED, Status.RUNNING, Status.UNCERTAIN)
MAX_LISTED = 10
_ASKED = f"call.{Status.PENDING_APPROVAL}"
# A bucket's counts are cached this long after it ends. Entries can arrive late, because an id is
# made before its transaction commits and clocks differ a little.
_CACHE_AFTER_SECONDS = 300


def overview(actor: Actor, period: str) -> JsonObject:
    """What the page and the API both show, in the API's form."""
    tenant_id = actor.tenant.id
    by_status = Call.select(Call.status, fn.COUNT(SQL("*"))).group_by(Call.status)
    counts = dict(
        tuples(by_status.where(Call.status.in_(OPEN_STATUSES), Call.tenant_id == tenant_id))
    )
    buckets = list(_buckets(tenant_id, *PERIODS[period]))
    failing = failing_personal(actor.tenant)
    newest = [
        {"user": each.email, "connection": each.connection, "code": each.code}
        for each in failing[:MAX_LISTED]
    ]
    return {
        "calls": [{name: each[name] for name in ("start", *OUTCOMES)} for each in buckets],
        "approvals": {name: sum(each[name] for each in buckets) for name in APPROVALS},
        "waiting": _open_calls(tenant_id, Status.PENDING_APPROVAL, counts),
        "uncertain": _open_calls(tenant_id, Status.UNCERTAIN, counts),
        "queued": counts.get(Status.QUEUED, 0),
        "running": counts.get(Status.RUNNING, 0),
        "failingPersonal": {"count": len(failing), "newest": newest},
        **_workers_and_queues(actor),
    }


def _buckets(tenant_id: str, length: int, count: int) -> Iterator[JsonObject]:
    now = time.time()
    for back in reversed(range(count)):
        start = (int(now // length) - back) * length
        end = start + length
        count_calls = _cached_bucket if end < now - _CACHE_AFTER_SECONDS else _bucket
        yield count_calls(tenant_id, start, end)


def _bucket(tenant_id: str, start: float, end: float) -> JsonObject:
    """Count calls from the audit log, which also covers deleted conversations."""
    of_calls = AuditEntry.select().where(
        AuditEntry.tenant == tenant_id,
        AuditEntry.id >= first_id_at(start),
        AuditEntry.id < first_id_at(end),
    )
    calls, action = fn.COUNT(SQL("*")), AuditEntry.action

    def queued_with(*details: str) -> Any:
        has_one = reduce(or_, (AuditEntry.details.contains(each) for each in details))
        return calls.filter((action == "call.queued") & has_one)

    columns = {outcome: calls.filter(action == f"call.{outcome}") for outcome in OUTCOMES} | {
        # A call that passes to other approvers has a second entry.
        "asked": fn.COUNT(AuditEntry.target_id.distinct()).filter(action == _ASKED),
        "unasked": queued_with('"host_rule"', '"standing_approval"'),
        "edited": queued_with('"edited":true'),
    }
    (row,) = tuples(of_calls.select(*columns.values()))
    return dict(zip(columns, row, strict=True), start=rfc3339(start))


_cached_bucket = lru_cache(maxsize=8192)(_bucket)


def _open_calls(tenant_id: str, status: Status, counts: dict[str, int]) -> JsonObject:
    rows = tuples(
        Call.select(Call.id, User.email, Call.connection_slug, Call.tool_alias, Call.updated_at)
        .join(User, on=Call.user_id == User.id)
        .where(Call.status == status, Call.tenant_id == tenant_id)
        .order_by(Call.updated_at)
        .limit(MAX_LISTED)
    )
    oldest = [
        {"id": key, "user": email, "connection": slug, "tool": alias, "since": rfc3339(since)}
        for key, email, slug, alias, since in rows
    ]
    return {"count": counts.get(status, 0), "oldest": oldest}


def _workers_and_queues(actor: Actor) -> JsonObject:
    release()
    # The queues hold the jobs of all tenants.
    names = queue.QueueName if actor.is_host_admin else ()
    try:
        depths = {str(name): queue.depth(name) for name in names}
        return {"workers": queue.live_workers(), "queues": depths or None}
    except redis.RedisError as error:
        log_redis_error("count the workers", error)
        return {"workers": None, "queues": None}
