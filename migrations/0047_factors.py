"""Second factors, and whom a tenant requires one of."""

from typing import Any

import peewee as pw


def up(migrator: Any, db: Any) -> None:
    class Row(pw.Model):
        id = pw.TextField(primary_key=True)

        class Meta:
            database = db
            legacy_table_names = False

    class Tenant(Row):
        pass

    class Account(Row):
        pass

    class Factor(Row):
        tenant = pw.ForeignKeyField(Tenant, on_delete="CASCADE", backref="+")
        user = pw.ForeignKeyField(Account, on_delete="CASCADE", backref="+")
        kind = pw.TextField()
        name = pw.TextField()
        identifier = pw.TextField(null=True, unique=True)
        public_key = pw.TextField()
        secret = pw.TextField(null=True)
        counter = pw.BigIntegerField()
        created_at = pw.DoubleField()
        last_used_at = pw.DoubleField(null=True)

    db.create_tables([Factor])
    db.execute_sql(
        "ALTER TABLE tenant ADD COLUMN factor_required_of TEXT NOT NULL DEFAULT 'nobody'"
    )
