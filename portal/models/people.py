"""Tenants, and the people, roles, audiences and tokens in them."""

import time

from peewee import (
    BigIntegerField,
    BooleanField,
    CompositeKey,
    DoubleField,
    ForeignKeyField,
    IntegerField,
    TextField,
)

from portal.logic.approvals.argument_rules.rule import Rule, read_tenant_rules
from portal.models.base import Row, Table
from portal.models.json_field import JsonField


class Tenant(Row):
    slug = TextField(unique=True)
    name = TextField()
    suspended = BooleanField(default=False)
    mcp_enabled = BooleanField(default=True)
    assistants_enabled = BooleanField(default=False)  # the MCP endpoint
    personal_connections = BooleanField(default=True)
    # Space-separated host names, each of which may start with "*."; blank allows any.
    personal_hosts = TextField(default="")
    # In the same form: the hosts that no personal connection may use.
    blocked_hosts = TextField(default="")
    # Changes whenever the endpoints that its shared connections govern do. It is a cache key.
    governed_version = TextField(default="")
    sso_required = BooleanField(default=False)
    # When it was last switched on. Older password sessions stay ended if it is switched off.
    sso_required_at = DoubleField(null=True)
    factor_required_of = TextField(default="nobody")  # or administrators, or everyone
    # The longest that a session, an API token and an assistant's grant may last. None is no cap.
    session_hours = IntegerField(null=True)
    token_days = IntegerField(null=True)
    grant_days = IntegerField(null=True)
    # Sessions that began before this were ended by a cap, and stay ended when it is raised.
    sessions_since = DoubleField(null=True)
    rules = JsonField(empty=list)  # for all its connections
    pause = JsonField(empty=dict)  # see `logic.calls.pauses`
    created_at = DoubleField(default=time.time)

    @property
    def parsed_rules(self) -> tuple[Rule, ...]:
        return read_tenant_rules(Tenant.rules.text(self) or "[]")


class DeletedSlug(Row):
    """A deleted tenant's slug is its id. Under it, the host may still keep servers and secrets."""


class TenantRow(Row):
    tenant = ForeignKeyField(Tenant, on_delete="CASCADE", backref="+")
    tenant_id: str


class AccessCounter(Table):
    """Counts the changes that can take a permission away. See `access_version`."""

    tenant = ForeignKeyField(Tenant, on_delete="CASCADE", backref="+", index=False)
    slot = IntegerField()
    changes = BigIntegerField()

    class Meta:
        primary_key = CompositeKey("tenant", "slot")


class User(TenantRow):
    email = TextField(index=True)  # always lower case
    name = TextField(default="")
    password_hash = TextField(null=True)
    is_admin = BooleanField(default=False)
    is_host_admin = BooleanField(default=False)
    is_auditor = BooleanField(default=False)
    # A service account is no person, and cannot sign in. See `Ownership`.
    is_service = BooleanField(default=False)
    disabled = BooleanField(default=False)
    # A directory may enable only an account that it has disabled itself.
    disabled_by_directory = BooleanField(default=False)
    # Part of each browser session: incrementing it ends them all.
    session_epoch = IntegerField(default=0)
    created_at = DoubleField(default=time.time)
    last_sign_in_at = DoubleField(null=True)

    class Meta:
        table_name = "account"
        indexes = ((("tenant", "email"), True),)


class Ownership(TenantRow):
    """A person who decides for a service account. The row stays when that ends."""

    account = ForeignKeyField(User, on_delete="CASCADE", backref="+", index=False)
    user = ForeignKeyField(User, on_delete="CASCADE", backref="+")
    ended = BooleanField(default=False)

    class Meta:
        indexes = ((("account", "user"), True),)


class DeletedIdentity(TenantRow):
    """A deleted user's address or id, which single sign-on makes no account for.

    Its id is an `identity_digest`.
    """


class Role(TenantRow):
    name = TextField()

    class Meta:
        indexes = ((("tenant", "name"), True),)


class UserRole(TenantRow):
    user = ForeignKeyField(User, on_delete="CASCADE", backref="+", index=False)
    user_id: str
    role = ForeignKeyField(Role, on_delete="CASCADE", backref="+")
    role_id: str
    # Each single sign-on replaces the roles that have this set, and leaves the others.
    from_sso = BooleanField(default=False)

    class Meta:
        indexes = ((("user", "role"), True),)


class Audience(TenantRow):
    name = TextField()

    class Meta:
        indexes = ((("tenant", "name"), True),)


class AudienceMember(TenantRow):
    """Exactly one of `user`, `role` and `domain` is set."""

    audience = ForeignKeyField(Audience, on_delete="CASCADE", backref="+")
    audience_id: str
    user = ForeignKeyField(User, null=True, on_delete="CASCADE", backref="+")
    user_id: str | None
    role = ForeignKeyField(Role, null=True, on_delete="CASCADE", backref="+")
    role_id: str | None
    domain = TextField(null=True, index=True)


class ApiToken(TenantRow):
    """An API token. One with no user is the directory's, or else an application token."""

    user = ForeignKeyField(User, null=True, on_delete="CASCADE", backref="+")
    user_id: str | None
    name = TextField()
    digest = TextField(unique=True)
    # The token's last characters, so that a person can tell which one this is.
    hint = TextField()
    scopes = TextField()  # space-separated
    # Only of a service account's token: the groups and aliases that it may use.
    selection = JsonField(null=True)
    connection_ids = JsonField(empty=dict)  # see `actions.tools.selections`
    # The creator's name in the audit log. It is text, so that it outlives their account.
    created_by = TextField(null=True)
    creator_id = TextField(null=True)
    created_at = DoubleField(default=time.time)
    expires_at = DoubleField(null=True)
    last_used_at = DoubleField(null=True)
