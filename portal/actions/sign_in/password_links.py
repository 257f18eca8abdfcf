"""One-time links that let someone choose a password: invitations and resets."""

import csv
import io
import secrets
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from portal.access.actor import Actor, Principal
from portal.access.people.accounts import has_valid_link, never_signed_in
from portal.access.sign_in.policy import require_passwords_allowed, sso_required_error
from portal.access.sign_in.sessions_and_links import owner_of_link
from portal.access.sign_in.tokens import token_digest
from portal.actions import audit
from portal.actions.batches import batches
from portal.actions.people.authorization import (
    admin_transaction,
    audit_user,
    lock_people,
    user_admin_transaction,
)
from portal.actions.sign_in.passwords import hash_for, store_password
from portal.base.database import transaction, tuples
from portal.base.errors import Conflict, NotFound
from portal.base.ids import rfc3339
from portal.base.settings import DAY, settings
from portal.logic.audit.export import escape_formula
from portal.models.people import Tenant, User
from portal.models.sign_in import PasswordLink

INVITATION_LIFETIME = 7 * DAY
RESET_LIFETIME = DAY
SELF_SERVICE_LIFETIME = 3600


@dataclass(frozen=True)
class IssuedLink:
    user: User
    url: str = field(repr=False)
    expires_at: float
    is_reset: bool

    @property
    def email(self) -> str:
        return self.user.email


def issue_link(by: Principal, user: User) -> IssuedLink:
    """Issue a link, replacing any earlier one. The current password works until it is used."""
    with user_admin_transaction(by, user) as user:
        return _issue_one(by, user)


def _issue_one(by: Principal, user: User) -> IssuedLink:
    if user.disabled:
        raise Conflict(f"{user.email} is disabled. Enable the account first.", "user_disabled")
    require_passwords_allowed(user.id)
    return _issue(by, [user])[0]


def end_password(by: Principal, user: User) -> IssuedLink:
    """A reset for a password that may be known to others: it, sessions and tokens end."""
    if by.user_id == user.id:
        raise Conflict("Change your own password on the Account page.", "own_account")
    with user_admin_transaction(by, user) as user:
        store_password(by, user, None)
        # `user` still has the old hash, and so gets a reset's short lifetime.
        return _issue_one(by, user)


def issue_self_service_link(user: User) -> IssuedLink:
    """For "Forgot your password?". Call it in a transaction, after `lock_people`."""
    return _issue(audit.SYSTEM, [user], SELF_SERVICE_LIFETIME)[0]


def _secret_in(url: str) -> str:
    return url.rpartition("token=")[2]


def is_usable(url: str) -> bool:
    try:
        owner_of_link(_secret_in(url))
    except NotFound:
        return False
    return True


def record_mailing(url: str, delivered: bool) -> None:
    this_link = PasswordLink.id == token_digest(_secret_in(url))
    with transaction():
        PasswordLink.update(undelivered=not delivered).where(this_link).execute()


def invite_everyone(
    by: Principal,
    tenant_id: str,
    replace: bool = False,
    on_issue: Callable[[IssuedLink], None] = lambda link: None,
) -> list[IssuedLink]:
    """Issue a link for each user who has no password and has never signed in.

    Users who have a valid link are skipped, unless `replace` is true. `on_issue` runs in the
    transaction that issues a link.
    """
    _require_passwords_in(tenant_id)
    eligible = never_signed_in() & ~User.disabled & ~User.is_host_admin & ~User.is_service
    invitees = User.select(User.id).where(User.tenant == tenant_id, eligible).order_by(User.email)
    if not replace:
        invitees = invitees.where(~has_valid_link())
    links = []
    for ids in batches(user_id for (user_id,) in tuples(invitees)):
        with admin_transaction(by, tenant_id):
            _require_passwords_in(tenant_id)
            still_eligible = User.select().where(User.id.in_(ids), eligible).order_by(User.email)
            for link in _issue(by, list(still_eligible)):
                on_issue(link)
                links.append(link)
    return links


def _require_passwords_in(tenant_id: str) -> None:
    if (tenant := Tenant.get_by_id(tenant_id)).sso_required:
        raise sso_required_error(tenant)


def _issue(
    by: Principal, users: list[User], reset_lifetime: float = RESET_LIFETIME
) -> list[IssuedLink]:
    rows, links = [], []
    for user in users:
        # Someone whose password was ended has none, but is not new.
        secret, is_reset = (
            secrets.token_urlsafe(32),
            bool(user.password_hash or user.last_sign_in_at),
        )
        expires_at = time.time() + (reset_lifetime if is_reset else INVITATION_LIFETIME)
        url = f"{settings().base_url}/set-password?token={secret}"
        links.append(IssuedLink(user, url, expires_at, is_reset))
        columns = {"tenant": user.tenant_id, "user": user.id, "issuer": by.user_id}
        rows.append({"id": token_digest(secret), "expires_at": expires_at, **columns})
        audit_user(by, user, "user.reset_link_issued" if is_reset else "user.invited")
    PasswordLink.delete().where(PasswordLink.user.in_([user.id for user in users])).execute()
    PasswordLink.insert_many(rows).execute()
    return links


def revoke_links_issued_by(user: User) -> None:
    """Revoke the links of an administrator who loses that role, since they may have kept a copy."""
    PasswordLink.delete().where(PasswordLink.issuer == user.id).execute()


def revoke_cross_tenant_links(tenant_id: str) -> None:
    """Revoke the links that this tenant's host administrators issued for other tenants' users.

    Suspending the tenant takes away those administrators' permissions.
    """
    issued_by_tenant = PasswordLink.issuer.in_(User.select(User.id).where(User.tenant == tenant_id))
    PasswordLink.delete().where(issued_by_tenant, PasswordLink.tenant != tenant_id).execute()


def redeem_link(secret: str, password: str, keep_tokens: bool = False) -> Actor:
    """Set the password of the link's account. Accounts in other tenants are not affected."""
    user = owner_of_link(secret).user
    password_hash = hash_for(user, password)
    with transaction():
        lock_people(user.tenant_id)
        actor = owner_of_link(secret)
        store_password(actor, actor.user, password_hash, keep_tokens)
    return actor


def as_csv(links: list[IssuedLink]) -> str:
    """Format the links as CSV, for a mail merge."""
    output = io.StringIO()
    rows = ((escape_formula(link.email), link.url, rfc3339(link.expires_at)) for link in links)
    csv.writer(output).writerows([("Email", "Link", "Expires"), *rows])
    return output.getvalue()
