"""A deferred write behaves like any other in its transaction, on both databases."""

import time
from contextlib import nullcontext

import peewee
import pytest

from portal.base.database import DatabaseUnavailable, after_commit, database, lock, transaction
from portal.base.database.backends import MAX_DEFERRED
from portal.base.database.pipeline import Pipeline
from portal.base.database.prepared import Insert, Prepared, Select, param, read_ahead
from portal.models.people import Role, Tenant

add_tenant, add_role = Insert(Tenant), Insert(Role)
by_slug = Select(Tenant, lambda: Tenant.slug == param("slug"))
rename = Prepared(lambda: Tenant.update(name=param("name")).where(Tenant.slug == param("slug")))
pytestmark = pytest.mark.usefixtures("site")


def add(slug):
    return add_tenant(slug=slug, name=slug)


def slugs():
    return {tenant.slug for tenant in Tenant.select()}


@pytest.mark.parametrize("count", [1, 2, MAX_DEFERRED, 2 * MAX_DEFERRED + 1])
def test_the_next_statement_sees_them_and_the_commit_keeps_them(count):
    names = {f"tenant{number}" for number in range(count)}
    with transaction():
        for name in names:
            add(name)
        assert slugs() == names
        add("last")
    assert slugs() == names | {"last"}


def test_one_may_refer_to_another_and_hold_any_text():
    with transaction():
        add_role(tenant=add("acme").id, name="100%s $1 '\0")
    assert Role.get().name.startswith("100%s $1 '")


def test_a_rollback_drops_them():
    with pytest.raises(KeyError), transaction():
        add("dropped")
        raise KeyError
    assert slugs() == set()


def test_a_savepoint_drops_only_its_own():
    with transaction():
        add("before")
        with pytest.raises(KeyError), transaction():
            add("dropped")
            raise KeyError
        with pytest.raises(peewee.IntegrityError), transaction():
            add("before")
        add("after")
    assert slugs() == {"before", "after"}


def test_one_that_fails_undoes_the_whole_transaction():
    add("taken")
    with pytest.raises(peewee.IntegrityError), transaction():
        Tenant.create(slug="undone", name="undone")
        add("taken")
    assert slugs() == {"taken"}


@pytest.mark.parametrize("pipelined", [False, True])
def test_each_sees_those_before_it(pipelined):
    with transaction(pipelined):
        lock("tenants")
        add("acme")
        rename.require(KeyError, slug="acme", name="Renamed")
        by_slug.require(KeyError, slug="acme")
    assert Tenant.get().name == "Renamed"


@pytest.mark.parametrize("pipelined", [False, True])
@pytest.mark.parametrize("statement", [by_slug, rename], ids=["read", "write"])
def test_an_unmet_requirement_raises_its_own_error_and_commits_nothing(pipelined, statement):
    committed = []
    # Twice, because the statements after a failed one are neither run nor prepared.
    for _ in range(2):
        with pytest.raises(KeyError), transaction(pipelined):
            add("before")
            by_slug.require(ValueError, slug="before")
            statement.require(KeyError, slug="missing", name="Renamed")
            add_role(tenant=add("after").id, name="Staff")
            after_commit(lambda: committed.append(True))
    assert (slugs(), committed) == (set(), [])
    with transaction(pipelined):
        add_role(tenant=add("later").id, name="Staff")
    assert slugs() == {"later"}


def test_a_swallowed_error_does_not_pass_for_a_commit(on_postgres):
    add("taken")
    refusal = pytest.raises(peewee.InternalError) if on_postgres else nullcontext()
    with refusal, transaction():
        add("new")
        with pytest.raises(peewee.IntegrityError):
            Tenant.create(slug="taken", name="taken")
    assert slugs() == ({"taken"} if on_postgres else {"taken", "new"})


def test_values_larger_than_a_sockets_buffers_go_both_ways():
    name = "é" * 2_000_000
    with transaction(pipelined=True):
        for number in range(3):
            add_tenant(slug=f"large{number}", name=name)
            by_slug.require(KeyError, slug=f"large{number}")
    assert by_slug.first(slug="large2").name == name


def test_what_was_read_ahead_is_used_once_and_never_after_a_transaction(on_postgres):
    add("first"), add("second")
    with read_ahead(by_slug.read(slug="first"), by_slug.read(slug="second")):
        Tenant.update(name="Renamed").execute()
        assert by_slug.first(slug="first").name == ("first" if on_postgres else "Renamed")
        assert by_slug.first(slug="first").name == "Renamed"
        with transaction():
            assert by_slug.first(slug="second").name == "Renamed"
    with read_ahead(by_slug.read(slug="first")):
        Tenant.update(name="Again").execute()
    assert by_slug.first(slug="first").name == "Again"


@pytest.mark.parametrize("sizes", [[20_000], [3000] * 4], ids=["large", "many"])
def test_a_process_that_freezes_while_it_sends_loses_its_locks(on_postgres, monkeypatch, sizes):
    if not on_postgres:
        return  # SQLite has no server to end a transaction.
    send = Pipeline._send

    def send_and_freeze(self, encoded, *more):
        was_parsed = send(self, encoded, *more)
        if "last" in encoded.statement.params:
            time.sleep(1.5)
        return was_parsed

    database.execute_sql("SET idle_in_transaction_session_timeout = '700ms'")
    monkeypatch.setattr(Pipeline, "_send", send_and_freeze)
    with pytest.raises(DatabaseUnavailable), transaction(pipelined=True):
        lock("tenants")
        for number, size in enumerate(sizes[1:]):
            add_tenant(slug=f"earlier{number}", name="x" * size)
        add_tenant(slug="last", name="x" * sizes[0])
    database.obj.close()
    assert slugs() == set()
