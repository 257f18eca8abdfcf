"""Setting and changing a password. Either ends every session of the account."""

from portal.access.actor import Actor
from portal.actions import audit, throttle
from portal.actions.sign_in import password_limits
from portal.base import passwords
from portal.base.database import transaction, tuples
from portal.base.errors import Conflict
from portal.models.people import User
from portal.models.sign_in import PasswordLink
from portal.rules.people import check_password
from portal.rules.shapes import invalid_field


def hash_for(email: str, password: str) -> str:
    """Slow on purpose: call it before the transaction that stores the hash."""
    check_password(password, email)
    others = User.select(User.password_hash).where(User.email == email)
    return passwords.hash_password(password, (each for (each,) in tuples(others) if each))


def store_password(by: str, user: User, password_hash: str | None) -> None:
    with transaction():
        User.update(password_hash=password_hash).where(User.id == user.id).execute()
        end_sessions(user)
        PasswordLink.delete().where(PasswordLink.user == user.id).execute()
        action = "user.password_set" if password_hash else "user.password_removed"
        audit.record(user.tenant_id, by, action, user.email, user.id)


def set_password(by: str, user: User, password: str) -> None:
    store_password(by, user, hash_for(user.email, password))


def change_password(actor: Actor, current: str, password: str, source: str | None) -> None:
    """Someone who finds a browser left open can guess no faster here than at sign-in."""
    user, limits = actor.user, password_limits(actor.email, source)
    check_password(password, user.email)
    throttle.spend(limits)
    if not passwords.matching(current, [user.password_hash] if user.password_hash else []):
        raise invalid_field("current", "This is not your current password.")
    throttle.refund(limits)
    new_hash = hash_for(user.email, password)
    unchanged = (User.id == user.id) & (User.session_epoch == user.session_epoch)
    with transaction():
        if not User.update(password_hash=new_hash).where(unchanged).execute():
            raise Conflict("This account was changed meanwhile. Sign in again.")
        store_password(actor.label, user, new_hash)


def end_sessions(user: User) -> None:
    """Also updates `user`, from which the caller may begin the one session that goes on."""
    raised = User.update(session_epoch=User.session_epoch + 1).where(User.id == user.id)
    with transaction():
        for (epoch,) in tuples(raised.returning(User.session_epoch)):
            user.session_epoch = epoch
