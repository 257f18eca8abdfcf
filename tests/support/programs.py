"""Real servers that tests start for themselves, on loopback or a private socket."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psycopg
import pytest
import redis

from portal.cli.supervisor import find_redis_server

ROOT = Path(__file__).parents[2]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def eventually(check, seconds=30, ignoring=()):
    """The first true value of `check()`."""
    end = time.monotonic() + seconds
    while True:
        with suppress(*ignoring):
            if value := check():
                return value
        assert time.monotonic() < end, f"still false after {seconds} s"
        time.sleep(0.03)


class Process:
    """A program in a process group of its own, with its output in a file."""

    def __init__(self, command, log, **options):
        self.command, self.log, self._options = [str(word) for word in command], Path(log), options
        self.start()

    def start(self):
        with self.log.open("ab") as output:
            self.popen = subprocess.Popen(
                self.command,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                process_group=0,
                **self._options,
            )
        self.pid = self.popen.pid

    def signal_group(self, number):
        with suppress(ProcessLookupError):
            os.killpg(self.pid, number)

    def kill(self):
        self.signal_group(signal.SIGKILL)
        self.popen.wait()

    def stop(self, number=signal.SIGTERM, seconds=20):
        """Gives its exit status."""
        self.popen.send_signal(number)
        with suppress(subprocess.TimeoutExpired):
            self.popen.wait(seconds)
        self.kill()
        return self.popen.returncode

    @property
    def output(self):
        return self.log.read_text()


class Redis:
    def __init__(self):
        # Not under pytest's folders, whose paths are too long for a socket.
        self._folder = Path(tempfile.mkdtemp(prefix="redis-"))
        path = self._folder / "socket"
        self.url = f"unix://{path}"
        self.client = redis.Redis.from_url(self.url, protocol=2)
        command = [find_redis_server(), "--port", 0, "--unixsocket", path, "--save", ""]
        self.process = Process(command, self._folder / "log", cwd=self._folder)
        self._wait()

    def _wait(self):
        eventually(self.client.ping, ignoring=[redis.RedisError])

    def start_again(self):
        self.process.start()
        self._wait()

    def close(self):
        self.process.kill()
        shutil.rmtree(self._folder)


def postgres_folder():
    """The newest of Debian's, which are not on PATH; else whichever is."""
    packaged = Path("/usr/lib/postgresql").glob("*/bin/initdb")
    found = max(packaged, key=lambda path: float(path.parts[-3]), default=shutil.which("initdb"))
    if found is None:
        pytest.skip("PostgreSQL is not installed")
    return Path(found).parent


class Postgres:
    def __init__(self, durable=False):
        programs, self._count = postgres_folder(), 0
        self._folder = Path(tempfile.mkdtemp(prefix="postgres-"))
        # It refuses to run as root.
        user = {"user": "nobody"} if os.geteuid() == 0 else {}
        if user:
            shutil.chown(self._folder, "nobody")
        data, options = self._folder / "data", {"cwd": self._folder, **user}
        create = [
            programs / "initdb",
            "-D",
            data,
            "-U",
            "portal",
            "-A",
            "trust",
            "-E",
            "UTF8",
            "-N",
        ]
        subprocess.run([*create, "--locale=C"], check=True, capture_output=True, **options)
        self._options = options
        command = [programs / "postgres", "-D", data, "-h", "", "-k", self._folder, "-N", 300]
        self.process = Process(command + ["-F"] * (not durable), self._folder / "log", **options)
        self._wait()

    def url(self, name):
        return f"postgresql://portal@/{name}?host={self._folder}"

    def execute(self, statement):
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            return connection.execute(statement)

    def _wait(self):
        eventually(lambda: self.execute("SELECT 1"), 60, ignoring=[psycopg.OperationalError])

    def new_database(self, template="template1"):
        """Gives its name."""
        self._count += 1
        self.execute(f"CREATE DATABASE test_{self._count} TEMPLATE {template}")
        return f"test_{self._count}"

    def drop_database(self, name):
        self.execute(f"DROP DATABASE {name} WITH (FORCE)")

    def crash(self):
        self.process.stop(signal.SIGQUIT)

    def start_again(self):
        self.process.start()
        self._wait()

    def run(self, program, *words):
        """Run a client program, such as pg_dump, in the server's folder."""
        command = [postgres_folder() / program, "-h", self._folder, "-U", "portal", *words]
        subprocess.run(command, check=True, capture_output=True, **self._options)

    def take_snapshot(self):
        self.run("pg_basebackup", "-D", "snapshot", "--checkpoint=fast", "--no-sync")

    def restore_snapshot(self, as_replica=False):
        """Replace the data folder. A replica starts as a standby, and is then promoted."""
        self.crash()
        shutil.rmtree(data := self._folder / "data")
        (self._folder / "snapshot").rename(data)
        if as_replica:
            (data / "standby.signal").touch()
        self.start_again()
        if as_replica:
            self.execute("SELECT pg_promote()")

    def close(self):
        self.crash()
        shutil.rmtree(self._folder)
