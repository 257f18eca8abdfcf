"""What administrators read of the usage figures: the API, the page and the CSV export."""

import csv
import io
from datetime import UTC, datetime

import pytest

from portal.models.audit import AuditEntry
from portal.models.calls import Call
from portal.models.usage import COUNTS
from tests.support.remote import tool
from tests.support.usage import add_call, count

MIDNIGHT = datetime(2026, 3, 31, tzinfo=UTC).timestamp()
MARCH = "since=2026-03-01&until=2026-03-31"


def calls_by(admin, by, filters=""):
    rows = admin.ok("GET", f"/admin/usage?{MARCH}&by={by}&{filters}")["rows"]
    return [(row["name"], row["calls"]) for row in rows]


def read_csv(reply):
    return list(csv.DictReader(io.StringIO(reply.text.removeprefix("\ufeff"))))


@pytest.fixture
def history(owner, teammate, outsider):
    mail = {"connection_slug": "mail", "tool_alias": "mail__send"}
    add_call(owner, at=MIDNIGHT - 0.001, waited=10)
    add_call(owner, at=MIDNIGHT, waited=30)
    add_call(teammate, at=MIDNIGHT + 86_399)
    add_call(owner, "failed", at=MIDNIGHT, **mail)
    add_call(owner, at=MIDNIGHT + 86_400)
    add_call(outsider, at=MIDNIGHT)
    count()


def test_real_calls_of_every_kind(site, admin, owner, worker, serve):
    remote = serve([tool("echo"), tool("wipe")])
    site.share(remote.url, rules=[{"tools": ["wipe"], "then": "deny"}])
    chat = owner.chat("mcp_shared")
    chat.submit("wipe")
    owner.decide(chat.submit(), "reject")
    owner.decide(chat.submit(), "cancel")
    chat.run(always=True)
    chat.submit()
    remote.on["tools/call"] = lambda request: request.error(-32602, "No.")
    chat.submit()
    remote.on["tools/call"] = lambda request: request.hang_up()
    chat.submit()
    count()
    totals = admin.ok("GET", "/admin/usage")["totals"]
    assert 0 <= totals.pop("averageDecisionSeconds") < 60
    other = {"calls": 7, "asked": 3, "decisions": 2, "completed": 2, "expired": 0}
    assert totals == dict.fromkeys(COUNTS, 1) | other


def test_groups_and_filters(admin, owner, teammate, history):
    assert calls_by(admin, "day") == [("2026-03-30", 1), ("2026-03-31", 3)]
    assert calls_by(admin, "connection") == [("wiki", 3), ("mail", 1)]
    assert calls_by(admin, "person") == [(owner.email, 3), (teammate.email, 1)]
    assert calls_by(admin, "person", "tool=mail__send") == [(owner.email, 1)]
    assert calls_by(admin, "tool", "person=+Teammate@Example.com") == [("wiki__search", 1)]
    assert calls_by(admin, "day", "connection=mail") == [("2026-03-31", 1)]
    assert calls_by(admin, "day", "connection=none") == []
    totals = admin.ok("GET", f"/admin/usage?{MARCH}")["totals"]
    assert (totals["asked"], totals["failed"], totals["averageDecisionSeconds"]) == (2, 1, 20)


def test_deleted_accounts_are_one_row_without_a_name(site, admin, owner, teammate, history):
    for person in (owner, teammate):
        admin.ok("DELETE", f"/admin/users/{person.user.id}")
    site.person(owner.email)
    assert calls_by(admin, "person") == [("(deleted)", 4)]
    assert calls_by(admin, "connection", "person=(deleted)") == [("wiki", 3), ("mail", 1)]
    assert calls_by(admin, "day", f"person={owner.email}") == []


def test_personal_connections_are_not_named(site, admin, owner):
    add_call(owner, at=MIDNIGHT, shared_name=None)
    # As an earlier release stored a call to a shared connection.
    shared = site.share("https://wiki.example/mcp", "wiki")
    add_call(owner, at=MIDNIGHT, shared_name=None, connection_id=shared.id)
    count()
    assert calls_by(admin, "connection") == [("(personal)", 1), ("wiki", 1)]
    assert calls_by(admin, "tool") == [("(personal)", 1), ("wiki__search", 1)]


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ("since=31.3.2026", "Expected a date"),
        ("until=0001-01-01", "Expected a date"),
        ("since=2026-03-02&until=2026-03-01", "must end after it starts"),
        ("since=2025-01-01&until=2026-01-02", "at most 366 days"),
        ("person=outsider@example.org", "No account has this address"),
        ("by=colour", "Expected one of"),
    ],
)
def test_a_bad_filter_is_named(admin, outsider, query, cause):
    for path in ("/admin/usage", "/admin/usage.csv"):
        reply = admin.send("GET", f"{path}?{query}")
        assert reply.refusal == (422, "invalid_request") and cause in reply.text
    shown = admin.browser().get(f"/admin/usage?{query}")
    assert shown.status_code == 422 and cause in shown.text


def test_the_page_says_how_current_it_is(admin, owner, outsider):
    browser = admin.browser()
    add_call(owner)
    add_call(owner, "running")
    add_call(outsider)
    assert "Not counted yet: 1 ended call." in browser.get("/admin/usage").text
    assert admin.ok("GET", "/admin/usage")["uncounted"] == 1
    count()
    for by in ("day", "connection", "tool", "person"):
        shown = browser.get(f"/admin/usage?by={by}").text
        assert "Up to date" in shown and shown.count('<rect class="series-completed"') == 1
    assert browser.get("/admin/usage?until=9999-12-31").status_code == 200


def test_exports_add_up_and_text_stays_text(site, admin, history):
    add_call(site.person("=1+1@example.com"), at=MIDNIGHT)
    Call.update(tool_alias="<b>").where(Call.outcome_counted.is_null()).execute()
    count()
    people = read_csv(admin.send("GET", f"/admin/usage.csv?{MARCH}&by=person"))
    assert [row["calls"] for row in people if row["person"] == "'=1+1@example.com"] == ["1"]
    browser = admin.browser()
    detail = read_csv(browser.get(f"/admin/usage.csv?{MARCH}&by=all"))
    assert [row["calls"] for row in detail] == ["1"] * 5
    first = ["2026-03-30", "wiki", "wiki__search", "owner@example.com"]
    assert list(detail[0].values())[:4] == first
    assert detail[0]["averageDecisionSeconds"] == "10.0"
    assert "<b>" not in browser.get(f"/admin/usage?{MARCH}&by=tool").text
    assert AuditEntry.select().where(AuditEntry.action == "audit.usage_exported").count() == 2
