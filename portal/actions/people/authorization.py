"""The lock, permission checks and audit entry that changes to tenants and people go through."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from portal.access.actor import Actor, Directory, Principal, Trusted, load_actor
from portal.access.people.accounts import access_user, has_valid_link, never_signed_in
from portal.actions import audit
from portal.base.database import lock, transaction
from portal.base.errors import Conflict, Forbidden
from portal.models.people import Tenant, User


def lock_people(tenant_id: str | None) -> None:
    """Take the lock on a tenant's people or, for None, on everyone. Take the wider one first."""
    lock("people", shared=tenant_id is not None)
    if tenant_id is not None:
        lock(f"people {tenant_id}")


@contextmanager
def admin_transaction(by: Principal, tenant_id: str | None) -> Iterator[None]:
    """Open a transaction for an administrator's change.

    A `tenant_id` of None requires a host administrator. Permission is checked again under the lock,
    since it may have been revoked during the wait.
    """
    with transaction():
        # A host administrator's own permission is changed under their own tenant's lock.
        is_foreign = isinstance(by, Actor) and by.tenant.id != tenant_id
        lock_people(None if is_foreign else tenant_id)
        if not _administers(by, tenant_id):
            raise Forbidden("This is for host administrators.")
        yield


def already_authorized(by: Principal) -> Principal:
    """For the later steps of a change whose first step takes away its author's own permission."""
    return Trusted(by.label, by.user_id)


def _administers(by: Principal, tenant_id: str | None) -> bool:
    """The tenant or, for None, the host. Raises for a user who is no administrator at all."""
    if isinstance(by, Directory):
        return bool(by.tenant.id == tenant_id)
    if not isinstance(by, Actor):
        return True
    actor = load_actor(by.user.id)
    if not (actor and actor.is_active and actor.is_admin):
        raise Forbidden("This is for administrators.")
    return actor.is_host_admin or actor.tenant.id == tenant_id


def is_own_account(by: Principal, user: User) -> bool:
    return bool(by.user_id == user.id)


@contextmanager
def user_admin_transaction(by: Principal, user: User) -> Iterator[User]:
    """Like `admin_transaction`, for changing one user. Yields the reloaded user."""
    with admin_transaction(by, user.tenant_id):
        current = access_user(user.tenant_id, user.id, or_service=True)
        if current.is_host_admin and not _administers(by, None):
            raise Forbidden("Only a host administrator can change a host administrator's account.")
        yield current


def _administrators(tenant_id: str | None) -> Any:
    """The enabled administrators of the tenant, or for None of the host."""
    enabled = User.select().where(~User.disabled)
    if tenant_id is None:
        return enabled.join(Tenant).where(User.is_host_admin, ~Tenant.suspended)
    return enabled.where(User.tenant == tenant_id, User.is_admin | User.is_host_admin)


def _someone_can_sign_in(tenant_id: str | None) -> bool:
    # A host administrator cannot use single sign-on, so an earlier sign-in proves nothing.
    has_a_way = ~never_signed_in() if tenant_id else User.password_hash.is_null(False)
    return bool(_administrators(tenant_id).where(has_a_way | has_valid_link()).exists())


@contextmanager
def protect_last_admin(tenant_id: str | None = None, own_account: bool = False) -> Iterator[None]:
    """Reject a change that removes the last administrator of the host, or of this tenant.

    Someone who changes their `own_account` must also leave one who can sign in, since they cannot
    repair it afterwards. Use it while holding the lock on people.
    """
    if _administrators(None).where(User.tenant == tenant_id).exists():
        # Two tenants must not each remove one of the last two.
        lock("host administrators")
    scopes = [None] if tenant_id is None else [None, tenant_id]
    had_admin = [scope for scope in scopes if _administrators(scope).exists()]
    could_sign_in = [scope for scope in had_admin if own_account and _someone_can_sign_in(scope)]
    yield
    for scope in had_admin:
        kind = "administrator" if scope else "host administrator"
        if (successor := _administrators(scope).first()) is None:
            raise Conflict(
                f"That would leave no {kind}. Make someone else one first.", "last_administrator"
            )
        if scope in could_sign_in and not _someone_can_sign_in(scope):
            raise Conflict(
                f"That would leave no {kind} who can sign in, because an administrator's unused "
                f"links end with their role. Wait until {successor.email} has signed in.",
                "last_administrator",
            )


def audit_user(
    by: Principal, user: User, action: str, outcome: str = "ok", **details: object
) -> None:
    audit.record(user.tenant_id, by, action, user.email, user.id, outcome, None, **details)
