"""Problems of connection files, the tenants' secret stores, tool probes, and an audit index."""

from typing import Any

import peewee as pw


def up(migrator: Any, db: Any) -> None:
    class Existing(pw.Model):
        id = pw.TextField(primary_key=True)

        class Meta:
            database = db
            legacy_table_names = False

    class Tenant(Existing):
        pass

    class Account(Existing):
        pass

    class Secret(Existing):
        pass

    class TenantRow(Existing):
        tenant = pw.ForeignKeyField(Tenant, on_delete="CASCADE", backref="+")

    class SourceProblem(TenantRow):
        source = pw.TextField()
        message = pw.TextField()
        since = pw.DoubleField()

        class Meta:
            indexes = ((("tenant", "source"), True),)

    class StoredSecret(TenantRow):
        secret = pw.ForeignKeyField(Secret, on_delete="CASCADE", backref="+", unique=True)
        reference = pw.TextField()
        mode = pw.TextField()
        endpoint = pw.TextField()
        issuer = pw.TextField()
        updated_by = pw.TextField()
        updated_at = pw.DoubleField()

    class Probe(TenantRow):
        user = pw.ForeignKeyField(Account, on_delete="CASCADE", backref="+")
        document = pw.TextField()
        status = pw.TextField()
        claimed_until = pw.DoubleField()
        error_code = pw.TextField(null=True)
        error_message = pw.TextField(null=True)
        created_at = pw.DoubleField()
        tools = pw.TextField()

    db.create_tables([SourceProblem, StoredSecret, Probe], safe=False)
    db.execute_sql(
        "CREATE INDEX audit_entry_tenant_id_action_id ON audit_entry (tenant_id, action, id)"
    )
