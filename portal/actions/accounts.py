"""Making tenants and users, and changing a user's roles and state."""

from collections.abc import Iterable

from portal.actions import audit
from portal.actions.passwords import hash_for
from portal.actions.waiting_calls import review_waiting
from portal.base.database import lock, transaction
from portal.base.errors import Conflict
from portal.models.people import Role, Tenant, User, UserRole
from portal.rules.shapes import Checker, matching, record

_SLUG = matching("[a-z0-9]+(-[a-z0-9]+)*", "lower-case letters and digits, with single hyphens")
_TENANT = Checker(record(slug=_SLUG | {"maxLength": 40}))
_USER = Checker(record(email=matching(r"[^@\s]+@[^@\s]+", "an email address") | {"maxLength": 254}))


def add_tenant(by: str, slug: str, name: str = "") -> Tenant:
    _TENANT.check({"slug": slug})
    with transaction():
        lock("tenants")
        if Tenant.select().where(Tenant.slug == slug).exists():
            raise Conflict(f"There is already a tenant {slug}.", "slug_taken")
        tenant = Tenant.create(slug=slug, name=name.strip() or slug)
        audit.record(tenant.id, by, "tenant.created", slug, tenant.id)
    return tenant


def add_user(
    by: str,
    tenant: Tenant,
    email: str,
    roles: Iterable[str] = (),
    admin: bool = False,
    *,
    password: str | None = None,
) -> User:
    email = email.strip().lower()
    _USER.check({"email": email})
    hashed = None if password is None else hash_for(email, password)
    with transaction():
        lock(f"people {tenant.id}")
        if User.select().where(User.tenant == tenant.id, User.email == email).exists():
            raise Conflict(f"{email} is already in this tenant.", "email_taken")
        user = User.create(tenant=tenant.id, email=email, is_admin=admin, password_hash=hashed)
        audit.record(tenant.id, by, "user.created", email, user.id)
        change_roles(by, user, add=roles)
    return user


def change_roles(by: str, user: User, add: Iterable[str] = (), remove: Iterable[str] = ()) -> None:
    """Creates roles that are missing."""
    add, remove = list(add), list(remove)
    with transaction():
        for name in add:
            Role.insert(tenant=user.tenant_id, name=name).on_conflict_ignore().execute()
            role = Role.get(tenant=user.tenant_id, name=name)
            UserRole.insert(
                tenant=user.tenant_id, user=user, role=role
            ).on_conflict_ignore().execute()
        named = Role.select(Role.id).where(Role.tenant == user.tenant_id, Role.name.in_(remove))
        UserRole.delete().where(UserRole.user == user, UserRole.role.in_(named)).execute()
        if add or remove:
            changed = {"added": add, "removed": remove}
            audit.record(
                user.tenant_id, by, "user.roles_changed", user.email, user.id, "ok", **changed
            )
            review_waiting(user.tenant_id)


def set_disabled(by: str, user: User, disabled: bool) -> None:
    with transaction():
        User.update(disabled=disabled).where(User.id == user.id).execute()
        action = "user.disabled" if disabled else "user.enabled"
        audit.record(user.tenant_id, by, action, user.email, user.id)
        review_waiting(user.tenant_id, user.id)
