"""Browser sessions. The cookie names a user and an epoch; everything else is read afresh."""

from dataclasses import dataclass

from flask import Flask, Request, session
from flask.sessions import SecureCookieSession, SecureCookieSessionInterface
from flask_login import LoginManager, UserMixin, login_user, logout_user
from itsdangerous import URLSafeTimedSerializer

from portal.access.actor import Actor, load_actor
from portal.base import keys

API_PREFIX = "/api/v1"


@dataclass
class SessionUser(UserMixin):  # type: ignore[misc]
    actor: Actor

    def get_id(self) -> str:
        return f"{self.actor.user.id}:{self.actor.user.session_epoch}"


def _load(session_id: str) -> SessionUser | None:
    actor = load_actor(session_id.partition(":")[0])
    user = SessionUser(actor) if actor and actor.is_active else None
    return user if user and user.get_id() == session_id else None


class _Sessions(SecureCookieSessionInterface):
    def get_signing_serializer(self, app: Flask) -> URLSafeTimedSerializer:
        """From the key ring as it is now, so that a new key signs no one out."""
        newest_last = keys.signing_keys("session")[::-1]
        return URLSafeTimedSerializer(newest_last, salt=self.salt, serializer=self.serializer)

    def open_session(self, app: Flask, request: Request) -> SecureCookieSession | None:
        # The API never reads a cookie, which is also why it needs no CSRF token.
        return None if request.path.startswith(API_PREFIX) else super().open_session(app, request)


def install(app: Flask) -> None:
    app.session_interface = _Sessions()
    manager = LoginManager(app, add_context_processor=False)
    manager.session_protection = None
    manager.user_loader(_load)


def begin_session(actor: Actor) -> None:
    session.clear()
    session.permanent = True
    login_user(SessionUser(actor))


def end_session() -> None:
    logout_user()
    session.clear()
