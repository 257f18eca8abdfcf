"""Searching and exporting the audit log."""

import csv
import io
import json

import pytest

from portal.access.actor import Trusted
from portal.access.audit import log as audit_log
from portal.actions import audit
from portal.base.database import database, transaction
from portal.models.people import User


@pytest.fixture
def entries(site, admin, outsider, monkeypatch):
    """Sixty entries, newest first, read through windows of four."""
    monkeypatch.setattr(audit_log, "WINDOW", 4)
    monkeypatch.setattr("portal.web.api.audit.searches.EXPORT_BATCH", 7)
    actions = ["job.begun", "job.ended", "jobs.other"]
    rows = [
        (f"by{n % 5}", actions[n % 3], f"t{n}_%", "failed" if n < 2 else "ok") for n in range(60)
    ]
    with transaction():
        for by, action, target, outcome in rows:
            for person in (admin, outsider):
                audit.record(person.user.tenant_id, Trusted(by), action, target, None, outcome)
    return rows[::-1]


def search(admin, query):
    found, cursor = [], ""
    while cursor is not None:
        page = admin.ok("GET", f"/admin/audit?limit=3&cursor={cursor}&{query}")
        found += [(e["actor"], e["action"], e["target"], e["outcome"]) for e in page["entries"]]
        cursor = page["nextCursor"]
    return [row for row in found if row[1].startswith("job")]


@pytest.mark.parametrize(
    ("query", "keeps"),
    [
        ("", lambda row: True),
        ("action=job", lambda row: row[1] != "jobs.other"),
        ("action=job.ended&actor=BY3", lambda row: row[:2] == ("by3", "job.ended")),
        ("action=job&outcome=failed", lambda row: row[3] == "failed"),
        ("outcome=failed", lambda row: row[3] == "failed"),
        ("target=t1_%25", lambda row: row[2] == "t1_%"),
        ("action=none", lambda row: False),
        ("since=0001-01-01&until=9999-12-31", lambda row: True),
        ("until=2001-01-01T00:00:00Z", lambda row: False),
    ],
)
def test_paging_misses_and_repeats_nothing(admin, entries, query, keeps):
    assert search(admin, query) == list(filter(keeps, entries))


def test_a_date_includes_its_day_and_a_wrong_one_is_named(admin, entries):
    day = admin.ok("GET", "/admin/audit")["entries"][0]["at"][:10]
    assert search(admin, f"since={day}&until={day}")[0] == entries[0]
    for path in ("audit", "audit.csv"):
        assert (
            admin.send("GET", f"/admin/{path}?since=soon").json["error"]["details"][0]["field"]
            == "since"
        )


def test_a_call_is_found_by_its_owner_and_shows_no_content(site, admin, owner, worker, serve):
    site.share(serve().url)
    owner.chat("mcp_shared").run(arguments={"text": "private words"})
    reply = admin.send("GET", f"/admin/audit?action=call&actor={owner.email}")
    outcomes = [(each["outcome"], each["user"]) for each in reply.json["entries"]]
    assert outcomes == [
        (s, owner.email) for s in ("completed", "running", "queued", "pending_approval")
    ]
    assert "private words" not in reply.text + admin.send("GET", "/admin/audit.csv").text


def test_exports_hold_every_entry_and_no_formula(admin, entries):
    with transaction():
        audit.record(admin.user.tenant_id, Trusted("=1+1"), "job.begun", ' @a,"b"\né')
    rows = list(
        csv.DictReader(
            io.StringIO(
                admin.send("GET", "/admin/audit.csv?action=job").content.decode("utf-8-sig")
            )
        )
    )
    lines = [
        json.loads(line)
        for line in admin.send("GET", "/admin/audit.jsonl?action=job").text.splitlines()
    ]
    assert (rows[0]["actor"], rows[0]["target"], lines[0]["actor"]) == (
        "'=1+1",
        '\' @a,"b"\né',
        "=1+1",
    )
    assert [row["id"] for row in rows] == [line["id"] for line in lines]
    assert len(rows) == 41
    assert len(admin.ok("GET", "/admin/audit?action=audit.exported")["entries"]) == 2


def test_the_first_export_holds_its_own_entry(admin):
    lines = admin.send("GET", "/admin/audit.jsonl?action=audit").text.splitlines()
    assert [json.loads(line)["action"] for line in lines] == ["audit.exported"]


def test_an_export_holds_no_connection_and_ends_with_the_right_to_it(admin, entries):
    chunks = admin.browser().get("/admin/audit.jsonl").iter_encoded()
    for _ in range(2):
        assert next(chunks).count(b"\n") == 7
        assert database.is_closed()
    User.update(is_admin=False).execute()
    with pytest.raises(Exception, match="for administrators"):
        next(chunks)
