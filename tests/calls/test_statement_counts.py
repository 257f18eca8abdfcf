"""What an ordinary call asks of the database, in the web process and the worker together."""

import threading

import psycopg
import pytest
from psycopg.adapt import PyFormat, Transformer

from portal.actions.calls import submit_limits
from portal.base.database import backends, database
from portal.base.database.pipeline import Pipeline
from portal.models.people import Tenant
from portal.web.mcp import context
from tests.support.assistant import Assistant
from tests.support.remote import tool
from worker.jobs.calls import preparation

MAX_ROUND_TRIPS = 12
MAX_STATEMENTS = 37


@pytest.fixture
def trips(site, on_postgres, monkeypatch):
    """The statements of each round trip that a call causes. On SQLite, each statement is one."""
    made, test_thread = [], threading.current_thread()
    # Every call counts the backlog, as one does after a quiet moment.
    monkeypatch.setattr(submit_limits, "RECOUNT_SECONDS", 1e-6)
    # On a busy machine, every call would be slow enough for these to be read again.
    monkeypatch.setattr(preparation, "REAUTHORIZE_AFTER", 3600)
    monkeypatch.setattr(context, "REAUTHENTICATE_AFTER", 3600)

    def watch(owner, method, statements_of):
        send = getattr(owner, method)

        def note(self, sent, *more, **options):
            thread = threading.current_thread()
            if thread is test_thread or thread.name.startswith(("calls", "deliveries")):
                made.append(statements_of(sent))
            return send(self, sent, *more, **options)

        monkeypatch.setattr(owner, method, note)

    if on_postgres:
        watch(Pipeline, "run", lambda batch: [each.sql for each in batch])
        watch(psycopg.Cursor, "execute", lambda sql: [sql])
    else:
        watch(backends.Sqlite, "_execute", lambda sql: [sql])
    return made


def personal(site, owner, url):
    chat = owner.chat(owner.connect(url))
    chat.run(always=True)
    return chat


def shared(site, owner, url):
    """As a company has it: for an audience, with the host's secret, and without asking."""
    admin = site.person("admin@example.com", is_admin=True)
    admin.ok("POST", "/admin/audiences", {"name": "Staff", "users": [owner.email]})
    auth = {"mode": "host_secret", "secretReference": "wiki"}
    site.share(url, audiences=["Staff"], auth=auth, toolsWithoutApproval=["echo"])
    return owner.chat("mcp_shared")


@pytest.mark.parametrize("connect", [personal, shared])
@pytest.mark.parametrize("route", ["api", "mcp"])
def test_a_call_that_needs_no_approval(
    site, owner, serve, worker, trips, on_postgres, monkeypatch, route, connect
):
    url = serve([tool("echo")]).url
    monkeypatch.setenv("MCP_PORTAL_SECRET_ACME__WIKI", "the wiki's key")
    monkeypatch.setenv("MCP_PORTAL_ENDPOINTS_ACME__WIKI", url)
    Tenant.update(assistants_enabled=True).execute()
    chat, assistant = connect(site, owner, url), Assistant(owner)
    alias, calls = chat.alias("echo"), []
    # The median of several, since a call may also fill a cache or be slow enough to be read again.
    for text in "123456789":
        trips.clear()
        if route == "api":
            assert chat.submit(arguments={"text": text}, key=text)["status"] == "completed"
        else:
            assert not assistant.call(alias, {"text": text}).get("isError")
            for each in threading.enumerate():
                if each.name == "deliveries":
                    each.join()
        calls.append(list(trips))
    usual = sorted(calls, key=len)[len(calls) // 2]
    listing = "\n".join(" | ".join(sql[:60] for sql in trip) for trip in usual)
    assert 5 < len(usual) <= (MAX_ROUND_TRIPS if on_postgres else MAX_STATEMENTS), listing
    for trip in usual if on_postgres else ():
        takes_lock = any("_lock" in sql or sql.startswith(("INSERT", "UPDATE")) for sql in trip)
        assert trip[-1] == "COMMIT" or not takes_lock, listing


def generic_plan(statement):
    """What PostgreSQL keeps for a prepared statement, however its tables grow, until an ANALYZE."""
    connection, params = database.connection(), statement.params
    transformer = Transformer(connection)
    transformer.dump_sequence(params, [PyFormat.AUTO] * len(params))
    connection.execute("SET plan_cache_mode = force_generic_plan")
    connection.pgconn.prepare(b"explained", statement.sql.numbered, transformer.types)
    rows = connection.execute(f"EXPLAIN EXECUTE explained({', '.join(['NULL'] * len(params))})")
    connection.execute("DEALLOCATE explained; RESET plan_cache_mode")
    return [line for (line,) in rows]


def test_no_plan_made_for_a_new_database_reads_every_call_or_a_whole_total(
    site, owner, serve, worker, on_postgres, monkeypatch
):
    if not on_postgres:
        return  # SQLite's plans do not depend on the size of a table.
    Tenant.update(assistants_enabled=True).execute()
    rule = {"tools": ["echo"], "over": {"max": 1000, "seconds": 60}, "then": "deny"}
    site.share(serve([tool("echo")]).url, toolsWithoutApproval=["echo"], rules=[rule])
    chat, sent, run = owner.chat("mcp_shared"), {}, Pipeline.run

    def note(self, batch):
        sent.update({each.sql: each for each in batch if 'call"' in each.sql})
        run(self, batch)

    monkeypatch.setattr(Pipeline, "run", note)
    assert chat.submit(key="first")["status"] == "completed"
    assert not Assistant(owner).call(chat.alias("echo")).get("isError")
    assert len(sent) > 10
    for statement in list(sent.values()):
        for line in generic_plan(statement):
            assert "Seq Scan on call " not in line, statement.sql
            if "Index Cond" in line and "total_id" in line:
                assert "call_id" in line or "expires_at <=" in line, statement.sql
