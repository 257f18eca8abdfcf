"""Sealing and verifying a million audit entries, on both databases."""

import os
import sqlite3
import subprocess
import tempfile
import time
from contextlib import closing
from pathlib import Path

import psutil

from benchmarks.harness import benchmark_portal
from portal.base.database import open_database
from tests.support.installation import Installation
from tests.support.programs import Postgres, eventually

CALLS = 500
DETAILS = '{"userId":"000652f0c1a2b3c4d5e6f708192a3b4c5d6e7f","connection":"notes"}'


def audit_log():
    yield _seal_delay()
    yield from _measure("SQLite", "")
    with closing(Postgres(durable=True)) as server:
        yield from _measure("PostgreSQL", server.url(server.new_database()))


def _seal_delay():
    """`tests/calls/test_statement_counts.py` counts a call's statements, with sealing running."""
    with benchmark_portal() as portal:
        portal.installation.up()
        with closing(portal.caller(portal.chat())) as caller:
            began = time.time()
            for _ in range(CALLS):
                caller.call()
        with closing(sqlite3.connect(portal.installation.folder / "data/portal.db")) as db:
            unsealed = "SELECT 1 FROM audit_entry WHERE seq IS NULL"
            eventually(lambda: not db.execute(unsealed).fetchall())
            longest = "SELECT MAX(sealed_at - at) FROM audit_entry WHERE at > ?"
            (seconds,) = db.execute(longest, [began]).fetchone()
    return f"SQLite, longest wait for a seal during {CALLS} calls", f"{seconds:.1f} s"


def _measure(name, url):
    with (
        tempfile.TemporaryDirectory() as folder,
        Installation(Path(folder), DATABASE_URL=url) as installation,
    ):
        installation.cli("tenant", "add", "acme")
        for first, last in ((1, 100_000), (100_001, 1_000_000)):
            _add_entries(url or f"sqlite:///{folder}/data/portal.db", first, last)
            yield f"{name}, sealing {last - first + 1:,} and verifying", _verify(installation)
            yield f"{name}, verifying {last:,} entries", _verify(installation)


def _add_entries(url, first, last):
    db, now = open_database(url), time.time()
    key = f"'{int(now * 1e6):014x}' || (1000000000000 + n) || '00000000000'"
    db.execute_sql(
        f"""WITH RECURSIVE numbers(n) AS (
            SELECT {first} UNION ALL SELECT n + 1 FROM numbers WHERE n < {last})
        INSERT INTO audit_entry
            (id, tenant_id, at, actor, actor_id, action, target, target_id, outcome, details)
        SELECT {key}, tenant.id, {now}, 'owner@example.com', tenant.id, 'call.completed',
            'notes__search_notes', {key}, 'completed', '{DETAILS}' FROM numbers, tenant"""
    )
    db.close_all()


def _verify(installation):
    command, began, peak = [*installation.command, "audit", "verify", "acme"], time.monotonic(), 0
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    before = os.times()
    with psutil.Popen(command, env=installation.env, cwd=installation.folder, **quiet) as process:
        while process.status() != psutil.STATUS_ZOMBIE:
            peak = max(peak, process.memory_info().rss)
            time.sleep(0.1)
        assert process.wait() == 0
    cpu = sum(os.times()[2:4]) - sum(before[2:4])
    return f"{time.monotonic() - began:.1f} s ({cpu:.1f} s of its own CPU), {peak / 1e6:.0f} MB"
