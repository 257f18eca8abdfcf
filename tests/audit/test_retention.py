"""What retention deletes, and what it never does."""

import base64
import time

import pytest

from portal.actions.audit import retention, sealing
from portal.actions.tools import unused_definitions
from portal.base.database import database, transaction
from portal.base.modules import import_all
from portal.base.settings import DAY, settings
from portal.models.audit import AuditEntry
from portal.models.base import Table
from portal.models.calls import Call, CallEvent, Media
from portal.models.connections import StandingApproval, ToolDefinition
from tests.support.programs import eventually
from tests.support.remote import tool
from tests.support.retention import expire, transactions
from worker.jobs import audit as housekeeping

PICTURE = base64.b64encode(b"\x89PNG\r\n\x1a\n" + bytes(32)).decode()


@pytest.fixture
def remote(serve):
    return serve()


@pytest.fixture
def connection(worker, owner, remote):
    return owner.connect(remote.url)


@pytest.fixture
def chat(owner, connection):
    return owner.chat(connection)


def after(days, work):
    """Does the work as it would be done that many days from now. Gives its transactions."""
    return len(list(work(time.time() + days * DAY)))


def ids(model, column="id"):
    return {key for (key,) in model.select(getattr(model, column)).tuples()}


def draw(remote):
    image = {"type": "image", "mimeType": "image/png", "data": PICTURE}
    remote.on["tools/call"] = lambda request: request.result({"content": [image]})


def test_by_default_everything_is_kept(chat, remote):
    draw(remote)
    chat.run()
    assert expire(Call, Media, AuditEntry, days=10_000) == 0
    assert all(ids(model) for model in (Call, Media, AuditEntry))


def test_open_and_uncertain_calls_stay_with_their_events_and_audit_rows(
    site, owner, chat, connection, remote, worker
):
    site.configure(call_retention_days=30, audit_retention_days=30)
    draw(remote)
    pending, done, queued, rejected = chat.submit(), chat.run(), chat.submit(), chat.submit()
    owner.decide(rejected, "reject")
    remote.on["tools/call"] = lambda request: request.hang_up()
    uncertain = owner.chat(connection).run()
    worker.stop()
    owner.decide(queued, "approve")

    sealing.seal_batch(owner.user.tenant_id)
    assert expire(Call, days=29) == expire(AuditEntry, days=29) == 0
    expire(Call, days=31)
    expire(AuditEntry, days=31)
    kept = {call["id"] for call in (pending, queued, uncertain)}
    assert ids(Call) == ids(CallEvent, "call_id") == ids(AuditEntry, "target_id") == kept
    assert ids(Media) == set()
    assert owner.send("GET", f"/calls/{done['id']}").status == 404
    assert owner.ok("GET", chat.path)["status"] == "waiting_approval"


def test_a_calls_time_runs_from_its_end(site, chat):
    site.configure(call_retention_days=1)
    call = chat.run()
    with transaction():
        Call.update(updated_at=time.time() + 5 * DAY).execute()
    expire(Call, days=5.5)
    assert ids(Call) == {call["id"]}


def test_media_can_go_before_its_call(site, owner, chat, remote):
    site.configure(media_retention_days=7)
    draw(remote)
    call = chat.run()
    path = call["result"]["content"][0]["url"].removeprefix(site.url)
    expire(Media, days=6)
    assert owner.browser().get(path).status_code == 200
    expire(Media, days=8)
    assert owner.browser().get(path).status_code == 404
    assert owner.settled(call)["status"] == "completed"


def test_the_write_lock_is_given_up_between_batches(site, chat, monkeypatch):
    site.configure(call_retention_days=1)
    monkeypatch.setattr(retention, "TRANSACTION_SECONDS", 0)
    monkeypatch.setattr(retention, "PAGE_SIZE", 2)
    for _ in range(5):
        chat.run(always=True)
    left = [
        (len(ids(Call)), database.in_transaction())
        for _ in transactions(Call, time.time() + 2 * DAY)
    ]
    assert left == [(count, False) for count in (4, 3, 2, 1, 0)]


def test_only_expired_standing_approvals_go(chat):
    for text, limit in (("brief", {"expiresIn": 3600}), ("lasting", {})):
        chat.run("echo", {"text": text}, always={"match": ["text"], **limit})
    assert expire(StandingApproval, days=0) == 0
    expire(StandingApproval, days=1)
    assert ["lasting" in str(row.conditions) for row in StandingApproval.select()] == [True]
    assert AuditEntry.select().where(AuditEntry.action == "standing_approval.expired").count() == 1


def test_a_worker_does_it_unasked(site, chat, worker):
    chat.run(always={"expiresIn": 3600})
    worker.stop()
    with transaction():
        StandingApproval.update(expires_at=time.time()).execute()
    worker.start()
    eventually(lambda: not ids(StandingApproval))


def test_what_is_deleted_leaves_the_disk(site, owner, chat, on_postgres):
    chat.run("echo", {"text": "confidential " * 2000})

    def on_disk():
        return any(
            b"confidential" in f.read_bytes() for f in settings().data_path.glob("portal.db*")
        )

    assert on_disk() != on_postgres
    owner.ok("DELETE", chat.path)
    eventually(lambda: housekeeping.apply_retention() or not on_disk())


def descriptions():
    return {row.body.split("version ")[1][0] for row in ToolDefinition.select()}


def test_a_definition_goes_once_nothing_names_it(site, worker, owner, serve):
    remote = serve([tool("echo", description="version 1")])
    connection = owner.connect(remote.url)
    chat, collector = owner.chat(connection), unused_definitions.Collector()

    def list_version(number):
        remote.tools = [tool("echo", description=f"version {number}")]
        owner.ok("POST", f"/connections/{connection['id']}/connect?wait=30")

    chat.run()
    list_version(2)
    chat.run()
    for number in (3, 4, 5):
        list_version(number)
    after(2, collector.run)
    assert descriptions() == set("12345")
    after(2, collector.run)
    # A call names the first; the second is what the user last approved.
    assert descriptions() == set("125")
    owner.ok("DELETE", chat.path)
    after(2.5, collector.run)
    assert descriptions() == set("125"), "calls are read once a day"
    after(4, collector.run)
    assert descriptions() == set("25")


def test_a_definition_that_is_listed_again_meanwhile_stays(worker, owner, remote):
    first = owner.connect(remote.url)
    owner.ok("DELETE", f"/connections/{first['id']}")
    since, (stored,) = time.time(), ToolDefinition.select()
    owner.connect(remote.url)
    unused_definitions._delete(stored.tenant_id, [stored.id], since)
    assert ids(ToolDefinition) == {stored.id}


def test_every_column_that_names_a_definition_is_looked_at():
    import_all("portal.models")
    models, columns = [Table], set()
    while models:
        models += (model := models.pop()).__subclasses__()
        columns |= {(model, name) for name in model._meta.fields if "definition" in name}
    known = unused_definitions.CATALOG_COLUMNS + unused_definitions.CALL_COLUMNS
    assert columns == {(column.model, column.name) for column in known}
