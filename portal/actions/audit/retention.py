"""Deleting expired rows in short transactions. `retained_tables` says when each table's expire."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from portal.actions.approvals.tools_read import keep_read_of_call
from portal.actions.audit.usage import count_before_deleting
from portal.base.database import database, is_postgres, lock, transaction, tuples
from portal.base.database.prepared import Prepared, param
from portal.base.telemetry import metrics
from portal.logic.calls.states import UNFINISHED
from portal.models.calls import Call, CallEvent, Conversation

PAGE_SIZE = 500
# A row may hold megabytes, so a transaction is bounded by time, and not by rows.
TRANSACTION_SECONDS = 0.01
_WAIT_FOR_READERS_MS = 20


@dataclass(frozen=True)
class Retention:
    """How long a table's rows live."""

    #: The label of the deleted rows in the metrics.
    kind: str
    table: Any
    #: Gives the condition for the rows that have expired by a time, or None to keep them all.
    expired: Callable[[float], Any]
    #: For a row that takes more than a DELETE. Gets its key and `columns`, and counts what went.
    delete: Callable[..., int] | None = None
    columns: tuple[Any, ...] = ()
    #: Gets a condition for each page of rows, before they are deleted.
    prepare: Callable[[Any], None] | None = None

    def apply(self, now: float) -> Iterator[None]:
        """Yields after every transaction, so that the caller can pause or stop."""
        if (expired := self.expired(now)) is None:
            return
        key, after = self.table._meta.primary_key, ""
        # The condition is repeated, because a row's life may be extended after it was selected.
        statement = Prepared(lambda: self.table.delete().where(key == param("key"), expired))
        delete = self.delete or (lambda row_id: statement.run(key=row_id).rowcount)
        rows = self.table.select(key, *self.columns).where(expired).order_by(key.asc())
        while page := tuples(rows.where(key > after).limit(PAGE_SIZE)):
            after = page[-1][0]
            if self.prepare:
                self.prepare(key.in_([row[0] for row in page]))
            page.reverse()
            while page:
                with transaction():
                    # Every worker runs retention, and two at once could deadlock.
                    lock("retention")
                    end = time.monotonic() + TRANSACTION_SECONDS
                    deleted = delete(*page.pop())
                    while page and time.monotonic() < end:
                        deleted += delete(*page.pop())
                metrics.ROWS_CLEARED.add(self.kind, amount=deleted)
                yield


_DELETE_CALL = Prepared(lambda: Call.delete().where(Call.id == param("id")))
_LOCK_CONVERSATION = Prepared(
    lambda: Conversation.update(last_seq=Conversation.last_seq).where(
        Conversation.id == param("id")
    )
)


def _delete_events() -> Any:
    """Delete a call's events. The `seq` bounds keep it from scanning the whole conversation."""
    of_call = (
        (CallEvent.conversation == param("conversation"))
        & (CallEvent.seq >= param("seq"))
        & (CallEvent.call_id == param("id"))
    )
    ending = CallEvent.select(CallEvent.seq).where(of_call, CallEvent.status == param("status"))
    last = ending.order_by(CallEvent.seq).limit(1)
    return CallEvent.delete().where(of_call, CallEvent.seq <= last)


_DELETE_EVENTS = Prepared(_delete_events)


def _delete_call(call_id: str, conversation_id: str, seq: int, status: str) -> int:
    if is_postgres():
        # Lock the conversation first, as every other writer of its calls does, to avoid a deadlock.
        _LOCK_CONVERSATION.run(id=conversation_id)
    keep_read_of_call(call_id)
    _DELETE_EVENTS.run(id=call_id, conversation=conversation_id, seq=seq, status=status)
    return int(_DELETE_CALL.run(id=call_id).rowcount)


def calls_retention(expired: Callable[[float], Any]) -> Retention:
    """For `expired`, see `Retention`. It must select only calls that have finished."""
    columns = (Call.conversation, Call.seq, Call.status)
    return Retention("calls", Call, expired, _delete_call, columns, count_before_deleting)


def delete_finished_calls(condition: Any) -> Iterator[None]:
    finished = Call.status.not_in(UNFINISHED) & condition
    return calls_retention(lambda _: finished).apply(time.time())


def empty_write_ahead_log() -> None:
    """Truncate SQLite's write-ahead log, which keeps copies of pages that held deleted data."""
    if is_postgres():
        return
    run = database.execute_sql
    ((usual_timeout,),) = run("PRAGMA busy_timeout").fetchall()
    # A passive checkpoint does most of the copying without blocking writers.
    run("PRAGMA wal_checkpoint(PASSIVE)").fetchall()
    run(f"PRAGMA busy_timeout = {_WAIT_FOR_READERS_MS}").fetchall()
    try:
        with database.write_lock():
            run("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
    finally:
        run(f"PRAGMA busy_timeout = {usual_timeout}").fetchall()
