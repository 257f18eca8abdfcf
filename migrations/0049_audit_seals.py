"""Each tenant's audit log gets an empty chain. Workers then seal the entries that it has."""

import json
import secrets
import time
from typing import Any

import peewee as pw

from portal.base.crypto import keys


def up(migrator: Any, db: Any) -> None:
    class Table(pw.Model):
        class Meta:
            database = db
            legacy_table_names = False

    class Tenant(Table):
        id = pw.TextField(primary_key=True)
        slug = pw.TextField()

    class AuditChain(Table):
        id = pw.TextField(primary_key=True)
        tenant = pw.ForeignKeyField(Tenant, on_delete="CASCADE", backref="+")
        state = pw.TextField()

    db.create_tables([AuditChain])
    is_sqlite = isinstance(db, pw.SqliteDatabase)
    integer, double = ("INTEGER", "REAL") if is_sqlite else ("BIGINT", "DOUBLE PRECISION")
    for column in (f"seq {integer}", "seal TEXT", f"sealed_at {double}"):
        db.execute_sql(f"ALTER TABLE audit_entry ADD COLUMN {column}")
    db.execute_sql("CREATE INDEX audit_entry_tenant_id_seq_id ON audit_entry (tenant_id, seq, id)")
    for tenant in list(Tenant.select()):
        if not is_sqlite:
            keys.require_existing()
        chain = {"key": secrets.token_hex(32), "slug": tenant.slug, "started_at": time.time()}
        state = keys.seal(json.dumps(chain), f"audit_chain.state {tenant.id}")
        AuditChain.create(id=tenant.id, tenant=tenant.id, state=state)
