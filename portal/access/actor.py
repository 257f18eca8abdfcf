"""Who acts. A user is loaded for each request and job, so access changes apply at once."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Protocol

from portal.base.caching import lazy
from portal.base.database.prepared import Prepared, Read, Reader, param
from portal.models.people import Audience, AudienceMember, Ownership, Role, Tenant, User, UserRole


class Scope(StrEnum):
    CHAT = "chat"
    APPROVE = "approve"
    CONNECTIONS = "connections"
    ADMIN = "admin"
    AUDIT = "audit"
    AUDIT_LOG = "audit_log"
    SCIM = "scim"


#: An application acts for whichever user it names, so it may have no scope that only some hold.
APPLICATION_SCOPES = (Scope.CHAT, Scope.APPROVE, Scope.CONNECTIONS)


class Principal(Protocol):
    """Whoever an action is done by: an `Actor`, a `Directory` or a `Trusted` caller.

    Compare people by `user_id`. An address can change, and can pass to someone else.
    """

    @property
    def user_id(self) -> str | None: ...

    @property
    def label(self) -> str:
        """The name that the audit log shows."""


@dataclass(frozen=True)
class Trusted:
    """A caller whose permission is not checked, such as the command line or the system."""

    label: str
    user_id: str | None = None


@dataclass(frozen=True)
class Directory:
    """A tenant's SCIM client. It administers that tenant's people, except host administrators."""

    tenant: Tenant
    label: str = "directory"
    user_id: str | None = None


@dataclass
class Actor:
    """A user, their tenant, and the scopes of the token or session in use.

    `roles` and `audiences` are loaded on first use. Code that loads many actors may assign them.
    """

    tenant: Tenant
    user: User
    scopes: frozenset[str] = frozenset(Scope)
    #: The name of the application token that acts for the user, if one does.
    application: str | None = None
    #: The name of the assistant that acts for the user through the MCP endpoint, if one does.
    assistant: str | None = None
    #: The API token of this request, if it has one.
    token_id: str | None = None
    #: The groups and aliases that a service account's token is limited to.
    tools: frozenset[str] | None = None

    @property
    def user_id(self) -> str:
        return str(self.user.id)

    @property
    def email(self) -> str:
        return self.user.email

    @property
    def label(self) -> str:
        program = self.assistant or self.application
        return f"{self.email} via {program}" if program else self.email

    @property
    def is_active(self) -> bool:
        return not (self.user.disabled or self.tenant.suspended)

    @property
    def is_admin(self) -> bool:
        return self.user.is_admin or self.user.is_host_admin

    @property
    def is_host_admin(self) -> bool:
        return self.user.is_host_admin

    @lazy
    def roles(self) -> frozenset[str]:
        return frozenset(name for (name,) in _ROLES.rows(user=self.user.id))

    @lazy
    def audiences(self) -> frozenset[str]:
        domain = self.email.rpartition("@")[2]
        rows = _MEMBERSHIPS.rows(tenant=self.tenant.id, user=self.user.id, domain=domain)
        return frozenset(name for name, role in rows if role is None or role in self.roles)

    @lazy
    def ownerships(self) -> dict[str, bool]:
        """The ids of the service accounts that the user has ever owned, and whether they do now."""
        return {account: not ended for account, ended in _OWNERSHIPS.rows(user=self.user.id)}

    @property
    def own_ids(self) -> list[str]:
        """The user, and the service accounts that they decide for. A chat token decides nothing."""
        owned = self.ownerships if Scope.APPROVE in self.scopes else {}
        return [self.user.id, *(account for account, current in owned.items() if current)]

    def decides_for(self, user_id: str) -> bool:
        return user_id == self.user.id or user_id in self.own_ids


_ROLES = Prepared(
    lambda: Role.select(Role.name).join(UserRole).where(UserRole.user == param("user"))
)
_OWNERSHIPS = Prepared(
    lambda: Ownership.select(Ownership.account, Ownership.ended).where(
        Ownership.user == param("user")
    )
)
_MEMBERSHIPS = Prepared(
    lambda: (
        AudienceMember.select(Audience.name, Role.name)
        .join(Audience)
        .switch(AudienceMember)
        .left_outer_join(Role)
        .where(
            AudienceMember.tenant == param("tenant"),
            (AudienceMember.user == param("user"))
            | (AudienceMember.domain == param("domain"))
            | AudienceMember.role.is_null(False),
        )
    )
)
_BY_ID = Prepared(lambda: User.select(User, Tenant).join(Tenant).where(User.id == param("id")))
_BY_EMAIL = Prepared(
    lambda: (
        User.select(User, Tenant)
        .join(Tenant)
        .where(User.tenant == param("tenant"), User.email == param("email"))
    )
)
_read_user, _read_tenant = Reader(User), Reader(Tenant)


def group_reads(tenant_id: str, user_id: str, email: str) -> list[Read]:
    """What `Actor.roles` and `Actor.audiences` read."""
    member = {"tenant": tenant_id, "user": user_id, "domain": email.rpartition("@")[2]}
    return [_ROLES.read(user=user_id), _MEMBERSHIPS.read(**member)]


def read_actor(columns: Sequence[object]) -> Actor:
    """From a prepared query's row: all the columns of `User`, then those of `Tenant`."""
    return Actor(_read_tenant(columns[_read_user.width :]), _read_user(columns))


def _actor(rows: list[tuple[object, ...]]) -> Actor | None:
    return read_actor(rows[0]) if rows else None


def load_actor(user_id: str) -> Actor | None:
    """Load a user by id, even a disabled or suspended one: the caller must check `is_active`."""
    return _actor(_BY_ID.rows(id=user_id))


def actor_by_email(tenant_id: str, email: str, or_service: bool = False) -> Actor | None:
    """Find a person. Only `or_service` finds a service account, so no sign-in can lead to one."""
    actor = _actor(_BY_EMAIL.rows(tenant=tenant_id, email=email.strip().lower()))
    return actor if actor and (or_service or not actor.user.is_service) else None
