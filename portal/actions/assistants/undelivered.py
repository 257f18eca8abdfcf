"""The rule that a repeat joins the first call, until that call's outcome has been delivered."""

import logging
import threading
import time
from functools import partial
from typing import Any

from peewee import SQL, fn

from portal.access.assistants.calls import undelivered_calls, undelivered_query, undelivered_read
from portal.actions.assistants.held_requests import HeldRequest, HolderPing, is_held_here
from portal.base.database import UNAVAILABLE, after_commit, is_postgres, release, transaction
from portal.base.database.prepared import Insert, Prepared, param
from portal.base.errors import Conflict
from portal.models.assistants import UndeliveredCall
from portal.models.calls import Call

log = logging.getLogger(__name__)

#: A holder that is silent for this long is taken to be dead. If it is not, two equal calls share
#: one outcome, which is safer than running one call twice.
PING_SECONDS = 2.0
DELIVERY_BATCH_SECONDS = 0.05

_insert = Insert(UndeliveredCall)
_DELETE = Prepared(lambda: UndeliveredCall.delete().where(UndeliveredCall.call == param("call")))
_CHANGE_HOLDER = Prepared(
    lambda: UndeliveredCall.update(holder=param("new")).where(
        UndeliveredCall.call == param("call"),
        UndeliveredCall.holder.is_null() | (UndeliveredCall.holder == param("old")),
    )
)


class MissedEqualCall(Exception):
    """An equal call was added or changed hands since `join` looked. Join again."""


def _is_alone() -> Any:
    """Finds the call unless an equal one is undelivered, or its tool was called since."""
    other = Call.alias()
    later = other.select(SQL("1")).where(
        other.conversation == Call.conversation,
        other.seq > param("seen_seq"),
        other.seq < Call.seq,
        other.tool_alias == Call.tool_alias,
    )
    return Call.select(SQL("1")).where(
        Call.id == param("call"), ~fn.EXISTS(later), ~fn.EXISTS(undelivered_query())
    )


_IS_ALONE = Prepared(_is_alone)


def add(call: Call, held: HeldRequest, seen_seq: int) -> None:
    """Call this in the transaction that inserts the call, which locks its conversation.

    A client may give up and repeat while its first request is still on its way to this lock. If
    that request comes second, it finds its client gone. If it came first, the repeat finds its
    call here. Looking again once is therefore enough, and a stream of equal calls starves none.
    A call that waits for a person is always joined.

    Most requests have no company, and need not wait for the lock to look at their client. The
    transaction then only requires that nothing like this call has come since `seen_seq`, the
    conversation's last event when it was read. On SQLite the lock is held already.
    """
    if held.has_company or not is_postgres():
        _check_equal_calls(held)
    else:
        _, values = undelivered_read(held.key)
        _IS_ALONE.require(partial(_met_company, held), call=call.id, seen_seq=seen_seq, **values)
    if not held.has_client():
        raise Conflict("The client gave the request up.", "invalid_state")
    _insert(call=call.id, tenant_id=call.tenant_id, request_key=held.key, holder=held.id)
    after_commit(partial(setattr, held, "call_id", call.id))


def _met_company(held: HeldRequest) -> MissedEqualCall:
    held.has_company = True
    return MissedEqualCall()


def _check_equal_calls(held: HeldRequest) -> None:
    equal = undelivered_calls(held.key)
    if equal.awaiting_person:
        raise MissedEqualCall
    holders = set(equal.holders.values()) - held.confirmed_holders
    if not held.looked_again and not all(map(is_held_here, holders)):
        held.looked_again = True
        raise MissedEqualCall


def join(held: HeldRequest) -> str | None:
    """Return the id of an equal call that waits for a person, or that no client is waiting for.

    The first kind may have a holder: some clients leave a request open after their user stops it.
    """
    found, awaiting_person = undelivered_calls(held.key)
    held.has_company |= bool(found)
    if awaiting_person:
        return awaiting_person
    if not found or not held.has_client():
        return None
    holders = {holder for holder in found.values() if holder}
    deadline, pause = time.monotonic() + PING_SECONDS, 0.01
    with HolderPing(holders) as ping:
        while True:
            silent, in_time = [], time.monotonic() < deadline
            for call_id, holder in found.items():
                has_client = ping.answer_of(holder) if holder else False
                if holder and has_client is None and in_time:
                    silent.append(holder)
                elif holder and has_client:
                    held.confirmed_holders.add(holder)
                elif take(call_id, holder, held):
                    return call_id
            if not silent:
                return None
            ping.ask(silent, pause)
            pause = min(2 * pause, 0.25)
            # A holder that has just finished does not answer, but has changed its row.
            found = {
                call_id: holder
                for call_id, holder in undelivered_calls(held.key).holders.items()
                if holder is None or holder in holders
            }


def take(call_id: str, holder: str | None, held: HeldRequest) -> bool:
    """Make `held` the call's holder, unless a request other than `holder` has it."""
    with transaction():
        taken = _CHANGE_HOLDER.run(call=call_id, old=holder, new=held.id).rowcount
    if taken:
        held.call_id = call_id
    return bool(taken)


def begin_delivery(call_id: str, held: HeldRequest) -> None:
    """Call this just before the outcome is written, whether or not the request holds the call."""
    if held.call_id is None:
        take(call_id, None, held)
        held.call_id = call_id
    held.begin_answer()


def leave(held: HeldRequest) -> None:
    """End a request that has not delivered the outcome, so that the next repeat joins at once."""
    call_id, held.call_id, held.abandoned = held.call_id, None, True
    try:
        if call_id:
            with transaction():
                _CHANGE_HOLDER.run(call=call_id, old=held.id, new=None)
    except UNAVAILABLE:
        log.warning("The database is unavailable, so a repeat will wait for an ended request.")
    finally:
        held.close()


def forget(call_id: str) -> None:
    """From here on, an equal request makes a new call."""
    with transaction():
        _DELETE.run(call=call_id)


class _Deliveries:
    """Records deliveries together, shortly after they happen, so that a call needs no extra commit.

    Until then each request stays open, and tells equal ones that it has a client. If the process
    dies first, the next equal request gets that outcome again, and nothing runs twice.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._requests: list[HeldRequest] = []

    def add(self, held: HeldRequest) -> None:
        held.end_answer()
        with self._lock:
            self._requests.append(held)
            if len(self._requests) > 1:
                return
        timer = threading.Timer(DELIVERY_BATCH_SECONDS, self._flush)
        # Not a daemon like the request's thread, so that a process that stops records them first.
        timer.name, timer.daemon = "deliveries", False
        try:
            timer.start()
        except RuntimeError:  # the system allows no more threads
            self._flush()

    def _flush(self) -> None:
        with self._lock:
            requests, self._requests = self._requests, []
        try:
            with transaction(pipelined=True):
                for held in requests:
                    if held.abandoned:
                        _CHANGE_HOLDER.defer(call=held.call_id, old=held.id, new=None)
                    else:
                        _DELETE.defer(call=held.call_id)
        except UNAVAILABLE:
            log.warning("The database is unavailable, so some outcomes may be delivered again.")
        finally:
            release()
            for held in requests:
                held.close()


record_delivery = _Deliveries().add
