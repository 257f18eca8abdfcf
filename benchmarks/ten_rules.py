"""What ten rules take from the throughput, when each is checked and the call is allowed.

The quotas are the defaults, except for the rate limit, which would cap the rate that is measured.
"""

import statistics
from contextlib import closing
from functools import partial

from benchmarks.harness import DEFAULT_CONCURRENCY, benchmark_portal, call_concurrently
from tests.support.programs import Postgres, eventually

CALLERS, ROUNDS, SECONDS = 16, 7, 1.5
ARGUMENTS = {"to": "colleague@example.com", "repeat": 1}


def _when(name, schema):
    return {"when": {"properties": {name: schema}, "required": [name]}}


# No call matches any but the last, and the strictest match wins, so none can be skipped.
RULES = [
    _when("text", {"pattern": "^DROP "}) | {"then": "deny"},
    _when("text", {"enum": ["delete", "purge"]}) | {"then": "deny"},
    _when("to", {"pattern": "@rival[.]example$"}) | {"then": "deny"},
    _when("repeat", {"type": "integer", "minimum": 1000}) | {"then": "deny"},
    _when("repeat", {"type": "integer", "minimum": 100}) | {"then": "ask"},
    _when("text", {"type": "string", "minLength": 5000}) | {"then": "ask"},
    _when("to", {"const": "everyone@example.com"}) | {"then": "ask"},
    {"contains": ["secret"], "then": "deny"},
    {"over": {"sum": "repeat", "max": 10**9, "seconds": 86400}, "then": "deny"},
    {"destinations": ["to"], "then": "allow"},
]
POLICIES = {
    "none": {"toolsWithoutApproval": ["tool0"]},
    "ten": {
        "rules": [{"tools": ["tool0"], **rule} for rule in RULES],
        "knownDestinations": ["*@example.com"],
    },
}


def ten_rules():
    yield from _measure("SQLite")


def ten_rules_on_postgres():
    with closing(Postgres(durable=True)) as server:
        yield from _measure("PostgreSQL", DATABASE_URL=server.url(server.new_database()))


def _measure(database, **variables):
    with benchmark_portal(**DEFAULT_CONCURRENCY, **variables) as portal:
        server = {"endpoint": portal.server_url, "allowedTools": ["*"]}
        portal.installation.write_servers(*({"id": k} | server | POLICIES[k] for k in POLICIES))
        portal.installation.up()
        sides = [_chats(portal.api, key) for key in POLICIES]
        # They alternate, so that noise falls on both. The first round only warms up.
        rounds = [[_rate(portal, chats) for chats in sides] for _ in range(ROUNDS + 1)][1:]
        without, with_rules = map(statistics.median, zip(*rounds, strict=True))
        cost = 1 - statistics.median(ten / none for none, ten in rounds)
        label = f"{database}, {CALLERS} callers, no rules and {len(RULES)}"
        yield label, f"{without:.0f} and {with_rules:.0f} calls/s, a cost of {cost:.0%}"


def _chats(api, key):
    connect = partial(api.ok, "POST", f"/connections/{key}/connect?wait=30")
    connection = eventually(connect, ignoring=[AssertionError])
    return [api.chat(connection) for _ in range(CALLERS)]


def _rate(portal, chats):
    times, elapsed = call_concurrently(portal, chats, SECONDS, **ARGUMENTS)
    return len(times) / elapsed
