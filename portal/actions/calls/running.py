"""A worker's writes to a call: the claim, progress and the outcome."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from peewee import SQL, fn

from portal.access.calls.lookup import load_call
from portal.access.calls.send_permission import Permit
from portal.actions import audit, leases
from portal.actions.access_versions import AccessChanged, hold_access_version
from portal.actions.approvals.totals import count_call, totals_counting
from portal.actions.calls.restore_detection import claim_transaction, notice_restore
from portal.actions.calls.transitions import StatusConflict, change, try_change
from portal.base import jsontext, queue
from portal.base.database import lock, transaction
from portal.base.database.prepared import Insert, Prepared, copy_of, param
from portal.base.jsontext import JsonObject
from portal.base.settings import settings
from portal.logic.calls.results import Result
from portal.logic.calls.states import FAILED_LATE, WAITING, Status
from portal.models.calls import Call, Conversation, Media

#: False for a running call that is parked.
HAS_LEASE = Call.lease_holder.is_null(False)
#: How many calls a user may have parked, for each one that MCP_PORTAL_USER_CONCURRENCY lets run.
PARKED_PER_RUNNING = 8

_insert_media = Insert(Media)
_NO_LIMIT = 2**31 - 1


def _has_room() -> Any:
    """Finds a row unless one of the limits on running calls is reached."""
    count, of_user = fn.COUNT(SQL("*")), Call.user_id == param("user")
    has_room = (
        (count.filter(HAS_LEASE & of_user) < param("per_user"))
        & (count.filter(HAS_LEASE & (Call.server == param("server"))) < param("per_server"))
        & (count.filter(~HAS_LEASE & of_user) < param("max_parked"))
    )
    running = Call.select(has_room.alias("has_room")).where(
        Call.status == str(Status.RUNNING), Call.tenant_id == param("tenant")
    )
    return Call.select(SQL("1")).from_(running).where(SQL("has_room"))


_HAS_ROOM = Prepared(_has_room)


class ConcurrencyLimitReached(Exception):
    """The user or the server has too many running calls. The call stays queued."""


def _has_concurrency_limits() -> bool:
    return bool(settings().user_concurrency or settings().server_concurrency)


def parked_limit() -> int:
    """With this many parked calls, a user's queued calls do not start. 0 means no limit."""
    return settings().user_concurrency * PARKED_PER_RUNNING


def _limits_for(call: Call) -> dict[str, Any]:
    # A parked call's next round is never held back by the other parked calls, or none could end.
    max_parked = parked_limit() if call.status == Status.QUEUED else 0
    return {
        "tenant": call.tenant_id,
        "user": call.user_id,
        "server": call.server,
        "per_user": settings().user_concurrency or _NO_LIMIT,
        "per_server": settings().server_concurrency or _NO_LIMIT,
        "max_parked": max_parked or _NO_LIMIT,
    }


def check_concurrency(call: Call) -> None:
    """Saves preparing a call that its claim would refuse."""
    if _has_concurrency_limits() and not _HAS_ROOM.rows(**_limits_for(call)):
        raise ConcurrencyLimitReached


def hold_permit(permit: Permit) -> None:
    """Raise `AccessChanged` if it is out of date. Call it last in the transaction."""
    hold_access_version(permit.version)
    if permit.has_expired:
        raise AccessChanged


@contextmanager
def claiming(call: Call, permit: Permit) -> Iterator[None]:
    """The transaction of a claim, which holds only within the limits and while `permit` does."""
    with claim_transaction(call.id):
        if _has_concurrency_limits():
            lock(f"user {call.user_id}")
            lock(f"server {call.tenant_id} {call.server}")
            _HAS_ROOM.require(ConcurrencyLimitReached, **_limits_for(call))
        yield
        hold_permit(permit)


def claim(call: Call, permit: Permit) -> None:
    """Commit `queued → running`. Only the one worker for which this returns may send the call.

    Raises `AccessChanged` if `permit` is out of date. After any error, `call` is no longer usable.
    """
    counted_in = totals_counting(call) if permit.counts else []
    with claiming(call, permit):
        change(call, Status.RUNNING, audit.SYSTEM, **leases.new_lease())
        count_call(call, permit.counts, counted_in)


def record_progress(call: Call, progress: JsonObject) -> None:
    running = (Call.id == call.id) & (Call.status == Status.RUNNING)
    with transaction():
        Call.update(progress=progress).where(running).execute()
        queue.wake(call.id, call.conversation_id)


def record_result(call: Call, result: Result) -> None:
    fields = {
        "result": jsontext.dumps(result.body),  # here, so that no transaction waits for it
        "warnings": list(dict.fromkeys([*call.warnings, *result.warnings])),
        "error_code": None,
        "error_message": None,
    }
    _record_outcome(call, Status.COMPLETED, fields, result)


def record_failure(call: Call, code: str, message: str, maybe_ran: bool) -> None:
    status = Status.UNCERTAIN if maybe_ran else Status.FAILED
    _record_outcome(call, status, {"error_code": code, "error_message": message}, None)


def _record_outcome(
    claimed: Call, status: Status, fields: dict[str, Any], result: Result | None
) -> None:
    """Safe to retry if a commit's result is unknown: it updates a copy, and only conditionally."""
    call: Call | None = copy_of(claimed)
    while call and call.status in (Status.RUNNING, Status.UNCERTAIN) and call.status != status:
        try:
            with transaction(pipelined=True):
                change(call, status, audit.SYSTEM, **fields)
                _store_attachments(call, result)
            return
        except StatusConflict:
            call = load_call(claimed.id)
        if call and call.status in WAITING:
            # Only a restore undoes a claim. Once the call is uncertain, it can take the outcome.
            notice_restore()
            call = load_call(claimed.id)
    if call and call.status == Status.ACKNOWLEDGED and status != Status.UNCERTAIN:
        _add_late_outcome(call, fields, result)


def _add_late_outcome(call: Call, fields: dict[str, Any], result: Result | None) -> None:
    """Store a result or a definite failure of an acknowledged call. Its status does not change."""
    if result:
        action, late = "call.answered_late", {key: fields[key] for key in ("result", "warnings")}
    else:
        action, late = "call.failed_late", fields | {"error_code": FAILED_LATE}
    now = time.time()
    first = Call.result.is_null() & (fn.COALESCE(Call.error_code, "") != FAILED_LATE)
    with transaction():
        # An open timeline redraws when its conversation changes.
        Conversation.update(updated_at=now).where(Conversation.id == call.conversation_id).execute()
        if Call.update(updated_at=now, **late).where(Call.id == call.id, first).execute():
            _store_attachments(call, result)
            audit.record(call.tenant_id, audit.SYSTEM, action, call.tool_alias, call.id)
            queue.wake(call.id, call.conversation_id)


def _store_attachments(call: Call, result: Result | None) -> None:
    for each in result.attachments if result else ():
        owners = {"tenant_id": call.tenant_id, "user_id": call.user_id, "call": call.id}
        _insert_media(id=each.id, mime_type=each.mime_type, data=each.data, **owners)


def end_unless_renewed(call_id: str, leased_until: float) -> None:
    call = load_call(call_id)
    if call and call.status == Status.RUNNING:
        message = "The worker stopped while it held this call. Check whether the server ran it."
        error = {"error_code": "worker_lost", "error_message": message}
        try_change(call, Status.UNCERTAIN, audit.SYSTEM, if_leased_until=leased_until, **error)
