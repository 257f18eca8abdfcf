"""peewee's SQLite and PostgreSQL databases, with the portal's pool, transactions and errors."""

import select
import sqlite3
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

import peewee
import psycopg
from psycopg.conninfo import conninfo_to_dict
from psycopg.pq import TransactionStatus

from portal.base.database import sqlite_file
from portal.base.database.errors import DatabaseUnavailable, is_outage
from portal.base.database.pipeline import Pipeline, Refusal, Sql, Statement
from portal.base.database.pool import WAIT_SECONDS, Pool
from portal.base.database.sqlite_writer import Writer
from portal.base.errors import Misconfigured
from portal.base.jsontext import clean_text

# A firewall can drop an idle connection silently, so one idle for this long is pinged before use.
PING_AFTER_SECONDS = 5
# A frozen process must not keep its row locks, and so block the others.
_IDLE_TIMEOUT = "idle_in_transaction_session_timeout = '10s'"
_BEGIN, _LIMIT_IDLING, _COMMIT = Sql("BEGIN"), Sql(f"SET LOCAL {_IDLE_TIMEOUT}"), Sql("COMMIT")
MAX_DEFERRED = 100


class _Pending(threading.local):
    #: What to run once this thread's transaction commits. None outside a transaction.
    callbacks: list[Callable[[], object]] | None = None
    #: Whether this thread's transaction is pipelined. See `transaction`.
    pipelined = False

    def __init__(self) -> None:
        #: What to run at the end of this thread's transaction, each with whether it goes first.
        self.final_writes: list[tuple[bool, Callable[[], object]]] = []
        #: The statements that go to PostgreSQL with this thread's next round trip.
        self.deferred: list[Statement] = []
        #: What `read_ahead` has fetched, by the statement's text and parameters.
        self.fetched: dict[tuple[Any, ...], Statement] = {}


pending = _Pending()


def _storable(params: Any) -> Any:
    """PostgreSQL refuses NUL even in a WHERE, and no driver encodes half a surrogate pair."""
    text = "".join([value for value in params if isinstance(value, str)])
    if text.isascii() and "\0" not in text:
        return params
    return [clean_text(value) if isinstance(value, str) else value for value in params]


class _Database(Pool):
    """The behaviour that both databases share."""

    def execute_sql(self, sql: str, params: Any = None) -> Any:
        try:
            return self._execute(sql, _storable(params or ()))
        except Exception:
            # Entered only now, because a call runs dozens of statements and few of them fail.
            with self.translate_errors():
                raise

    def _execute(self, sql: str, params: Any) -> Any:
        raise NotImplementedError

    def defer_sql(self, sql: Sql, params: Any, refusal: Refusal | None = None) -> None:
        """Run a statement, at the latest before the next. For `refusal`, see `require`."""
        cursor = self.execute_sql(sql, params)
        if refusal and cursor.rowcount <= 0 and not cursor.fetchall():
            raise refusal()

    def begin(self, *args: Any, **options: Any) -> None:
        with self.translate_errors():
            super().begin(*args, **options)  # type: ignore[misc]

    def commit(self) -> None:
        with self.translate_errors():
            super().commit()  # type: ignore[misc]

    def rollback(self) -> None:
        with self.translate_errors():
            super().rollback()  # type: ignore[misc]

    @contextmanager
    def savepoint(self) -> Iterator[None]:
        """Rolling back also drops the commit callbacks that were added inside."""
        callbacks = pending.callbacks if pending.callbacks is not None else []
        count_before, writes_before = len(callbacks), len(pending.final_writes)
        try:
            with super().savepoint():  # type: ignore[misc]
                yield
        except BaseException:
            del callbacks[count_before:]
            del pending.final_writes[writes_before:]
            raise

    @contextmanager
    def translate_errors(self) -> Iterator[None]:
        """Raise `DatabaseUnavailable` for an outage, and peewee's usual error for the rest."""
        try:
            yield
        except DatabaseUnavailable:
            raise
        except (sqlite3.Error, psycopg.Error, peewee.PeeweeException) as error:
            driver_error = getattr(error, "orig", error)
            # peewee's BEGIN connects, and wraps what the pool raises in an error of its own.
            if isinstance(driver_error, DatabaseUnavailable):
                raise driver_error from driver_error.__cause__
            if not isinstance(driver_error, sqlite3.Error | psycopg.Error):
                raise
            if is_outage(driver_error) or self._connection_failed(driver_error):
                raise DatabaseUnavailable(str(driver_error)) from driver_error
            with peewee.__exception_wrapper__:  # type: ignore[attr-defined]
                raise driver_error from None

    def _connection_failed(self, error: Exception) -> bool:
        """Whether this thread has lost its connection or transaction, whatever the error's code."""
        raise NotImplementedError


class _SqliteCursor(sqlite3.Cursor):
    """SQLite runs a query as its rows are fetched, so a fetch can meet an outage too."""

    database: _Database

    def _fetch(self, fetch: Callable[[], Any]) -> Any:
        try:
            return fetch()
        except sqlite3.Error:
            with self.database.translate_errors():
                raise

    def fetchone(self) -> Any:
        return self._fetch(super().fetchone)

    def fetchall(self) -> Any:
        return self._fetch(super().fetchall)

    def __next__(self) -> Any:
        return self._fetch(super().__next__)


class Sqlite(_Database, peewee.SqliteDatabase):  # type: ignore[misc]
    # Queries never wait on a network, so more threads would only take the GIL from the writer.
    default_pool_size = 4

    def __init__(self, path: Path) -> None:
        pragmas = {
            # A call's claim must be on the disk before the call is sent.
            "synchronous": "FULL",
            "foreign_keys": 1,
            "busy_timeout": WAIT_SECONDS * 1000,
            "secure_delete": 1,
        }
        super().__init__(
            str(path),
            pragmas=pragmas,
            lock_type="IMMEDIATE",
            check_same_thread=False,
            cached_statements=256,
        )
        self._in_use_lock = sqlite_file.lock_shared(path)
        path.touch(mode=0o600)
        lock_file = sqlite_file.sibling(path, "lock")
        self._writer = Writer(self, self._connect, lock_file, WAIT_SECONDS)

    def durable_transaction(self) -> AbstractContextManager[None]:
        return self._writer.transaction()

    def write_lock(self) -> AbstractContextManager[None]:
        """Block every other writer, for work that runs its own transactions."""
        return self._writer.exclusive()

    def _execute(self, sql: str, params: Any) -> Any:
        self.connect()
        cursor = self._state.conn.cursor(_SqliteCursor)
        cursor.database = self
        return cursor.execute(sql, params)

    def _connection_failed(self, error: Exception) -> bool:
        # After a full disk or an I/O error SQLite rolls the whole transaction back by itself.
        # Leaving a savepoint then fails with "no such savepoint", which is part of that outage.
        return bool(self._state.transactions) and not self._state.conn.in_transaction

    def _is_reusable(self, connection: Any) -> bool:
        return not connection.in_transaction

    def close_all(self) -> None:
        self._writer.close()
        super().close_all()

    def rollback(self) -> None:
        # A full disk ends the transaction by itself; a second ROLLBACK would hide that error.
        if self._state.conn.in_transaction:
            super().rollback()


class Postgres(_Database, peewee.PostgresqlDatabase):
    default_pool_size = 16
    #: Whether a pooler such as PgBouncer may give each transaction another server session.
    #: Nothing may then be left in a session: no prepared statement, setting or lock.
    behind_pooler = False

    def __init__(self, url: str) -> None:
        try:
            conninfo_to_dict(url)
        except psycopg.ProgrammingError:
            # psycopg's message would quote the password.
            raise Misconfigured(
                "DATABASE_URL is malformed. Percent-encode special characters in its password."
            ) from None
        super().__init__(url, prefer_psycopg3=True, connect_timeout=5, tcp_user_timeout=15_000)

    def _execute(self, sql: str, params: Any) -> Any:
        if isinstance(sql, Sql):
            self.send(statement := Statement(sql, params))
            return statement
        self.send()
        return self._state.conn.cursor().execute(sql, params)

    def defer_sql(self, sql: Sql, params: Any, refusal: Refusal | None = None) -> None:
        pending.deferred.append(Statement(sql, _storable(params), refusal))
        may_wait = pending.pipelined or (self.in_transaction() and not refusal)
        if not may_wait or len(pending.deferred) >= MAX_DEFERRED:
            self.send()

    def fetch_ahead(self, reads: list[tuple[Sql, Any]]) -> None:
        fetched = {(sql, *params): Statement(sql, _storable(params)) for sql, params in reads}
        self.send(*fetched.values())
        pending.fetched = fetched

    def send(self, *statements: Statement) -> None:
        """Send the deferred statements, and then these, in one round trip."""
        batch, pending.deferred = [*pending.deferred, *statements], []
        self.connect()
        if batch:
            with self.translate_errors():
                self._state.conn.portal_pipeline.run(batch)

    def begin(self) -> None:  # type: ignore[override]
        self.connect()
        pending.deferred.append(Statement(_BEGIN))
        if self.behind_pooler:
            pending.deferred.append(Statement(_LIMIT_IDLING))
        if not pending.pipelined:
            self.send()

    def commit(self) -> None:
        # The server would roll it back, and report no error.
        if self._state.conn.pgconn.transaction_status == TransactionStatus.INERROR:
            raise peewee.InternalError("a transaction went on after a statement had failed")
        self.send(Statement(_COMMIT))

    def rollback(self) -> None:
        pending.deferred = []
        if self._state.conn.pgconn.transaction_status != TransactionStatus.IDLE:
            super().rollback()

    @contextmanager
    def savepoint(self) -> Iterator[None]:  # type: ignore[override]
        with super().savepoint():
            try:
                yield
            except BaseException:
                # Those from before the savepoint were sent ahead of it.
                pending.deferred = []
                raise

    def durable_transaction(self) -> Any:
        return self.transaction()

    def _connect(self) -> Any:
        connection = peewee.PostgresqlDatabase._connect(self)  # type: ignore[attr-defined]
        self.server_version = connection.pgconn.server_version
        # After a rollback psycopg would drop all prepared statements, the pipeline's too.
        connection.prepare_threshold = None
        # A pooler greets its clients with a process id of its own making.
        (server_pid,) = connection.execute("SELECT pg_backend_pid()").fetchone()
        if server_pid == connection.info.backend_pid:
            connection.execute(f"SET {_IDLE_TIMEOUT}")
        else:
            self.behind_pooler = True
        connection.portal_pipeline = Pipeline(connection, may_prepare=not self.behind_pooler)
        return connection

    def _connection_failed(self, error: Exception) -> bool:
        if self._state.conn is None:  # The error came from connecting.
            return isinstance(error, psycopg.OperationalError)
        return bool(self._state.conn.closed)

    def _is_alive(self, connection: Any, idle_seconds: float) -> bool:
        # An idle connection becomes readable only when the server has closed it.
        poller = select.poll()
        poller.register(connection, select.POLLIN)
        if poller.poll(0):
            return False
        try:
            return idle_seconds < PING_AFTER_SECONDS or bool(connection.execute("SELECT 1"))
        except psycopg.Error:
            return False

    def _is_reusable(self, connection: Any) -> bool:
        return bool(connection.pgconn.transaction_status == TransactionStatus.IDLE)
