"""The one database: SQLite on one machine, PostgreSQL on several.

A thread takes a pooled connection at its first query, and must `release` it before it waits.
"""

import hashlib
import sqlite3
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import peewee
import psycopg
from playhouse.pool import PooledPostgresqlDatabase, PooledSqliteDatabase
from psycopg.conninfo import conninfo_to_dict

from portal.base import database_file
from portal.base.errors import Misconfigured
from portal.base.jsontext import clean_text
from portal.base.settings import settings
from portal.base.sqlite_writer import Writer

WAIT_SECONDS = 15
# The database is down, full or busy: worth a 503, and worth trying again.
UNAVAILABLE = (
    peewee.OperationalError,
    peewee.InterfaceError,
    peewee.InternalError,
    sqlite3.OperationalError,
)

database: Any = peewee.DatabaseProxy()


class _Pool:
    """What both databases share: storable text, and a fair wait for a connection."""

    usual_size: int

    def __init__(self, name: str, **options: Any) -> None:
        self._free = threading.Semaphore(settings().database_connections or self.usual_size)
        super().__init__(name, max_connections=None, **options)  # type: ignore[call-arg]

    def execute_sql(self, sql: str, params: Any = None) -> Any:
        # PostgreSQL refuses NUL even in a WHERE, and no driver encodes half a surrogate pair.
        storable = params and [
            clean_text(value) if type(value) is str and not _is_plain(value) else value
            for value in params
        ]
        return super().execute_sql(sql, storable)  # type: ignore[misc]

    def connect(self, reuse_if_open: bool = False) -> bool:
        if not self.is_closed():  # type: ignore[attr-defined]
            return False
        # The pool's own wait can miss a wake-up, and then sleeps for a second.
        if not self._free.acquire(timeout=WAIT_SECONDS):
            raise peewee.OperationalError("every database connection is busy")
        try:
            return bool(super().connect())  # type: ignore[misc]
        except BaseException:
            self._free.release()
            raise

    def close(self) -> bool:
        if self.is_closed():  # type: ignore[attr-defined]
            return False
        try:
            return bool(super().close())  # type: ignore[misc]
        finally:
            if self.is_closed():  # type: ignore[attr-defined]
                self._free.release()


def _is_plain(text: str) -> bool:
    return text.isascii() and "\0" not in text


class _Sqlite(_Pool, PooledSqliteDatabase):  # type: ignore[misc]
    # Its queries wait on no network, so more threads in them only keep the writer from the GIL.
    usual_size = 4

    def __init__(self, path: Path) -> None:
        # FULL: a call's claim must be on the disk before the call is sent.
        pragmas = {"synchronous": "FULL", "foreign_keys": 1, "busy_timeout": WAIT_SECONDS * 1000}
        pragmas["secure_delete"] = 1
        super().__init__(
            str(path),
            pragmas=pragmas,
            lock_type="IMMEDIATE",
            check_same_thread=False,
            cached_statements=256,
        )
        self._kept_in_place = database_file.share(path)
        path.touch(mode=0o600)
        lock_file = database_file.beside(path, "lock")
        connect = partial(peewee.SqliteDatabase._connect, self)  # type: ignore[attr-defined]
        self._writer = Writer(self, connect, lock_file, WAIT_SECONDS)
        self.durably, self.turn_to_write = self._writer.transaction, self._writer.alone

    def close_all(self) -> None:
        self._writer.close()
        super().close_all()

    def rollback(self) -> None:
        # A full disk ends the transaction by itself; a second ROLLBACK would hide that error.
        if self.connection().in_transaction:
            super().rollback()


class _Postgres(_Pool, PooledPostgresqlDatabase):  # type: ignore[misc]
    usual_size = 16

    def __init__(self, url: str) -> None:
        try:
            conninfo_to_dict(url)
        except psycopg.ProgrammingError:
            # Its message would quote the password.
            said = "DATABASE_URL is malformed. Percent-encode special characters in its password."
            raise Misconfigured(said) from None
        super().__init__(url, prefer_psycopg3=True, connect_timeout=5, tcp_user_timeout=15_000)

    def _initialize_connection(self, conn: Any) -> None:
        if not getattr(conn, "portal_ready", False):
            # A frozen process must not keep its row locks, and so stop the others.
            conn.execute("SET idle_in_transaction_session_timeout = '10s'")
            conn.portal_ready = True

    def durably(self) -> Any:
        return self.transaction()


def open_database(url: str) -> peewee.Database:
    """A database that is not yet connected. A blank URL is the data folder's SQLite file."""
    if (path := database_file.sqlite_path(url)) is None:
        return _Postgres(f"postgresql://{url.partition('://')[2]}")
    try:
        if not url:
            settings().make_data_dir()
        return _Sqlite(path)
    except OSError as error:
        raise Misconfigured(f"The database file cannot be opened: {error}") from None


def attach() -> None:
    """Point every model at the configured database. A forked process does this again."""
    database.initialize(open_database(settings().database_url))


def is_postgres() -> bool:
    return isinstance(database.obj, _Postgres)


def tuples(query: Any) -> list[Any]:
    """All of a query's rows as plain tuples. No cursor stays open, so the caller may write."""
    return list(query.tuples())


def release() -> None:
    """Give the connection back, unless a transaction still needs it."""
    if _staged.callbacks is None:
        database.obj.close()


class _Staged(threading.local):
    callbacks: list[Callable[[], None]] | None = None


_staged = _Staged()


@contextmanager
def transaction() -> Iterator[None]:
    """Commit durably, then run what `after_commit` staged. Nested, it is a savepoint."""
    db = database.obj
    if _staged.callbacks is not None:
        earlier = len(_staged.callbacks)
        try:
            with db.savepoint():
                yield
        except BaseException:
            del _staged.callbacks[earlier:]
            raise
        return
    callbacks = _staged.callbacks = []
    try:
        with db.durably():
            yield
    finally:
        _staged.callbacks = None
    for callback in callbacks:
        callback()


def after_commit(callback: Callable[[], None]) -> None:
    """Run `callback` once the current transaction has committed; outside one, now."""
    if _staged.callbacks is None:
        callback()
    else:
        _staged.callbacks.append(callback)


def lock(name: str) -> None:
    """Until this transaction ends, hold off others that lock `name`. SQLite has one writer."""
    if is_postgres():
        key = int.from_bytes(hashlib.sha256(name.encode()).digest()[:8], signed=True)
        database.obj.execute_sql("SELECT pg_advisory_xact_lock(%s)", [key])
