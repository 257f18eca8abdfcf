"""On PostgreSQL, a change to one tenant's people does not wait for a change to another's."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from portal.actions.audit import COMMAND_LINE
from portal.actions.people import accounts
from portal.base.database import database, release, transaction
from portal.base.errors import Conflict
from tests.support.programs import eventually


@pytest.fixture
def start(site, on_postgres):
    """Runs an action on another thread."""

    def run(action):
        try:
            return action()
        finally:
            release()

    with ThreadPoolExecutor(2) as pool:
        yield lambda action: pool.submit(run, action)


@contextmanager
def uncommitted(start, action):
    done, may_commit = threading.Event(), threading.Event()

    def hold():
        with transaction():
            action()
            done.set()
            may_commit.wait(9)

    holding = start(hold)
    assert done.wait(30)
    try:
        yield
    finally:
        may_commit.set()
        holding.result()


def is_waiting():
    """SQLite has one writer, so there every change waits."""
    if writer := getattr(database.obj, "_writer", None):
        return writer._thread_lock.waiting
    own = "database = (SELECT oid FROM pg_database WHERE datname = current_database())"
    return database.execute_sql(f"SELECT 1 FROM pg_locks WHERE NOT granted AND {own}").fetchall()


def rename(by, person):
    return lambda: accounts.update_user(by, person.user, name="Renamed")


def test_only_the_same_tenant_and_the_host_wait(site, start, on_postgres, admin, owner, outsider):
    host = site.person("host@example.com", "host", is_host_admin=True)
    for change, waits in (
        (rename(COMMAND_LINE, outsider), not on_postgres),
        (rename(admin.actor, admin), True),
        (rename(host.actor, outsider), True),
    ):
        with uncommitted(start, rename(admin.actor, owner)):
            other = start(change)
            eventually(is_waiting if waits else other.done)
            assert other.done() != waits
        other.result()


def test_two_tenants_cannot_each_disable_one_of_the_last_two_host_administrators(site, start):
    def disable(tenant):
        site.person("admin@example.com", tenant, is_admin=True)
        host = site.person("host@example.com", tenant, is_host_admin=True)
        return lambda: accounts.update_user(COMMAND_LINE, host.user, disabled=True)

    first, second = disable("one"), disable("two")
    with uncommitted(start, first):
        other = start(second)
        eventually(is_waiting)
    with pytest.raises(Conflict, match="no host administrator"):
        other.result()
