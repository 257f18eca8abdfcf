"""Browser sessions. The cookie holds a user id and an epoch; each request loads the rest."""

import time
from dataclasses import dataclass
from typing import Any, NamedTuple
from urllib.parse import urlencode

from flask import Flask, Request, after_this_request, current_app, request, session
from flask.sessions import SecureCookieSession, SecureCookieSessionInterface
from flask_login import LoginManager, UserMixin, current_user, login_user, logout_user
from itsdangerous import URLSafeTimedSerializer

from portal.access.actor import Actor, load_actor
from portal.access.sign_in.factors import has_factor
from portal.access.sign_in.policy import allows_session, must_use_sso, requires_factor
from portal.access.sign_in.sessions_and_links import session_has_ended
from portal.actions.sign_in import sessions
from portal.actions.sign_in.sso_accounts import SINGLE_SIGN_ON
from portal.base.crypto import keys
from portal.base.ids import new_id
from portal.base.settings import DAY
from portal.logic.sign_in.redirects import local_path
from portal.web.middleware.request_shares import count_for_user

API_PREFIX = "/api/v1"
MCP_PATH = "/mcp"
SCIM_PREFIX = "/scim/v2"
# Browsers drop a cookie of more than 4 KB.
MAX_DESTINATION = 3800
SECOND_STEP = "/sign-in/factor"
# Long enough to install an authenticator app.
PENDING_SECONDS = 15 * 60


@dataclass
class SessionUser(UserMixin):  # type: ignore[misc]
    actor: Actor

    def get_id(self) -> str:
        return f"{self.actor.user.id}:{self.actor.user.session_epoch}"


class PendingSignIn(NamedTuple):
    """One that has passed `method`, such as a password, and waits for a second factor."""

    actor: Actor
    method: str


def _by_factor() -> bool:
    return bool(session.get("by_factor"))


def session_is_allowed(actor: Actor) -> bool:
    return allows_session(actor, session["began_at"], session["by_sso"], _by_factor())


def session_actor() -> Actor | None:
    return current_user.actor if current_user.is_authenticated else None


def _current_actor(user_and_epoch: str) -> Actor | None:
    """None if the account is not active, or its sessions have been ended since."""
    actor = load_actor(user_and_epoch.partition(":")[0])
    is_current = actor and actor.is_active and SessionUser(actor).get_id() == user_and_epoch
    return actor if is_current else None


def _load_user(user_and_epoch: str) -> SessionUser | None:
    if "began_at" not in session or session_has_ended(session["id"]):
        return None
    actor = _current_actor(user_and_epoch)
    if actor is None or not session_is_allowed(actor):
        return None
    count_for_user(actor.tenant.id, actor.user_id)
    return SessionUser(actor)


class _SessionInterface(SecureCookieSessionInterface):
    def get_signing_serializer(self, app: Flask) -> URLSafeTimedSerializer:
        """Accept every key in the key ring, so that rotating keys signs no one out."""
        newest_last = keys.signing_keys("session")[::-1]
        return URLSafeTimedSerializer(newest_last, salt=self.salt, serializer=self.serializer)

    def open_session(self, app: Flask, request: Request) -> SecureCookieSession | None:
        # The API, SCIM and the MCP endpoint never read a cookie, so they need no CSRF token.
        if (
            request.path.startswith((API_PREFIX, SCIM_PREFIX))
            or request.path.rstrip("/") == MCP_PATH
        ):
            return None
        return super().open_session(app, request)


def install(app: Flask) -> None:
    app.session_interface = _SessionInterface()
    manager = LoginManager(app, add_context_processor=False)
    manager.session_protection = None
    manager.user_loader(_load_user)


def sign_in_as(actor: Actor, method: str, destination: str, factor: str | None = None) -> str:
    """Every way into a session ends here. Returns where the browser goes next.

    `factor` is the kind that was proved. If one is still needed, no session begins. With single
    sign-on, the provider decides about second factors.
    """
    by_sso = method == SINGLE_SIGN_ON.label
    if not (by_sso or factor) and (requires_factor(actor) or has_factor(actor.user)):
        logout_user()
        session.clear()
        until = time.time() + PENDING_SECONDS
        session["pending"] = {"user": SessionUser(actor).get_id(), "method": method, "until": until}
        return f"{SECOND_STEP}?{urlencode({'next': destination})}"
    sessions.record_sign_in(actor, method, request.remote_addr, factor)
    if by_sso and current_user.get_id() == SessionUser(actor).get_id():
        # Another tab has signed them in. A new CSRF token would void the forms that it shows.
        session.update(began_at=time.time(), by_sso=True)
    else:
        _begin_session(actor, time.time(), by_sso, bool(factor))
    return destination


def pending_sign_in() -> PendingSignIn | None:
    pending = session.get("pending")
    actor = _current_actor(pending["user"]) if pending and pending["until"] > time.time() else None
    if pending and actor and not must_use_sso(actor):
        return PendingSignIn(actor, pending["method"])
    return None


def _begin_session(actor: Actor, began_at: float, by_sso: bool, by_factor: bool) -> None:
    session.clear()
    if "next" in own_cookies():
        set_cookie("next", "", 0)
    session.permanent = True
    session.update(id=new_id(), began_at=began_at, by_sso=by_sso, by_factor=by_factor)
    login_user(SessionUser(actor))


def renew_session(actor: Actor) -> None:
    """Keep this browser signed in after all the user's sessions ended. Its age carries over."""
    _begin_session(actor, session["began_at"], session["by_sso"], _by_factor())


def keep_session(actor: Actor) -> None:
    """Like `renew_session`, after a change of factors. The forms in other tabs stay valid."""
    session["by_factor"] = has_factor(actor.user)
    login_user(SessionUser(actor))


def _cookie_prefix() -> str:
    return f"{current_app.config['SESSION_COOKIE_NAME']}-"


def own_cookies() -> dict[str, str]:
    """Those from `set_cookie` that the browser sent, oldest first."""
    prefix, sent = _cookie_prefix(), request.cookies.items()
    return {name.removeprefix(prefix): value for name, value in sent if name.startswith(prefix)}


def remember_device(device_id: str) -> None:
    """Note this browser's push device for signing out, in a cookie that outlives the session."""
    set_cookie("device", device_id, 400 * DAY)


def remember_destination(path: str) -> None:
    """Note where a sign-in leads, for a person who has to reset their password on the way."""
    if path != "/" and len(path) <= MAX_DESTINATION:
        set_cookie("next", path, 3600)


def remembered_destination() -> str:
    return local_path(own_cookies().get("next"))


def set_cookie(name: str, value: str, seconds: int) -> None:
    @after_this_request
    def add_to(response: Any) -> Any:
        secure = current_app.config["SESSION_COOKIE_SECURE"]
        response.set_cookie(
            _cookie_prefix() + name, value, seconds, secure=secure, httponly=True, samesite="Lax"
        )
        return response


def end_session(actor: Actor) -> None:
    """Sign out, and revoke the session so that a copy of its cookie stops working too."""
    lifetime = current_app.permanent_session_lifetime.total_seconds()
    sessions.sign_out(actor, session["id"], lifetime, own_cookies().get("device"))
    logout_user()
    session.clear()
