"""What signing in needs besides the account: links, counters and single sign-on."""

from peewee import BooleanField, DoubleField, ForeignKeyField, IntegerField, TextField

from portal.models.base import Row
from portal.models.people import Role, TenantRow, User


class PasswordLink(TenantRow):
    """A one-time link that sets a user's password. Its id is the digest of its secret."""

    user = ForeignKeyField(User, on_delete="CASCADE", backref="+", unique=True)
    user_id: str
    # The administrator who was shown it, and so may still hold it. None for the command line.
    issuer = ForeignKeyField(User, null=True, on_delete="CASCADE", backref="+")
    issuer_id: str | None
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
    # Space-separated. A newcomer with an address at one of them gets an account.
    new_user_domains = TextField()
    trust_emails = BooleanField()
    # New with each save, so that a sign-in begun under other settings is not completed.
    revision = TextField()
    # What a worker last read from the provider, and when it reads again.
    authorization_endpoint = TextField(null=True)
    error = TextField(null=True)
    check_at = DoubleField(default=0)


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
    """A return from the provider. Its id digests `state`; its code is in the Secret table."""

    status = TextField()  # queued, running or done
    revision = TextField()
    error = TextField(null=True)
    user = ForeignKeyField(User, null=True, on_delete="CASCADE", backref="+")
    user_id: str | None
    address = TextField(null=True)  # the browser's
    expires_at = DoubleField(index=True)
