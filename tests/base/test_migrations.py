"""The migrations build exactly the tables that the models describe, on both databases."""

import json
import re
from contextlib import ExitStack

import pytest
from playhouse.migrate import SchemaMigrator
from playhouse.migrations import Runner

from portal.actions.leases import acquire
from portal.base import settings
from portal.base.database import attach, database, schema_version
from portal.base.modules import import_all
from portal.logic.connections.spec import spec_of
from portal.models.base import Table
from portal.models.calls import Call, ParkedCall
from portal.models.connections import ApprovalUseCounter, Connection, UserConnection
from portal.models.notifications import Delivery, Webhook
from portal.models.sharing import Discovery, StoredSecret


def subclasses(model):
    return {model}.union(*map(subclasses, model.__subclasses__()))


def models():
    """Every model with a table. One that others inherit from has none."""
    import_all("portal.models")
    ours = {model for model in subclasses(Table) if model.__module__.startswith("portal.")}
    return [model for model in ours if not ours.intersection(model.__subclasses__())]


def index_condition(index):
    """A partial index's WHERE clause, without the quotes and brackets that its author chose."""
    return re.sub(r'["()\s]', "", (index.sql or "").lower().partition(" where ")[2])


def describe():
    """The attached database's schema as a set of facts, so that a difference is easy to read.

    Column order, index names and SQL defaults are left out: ALTER TABLE decides the first two,
    and needs a default to add a NOT NULL column, while the models apply defaults in Python.
    """
    facts = set()
    for table in set(database.get_tables()) - {"schema_migration"}:
        facts.add((table, "primary key", *database.get_primary_keys(table)))
        for column in database.get_columns(table):
            nullable = "null" if column.null else "not null"
            facts.add((table, "column", column.name, column.full_type.lower(), nullable))
        for index in database.get_indexes(table):
            kind = "unique index" if index.unique else "index"
            facts.add((table, kind, tuple(index.columns), index_condition(index)))
        for key in database.get_foreign_keys(table):
            target = f"{key.dest_table}.{key.dest_column}"
            facts.add((table, "foreign key", key.column, target, key.on_delete, key.on_update))
    return facts


@pytest.fixture(params=["sqlite", "postgresql"])
def attach_empty(request, tmp_path):
    with ExitStack() as stack:

        def attach_empty(name):
            url = f"sqlite:///{tmp_path / name}"
            if request.param == "postgresql":
                server = request.getfixturevalue("postgres")
                created = server.new_database()
                stack.callback(server.drop_database, created)
                url = server.url(created)
            stores = {"database_url": url, "redis_url": f"unix://{tmp_path}/redis"}
            settings.use(settings.Settings(data_dir=str(tmp_path), keys="k" * 32, **stores))
            attach()
            stack.callback(database.obj.close_all)

        yield attach_empty


def test_the_migrations_match_the_models(attach_empty):
    attach_empty("from-models")
    with database.atomic():
        database.create_tables(models())
    declared = describe()
    attach_empty("from-migrations")
    schema_version.migrate()
    migrated = describe()
    differences = {"only in models": declared - migrated, "only in migrations": migrated - declared}
    assert differences == {"only in models": set(), "only in migrations": set()}

    # The comparison does notice a drift.
    SchemaMigrator.from_database(database.obj).drop_index("tenant", "tenant_slug").run()
    assert declared - describe() == {("tenant", "unique index", ("slug",), "")}


def insert(table, **values):
    """Insert a row into the table as it is migrated so far. Other required columns get a filler."""
    fillers = {"text": "x", "boolean": False}
    for column in database.get_columns(table):
        if not column.null and column.default is None:
            values.setdefault(column.name, fillers.get(column.data_type.lower(), 0))
    names, marks = '", "'.join(values), ", ".join([database.param] * len(values))
    with database.atomic():
        database.execute_sql(
            f'INSERT INTO "{table}" ("{names}") VALUES ({marks})', [*values.values()]
        )


def test_calls_that_need_a_second_person_keep_that_need_in_an_upgrade(attach_empty):
    attach_empty("released")
    Runner(database.obj, str(schema_version.DIRECTORY)).up("0005_issuers")
    insert("tenant", id="x")
    insert("account", id="x")
    insert("conversation", id="x")
    for slug, document in {
        "pay": {"approverRoles": ["Finance", "Büro"]},
        "wiki": {"name": "No approver"},
    }.items():
        insert("connection", id=slug, slug=slug, document=json.dumps(document))
    calls = [
        ("pay", "pending_approval", None, {"Büro", "Finance"}),
        ("pay", "completed", "second_person", {"Büro", "Finance"}),
        ("pay", "completed", "host_rule", set()),
        ("wiki", "pending_approval", None, set()),
    ]
    for seq, (slug, status, by, _) in enumerate(calls):
        insert("call", id=str(seq), seq=seq, connection_id=slug, status=status, allowed_by=by)
    schema_version.migrate()
    upgraded = list(Call.select().order_by(Call.seq))
    assert [call.approvers.roles for call in upgraded] == [roles for *_, roles in calls]
    # The inbox and the recheck of a waiting call compare the stored text.
    assert all(call.approver_roles == call.approvers.stored for call in upgraded)


def test_an_upgrade_encrypts_urls_and_leaves_no_clear_copy(attach_empty, tmp_path):
    attach_empty("released")
    Runner(database.obj, str(schema_version.DIRECTORY)).up("0020_approval_use_counters")
    key = "k9Xw2Lq7Tz4Vb8Nc1Hd6Jf3Rm5Ps0Yg"
    url = f"https://wiki.example/s/{key}/mcp"
    fields = {"id": "x", "displayName": "X", "endpoint": url, "auth": {"mode": "bearer"}}
    for table in ("tenant", "account", "secret"):
        insert(table, id="x")
    for table in ("connection", "probe"):
        insert(table, id="x", document=json.dumps(fields))
    insert("link", id="x", authorization_url=url, error_message=f"It redirects to {url}.")
    insert("stored_secret", id="x", endpoint=url)
    insert("webhook", id="x", url=url)
    insert("parked_call", call_id="x", state=key)
    schema_version.migrate()
    identities = {model.get().spec.identity for model in (Connection, Discovery)}
    assert identities == {spec_of(json.dumps(fields)).identity}
    for field in (
        UserConnection.authorization_url,
        StoredSecret.sealed_endpoint,
        Webhook.sealed_url,
    ):
        assert field.read(field.model.get()) == url
    assert ParkedCall.state.read(ParkedCall.get()) == key
    assert (
        UserConnection.get().error_message
        == "It redirects to https://wiki.example/s/${SECRET}/mcp."
    )
    assert not [each for each in tmp_path.glob("released*") if key.encode() in each.read_bytes()]


def test_standing_approvals_keep_their_use_counts_in_an_upgrade(attach_empty):
    attach_empty("released")
    Runner(database.obj, str(schema_version.DIRECTORY)).up("0005_issuers")
    for table in ("tenant", "account", "connection", "link"):
        insert(table, id="x")
    insert("standing_approval", id="used", uses=41, last_used_at=1700000000.5)
    insert("standing_approval", id="unused")
    schema_version.migrate()
    counters = [(row.approval_id, row.uses, row.last_used_at) for row in ApprovalUseCounter]
    assert counters == [("used", 41, 1700000000.5)]


def test_no_two_migrations_share_a_number():
    """The runner would accept that, and order them by name."""
    names = [path.name for path in schema_version.DIRECTORY.glob("*.py")]
    assert all(re.fullmatch(r"\d{4}_\w+\.py", name) for name in names), names
    assert len({name[:4] for name in names}) == len(names), sorted(names)


def test_work_that_is_under_way_keeps_its_lease_in_an_upgrade(attach_empty):
    attach_empty("released")
    Runner(database.obj, str(schema_version.DIRECTORY)).up("0020_approval_use_counters")
    for table in ("tenant", "account", "connection", "conversation"):
        insert(table, id="x")
    calls = [("pending_approval", 1.5), ("running", 2.5), ("running", None)]
    for seq, (status, due_at) in enumerate(calls):
        insert("call", id=str(seq), seq=seq, status=status, due_at=due_at)
    insert("link", id="x", claimed_until=3.5)
    insert("parked_call", call_id="2", holder="job", held_until=4.5)
    insert("webhook_delivery", id="x", due_at=5.5)
    schema_version.migrate()
    leases = Call.select(Call.approval_expires_at, Call.lease_holder, Call.leased_until)
    assert list(leases.order_by(Call.seq).tuples()) == [
        (1.5, None, 0),
        (None, "1", 2.5),
        (None, None, 0),
    ]
    assert (UserConnection.get().leased_until, ParkedCall.get().leased_until) == (3.5, 4.5)
    assert Delivery.get().next_attempt_at == 5.5
    assert all(acquire(table) for table in (UserConnection, ParkedCall, Delivery))
