"""PostgreSQL across a network.

The quotas are the defaults, except for the rate limit, which would cap the rate that is measured.
"""

import statistics
import sys
from contextlib import closing
from functools import partial

import psycopg
from psycopg.conninfo import conninfo_to_dict

from benchmarks.harness import DEFAULT_CONCURRENCY, benchmark_portal, call_concurrently, timed
from tests.support.programs import Postgres, eventually, free_port

DELAY_MS = 5
# Within the default limits on running calls: 16 for a user, and 64 for a server.
USERS, CALLERS_FOR_USER = 4, 12
WARM_UP_SECONDS, SECONDS = 3, 8


def distant_postgres():
    with closing(Postgres(durable=True)) as server:
        url = server.url(server.new_database())
        with benchmark_portal(DATABASE_URL=url, **DEFAULT_CONCURRENCY) as portal:
            installation = portal.installation
            others = [installation.user(f"user{each}@example.com") for each in range(1, USERS)]
            installation.env["DATABASE_URL"] = distant_url = _start_proxy(installation, url)
            yield "Distant PostgreSQL, SELECT 1", f"{_round_trip(distant_url) * 1000:.1f} ms"
            installation.up()
            yield from _measure(portal, [portal.api, *others])


def _start_proxy(installation, url):
    """Gives the URL of the same database through the proxy."""
    port, parts = free_port(), conninfo_to_dict(url)
    words = port, f"{parts['host']}/.s.PGSQL.5432", DELAY_MS / 1000
    installation.start(command=[sys.executable, "-m", "benchmarks.delay_proxy", *words])
    return f"postgresql://{parts['user']}@127.0.0.1:{port}/{parts['dbname']}"


def _round_trip(url):
    connect = partial(psycopg.connect, url, autocommit=True)
    with eventually(connect, ignoring=[psycopg.OperationalError]) as connection:
        return statistics.median(timed(lambda: connection.execute("SELECT 1")) for _ in range(21))


def _measure(portal, users):
    chats = []
    for api in users:
        alias = portal.chat(api=api).alias("tool0")
        chats += [api.chat(alias) for _ in range(CALLERS_FOR_USER)]
    # Each pooled connection must first be opened, and prepare its statements.
    call_concurrently(portal, chats, WARM_UP_SECONDS)
    times, _ = call_concurrently(portal, chats[:1], SECONDS)
    yield "Distant PostgreSQL, one caller, median", f"{statistics.median(times) * 1000:.1f} ms"
    times, elapsed = call_concurrently(portal, chats, SECONDS)
    label = f"Distant PostgreSQL, {len(chats)} callers, one tenant and server"
    yield label, f"{len(times) / elapsed:.0f} calls/s"
