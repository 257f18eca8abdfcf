"""Waiting calls that a worker has yet to check after an edit."""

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

    class DueRecheck(Row):
        tenant = pw.ForeignKeyField(Tenant, on_delete="CASCADE", backref="+")

    db.create_tables([DueRecheck])
