"""What signing in needs besides the account: links, counters and single sign-on."""

from peewee import BooleanField, DoubleField, ForeignKeyField, IntegerField, TextField

from portal.models.base import Row
from portal.models.people import Role, TenantRow, User


class PasswordLink(TenantRow):
    """A one-time link that sets a user's password. Its id is the digest of its secret."""

    user = ForeignKeyField(User, on_delete="CASCADE", backref="+", unique=True)
    user_id: str
    expires_at = DoubleField()


class SetupLink(Row):
    """Makes the first host administrator, and so belongs to no tenant. Its id is a digest too."""

    expires_at = DoubleField()


class AttemptCount(Row):
    """Tries in one window. Its id digests what is counted, which may be no account at all."""

    count = IntegerField()
    expires_at = DoubleField(index=True)


class EndedSession(TenantRow):
    """A session that signed out, kept for as long as a copy of its cookie would be valid."""

    expires_at = DoubleField(index=True)


class SsoProvider(TenantRow):
    """A tenant's OpenID Connect provider. Its id is the tenant's."""

    issuer = TextField()
    client_id = TextField()
    scopes = TextField()  # space-separated
    groups_claim = TextField()
    enabled = BooleanField()
    create_users = BooleanField()
    trust_emails = BooleanField()
    # New with each save, so that a sign-in begun under other settings is not completed.
    revision = TextField()


class SsoGroup(TenantRow):
    """Members of the provider's group `name` get the role."""

    name = TextField()
    role = ForeignKeyField(Role, on_delete="CASCADE", backref="+")
    role_id: str


class SsoIdentity(TenantRow):
    """Who a user is at the provider, from their first sign-in there."""

    user = ForeignKeyField(User, on_delete="CASCADE", backref="+", unique=True)
    user_id: str
    subject = TextField()

    class Meta:
        indexes = ((("tenant", "subject"), True),)


class SsoAttempt(TenantRow):
    """One trip to the provider. Its id digests `state`; its secrets are in the Secret table."""

    status = TextField()
    revision = TextField()
    next_path = TextField()
    authorization_url = TextField(null=True)
    error = TextField(null=True)
    user = ForeignKeyField(User, null=True, on_delete="CASCADE", backref="+")
    user_id: str | None
    claimed_until = DoubleField(default=0)
    expires_at = DoubleField(index=True)
