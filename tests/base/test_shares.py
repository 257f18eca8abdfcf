"""A web process's threads are divided among users and tenants."""

import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from portal.actions.assistants import held_requests
from portal.base import queue
from portal.base.database import database, release
from portal.base.queue import long_polls
from portal.base.shares import NOBODY, Owner, Slots, current_owner, request_slots
from portal.web.middleware import request_shares
from tests.support.assistant import Assistant
from tests.support.programs import eventually


def take(slots, count, user, tenant="acme"):
    return sum(slots.take(Owner(tenant, user)) for _ in range(count))


def test_one_user_leaves_half_for_the_others():
    slots = Slots(lambda: 1024)
    assert take(slots, 1100, "greedy") == 512
    assert take(slots, 100, "teammate") == 100


def test_one_tenant_leaves_room_for_another():
    slots = Slots(lambda: 1024)
    assert sum(take(slots, 20, f"user{n}") for n in range(100)) == 911
    assert take(slots, 50, "outsider", "rival") == 50


def test_the_total_is_never_exceeded_and_ended_polls_make_room():
    slots = Slots(lambda: 1024)
    assert sum(take(slots, 1, f"user{n}", f"tenant{n}") for n in range(1100)) == 1024
    for n in range(1024):
        slots.give_back(Owner(f"tenant{n}", f"user{n}"))
    assert take(slots, 1100, "user1", "tenant1") == 512


def test_a_user_whose_polls_are_all_held_can_still_make_requests(site):
    slots = Slots(request_slots.capacity)
    take(slots, 512, "greedy")
    for n in range(512):
        take(slots, 1, f"user{n}", "rival")
    assert take(slots, 200, "greedy") == 200


def test_a_poll_past_its_share_is_answered_at_once_and_logged_once(site, monkeypatch, caplog):
    site.configure(max_held_polls=0)
    monkeypatch.setattr(long_polls, "_logged_at", float("-inf"))
    user = SimpleNamespace(id="user", tenant_id="acme")
    for _ in range(2):
        assert long_polls.wait_for("topic", 600, lambda: "open", lambda _: False, user) == "open"
    assert caplog.text.count("MCP_PORTAL_MAX_HELD_POLLS") == 1


@pytest.fixture
def slots(monkeypatch):
    few = Slots(lambda: 8)
    monkeypatch.setattr(request_shares, "request_slots", few)
    return few


def requests_of(person):
    person.user.tenant.update(assistants_enabled=True).execute()
    return [
        person.send("GET", "/connections"),
        Assistant(person).send("tools/list"),
        person.browser().get("/tools"),
    ]


def statuses(replies):
    return [getattr(each, "status_code", None) or each.status for each in replies]


def test_a_user_past_their_share_gets_429_and_others_are_served(owner, teammate, outsider, slots):
    assert take(slots, 9, owner.user.id, owner.user.tenant_id) == 4
    refused = requests_of(owner)
    assert statuses(refused) == [429] * 3
    assert [each.headers["Retry-After"] for each in refused] == ["1"] * 3
    assert statuses(requests_of(teammate) + requests_of(outsider)) == [200] * 6

    slots.give_back(Owner(owner.user.tenant_id, owner.user.id))
    assert statuses(requests_of(owner)) == [200] * 3
    assert slots._taken == 3
    assert current_owner.get() == NOBODY


def test_a_burst_with_one_token_waits_and_what_is_over_its_share_is_refused(
    owner, outsider, slots, monkeypatch
):
    permits = database.obj._permits
    release()
    held = sum(iter(lambda: permits.acquire(timeout=0), False))
    with ThreadPoolExecutor(5) as pool:
        waiting = [pool.submit(owner.send, "GET", "/connections") for _ in range(4)]
        eventually(lambda: permits.waiting == 4)
        # No connection is free, so the refusal cannot have needed one.
        assert owner.send("GET", "/connections").status == 429
        waiting.append(pool.submit(outsider.send, "GET", "/connections"))
        eventually(lambda: permits.waiting == 5)
        monkeypatch.setattr(slots, "capacity", lambda: 100)
        permits.release()
        assert [each.result().status for each in waiting] == [200] * 5
    for _ in range(held - 1):
        permits.release()
    assert slots._taken == 0


def test_a_ping_is_answered_from_another_thread_than_the_subscribers(site, monkeypatch):
    sent = []
    monkeypatch.setattr(queue, "publish", lambda *said: sent.append((threading.get_ident(), said)))
    held = held_requests.HeldRequest("key", lambda: False, None)
    held_requests._subscriber.wake([f"ask-{held.id}"])
    held.close()
    answer = (held_requests.CHANNEL, f"held-{held.id}")
    [thread] = eventually(lambda: [thread for thread, said in sent if said == answer])
    assert thread != threading.get_ident()
