"""One-time links, counts of attempts, ended sessions and single sign-on."""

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

    class Role(Row):
        pass

    class TenantRow(Row):
        tenant = pw.ForeignKeyField(Tenant, on_delete="CASCADE", backref="+")

    class PasswordLink(TenantRow):
        user = pw.ForeignKeyField(Account, on_delete="CASCADE", backref="+", unique=True)
        expires_at = pw.DoubleField()

    class SetupLink(Row):
        expires_at = pw.DoubleField()

    class AttemptCount(Row):
        count = pw.IntegerField()
        expires_at = pw.DoubleField(index=True)

    class EndedSession(TenantRow):
        expires_at = pw.DoubleField(index=True)

    class SsoProvider(TenantRow):
        issuer = pw.TextField()
        client_id = pw.TextField()
        scopes = pw.TextField()
        groups_claim = pw.TextField()
        enabled = pw.BooleanField()
        new_user_domains = pw.TextField()
        trust_emails = pw.BooleanField()
        revision = pw.TextField()
        authorization_endpoint = pw.TextField(null=True)
        error = pw.TextField(null=True)
        check_at = pw.DoubleField()

    class SsoGroup(TenantRow):
        name = pw.TextField()
        role = pw.ForeignKeyField(Role, on_delete="CASCADE", backref="+")

    class SsoIdentity(TenantRow):
        user = pw.ForeignKeyField(Account, on_delete="CASCADE", backref="+", unique=True)
        subject = pw.TextField()

        class Meta:
            indexes = ((("tenant", "subject"), True),)

    class SsoAttempt(TenantRow):
        status = pw.TextField()
        revision = pw.TextField()
        error = pw.TextField(null=True)
        user = pw.ForeignKeyField(Account, null=True, on_delete="CASCADE", backref="+")
        address = pw.TextField(null=True)
        expires_at = pw.DoubleField(index=True)

    signing_in = [PasswordLink, SetupLink, AttemptCount, EndedSession]
    for model in [*signing_in, SsoProvider, SsoGroup, SsoIdentity, SsoAttempt]:
        model.create_table(safe=False)
