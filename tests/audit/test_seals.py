"""The audit chain: what verification finds, and what the feed gives."""

import csv
import io
import json
import random
import threading
import time
from contextlib import contextmanager

import pytest
from click.testing import CliRunner

from portal.actions import audit
from portal.actions.audit import sealing, verification
from portal.actions.key_rotation import rotate_keys
from portal.actions.people import tenants
from portal.base.crypto import keys
from portal.base.database import database, release, transaction
from portal.base.ids import first_id_at, new_id
from portal.base.settings import DAY
from portal.cli import common, main
from portal.logic.audit.chain import Chain, Walk
from portal.models.audit import AuditChain, AuditEntry
from portal.models.notifications import Delivery
from portal.models.people import Tenant, User
from portal.web.api.routing import ROUTES
from tests.support.programs import eventually
from tests.support.retention import expire
from worker.jobs import audit as seals

FEED = "/admin/audit/feed"


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(sealing, "BATCH", 7)
    monkeypatch.setattr(verification, "PAGE_SIZE", 5)
    monkeypatch.setattr(common, "attach", lambda: None)


@pytest.fixture
def tenant(admin):
    return admin.user.tenant


def add(tenant, count=1, days_ago=0):
    at = time.time() - days_ago * DAY
    ids = [first_id_at(at + n / 1000) + new_id()[14:] for n in range(count)]
    rows = [
        {"id": key, "tenant": tenant, "at": at, "actor": "é", "action": "role.created"}
        | {"target": key, "details": {"n": 1.5}}
        for key in ids
    ]
    with transaction():
        AuditEntry.insert_many(rows).execute()
    return ids


def sealed(tenant, count, **options):
    ids = add(tenant, count, **options)
    seals.seal_entries()
    return ids


def faults(tenant):
    walk = Walk()
    list(verification.verify(tenant, walk))
    return walk.faults


def command(*words):
    return CliRunner().invoke(main, ["audit", *words], catch_exceptions=False)


def newest_seal():
    result = command("verify", "acme")
    assert result.exit_code == 0, result.output
    return result.stdout.strip()


def change(key, **columns):
    assert AuditEntry.update(**columns).where(AuditEntry.id == key).execute()


def follow(reader, after=0, query=""):
    entries = []
    while (page := reader.ok("GET", f"{FEED}?after={after}&limit=4{query}"))["next"] != after:
        entries, after = entries + page["entries"], page["next"]
    return entries, after


def refusal(reader, after):
    reply = reader.send("GET", f"{FEED}?after={after}")
    return reply.status, reply.json["error"]["code"]


@contextmanager
def rolled_back():
    """Afterwards the log and its chain are as they were, as after a restore."""
    rows = {model: list(model.select().dicts()) for model in (AuditEntry, AuditChain)}
    yield
    with transaction():
        for model, stored in rows.items():
            model.delete().execute()
            model.insert_many(stored).execute()
    sealing._complete_at.clear()


CHANGES = {
    "at": 5.0, "actor": "x", "actor_id": "x", "action": "x", "target": "x", "target_id": "x",
    "outcome": "x", "details": '{"n":1.50}', "sealed_at": 5.0, "seal": None,
}  # fmt: skip


def test_every_column_is_covered(tenant):
    assert {*CHANGES, "id", "tenant", "seq"} == set(AuditEntry._meta.fields)
    key = sealed(tenant, 3)[1]
    for name, value in CHANGES.items():
        with rolled_back():
            change(key, **{name: value})
            assert key in faults(tenant)[0], name
    assert faults(tenant) == []


def test_whatever_is_done_to_an_entry_is_named(site, tenant):
    generator, rival = random.Random(1), site.tenant("rival")
    sealed(rival, 30)
    sealed(tenant, 22)
    rows = list(AuditEntry.select().where(AuditEntry.tenant == tenant).order_by(AuditEntry.seq))
    for kind in ["rename", "remove", "insert", "reorder", "unseal", "move", "append"] * 6:
        row, later = sorted(generator.sample(rows, 2), key=lambda each: each.seq)
        if kind != "reorder":
            row = generator.choice([row, rows[0], rows[-1]])
        forged = generator.choice("0f") * 38
        expected = f"number {row.seq} was removed"
        with rolled_back():
            match kind:
                case "rename":
                    change(row.id, id=(expected := forged))
                case "remove":
                    row.delete_instance()
                case "insert":
                    AuditEntry.insert(row.__data__ | {"id": (expected := forged)}).execute()
                case "append":
                    seq = generator.choice([0, -1, len(rows) + 1, 10**12])
                    copy = row.__data__ | {"id": (expected := forged), "seq": seq}
                    AuditEntry.insert(copy).execute()
                case "reorder":
                    change(row.id, seq=later.seq)
                    change(expected := later.id, seq=row.seq)
                case "unseal":
                    change(row.id, actor="x", seq=None, seal=None, sealed_at=None)
                    seals.seal_entries()
                case "move":
                    change(row.id, tenant=rival)
                    assert row.id in " ".join(faults(rival))
            assert expected in faults(tenant)[0], kind
    assert faults(tenant) == faults(rival) == []


def test_a_log_without_its_chain_is_not_sealed_again(admin, tenant):
    sealed(tenant, 3)
    AuditChain.delete().execute()
    AuditEntry.update(seq=None, seal=None).execute()
    seals.seal_entries()
    assert not AuditEntry.select().where(AuditEntry.seal.is_null(False)).exists()
    assert "chain was removed" in faults(tenant)[0]
    assert "failed verification" in admin.browser().get("/admin/audit").text
    assert refusal(admin, 0) == (503, "unreadable_chain")


def test_another_tenants_chain_or_slug_does_not_pass(site, tenant):
    rival = site.tenant("rival")
    with rolled_back():
        AuditChain.update(state=AuditChain.get_by_id(rival.id).state).execute()
        assert faults(tenant)
    Tenant.update(slug="other").where(Tenant.id == tenant.id).execute()
    Tenant.update(slug="acme").where(Tenant.id == rival.id).execute()
    assert "log of the tenant rival" in command("verify", "acme").stdout


def test_an_entry_that_is_added_with_an_old_date_fails(site, tenant):
    sealed(tenant, 1)
    (key,) = sealed(tenant, 1, days_ago=40)
    site.configure(audit_retention_days=30)
    expire(AuditEntry)
    assert faults(tenant) == [f"Entry {key} (number 3) was inserted with a date in the past."]


def test_a_worker_is_not_fooled_by_an_older_copy_of_the_chain(tenant):
    unused = AuditChain.get().state
    (key,) = sealed(tenant, 1, days_ago=1)
    seals.seal_entries()
    AuditChain.update(state=unused).execute()
    AuditEntry.update(actor="x", seq=None).execute()
    seals.seal_entries()
    assert key in faults(tenant)[0]


def test_older_entries_are_sealed_in_turns_and_counted_as_late(site, admin, tenant):
    rival = site.tenant("rival")
    add(tenant, 30, days_ago=9)
    (new,) = sealed(rival, 1)
    before = AuditEntry.select().where(AuditEntry.sealed_at < AuditEntry[new].sealed_at)
    assert before.count() <= sealing.BATCH
    assert "unproven until then: 30." in command("verify", "acme").stderr
    assert "unproven until then: 30." in admin.browser().get("/admin/audit").text


def test_an_earlier_seal_finds_a_log_that_was_rolled_back(tenant):
    early = newest_seal()
    with rolled_back():
        sealed(tenant, 3)
        seal = newest_seal()
    assert command("verify", "acme", "--seal", f" {early.upper()}\n").exit_code == 0
    cut = command("verify", "acme", "--seal", seal)
    assert (cut.exit_code, "number 2 was removed" in cut.output) == (1, True)
    sealed(tenant, 9)
    regrown = command("verify", "acme", "--seal", seal)
    assert (regrown.exit_code, "another seal" in regrown.output) == (1, True)
    assert "A seal is a number" in command("verify", "acme", "--seal", "nonsense").output


def test_an_expired_entry_cannot_stand_in_for_a_recent_seal(site, tenant):
    with rolled_back():
        sealed(tenant, 3)
        seal = newest_seal()
    sealed(tenant, 9, days_ago=40)
    site.configure(audit_retention_days=30)
    expire(AuditEntry)
    assert command("verify", "acme").exit_code == 0
    assert command("verify", "acme", "--seal", seal).exit_code == 1


def test_a_seal_outlives_its_key_and_its_entry(site, tenant):
    old, new = keys.ring()[0], keys.generate()
    seal = newest_seal()
    site.configure(keys=f"{new},{old}")
    rotate_keys()
    site.configure(keys=new, audit_retention_days=1)
    sealed(tenant, 9)
    assert command("verify", "acme", "--seal", seal).exit_code == 0
    last = newest_seal()
    expire(AuditEntry, days=2)
    assert not AuditEntry.select().exists()
    assert command("verify", "acme", "--seal", seal).exit_code == 0
    assert command("verify", "acme", "--seal", last).stdout.strip() == last


def test_entries_may_expire_in_any_order_but_not_be_deleted(tenant):
    generator = random.Random(2)
    sealed(tenant, 40)
    kept = [row.id for row in AuditEntry.select().order_by(AuditEntry.seq)]
    while kept:
        with rolled_back():
            AuditEntry.delete_by_id(generator.choice([kept[0], generator.choice(kept)]))
            assert "was removed" in faults(tenant)[0]
        gone = generator.sample(kept, min(len(kept), 6))
        copy = AuditEntry[gone[0]].__data__
        retention = sealing.AuditRetention("audit", AuditEntry, lambda ids: AuditEntry.id.in_(ids))
        list(retention.apply(gone))
        kept = [key for key in kept if key not in gone]
        assert (faults(tenant), AuditEntry.select().count()) == ([], len(kept))
        AuditEntry.insert(copy).execute()
        assert faults(tenant) == [f"Entry {gone[0]} was inserted."]
        AuditEntry.delete_by_id(gone[0])


def test_retention_does_not_delete_an_entry_that_was_aged(site, tenant):
    change(sealed(tenant, 3)[1], id="0" * 38, at=0)
    site.configure(audit_retention_days=30)
    expire(AuditEntry)
    assert "0" * 38 in faults(tenant)[0]


def test_runs_of_expired_entries_are_joined():
    chain = Chain("key", "acme", 0)
    chain.expire({1: "a", 2: "b", 5: "e"})
    chain.expire({4: "d", 1: "a"})
    assert chain.expired == [(1, 2, "b"), (4, 5, "e")]
    chain.expire({3: "c"})
    assert chain.expired == [(1, 5, "e")]


def test_resealing_accepts_the_log_after_a_lost_key(site, admin, tenant):
    sealed(tenant, 9)
    seal, (entries, after) = newest_seal(), follow(admin)
    site.configure(keys=keys.generate())
    assert command("verify", "acme").exit_code == 1
    assert command("reseal", "acme", "--yes").exit_code == 0
    assert command("verify", "acme", "--seal", seal).exit_code == 1
    assert faults(tenant) == []
    assert refusal(admin, after) == (409, "unknown_cursor")
    actions = [each["action"] for each in follow(admin)[0]]
    assert sorted(actions) == sorted([*(each["action"] for each in entries), "audit.resealed"])


def test_what_the_portal_does_to_people_breaks_no_seal(site, admin, teammate, tenant):
    path = f"/admin/users/{teammate.user.id}"
    for method, body in (("PATCH", {"email": "new@example.com"}), ("DELETE", None)):
        seals.seal_entries()
        admin.ok(method, path, body)
    assert faults(tenant) == []
    made, _ = tenants.create_tenant(audit.COMMAND_LINE, "made", "", None)
    assert faults(made) == []
    tenants.delete_tenant(audit.COMMAND_LINE, made)
    assert AuditChain.select().count() == 1


def test_a_worker_seals_and_verifies_unasked(admin, tenant, worker):
    (key,) = add(tenant)
    eventually(lambda: AuditEntry[key].seal)
    eventually(lambda: "Last verified" in admin.browser().get("/admin/audit").text)


def test_administrators_are_told_of_a_failure_once_a_day(site, admin, teammate, tenant):
    site.configure(smtp_url="smtp://127.0.0.1:1", mail_from="portal@example.com")
    assert "Not verified yet" in admin.browser().get("/admin/audit").text
    change(key := sealed(tenant, 2)[0], actor="x")
    assert command("verify", "acme").exit_code == 1
    for _ in range(2):
        seals._verified_at.clear()
        seals.verify_logs()
    (mail,) = Delivery.select()
    assert (mail.user_id, key in mail.body) == (admin.user.id, True)
    page = admin.browser().get("/admin/audit").text
    assert f"<li>Entry {key} (number 3) was changed" in page


def test_the_feed_skips_nothing_when_transactions_commit_out_of_order(admin, tenant, on_postgres):
    """SQLite has one writer, so there only the ids are out of order."""
    generator, (_, after) = random.Random(3), (seals.seal_entries(), follow(admin)[1])
    ids = [new_id() for _ in range(8)]
    written, may_commit = threading.Barrier(len(ids) + 1), {key: threading.Event() for key in ids}

    def write(key):
        if not on_postgres:
            written.wait(), may_commit[key].wait(30)
        with transaction():
            AuditEntry.create(id=key, tenant=tenant, actor="x", action="role.created")
            if on_postgres:
                written.wait(), may_commit[key].wait(30)
        release()

    threads = {key: threading.Thread(target=write, args=[key]) for key in ids}
    for thread in threads.values():
        thread.start()
    written.wait(30)
    for key in generator.sample(ids, len(ids)):
        may_commit[key].set()
        threads[key].join()
        seals.seal_entries()
        entries, after = follow(admin, after)
        assert [each["id"] for each in entries] == [key]
    assert faults(tenant) == []


def test_several_workers_seal_while_the_log_is_written_and_verified(admin, tenant):
    def work():
        for _ in range(8):
            sealed(tenant, 3)
        release()

    threads = [threading.Thread(target=work) for _ in range(3)]
    for thread in threads:
        thread.start()
    while any(thread.is_alive() for thread in threads):
        assert faults(tenant) == []
    places = [int(each["seal"].partition("-")[0]) for each in follow(admin)[0]]
    assert places == list(range(1, 74))


def test_a_reader_is_told_of_a_restore_even_if_the_log_has_regrown(admin, tenant):
    with rolled_back():
        sealed(tenant, 3)
        _, after = follow(admin)
    assert refusal(admin, after) == (409, "unknown_cursor")
    sealed(tenant, 9)
    assert refusal(admin, after) == (409, "unknown_cursor")


def test_a_reader_is_told_of_entries_that_went_before_it_read_them(site, admin, tenant):
    sealed(tenant, 1)
    _, after = follow(admin)
    first, gone, last = sealed(tenant, 3)
    AuditEntry.delete_by_id(gone)
    page = admin.ok("GET", f"{FEED}?after={after}")
    assert [each["id"] for each in page["entries"]] == [first]
    assert refusal(admin, page["next"]) == (409, "entries_missing")
    assert [each["id"] for each in follow(admin, after, "&skipMissing=true")[0]] == [first, last]
    site.configure(audit_retention_days=1)
    expire(AuditEntry, days=2)
    assert refusal(admin, after) == (409, "entries_missing")
    assert admin.send("GET", f"{FEED}?after={10**30}").status == 422


def test_seals_go_out_in_the_feed_and_the_exports(admin, outsider):
    seal = newest_seal()
    assert [each["seal"] for each in follow(admin)[0]] == [seal]
    assert follow(outsider)[0] == []
    lines = admin.send("GET", "/admin/audit.jsonl").text.splitlines()
    assert [json.loads(line)["seal"] for line in lines] == [None, seal]
    rows = csv.DictReader(io.StringIO(admin.send("GET", "/admin/audit.csv").text))
    assert list(rows)[-1]["seal"] == seal


def test_the_scope_reads_only_the_feed_and_only_for_an_administrator(admin):
    reader = admin.with_scopes("audit_log")
    assert reader.send("GET", FEED).status == 200
    assert [route.path for route in ROUTES if "audit_log" in route.scopes] == [FEED]
    assert reader.send("GET", "/admin/audit").status == 403
    User.update(is_admin=False).execute()
    assert reader.send("GET", FEED).status == 403


def test_a_place_that_is_no_number_is_found(tenant, on_postgres):
    key = sealed(tenant, 2)[0]
    place = "NULL" if on_postgres else "'two'"
    database.execute_sql(f"UPDATE audit_entry SET seq = {place} WHERE id = '{key}'")
    assert faults(tenant)[0] == "Entry number 2 was removed."
