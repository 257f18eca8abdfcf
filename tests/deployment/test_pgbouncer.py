"""PostgreSQL behind a real PgBouncer in transaction mode."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from portal.base.database import attach, database, lock, open_database, schema_version, transaction
from tests.support.pgbouncer import PgBouncer

pytestmark = pytest.mark.interop
TIMEOUT = "SHOW idle_in_transaction_session_timeout"


@pytest.fixture
def name(postgres):
    return postgres.new_database()


@pytest.fixture
def pooled_url(postgres, name):
    with closing(PgBouncer(postgres)) as bouncer:
        yield bouncer.url(name)


@pytest.fixture
def pooled_site(site, pooled_url):
    database.close_all()
    site.configure(database_url=pooled_url)
    attach()
    schema_version.migrate()
    return site


def value(statement):
    return database.execute_sql(statement).fetchone()[0]


def test_concurrent_requests_get_their_own_answers_and_each_call_runs_once(
    pooled_site, worker, serve
):
    remote = serve()
    people = [pooled_site.person(f"user{number}@example.com") for number in range(6)]

    def work(person):
        chat = person.chat(person.connect(remote.url))
        for _ in range(10):
            assert person.ok("GET", chat.path)["id"] == chat.id
        return [chat.run()["status"] for _ in range(2)]

    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(work, people)) == [["completed"] * 2] * 6
    assert len(remote.ran) == 12


def test_nothing_is_left_in_a_server_session(pooled_site):
    for _ in range(10):
        with transaction():
            lock("a statement that a direct connection would prepare")
            assert value(TIMEOUT) == "10s"
    assert {value(TIMEOUT) for _ in range(10)} == {"0"}
    assert {value("SELECT count(*) FROM pg_prepared_statements") for _ in range(10)} == {0}
    assert value("SELECT count(*) FROM pg_locks WHERE locktype = 'advisory'") == 0


def test_processes_that_start_together_apply_each_migration_once(site, pooled_url):
    def migrate(_):
        db = open_database(pooled_url)
        try:
            return schema_version.migrate(db)
        finally:
            db.close_all()

    with ThreadPoolExecutor(5) as pool:
        applied = [name for names in pool.map(migrate, range(5)) for name in names]
    assert sorted(applied) == sorted(path.stem for path in schema_version.DIRECTORY.glob("0*.py"))


def test_a_direct_connection_keeps_its_prepared_statements(site, postgres, name):
    database.close_all()
    site.configure(database_url=postgres.url(name))
    attach()
    assert {value(TIMEOUT) for _ in range(10)} == {"10s"}
    # A rollback too, after which psycopg would drop them.
    with pytest.raises(KeyError), transaction():
        lock("a statement that is prepared")
        raise KeyError
    assert value("SELECT count(*) FROM pg_prepared_statements") > 0
