"""Service accounts, their owners, and tokens that are limited to some tools."""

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

    class Ownership(Row):
        tenant = pw.ForeignKeyField(Tenant, on_delete="CASCADE", backref="+")
        account = pw.ForeignKeyField(Account, on_delete="CASCADE", backref="+", index=False)
        user = pw.ForeignKeyField(Account, on_delete="CASCADE", backref="+")
        ended = pw.BooleanField()

        class Meta:
            indexes = ((("account", "user"), True),)

    db.create_tables([Ownership])
    boolean = db.get_context_options()["field_types"]["BOOL"]
    db.execute_sql(f"ALTER TABLE account ADD COLUMN is_service {boolean} NOT NULL DEFAULT FALSE")
    db.execute_sql("ALTER TABLE api_token ADD COLUMN selection TEXT")
    db.execute_sql("ALTER TABLE api_token ADD COLUMN connection_ids TEXT")
