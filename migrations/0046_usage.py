"""Usage figures. Stored calls start as uncounted, so the workers count them after the upgrade."""

from typing import Any

import peewee as pw

UNCOUNTED = (
    "(outcome_counted IS NULL AND status NOT IN ('pending_approval', 'queued', 'running')"
    " OR NOT outcome_counted AND"
    " (status IN ('completed', 'failed') OR result IS NOT NULL OR error_code = 'failed_late'))"
)


def up(migrator: Any, db: Any) -> None:
    class Table(pw.Model):
        class Meta:
            database = db
            legacy_table_names = False

    class Tenant(Table):
        id = pw.TextField(primary_key=True)

    class DailyUsage(Table):
        tenant = pw.ForeignKeyField(Tenant, on_delete="CASCADE", backref="+", index=False)
        day = pw.IntegerField()
        user_id = pw.TextField()
        connection = pw.TextField()
        tool = pw.TextField()
        calls = pw.IntegerField()
        asked = pw.IntegerField()
        completed = pw.IntegerField()
        failed = pw.IntegerField()
        denied = pw.IntegerField()
        rejected = pw.IntegerField()
        expired = pw.IntegerField()
        cancelled = pw.IntegerField()
        uncertain = pw.IntegerField()
        decisions = pw.IntegerField()
        decision_seconds = pw.DoubleField()

        class Meta:
            primary_key = pw.CompositeKey("tenant", "day", "user_id", "connection", "tool")

    db.create_tables([DailyUsage])
    boolean = db.get_context_options()["field_types"]["BOOL"]
    db.execute_sql(f"ALTER TABLE call ADD COLUMN outcome_counted {boolean}")
    db.execute_sql(f"CREATE INDEX call_uncounted ON call (tenant_id, created_at) WHERE {UNCOUNTED}")
