"""Every call is in the usage figures exactly once, whatever happens to it or to the workers."""

import random
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from portal.actions.audit import usage
from portal.actions.calls.restore_detection import mark_open_calls_uncertain
from portal.base.database import release
from portal.base.settings import DAY
from portal.models.calls import Call
from portal.models.usage import COUNTS, EVERYONE, DailyUsage
from tests.support.retention import expire
from tests.support.usage import add_call, count


def figures():
    """The counts that are not zero. The rows for everyone must be the sum of the others."""
    everyone, users = Counter(), Counter()
    for row in DailyUsage.select().dicts():
        counts = {name: row[name] for name in COUNTS}
        (everyone if row["user_id"] == EVERYONE else users).update(counts)
    assert everyone == users
    return {name: number for name, number in everyone.items() if number}


def test_a_call_is_counted_when_it_ends_however_old_it_is(owner):
    slow = add_call(owner, "pending_approval", at=time.time() - 400 * DAY)
    add_call(owner, "running")
    add_call(owner)
    count()
    assert figures() == {"calls": 1, "completed": 1}
    Call.update(status="expired").where(Call.id == slow.id).execute()
    # Its transaction commits after those of later calls.
    add_call(owner, "failed", at=time.time() - 3600)
    count()
    count()
    assert figures() == {"calls": 3, "asked": 1, "completed": 1, "expired": 1, "failed": 1}


@pytest.mark.parametrize(
    ("late", "outcome"),
    [
        ({"status": "completed"}, "completed"),
        ({"status": "failed"}, "failed"),
        ({"status": "acknowledged"}, "uncertain"),
        ({"status": "acknowledged", "result": {"content": []}}, "completed"),
        ({"status": "acknowledged", "error_code": "failed_late"}, "failed"),
    ],
)
def test_a_late_outcome_replaces_uncertain(owner, late, outcome):
    add_call(owner, "uncertain", waited=5)
    count()
    assert figures() == {"calls": 1, "asked": 1, "decisions": 1, "uncertain": 1}
    Call.update(**late).execute()
    count()
    assert figures() == {"calls": 1, "asked": 1, "decisions": 1, outcome: 1}
    assert usage.tenants_with_uncounted_calls() == []


def test_a_crash_within_a_batch_counts_nothing(owner, monkeypatch):
    add_call(owner)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Call, "update", lambda **_: 1 / 0)
        count()
    assert figures() == {}
    count()
    assert figures() == {"calls": 1, "completed": 1}


def test_a_restore_adds_only_the_calls_that_were_open(owner):
    add_call(owner)
    add_call(owner, "queued")
    count()
    mark_open_calls_uncertain()
    count()
    assert figures() == {"calls": 2, "completed": 1, "uncertain": 1}


@pytest.mark.parametrize("counted_first", [False, True])
@pytest.mark.parametrize("deleted_by", ["retention", "conversation", "user"])
def test_deleted_calls_stay_counted(site, admin, owner, deleted_by, counted_first):
    conversation = add_call(owner, waited=5).conversation_id
    for status in ("pending_approval", "running", "uncertain"):
        add_call(owner, status, conversation=conversation)
    if counted_first:
        count()
    expected = {"calls": 4, "asked": 2, "decisions": 1, "completed": 1, "uncertain": 2}
    if deleted_by == "retention":
        site.configure(call_retention_days=1)
        expire(Call, days=2)
        assert Call.select().count() == 3
        expected |= {"calls": 2, "asked": 1, "uncertain": 1}
    elif deleted_by == "conversation":
        owner.ok("DELETE", f"/conversations/{conversation}")
        expected |= {"cancelled": 1}
    else:
        admin.ok("DELETE", f"/admin/users/{owner.user.id}")
        expected |= {"denied": 1}
    count()
    assert figures() == expected


def test_workers_and_deletions_at_once(owner, teammate, outsider, monkeypatch):
    monkeypatch.setattr(usage, "BATCH_SIZE", 7)
    generator, expected, jobs = random.Random(1), Counter(), [count] * 3
    for person in (owner, teammate, outsider) * 3:
        conversation = None
        for _ in range(12):
            status = generator.choice(["completed", "failed", "uncertain", "cancelled"])
            at = time.time() - generator.randrange(3) * DAY
            conversation = add_call(person, status, at, conversation=conversation).conversation_id
            expected.update(["calls", status])
        jobs.append(lambda p=person, c=conversation: p.ok("DELETE", f"/conversations/{c}"))
    generator.shuffle(jobs)
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda job: (job(), release()), jobs))
    assert figures() == expected


def test_large_calls_are_counted_a_few_at_a_time(owner, monkeypatch):
    monkeypatch.setattr("portal.access.paging.MAX_PAGE_BYTES", 2500)
    transactions = []
    monkeypatch.setattr(usage, "lock_usage", transactions.append)
    for _ in range(5):
        add_call(owner, result={"text": "x" * 1000})
    count()
    assert (len(transactions), figures()) == (3, {"calls": 5, "completed": 5})


def test_figures_have_their_own_retention_and_go_with_their_tenant(site, owner, outsider):
    for person, days in ((owner, 11), (owner, 10), (outsider, 0)):
        add_call(person, at=time.time() - days * DAY)
    count()
    assert figures()["calls"] == 3
    site.configure(usage_retention_days=10)
    count()
    assert figures()["calls"] == 2
    host = site.person("host@example.com", is_host_admin=True)
    host.ok("DELETE", "/admin/tenants/rival")
    assert figures()["calls"] == 1
