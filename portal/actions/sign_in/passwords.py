"""Setting and changing a password. Either ends every session of the account."""

from typing import Any

from portal.access.actor import Actor, Principal
from portal.access.sign_in.policy import require_passwords_allowed
from portal.access.sign_in.sessions_and_links import still_signed_in
from portal.actions import rate_limits
from portal.actions.assistants.grants import end_grants_of
from portal.actions.notifications.channels import delete_subscriptions_of
from portal.actions.people.authorization import audit_user
from portal.actions.sign_in.sessions import lift_lockout, password_limits
from portal.actions.sign_in.tokens import revoke_tokens_of
from portal.base.crypto import passwords
from portal.base.database import transaction, tuples
from portal.logic.json_schemas import invalid_field
from portal.logic.people.validation import check_password
from portal.models.assistants import Assistant
from portal.models.notifications import PushSubscription
from portal.models.people import User
from portal.models.sign_in import PasswordLink, SsoAttempt


def validate_and_hash(email: str, password: str, *organization: str) -> str:
    """Validate and hash a new password. Hashing is slow, so call this outside a transaction."""
    check_password(password, email, *organization)
    same_email_hashes = User.select(User.password_hash).where(User.email == email)
    return passwords.hash_password(
        password, (stored for (stored,) in tuples(same_email_hashes) if stored)
    )


def hash_for(user: User, password: str) -> str:
    return validate_and_hash(user.email, password, user.tenant.name, user.tenant.slug)


def store_password(
    by: Principal, user: User, password_hash: str | None, keep_tokens: bool = False
) -> None:
    """Whoever knew the old password could have made an API token, so those end too."""
    with transaction():
        if password_hash:
            require_passwords_allowed(user.id)
        User.update(password_hash=password_hash).where(User.id == user.id).execute()
        end_sessions(user)
        if not keep_tokens:
            revoke_tokens_of(by, user)
        end_link(user)
        if password_hash:
            lift_lockout(user)
        audit_user(by, user, "user.password_set" if password_hash else "user.password_removed")


def end_link(user: User) -> None:
    PasswordLink.delete().where(PasswordLink.user == user.id).execute()


def set_password(by: Principal, user: User, password: str) -> None:
    """Give a new account its first password."""
    store_password(by, user, hash_for(user, password), keep_tokens=True)


def check_own_password(actor: Actor, current: str, client_ip: str | None) -> None:
    """Guesses share sign-in's rate limit."""
    stored, limits = actor.user.password_hash, password_limits(actor.email, client_ip)
    rate_limits.count_attempt(limits)
    if not passwords.matching(current, [stored] if stored else []):
        raise invalid_field("current", "This is not your current password.")
    rate_limits.refund_attempt(limits)


def change_password(
    actor: Actor, current: str, password: str, client_ip: str | None, keep_tokens: bool
) -> None:
    user = actor.user
    require_passwords_allowed(user.id)
    check_password(password, user.email, actor.tenant.name, actor.tenant.slug)
    check_own_password(actor, current, client_ip)
    new_hash = hash_for(user, password)
    with transaction():
        lock_session(actor)
        store_password(actor, user, new_hash, keep_tokens)


def end_sessions(user: User) -> None:
    """End all the user's sessions, and the OAuth grants and push subscriptions that they made.

    Updates `user.session_epoch`, for starting a new session.
    """
    increment = User.update(session_epoch=User.session_epoch + 1).where(User.id == user.id)
    with transaction():
        for (epoch,) in tuples(increment.returning(User.session_epoch)):
            user.session_epoch = epoch
        _end_sign_ins([user.id])
        end_grants_of(user)
        delete_subscriptions_of(user.id)


def end_sessions_of_each(user_ids: Any) -> None:
    """`end_sessions` for a query of ids, with no statement for a user who has only sessions."""
    these = User.id.in_(user_ids)
    User.update(session_epoch=User.session_epoch + 1).where(these).execute()
    _end_sign_ins(user_ids)
    has_grant = User.id.in_(Assistant.select(Assistant.user).where(Assistant.token.is_null()))
    has_device = User.id.in_(PushSubscription.select(PushSubscription.user))
    for user in list(User.select().where(these, has_grant | has_device)):
        end_sessions(user)


def _end_sign_ins(user_ids: Any) -> None:
    """A single sign-on that is checked, but that its browser has not collected, is a session."""
    SsoAttempt.delete().where(SsoAttempt.user.in_(user_ids)).execute()


def sign_out_elsewhere(actor: Actor) -> None:
    with transaction():
        lock_session(actor)
        end_sessions(actor.user)
        audit_user(actor, actor.user, "user.sessions_ended")


def lock_session(actor: Actor) -> Actor:
    """Lock the user's row, and then check that they are `still_signed_in`.

    Otherwise the caller would go on to renew a session that has been ended.
    """
    User.update(session_epoch=User.session_epoch).where(User.id == actor.user_id).execute()
    return still_signed_in(actor)
