"""A log from before seals, through the upgrade, a backup and the move to PostgreSQL."""

from playhouse.migrations import Runner

from portal.base import settings
from portal.base.crypto import keys
from portal.base.database import attach, database, schema_version
from tests.base.test_migrations import insert
from tests.support.installation import Installation


def test_a_seal_holds_from_the_upgrade_on(tmp_path, postgres):
    with Installation(tmp_path / "old") as old, Installation(tmp_path / "new") as new:
        settings.use(settings.load(old.env))
        attach()
        Runner(database.obj, str(schema_version.DIRECTORY)).up("0020_approval_use_counters")
        insert("tenant", id="x", slug="acme")
        for number, at in enumerate((0, 1_700_000_000, 1_700_000_000.1234567)):
            insert("audit_entry", id=str(number), at=at, target="\\é\t\n😀", details='{"a": 1.0}')
        database.close_all()

        upgraded = old.attempt("audit", "verify", "acme")
        assert "unproven until then: 3." in upgraded.stderr
        old.cli("backup", tmp_path / "backup.zip")
        new.cli("restore", tmp_path / "backup.zip")
        url = postgres.url(postgres.new_database())
        new.cli("move-to-postgresql", url)
        new.cli("audit", "verify", "acme", "--seal", upgraded.stdout, DATABASE_URL=url)


def test_a_machine_without_the_keys_makes_none_of_its_own(tmp_path, postgres):
    url = postgres.url(postgres.new_database())
    with Installation(tmp_path / "portal") as portal, Installation(tmp_path / "other") as other:
        for machine in (portal, other):
            machine.env["DATABASE_URL"] = url
        settings.use(settings.load(portal.env))
        attach()
        Runner(database.obj, str(schema_version.DIRECTORY)).up("0020_approval_use_counters")
        insert("tenant", id="x", slug="acme")
        database.close_all()
        keys.ring()

        assert "needs the portal's keys" in other.attempt("migrate").stderr
        portal.cli("migrate")
        for command in ("tenant add globex", "audit reseal acme --yes", "audit verify acme"):
            assert "needs the portal's keys" in other.attempt(*command.split()).stderr
        portal.cli("audit", "verify", "acme")
