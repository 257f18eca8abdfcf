"""Signing in with a password or a passkey, and signing out."""

import time
from contextlib import suppress
from typing import Any

from portal.access.actor import Actor, Principal, load_actor
from portal.access.sign_in.factors import PASSKEY, passkey_host
from portal.access.sign_in.policy import must_use_sso
from portal.actions import audit, rate_limits
from portal.actions.notifications.channels import unsubscribe
from portal.actions.people.authorization import audit_user
from portal.actions.sign_in import proofs
from portal.base.crypto import passwords
from portal.base.database import transaction
from portal.base.errors import Forbidden, NotFound, PortalError, RateLimited, Unauthenticated
from portal.logic.people.validation import MAX_EMAIL, normalize_email
from portal.logic.sign_in import passkeys
from portal.logic.sign_in.sso_refusals import SsoRequired
from portal.models.people import Tenant, User
from portal.models.sign_in import EndedSession, Factor

# Failed sign-ins allowed in one window. The lowest limit is per email and network together, so
# that a stranger on another network cannot easily lock someone out.
FAILURES_FOR_EMAIL_FROM_NETWORK = 10
FAILURES_FOR_EMAIL = 50
FAILURES_FROM_NETWORK = 300
_BY_PASSKEY = "sign in by passkey"


def password_limits(email: str, client_ip: str | None) -> rate_limits.Limits:
    """Return the rate limits for a password attempt.

    They are keyed on the typed email, whether or not it has an account, so that being rate limited
    does not reveal which accounts exist.
    """
    network = rate_limits.network_of(client_ip)
    return {
        f"password from {network} for {email}": FAILURES_FOR_EMAIL_FROM_NETWORK,
        f"password for {email}": FAILURES_FOR_EMAIL,
        f"password from {network}": FAILURES_FROM_NETWORK,
    }


def lift_lockout(user: User) -> None:
    """Let a new password sign in, although failures from before it have locked the address out."""
    rate_limits.mark(f"new password of {user.id}")


def _count_attempt(
    email: str, accounts: list[Actor], client_ip: str | None
) -> tuple[rate_limits.Limits, list[Actor]]:
    """Return the limits that the attempt was counted against, and the accounts that it may open.

    A new password gets limits of its own. The address's counters stay, because they also protect
    its accounts in other tenants, where whoever set this password has no authority.
    """
    limits = password_limits(email, client_ip)
    try:
        rate_limits.count_attempt(limits)
    except RateLimited:
        accounts = [
            account
            for account in accounts
            if rate_limits.is_marked_since_blocked(f"new password of {account.user.id}", limits)
        ]
        if not accounts:
            raise
        limits = {}
        for account in accounts:
            password_id = f"{account.user.id} {account.user.password_hash}"
            limits = {**limits, **password_limits(password_id, client_ip)}
        rate_limits.count_attempt(limits)
    return limits, accounts


def authenticate_password(email: str, password: str, client_ip: str | None) -> list[Actor]:
    """Return the active accounts, at most one per tenant, with this email and password.

    Raises if there are none.
    """
    email = normalize_email(email)[: MAX_EMAIL + 1]
    users = User.select(User, Tenant).join(Tenant).where(User.email == email).order_by(Tenant.name)
    accounts = [Actor(user.tenant, user) for user in users]
    limits, accounts = _count_attempt(email, accounts, client_ip)
    hashes = [account.user.password_hash for account in accounts if account.user.password_hash]
    matching_hashes = passwords.matching(password, hashes)
    matched = [account for account in accounts if account.user.password_hash in matching_hashes]
    active = [account for account in matched if account.is_active]
    if allowed := [account for account in active if not must_use_sso(account)]:
        rate_limits.refund_attempt(limits)
        return allowed
    with transaction():
        for account in matched or accounts:
            reason = "inactive" if matched else "wrong password"
            if matched and account.is_active:
                reason = "single sign-on required"
            record_failed_sign_in(account.tenant.id, account, "password", client_ip, reason)
    if active:
        raise SsoRequired(active[0].tenant.name, active[0].tenant.slug)
    if matched:
        raise inactive_error(matched[0])
    raise Unauthenticated("The email address or the password is wrong.", "wrong_password")


def passkey_options() -> str | None:
    """For signing in with a passkey alone, where the portal's address allows one."""
    if host := passkey_host():
        return passkeys.request_options(host, proofs.new_challenge("", _BY_PASSKEY), [])
    return None


def authenticate_passkey(sent: str, client_ip: str | None) -> Actor:
    """A passkey alone opens only an account that a password could open.

    Otherwise it would outlast a password that was ended, or a person's removal at their provider.
    """
    limits = {f"passkey from {rate_limits.network_of(client_ip)}": FAILURES_FROM_NETWORK}
    rate_limits.count_attempt(limits)
    answer = passkeys.read_answer(sent)
    proofs.use_challenge(answer.challenge, "", _BY_PASSKEY)
    key = Factor.get_or_none(kind=PASSKEY, identifier=answer.credential_id)
    if not (key and (actor := load_actor(key.user_id))):
        raise passkeys.refusal()
    try:
        proofs.use_passkey(actor.user, answer)
        if not actor.is_active:
            raise inactive_error(actor)
        if must_use_sso(actor):
            raise SsoRequired(actor.tenant.name, actor.tenant.slug)
        if not actor.user.password_hash:
            raise Forbidden("This account has no password, so a passkey cannot stand in for one.")
    except PortalError as error:
        record_failed_sign_in(actor.tenant.id, actor, PASSKEY, client_ip, error.message)
        raise
    rate_limits.refund_attempt(limits)
    return actor


def inactive_error(actor: Actor) -> Forbidden:
    if actor.tenant.suspended:
        return Forbidden(f"{actor.tenant.name} is suspended. Ask the host.", "tenant_suspended")
    return Forbidden("This account is disabled. Ask an administrator.", "user_disabled")


def record_failed_sign_in(
    tenant_id: str, by: Principal, method: str, client_ip: str | None, reason: str, **details: Any
) -> None:
    details |= {"method": method, "address": client_ip, "reason": reason}
    with transaction():
        audit.record(tenant_id, by, "user.signed_in", by.label, by.user_id, "denied", **details)


def record_sign_in(
    actor: Actor, method: str, client_ip: str | None, factor: str | None = None
) -> None:
    details = {"method": method, "address": client_ip, "factor": factor}
    with transaction():
        User.update(last_sign_in_at=time.time()).where(User.id == actor.user.id).execute()
        audit_user(actor, actor.user, "user.signed_in", "ok", **details)


def sign_out(actor: Actor, session_id: str, lifetime: float, device_id: str | None) -> None:
    """End the session, and remove the push device that its browser added."""
    ended = {"id": session_id, "tenant": actor.tenant.id, "expires_at": time.time() + lifetime}
    with transaction():
        EndedSession.insert(ended).on_conflict_ignore().execute()
        if device_id:
            with suppress(NotFound):
                unsubscribe(actor, device_id)
        audit_user(actor, actor.user, "user.signed_out")
