"""Browser sessions. The cookie holds a user id and an epoch; each request loads the rest."""

import time
from dataclasses import dataclass
from typing import Any

from flask import Flask, Request, after_this_request, current_app, request, session
from flask.sessions import SecureCookieSession, SecureCookieSessionInterface
from flask_login import LoginManager, UserMixin, current_user, login_user, logout_user
from itsdangerous import URLSafeTimedSerializer

from portal.access.actor import Actor, load_actor
from portal.access.sign_in.policy import allows_session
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


@dataclass
class SessionUser(UserMixin):  # type: ignore[misc]
    actor: Actor

    def get_id(self) -> str:
        return f"{self.actor.user.id}:{self.actor.user.session_epoch}"


def session_is_allowed(actor: Actor) -> bool:
    return allows_session(actor, session["began_at"], session["by_sso"])


def session_actor() -> Actor | None:
    return current_user.actor if current_user.is_authenticated else None


def _load_user(user_and_epoch: str) -> SessionUser | None:
    if "began_at" not in session or session_has_ended(session["id"]):
        return None
    actor = load_actor(user_and_epoch.partition(":")[0])
    user = SessionUser(actor) if actor and actor.is_active and session_is_allowed(actor) else None
    if user is None or user.get_id() != user_and_epoch:
        return None
    count_for_user(user.actor.tenant.id, user.actor.user_id)
    return user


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


def begin_session(actor: Actor, began_at: float, by_sso: bool) -> None:
    session.clear()
    if _cookie("next") in request.cookies:
        _set_cookie("next", "", 0)
    session.permanent = True
    session.update(id=new_id(), began_at=began_at, by_sso=by_sso)
    login_user(SessionUser(actor))


def renew_session(actor: Actor) -> None:
    """Keep this browser signed in after all the user's sessions ended. Its age carries over."""
    begin_session(actor, session["began_at"], session["by_sso"])


def sign_in_as(actor: Actor, method: str) -> None:
    sessions.record_sign_in(actor, method, request.remote_addr)
    begin_session(actor, time.time(), by_sso=False)


def sign_in_by_sso(actor: Actor) -> None:
    sessions.record_sign_in(actor, SINGLE_SIGN_ON.label, request.remote_addr)
    if current_user.get_id() == SessionUser(actor).get_id():
        # Another tab has signed them in. A new CSRF token would void the forms that it shows.
        session.update(began_at=time.time(), by_sso=True)
    else:
        begin_session(actor, time.time(), by_sso=True)


def _cookie(name: str) -> str:
    return f"{current_app.config['SESSION_COOKIE_NAME']}-{name}"


def remember_device(device_id: str) -> None:
    """Note this browser's push device for signing out, in a cookie that outlives the session."""
    _set_cookie("device", device_id, 400 * DAY)


def remember_destination(path: str) -> None:
    """Note where a sign-in leads, for a person who has to reset their password on the way."""
    if path != "/" and len(path) <= MAX_DESTINATION:
        _set_cookie("next", path, 3600)


def remembered_destination() -> str:
    return local_path(request.cookies.get(_cookie("next")))


def _set_cookie(name: str, value: str, seconds: int) -> None:
    @after_this_request
    def set_cookie(response: Any) -> Any:
        secure = current_app.config["SESSION_COOKIE_SECURE"]
        response.set_cookie(
            _cookie(name), value, seconds, secure=secure, httponly=True, samesite="Lax"
        )
        return response


def end_session(actor: Actor) -> None:
    """Sign out, and revoke the session so that a copy of its cookie stops working too."""
    lifetime = current_app.permanent_session_lifetime.total_seconds()
    sessions.sign_out(actor, session["id"], lifetime, request.cookies.get(_cookie("device")))
    logout_user()
    session.clear()
