"""What the storm does to each database: a crash, a snapshot, and its unannounced restore."""

import fcntl
import shutil
import signal
import sqlite3
from contextlib import closing

import psycopg

from portal.base.database import sqlite_file
from portal.models.calls import Call
from tests.faults.storm_http import PATIENCE
from tests.support.programs import Postgres, eventually

_ANY_QUEUED = f"SELECT 1 FROM \"{Call._meta.table_name}\" WHERE status = 'queued' LIMIT 1"


def signal_workers(cluster, number):
    for worker in cluster.workers:
        worker.signal_group(number)


class _SlowPostgres(Postgres):
    def _wait(self):
        """Recovery takes as long as the log that it has to replay."""
        eventually(lambda: self.execute("SELECT 1"), PATIENCE, ignoring=[psycopg.OperationalError])

    def move_to(self, folder):
        self.crash()
        shutil.move(self._folder, folder)


class PostgresUnderTest:
    CRASH, SPARED = "PostgreSQL crashed", " (web 1 and worker 1 are never killed)"

    def __init__(self, folder, durable):
        self._folder, self._server = folder, _SlowPostgres(durable)
        self._name = self._server.new_database()
        self.url = self._server.url(self._name)

    def crash(self, cluster):
        self._server.crash()
        self._server.start_again()

    def freeze_workers(self, cluster):
        signal_workers(cluster, signal.SIGSTOP)

    def has_queued_calls(self):
        with psycopg.connect(self.url) as connection:
            return connection.execute(_ANY_QUEUED).fetchone()

    def take_snapshot(self):
        self._server.take_snapshot()

    def keep_copy(self):
        self._server.run("pg_dump", "--format=custom", "--file=before-restore.dump", self._name)

    def restore_snapshot(self, seed):
        self._server.restore_snapshot(as_replica=seed % 2 == 0)

    def close(self):
        """Its files and log go to the storm's folder, which is kept after a failure."""
        self._server.move_to(self._folder / "postgres")


class SqliteUnderTest:
    CRASH, SPARED, url = "all processes killed", "", ""

    def __init__(self, folder, durable):
        self._folder, self._file = folder, folder / "data" / "portal.db"

    def crash(self, cluster):
        """The next process to open the file has to recover it from the write-ahead log."""
        children = [*cluster.webs, *cluster.workers]
        for child in children:
            child.signal_group(signal.SIGKILL)
        for child in children:
            child.kill()
            child.start()

    def freeze_workers(self, cluster):
        """Between writes: no call could be queued while a frozen worker held the write lock."""
        with sqlite_file.sibling(self._file, "lock").open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            signal_workers(cluster, signal.SIGSTOP)

    def has_queued_calls(self):
        with closing(sqlite3.connect(self._file, timeout=PATIENCE)) as connection:
            return connection.execute(_ANY_QUEUED).fetchone()

    def take_snapshot(self):
        _copy(self._file, self._folder / "snapshot.db")

    def keep_copy(self):
        _copy(self._file, self._folder / "before-restore.db")

    def restore_snapshot(self, seed):
        # SQLite's own wait for the lock is no queue, so busy workers could pass it for ever.
        with sqlite_file.sibling(self._file, "lock").open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            _copy(self._folder / "snapshot.db", self._file)

    def close(self):
        pass


def _copy(source, target):
    """As the `.backup` and `.restore` commands of sqlite3 do, which work on a file in use."""
    with closing(sqlite3.connect(source)) as old, closing(sqlite3.connect(target)) as new:
        old.backup(new)


DATABASES = {"sqlite": SqliteUnderTest, "postgresql": PostgresUnderTest}
