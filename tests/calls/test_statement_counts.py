"""What an ordinary call asks of the database, in the web process and the worker together."""

import threading

import psycopg
import pytest

from portal.actions.calls import submit_limits
from portal.base.database import backends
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
            if thread is test_thread or thread.name.startswith(("calls_", "deliveries")):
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
