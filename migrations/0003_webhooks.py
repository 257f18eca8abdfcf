"""Webhooks and their deliveries."""

from typing import Any

import peewee as pw


def up(migrator: Any, db: Any) -> None:
    class Table(pw.Model):
        id = pw.TextField(primary_key=True)

        class Meta:
            database = db
            legacy_table_names = False

    class Tenant(Table):
        pass

    class Webhook(Table):
        tenant = pw.ForeignKeyField(Tenant, on_delete="CASCADE", backref="+")
        url = pw.TextField()
        events = pw.TextField()
        enabled = pw.BooleanField()
        old_secret_until = pw.DoubleField(null=True)
        created_at = pw.DoubleField()

    class WebhookDelivery(Table):
        tenant = pw.ForeignKeyField(Tenant, on_delete="CASCADE", backref="+")
        webhook_id = pw.TextField()
        event = pw.TextField()
        body = pw.TextField()
        status = pw.TextField()
        attempts = pw.IntegerField()
        due_at = pw.DoubleField(null=True, index=True)
        last_result = pw.TextField(null=True)
        created_at = pw.DoubleField()

        class Meta:
            indexes = ((("webhook_id", "id"), False),)

    db.create_tables([Webhook, WebhookDelivery])
