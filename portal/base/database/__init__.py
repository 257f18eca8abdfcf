"""The database: SQLite on one machine, PostgreSQL on several.

A thread takes a pooled connection at its first query, and keeps it until `release`. The HTTP and
mail clients, `waits`, hooks and password hashing call that themselves.
"""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import peewee
from peewee import fn

from portal.base.database import sqlite_file
from portal.base.database.backends import Postgres, Sqlite, pending
from portal.base.database.errors import DatabaseUnavailable as DatabaseUnavailable
from portal.base.database.pipeline import Sql
from portal.base.errors import Misconfigured
from portal.base.settings import settings

# The errors that are worth a 503 or a retry. A mistake in a query is not one of them.
UNAVAILABLE = (DatabaseUnavailable,)
_LOCK = Sql("SELECT pg_advisory_xact_lock(%s)")
_LOCK_SHARED = Sql("SELECT pg_advisory_xact_lock_shared(%s)")


class _Proxy(peewee.DatabaseProxy):
    """Makes peewee's own ways to start a transaction the same as `transaction`."""

    def atomic(self) -> Any:
        return transaction()

    transaction = savepoint = atomic


database: Any = _Proxy()


def open_database(url: str) -> peewee.Database:
    """A database that is not yet connected. A blank URL is the data folder's SQLite file."""
    if (path := sqlite_file.sqlite_path(url)) is None:
        return Postgres(f"postgresql://{url.partition('://')[2]}")
    try:
        if not url:
            settings().make_data_dir()
        return Sqlite(path)
    except OSError as error:
        raise Misconfigured(f"The database file cannot be opened: {error}") from None


def attach() -> None:
    """Point every model at the configured database. A forked process does this again."""
    database.initialize(open_database(settings().database_url))


def is_postgres() -> bool:
    return isinstance(database.obj, Postgres)


def tuples(query: Any) -> list[Any]:
    """All of a query's rows as plain tuples. No cursor stays open, so the caller may write."""
    return list(query.tuples())


def stored_bytes(*fields: Any) -> Any:
    """An expression for the total bytes of these text fields in one row."""
    first, *others = (
        # SQLite has `octet_length` only from version 3.43.
        fn.COALESCE(fn.OCTET_LENGTH(field) if is_postgres() else fn.LENGTH(field.cast("BLOB")), 0)
        for field in fields
    )
    return sum(others, first)


def release() -> None:
    """Return this thread's connection to the pool, unless a transaction still needs it."""
    if pending.callbacks is None and database.obj is not None:
        database.obj.close()


@contextmanager
def transaction(pipelined: bool = False) -> Iterator[None]:
    """Commit durably, then run the `after_commit` callbacks. Nested, it is a savepoint.

    If it is `pipelined`, each `lock` and `Prepared.require` is deferred too, so its error may come
    from any later statement and must end the transaction. One that needs no statement's result
    then takes one round trip to PostgreSQL, and holds its locks only while the server works.
    """
    if pending.callbacks is not None:
        with database.obj.savepoint():
            yield
        return
    callbacks = pending.callbacks = []
    pending.pipelined, pending.fetched = pipelined, {}
    try:
        with database.obj.durable_transaction():
            yield
            for _, write in sorted(pending.final_writes, key=lambda each: not each[0]):
                write()
    finally:
        pending.callbacks, pending.final_writes, pending.pipelined = None, [], False
    # The commit stands, so one callback's error is raised only after the others have run.
    with ExitStack() as stack:
        for callback in reversed(callbacks):
            stack.callback(callback)


def before_commit(write: Callable[[], object], first: bool = False) -> None:
    """Run `write` at the end of the current transaction, inside it. Outside one, run it now.

    Such writes keep their order, except that those marked `first` precede the others.
    """
    if pending.callbacks is None:
        write()
    else:
        pending.final_writes.append((first, write))


def after_commit(callback: Callable[[], object]) -> None:
    """Run `callback` if and when the current transaction commits. Outside one, run it now."""
    if pending.callbacks is not None:
        pending.callbacks.append(callback)
    elif database.obj is not None and database.obj.in_transaction():
        raise RuntimeError("after_commit works only in a transaction that `transaction` began.")
    else:
        callback()


def lock(name: str, shared: bool = False) -> None:
    """Block others that lock `name` until this transaction ends, unless both locks are `shared`.

    On SQLite this does nothing, because only one transaction writes at a time.
    """
    if is_postgres():
        key = int.from_bytes(hashlib.sha256(name.encode()).digest()[:8], signed=True)
        take = database.obj.defer_sql if pending.pipelined else database.obj.execute_sql
        take(_LOCK_SHARED if shared else _LOCK, [key])
