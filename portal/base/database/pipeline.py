"""Sending several statements to PostgreSQL in one round trip, with libpq's pipeline mode.

psycopg's own pipeline is not used because it writes each statement to the socket as it comes. A
lock that one takes would then be held while this thread waits for its turn to send the next.
"""

import itertools
import re
import select
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import psycopg
from psycopg.adapt import PyFormat, Transformer
from psycopg.errors import error_from_result
from psycopg.pq import ExecStatus, TransactionStatus
from psycopg.pq.abc import PGresult

#: Makes the error for a statement that had to find or change a row, and did not.
Refusal = Callable[[], Exception]
_MAX_PREPARED = 500
# libpq writes as soon as it has 8 KB. The server would take the locks in that much and wait for
# the rest, and its limit on idling, which ends a frozen process's transaction, starts at a sync.
_MAX_BYTES = 8000
# The server's log shows this, as text that could not be cast to a number.
_REFUSED = "not a fault: a check of the portal ended this transaction"


class Sql(str):
    """The text of a statement that runs again and again, which the server may therefore prepare."""

    @cached_property
    def numbered(self) -> bytes:
        numbers = itertools.count(1)
        return re.sub("%s", lambda _: f"${next(numbers)}", self).encode()

    @cached_property
    def failing_without_row(self) -> bytes:
        """An error is the only way to stop the statements that were sent after this one."""
        check = f"CAST(CASE WHEN count(*) > 0 THEN '1' ELSE '{_REFUSED}' END AS integer)"
        returning = "" if self.startswith("SELECT") else " RETURNING 1"
        found = self.numbered.decode() + returning
        return f"WITH found AS ({found}) SELECT {check} FROM found".encode()


@dataclass(slots=True)
class Statement:
    """Once it has been sent, it can be read like a cursor."""

    sql: Sql
    params: Sequence[Any] = ()
    refusal: Refusal | None = None
    rowcount: int = 0
    _rows: list[Any] = field(default_factory=list)
    _result: Any = None

    def fetchall(self) -> list[Any]:
        return self._rows

    @property
    def description(self) -> list[tuple[str]]:
        return [(self._result.fname(index).decode(),) for index in range(self._result.nfields)]


class _Encoded(NamedTuple):
    statement: Statement
    #: Its text and its parameters' types.
    key: tuple[bytes, Any]
    values: Sequence[Any]
    formats: Any
    #: At least as many bytes as libpq will write.
    size: int


class Pipeline:
    """Belongs to one connection."""

    def __init__(self, connection: psycopg.Connection[Any], may_prepare: bool) -> None:
        self._connection, self._pgconn = connection, connection.pgconn
        self._transformer = Transformer(connection)
        self._max_prepared = _MAX_PREPARED if may_prepare else 0
        #: The names of the server's prepared statements, by their text and their parameters' types.
        self._names: dict[object, bytes] = {}
        self._numbers = itertools.count()

    def run(self, statements: Sequence[Statement]) -> None:
        """Raises the error or the refusal of the first that fails. Those after it do not run.

        A transaction's statements take several round trips if they are too large for one write.
        """
        takes_locks = self._in_transaction() or statements[0].sql == "BEGIN"
        part: list[_Encoded] = []
        size = 0
        for each in map(self._encode, statements):
            if takes_locks and part and size + each.size > _MAX_BYTES:
                self._exchange(part)
                part, size = [], 0
            part.append(each)
            size += each.size
        self._exchange(part)

    def _in_transaction(self) -> bool:
        return self._pgconn.transaction_status == TransactionStatus.INTRANS

    def _encode(self, statement: Statement) -> _Encoded:
        sql, params, transformer = statement.sql, statement.params, self._transformer
        text = sql.failing_without_row if statement.refusal else sql.numbered
        values = transformer.dump_sequence(params, [PyFormat.AUTO] * len(params))
        key = text, transformer.types
        size = 80 + 10 * len(values) + sum(map(len, filter(None, values)))
        size += 0 if key in self._names else len(text)
        return _Encoded(statement, key, values, transformer.formats, size)

    def _exchange(self, part: list[_Encoded]) -> None:
        # The limit on idling lasts only until the first whole message, so that must be the values.
        sync_first = part[0].size > _MAX_BYTES and self._in_transaction()
        try:
            self._pgconn.enter_pipeline_mode()
            parsed = [self._send(each, sync_first) for each in part]
            self._pgconn.pipeline_sync()
            sent = zip(part, parsed, strict=True)
            replies = [self._receive(each, was_parsed, sync_first) for each, was_parsed in sent]
            self._next_result()  # of the sync
            self._pgconn.exit_pipeline_mode()
        except BaseException:
            # Its next user would read the replies that are still to come.
            self._connection.close()
            raise
        for each, result in zip(part, replies, strict=True):
            self._complete(each.statement, result)

    def _send(self, encoded: _Encoded, sync_first: bool) -> bool:
        """Returns whether its text was sent too. Without a name, the server does not keep that."""
        key = text, types = encoded.key
        if is_new := key not in self._names:
            if len(self._names) < self._max_prepared:
                self._names[key] = b"portal_%d" % next(self._numbers)
            self._pgconn.send_prepare(self._names.get(key, b""), text, types)
            if sync_first:
                self._pgconn.pipeline_sync()
        self._pgconn.send_query_prepared(self._names.get(key, b""), encoded.values, encoded.formats)
        return is_new

    def _receive(self, encoded: _Encoded, was_parsed: bool, sync_first: bool) -> PGresult:
        if was_parsed:
            parsed = self._next_result()
            if sync_first:
                self._next_result()
            if parsed.status != ExecStatus.COMMAND_OK:
                self._names.pop(encoded.key, None)
                self._next_result()
                return parsed
        return self._next_result()

    def _next_result(self) -> PGresult:
        pgconn = self._pgconn
        for _ in range(2):  # None marks the end of the statement before
            while pgconn.is_busy():
                poller = select.poll()
                poller.register(pgconn.socket, select.POLLIN | (pgconn.flush() and select.POLLOUT))
                poller.poll()
                pgconn.consume_input()
            if (result := pgconn.get_result()) is not None:
                return result
        raise psycopg.OperationalError("the connection was lost")

    def _complete(self, statement: Statement, result: PGresult) -> None:
        status = result.status
        if status == ExecStatus.FATAL_ERROR:
            error = error_from_result(result)
            raise statement.refusal() if statement.refusal and _REFUSED in str(error) else error
        if status == ExecStatus.TUPLES_OK and not statement.refusal:
            self._transformer.set_pgresult(result)
            statement._rows = self._transformer.load_rows(0, result.ntuples, tuple)
        statement._result, statement.rowcount = result, result.command_tuples or 0
