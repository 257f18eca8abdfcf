"""Counting a year's million calls, as after an upgrade, and then reading the usage figures."""

import statistics
import time
from contextlib import closing
from functools import partial

import peewee
import requests

from benchmarks.harness import PASSWORD, benchmark_portal, timed
from benchmarks.history import YEAR
from tests.support.api import Api, over_http
from tests.support.html_forms import Page
from tests.support.programs import Postgres, Redis

CALLS, USERS, TOOLS = 1_000_000, 1000, 97


def usage():
    with benchmark_portal() as portal:
        db = peewee.SqliteDatabase(portal.installation.folder / "data/portal.db")
        yield from _measure("SQLite", portal, db)
    with closing(Postgres(durable=True)) as server, closing(Redis()) as redis:
        url = server.url(server.new_database())
        with benchmark_portal(DATABASE_URL=url, REDIS_URL=redis.url) as portal:
            db = peewee.PostgresqlDatabase(url, prefer_psycopg3=True)
            yield from _measure("PostgreSQL", portal, db)


def _measure(name, portal, db):
    installation = portal.installation
    installation.cli("user", "set", "acme", "owner@example.com", "--admin")
    token = installation.cli("token", "add", "acme", "owner@example.com", "--scope=admin")
    admin = Api(over_http(installation.url), token)
    up = installation.up()
    chat = portal.chat()
    up.stop()
    with closing(db):
        _add_history(db)
    installation.up()
    began, during = time.perf_counter(), []
    while admin.ok("GET", "/admin/usage?connection=none")["uncounted"] > 100:
        during.append(_time_call(portal, chat))
        time.sleep(3)
    yield f"{name}, counting {CALLS:,} stored calls", f"{time.perf_counter() - began:.0f} s"
    after = [_time_call(portal, chat) for _ in range(30)]
    medians = [f"{statistics.median(times) * 1000:.0f} ms" for times in (during, after)]
    yield f"{name}, a call during and after that", " and ".join(medians)

    year = f"since={time.strftime('%Y-%m-%d', time.gmtime(time.time() - YEAR))}"
    totals = admin.ok("GET", f"/admin/usage?{year}&connection=c0")["totals"]
    assert totals["calls"] == sum(n % TOOLS % 10 == 0 for n in range(CALLS))
    assert totals["averageDecisionSeconds"] == 20
    browser = _signed_in(installation.url)
    for period, since in (("30 days", ""), ("a year", year)):
        for view in ("by=day", "by=tool", "by=tool&person=u7@example.com", "by=person"):
            show = partial(_show, browser, f"{installation.url}/admin/usage?{since}&{view}")
            median = statistics.median(timed(show) for _ in range(3))
            yield f"{name}, {period}, {view}", f"{median * 1000:.0f} ms"


def _time_call(portal, chat):
    with closing(portal.caller(chat)) as caller:
        return caller.call()


def _signed_in(url):
    browser = requests.Session()
    form = browser.get(f"{url}/admin/usage")
    fields = dict(next(Page(form.url, form.text).presses()).fields)
    browser.post(form.url, fields | {"email": "owner@example.com", "password": PASSWORD})
    return browser


def _show(browser, url):
    assert "Time to decide" in browser.get(url).text


def _add_history(db):
    """Copies of the stored call. No user calls a tool twice in a day, so no two share a row."""
    at = f"({time.time() - YEAR} + n * {YEAR / CALLS * 0.99})"
    key = "'00' || CAST(n + 10000000 AS TEXT)"
    tool = f"(n - n / {TOOLS} * {TOOLS})"
    slug = f"'c' || ({tool} - {tool} / 10 * 10)"
    asked = "n = n / 10 * 10"
    with db.atomic():
        _copy(db, "account", USERS, id="'u' || n", email="'u' || n || '@example.com'")
        _copy(
            db,
            "call",
            CALLS,
            id=key,
            seq="-1 - n",
            user_id=f"'u' || (n - n / {USERS} * {USERS})",
            connection_slug=slug,
            shared_name=f"'acme/' || {slug}",
            tool_alias=f"{slug} || '__tool' || {tool}",
            decided_by=f"CASE WHEN {asked} THEN decided_by END",
            created_at=at,
            updated_at=at,
            outcome_counted="NULL",
        )
        first = f"CASE WHEN {asked} THEN 'pending_approval' ELSE 'queued' END"
        _copy(db, "call_event", CALLS, seq="-1 - n", call_id=key, status=first)
        queued = {"action": "'call.queued'", "target_id": key, "at": f"{at} + 20"}
        _copy(db, "audit_entry", CALLS, f"WHERE {asked}", id=key, **queued)
    if isinstance(db, peewee.PostgresqlDatabase):
        db.execute_sql("ANALYZE")


def _copy(db, table, count, where="", **changed):
    """Insert copies of one of the table's rows. The changed columns are SQL, with `n` from 0."""
    names = [column.name for column in db.get_columns(table)]
    values = ", ".join(changed.get(name, f'one."{name}"') for name in names)
    db.execute_sql(
        f"""WITH RECURSIVE
        numbers(n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM numbers WHERE n + 1 < {count}),
        one AS MATERIALIZED (SELECT * FROM "{table}" LIMIT 1)
        INSERT INTO "{table}" SELECT {values} FROM one, numbers {where}"""
    )
