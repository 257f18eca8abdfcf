"""A log from before seals, through the upgrade, a backup and the move to PostgreSQL."""

from playhouse.migrations import Runner

from portal.base import settings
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
