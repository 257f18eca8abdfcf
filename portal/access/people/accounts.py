"""Finding users and tenants for the administration pages, API and commands."""

import operator
import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

from peewee import Case, fn

from portal.access.people.directory import managed_user_ids
from portal.base.database import tuples
from portal.base.errors import found
from portal.models.audit import AuditEntry
from portal.models.people import Role, Tenant, User, UserRole
from portal.models.sign_in import PasswordLink

STATUSES = ("active", "invited", "invitation_failed", "not_invited", "disabled")


@dataclass(frozen=True)
class UserSummary:
    user: User
    #: Role name -> whether single sign-on assigned it.
    roles: dict[str, bool]
    status: str
    from_directory: bool


def access_user(tenant_id: str, user_id: str, or_service: bool = False) -> User:
    """A person. Only `or_service` finds a service account, so nothing meant for people does."""
    user = User.get_or_none(tenant=tenant_id, id=user_id)
    return found(user if user and (or_service or not user.is_service) else None, "user")


def never_signed_in() -> Any:
    """A SQL condition for users who have no password and have never signed in."""
    return User.password_hash.is_null() & User.last_sign_in_at.is_null()


def has_valid_link() -> Any:
    """A SQL condition for users who were given an invitation or reset link, still unused."""
    return _has_link(~PasswordLink.undelivered & (PasswordLink.expires_at > time.time()))


def is_invited_administrator() -> Any:
    """A SQL condition for administrators who were invited, and have not taken the role up."""
    promoted_since_sign_in = AuditEntry.select().where(
        AuditEntry.target_id == User.id,
        AuditEntry.action == "user.promoted",
        AuditEntry.at > fn.COALESCE(User.last_sign_in_at, 0),
    )
    # A link that someone asked for themselves has no issuer.
    was_given_link = _has_link(PasswordLink.issuer.is_null(False))
    return never_signed_in() | (was_given_link & fn.EXISTS(promoted_since_sign_in))


def _has_link(condition: Any) -> Any:
    return fn.EXISTS(PasswordLink.select().where(PasswordLink.user == User.id, condition))


def _status() -> Any:
    """A SQL expression for a user's status: one of STATUSES."""
    cases = [
        (User.disabled, "disabled"),
        (~never_signed_in(), "active"),
        (has_valid_link(), "invited"),
        (_has_link(PasswordLink.undelivered), "invitation_failed"),
    ]
    return Case(None, cases, "not_invited")


def _search(query: Any, text: str | None, *fields: Any) -> Any:
    """Keep the rows in which any of `fields` contains `text`, ignoring case."""
    if not (text := (text or "").strip()[:300]):
        return query
    # SQLite ignores the case of ASCII letters only, so the usual spellings are all tried.
    spellings = sorted({text, text.lower(), text.title(), text.upper()})
    conditions = [field.contains(spelling) for field in fields for spelling in spellings]
    return query.where(reduce(operator.or_, conditions))


def find_users(
    tenant_id: str,
    text: str | None = None,
    role: str | None = None,
    status: str | None = None,
    admin: bool | None = None,
) -> Any:
    """Return a query for the matching users, which the caller orders and paginates."""
    people = User.select().where(User.tenant == tenant_id, ~User.is_service)
    query = _search(people, text, User.email, User.name)
    if role:
        holders = UserRole.select(UserRole.user).join(Role)
        query = query.where(User.id.in_(holders.where(Role.tenant == tenant_id, Role.name == role)))
    if status:
        query = query.where(_status() == status)
    if admin is not None:
        is_admin = User.is_admin | User.is_host_admin
        query = query.where(is_admin if admin else ~is_admin)
    return query


def roles_by_user(user_ids: Sequence[str]) -> dict[str, dict[str, bool]]:
    """Map each user id to {role name: whether single sign-on assigned it}."""
    roles: dict[str, dict[str, bool]] = {user_id: {} for user_id in user_ids}
    rows = UserRole.select(UserRole.user, Role.name, UserRole.from_sso).join(Role)
    for user_id, name, from_sso in sorted(tuples(rows.where(UserRole.user.in_(user_ids)))):
        roles[user_id][name] = from_sso
    return roles


def summarize_users(users: Sequence[User]) -> list[UserSummary]:
    ids = [user.id for user in users]
    roles = roles_by_user(ids)
    statuses = dict(tuples(User.select(User.id, _status()).where(User.id.in_(ids))))
    managed = managed_user_ids(ids)
    return [
        UserSummary(user, roles[user.id], statuses.get(user.id, "disabled"), user.id in managed)
        for user in users
    ]


def access_tenant(slug: str) -> Tenant:
    """Load any tenant. The caller must have checked that the actor is a host administrator."""
    return found(Tenant.get_or_none(slug=slug), "tenant")


def find_tenants(text: str | None = None) -> Any:
    return _search(Tenant.select(), text, Tenant.slug, Tenant.name)


def user_counts(tenants: Sequence[Tenant]) -> dict[str, int]:
    ids = [tenant.id for tenant in tenants]
    counts = User.select(User.tenant, fn.COUNT(User.id)).where(
        User.tenant.in_(ids), ~User.is_service
    )
    return dict.fromkeys(ids, 0) | dict(tuples(counts.group_by(User.tenant)))
