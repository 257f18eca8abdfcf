import os
import sys
import threading
import time
import weakref

import pytest

from portal.base.thread_pool import ThreadPool
from tests.support.programs import eventually


@pytest.fixture
def pool():
    pool = ThreadPool("tested", 100)
    yield pool
    pool.shutdown()


def thread_count():
    return sum(each.name == "tested" for each in threading.enumerate())


def test_a_steady_load_starts_no_more_threads_than_it_needs(pool):
    slots = threading.Semaphore(4)
    for _ in range(5000):
        slots.acquire()
        pool.submit(time.sleep, 0).add_done_callback(lambda _: slots.release())
    # A thread is still busy for a moment after its task has freed a slot.
    assert thread_count() < 50


def test_tasks_past_the_limit_wait_and_a_shutdown_runs_them(pool):
    gate = threading.Event()
    futures = [pool.submit(lambda n: gate.wait(30) and n, n) for n in range(150)]
    assert thread_count() == 100
    pool.shutdown(wait=False)
    gate.set()
    pool.shutdown()
    assert [each.result(0) for each in futures] == list(range(150)) and thread_count() == 0


def test_a_task_that_exits_gives_its_error_and_leaves_its_thread():
    pool = ThreadPool("tested", 1)
    assert isinstance(pool.submit(sys.exit).exception(30), SystemExit)
    assert pool.submit(abs, -1).result(30) == 1
    pool.shutdown()


def test_an_idle_thread_keeps_no_result(pool):
    result = weakref.ref(pool.submit(threading.Event).result(30))
    eventually(lambda: result() is None)


def test_a_forked_process_starts_threads_of_its_own(pool):
    pool.submit(abs, -1).result(30)
    if (child := os.fork()) == 0:
        try:
            os._exit(pool.submit(abs, -7).result(30))
        finally:
            os._exit(1)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 7
