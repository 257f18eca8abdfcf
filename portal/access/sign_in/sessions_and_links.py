"""Whether a session or a one-time link still holds, and what the sign-in page offers."""

import time

from portal.access.actor import Actor, load_actor
from portal.access.sign_in.policy import must_use_sso
from portal.access.sign_in.tokens import token_digest
from portal.base.database import tuples
from portal.base.database.prepared import Prepared, param
from portal.base.errors import NotFound, Unauthenticated
from portal.models.people import User
from portal.models.sign_in import EndedSession, PasswordLink, SetupLink, SsoProvider

_ENDED = Prepared(
    lambda: EndedSession.select(EndedSession.id).where(EndedSession.id == param("id"))
)


def session_has_ended(session_id: str) -> bool:
    return bool(_ENDED.rows(id=session_id))


def still_signed_in(actor: Actor) -> Actor:
    """Return the actor as they are now. Raise if their sessions were ended during this request."""
    current = load_actor(actor.user_id)
    if current is None or current.user.session_epoch != actor.user.session_epoch:
        raise Unauthenticated("This session has ended. Sign in again.")
    return current


def has_administrator() -> bool:
    return bool(User.select().where(User.is_admin | User.is_host_admin).exists())


def offers_sso() -> bool:
    """Whether any tenant has single sign-on enabled."""
    return bool(SsoProvider.select().where(SsoProvider.enabled).exists())


def check_setup_link(secret: str) -> None:
    if has_administrator():
        raise NotFound("This portal is already set up. Sign in instead.", "already_set_up")
    if not SetupLink.get_or_none(
        SetupLink.id == token_digest(secret), SetupLink.expires_at > time.time()
    ):
        message = "This link has expired or was replaced. `mcp-portal setup-link` prints a new one."
        raise NotFound(message, "invalid_link")


def owner_of_link(secret: str) -> Actor:
    """Return the user whose password the link sets. Raise NotFound if it is not valid."""
    link = PasswordLink.get_or_none(
        PasswordLink.id == token_digest(secret), PasswordLink.expires_at > time.time()
    )
    actor = load_actor(link.user_id) if link else None
    if actor is None:
        message = "This link has expired or was already used. Ask an administrator for a new one."
    elif actor.tenant.suspended:
        message = f"{actor.tenant.name} is suspended, so nobody can choose a password there now."
    elif not actor.is_active:
        message = "This account is disabled. Ask an administrator to enable it."
    elif must_use_sso(actor):
        message = f"{actor.tenant.name} requires single sign-on, so you need no password."
    else:
        return actor
    raise NotFound(message, "invalid_link")


def unused_links_issued_by(admin: User) -> list[str]:
    """The addresses of the others whose valid links end if `admin` loses that role."""
    links = PasswordLink.select(User.email).join(User, on=PasswordLink.user == User.id)
    unused = (PasswordLink.issuer == admin.id) & (PasswordLink.expires_at > time.time())
    return sorted(email for (email,) in tuples(links.where(unused, User.id != admin.id)))
