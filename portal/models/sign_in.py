"""What signing in needs besides the account: factors, links, counters and single sign-on."""

import time

from peewee import (
    BigIntegerField,
    BooleanField,
    DoubleField,
    ForeignKeyField,
    IntegerField,
    TextField,
)

from portal.models.base import Row
from portal.models.encrypted import EncryptedField
from portal.models.json_field import JsonField
from portal.models.people import Role, TenantRow, User


class Factor(TenantRow):
    """A passkey, an authenticator app, or one unused recovery code."""

    user = ForeignKeyField(User, on_delete="CASCADE", backref="+")
    user_id: str
    kind = TextField()
    name = TextField(default="")
    # A passkey's credential id, or a recovery code's digest.
    identifier = TextField(null=True, unique=True)
    public_key = TextField(default="")
    secret = EncryptedField(null=True)  # an app's
    # A passkey's signature counter, or the time step of the app's last accepted code.
    counter = BigIntegerField(default=0)
    created_at = DoubleField(default=time.time)
    last_used_at = DoubleField(null=True)


class PasswordLink(TenantRow):
    """A one-time link that sets a user's password. Its id is the digest of its secret."""

    user = ForeignKeyField(User, on_delete="CASCADE", backref="+", unique=True)
    user_id: str
    # The administrator who was shown it, and so may still hold it. None for the command line.
    issuer = ForeignKeyField(User, null=True, on_delete="CASCADE", backref="+")
    issuer_id: str | None
    expires_at = DoubleField()
    # Whether the last attempt to mail it failed.
    undelivered = BooleanField(default=False)


class SetupLink(Row):
    """A one-time link that creates the first host administrator. Its id is its secret's digest."""

    expires_at = DoubleField()


class AttemptCount(Row):
    """A rate limit counter for one window. Its id is the digest of the counter's name."""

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
    email_claim = TextField(default="email")
    enabled = BooleanField()
    # Space-separated. A new user with an email address at one of them gets an account.
    new_user_domains = TextField()
    trust_emails = BooleanField()
    # New with each save, so that a sign-in begun under other settings is not completed.
    revision = TextField()
    # The result of the last OpenID discovery, and when a worker repeats it.
    authorization_endpoint = TextField(null=True)
    error = TextField(null=True)
    check_at = DoubleField(default=0)
    # Why the provider refused the client ID or secret. Only a sign-in can show that, or clear it.
    client_error = TextField(null=True)


class SsoGroup(TenantRow):
    """Members of the provider's group `name` get the role."""

    name = TextField()
    role = ForeignKeyField(Role, on_delete="CASCADE", backref="+")
    role_id: str


class SsoIdentity(TenantRow):
    """Links a user to their subject at the provider. Created at their first sign-in there."""

    user = ForeignKeyField(User, on_delete="CASCADE", backref="+", unique=True)
    user_id: str
    subject = TextField()
    object_id = TextField(null=True, index=True)  # see `Identity`
    # The provider's address for them that the account last took. Only a change of it is followed.
    email = TextField(null=True)
    # Their groups when the provider last named them.
    group_names = JsonField(null=True)
    # Whether the provider left their groups out at their last sign-in, for being too many.
    groups_omitted = BooleanField(default=False)

    class Meta:
        indexes = ((("tenant", "subject"), True),)


class SsoAttempt(TenantRow):
    """A callback from the provider. Its id is the digest of `state`; its code is a Secret row."""

    status = TextField()  # begun, queued, running or done
    revision = TextField()
    next_path = TextField(default="/")
    error = TextField(null=True)
    cause = TextField(null=True)  # of the error: a `Cause`
    user = ForeignKeyField(User, null=True, on_delete="CASCADE", backref="+")
    user_id: str | None
    address = TextField(null=True)  # the browser's IP address
    begun_at = DoubleField(null=True)
    authenticated_at = DoubleField(null=True)  # the provider's `auth_time`
    # If a signed-in `user` is proving who they are, the fields that carry their encrypted form.
    carried = JsonField(null=True)
    expires_at = DoubleField(index=True)
