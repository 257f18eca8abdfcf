from collections import Counter
from types import SimpleNamespace

import pytest

from tests.faults.revocations import REVOKING, ROLE, started_without_permission
from tests.faults.storm import storm
from tests.faults.storm_checks import broken_promises, reached_another_user
from tests.faults.storm_pauses import replay_pauses
from tests.faults.storm_report import Report


@pytest.mark.load
def test_a_short_storm_breaks_no_promise(tmp_path, pytestconfig):
    short = {"calls": 100, "calls_between": 30, "longest_freeze": 6, "durable": False}
    report = storm(tmp_path, pytestconfig.getoption("--database"), seed=1, **short)
    assert report.passed, str(report)
    counts = report.counts
    did, pauses = counts["clients"], counts["pauses"]
    assert counts["statuses"]["completed"] >= 50
    assert counts["accepted"]["/mcp"] > 0 and did["repeats joined"] > 0
    assert did["calls to ask"] > 0 and did["calls to task"] > 0
    assert counts["revocations"]["token.revoked"] > 0 and counts["restore"].total() > 0
    assert pauses["tenant pauses"] > 0 and pauses["connection pauses"] > 0
    assert 500 not in counts["replies"]


def test_a_step_that_raises_fails_the_storm_and_loses_no_result(capsys):
    report = Report()
    with report.step("first"):
        report.check({"lost": []})
        assert report.passed
        raise OSError("no room")
    assert report.failed_steps == ["first"] and not report.passed
    printed = capsys.readouterr().out
    assert "0 lost" in printed and "no room" in printed


def test_the_check_notices_each_broken_promise():
    def call(label, status, answer=None):
        return {"id": label, "status": status, "answer": answer or label}

    record = {
        "fine": call("fine", "completed"),
        "twice": call("twice", "uncertain"),
        "stuck": call("stuck", "queued"),
        "denied": call("denied", "failed"),
        "mixed": call("mixed", "completed", "fine"),
    }
    accepted = {label: label for label in [*record, "gone"]}
    ran = Counter(["fine", "twice", "twice", "denied", "mixed", "unknown"])
    assert broken_promises(accepted, record, ran) == {
        "run twice": ["twice"],
        "lost": ["stuck", "gone"],
        "reported as not sent that ran": ["denied", "unknown"],
        "given a wrong answer": ["mixed"],
    }


def test_the_check_notices_a_call_that_a_pause_let_start_or_ended():
    def entry(action, target_id="tenant", **details):
        return {"action": action, "targetId": target_id, "details": details}

    log = [
        *(entry("call.queued", each) for each in ("early", "late", "failed", "held")),
        entry("call.running", "early"),
        entry("pause.started", of="tenant"),
        entry("call.running", "late"),
        entry("call.resumed", "early"),
        entry("call.failed", "failed", error="paused"),
        entry("pause.ended"),
        entry("call.running", "held"),
    ]
    assert replay_pauses([log]) == (
        {"tenant pauses": 1, "held calls that then ran": 1},
        {"started during a pause": ["late", "early"], "ended by a pause": ["failed"]},
    )


def test_the_check_notices_a_result_that_reached_another_user():
    clients = [
        SimpleNamespace(number=0, user="owner", leaks=[]),
        SimpleNamespace(number=1, user="teammate", leaks=["0-2"]),
    ]
    record = {"0-0": {"user": "owner"}, "0-1": {"user": "teammate"}, "1-0": {"user": "teammate"}}
    assert reached_another_user(clients, record) == ["0-1", "0-2"]


@pytest.mark.parametrize("revocation", REVOKING)
def test_the_check_notices_a_call_that_started_after_a_revocation(revocation):
    def entry(action, target_id="user", **details):
        names = {"actor": "owner@example.com", "target": "owner@example.com"}
        return names | {"action": action, "targetId": target_id, "details": details}

    log = [
        entry("user.created"),
        entry("user.roles_changed", added=[ROLE], removed=[]),
        entry("standing_approval.granted"),
        entry("call.queued", "early", allowedBy="standing_approval"),
        entry("call.queued", "late", allowedBy="standing_approval"),
        entry("call.running", "early", userId="user"),
        entry(revocation, added=[], removed=[ROLE]),
        entry("call.running", "late", userId="user"),
    ]
    assert started_without_permission(log, {"late": "user"}) == ["late"]
