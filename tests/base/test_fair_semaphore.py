"""Tenants and users take turns for permits, and one that is alone gets them all."""

import threading
from concurrent.futures import ThreadPoolExecutor

from portal.base.database import fair_semaphore
from portal.base.database.fair_semaphore import FairSemaphore
from portal.base.shares import Owner, working_for
from tests.support.programs import eventually


def try_to_take(semaphore, count, tenant):
    with working_for(Owner(tenant, "user")):
        return sum(semaphore.acquire(timeout=0) for _ in range(count))


def test_a_try_without_waiting_never_joins_the_queue(monkeypatch):
    """SQLite's writer leaves its commit to a waiting thread, so `waiting` counts only those."""
    semaphore = FairSemaphore(1)
    monkeypatch.delattr(fair_semaphore, "deque")
    assert try_to_take(semaphore, 2, "acme") == 1
    assert semaphore.waiting == 0


def test_tenants_take_turns_and_so_do_the_users_of_each():
    semaphore, served = FairSemaphore(1), []

    def take(name):
        with working_for(Owner(*name.split()[:2])):
            semaphore.acquire()
        served.append(name)
        semaphore.release()

    arrivals = [f"acme greedy {n}" for n in range(4)] + ["acme mate", "rival one", "rival one 2"]
    semaphore.acquire()
    with ThreadPoolExecutor(len(arrivals)) as pool:
        for number, name in enumerate(arrivals):
            pool.submit(take, name)
            eventually(lambda number=number: semaphore.waiting > number)
        semaphore.release()
    assert served == [
        "acme greedy 0",
        "rival one",
        "acme mate",
        "rival one 2",
        "acme greedy 1",
        "acme greedy 2",
        "acme greedy 3",
    ]


def test_a_tenant_alone_gets_every_permit_and_the_portals_own_work_changes_nothing():
    semaphore = FairSemaphore(16)
    assert try_to_take(semaphore, 1, "") == 1
    assert try_to_take(semaphore, 20, "acme") == 15


def test_a_tenant_gets_a_quarter_while_another_is_active_and_all_afterwards(monkeypatch):
    monkeypatch.setattr(fair_semaphore, "SHARED_SECONDS", 600)
    semaphore = FairSemaphore(16)
    assert try_to_take(semaphore, 1, "rival") == 1
    semaphore.release()
    assert try_to_take(semaphore, 20, "acme") == 4
    assert try_to_take(semaphore, 1, "rival") == 1
    semaphore._shared_until = 0
    semaphore._last_tenant = "acme"
    assert try_to_take(semaphore, 20, "acme") == 11


def test_a_tenant_at_its_share_waits_for_its_own_permit_and_holds_up_no_other(monkeypatch):
    monkeypatch.setattr(fair_semaphore, "SHARED_SECONDS", 600)
    semaphore, got_one = FairSemaphore(2), threading.Event()
    try_to_take(semaphore, 1, "rival")
    semaphore.release()
    assert try_to_take(semaphore, 1, "acme") == 1

    def take(tenant, timeout):
        with working_for(Owner(tenant, "user")):
            if taken := semaphore.acquire(timeout):
                semaphore.release()
        return taken

    with ThreadPoolExecutor(2) as pool:
        pool.submit(take, "acme", 30).add_done_callback(lambda _: got_one.set())
        eventually(lambda: semaphore.waiting)
        assert pool.submit(take, "rival", 0).result()
        assert not pool.submit(take, "acme", 0.01).result()
        assert (semaphore.waiting, got_one.is_set()) == (1, False)
        semaphore.release()
    assert (semaphore.waiting, try_to_take(semaphore, 1, "acme")) == (0, 1)
