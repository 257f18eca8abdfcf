"""Every route declares who may use it. One that declares nothing is refused."""

from collections.abc import Callable
from enum import Enum
from typing import Any, TypeVar

from flask import current_app, request

from portal.access.actor import Actor, Scope
from portal.access.sign_in.tokens import USER_HEADER, authenticate
from portal.actions.sign_in.tokens import record_token_use
from portal.base.errors import Forbidden, Unauthenticated
from portal.web.middleware.request_shares import count_for_user

View = TypeVar("View", bound=Callable[..., Any])
_USER_KEY = f"HTTP_{USER_HEADER.upper().replace('-', '_')}"
_HOLDERS = {
    Scope.ADMIN: "an administrator",
    Scope.AUDIT: "an auditor",
}


class Permission(Enum):
    """For routes that use the browser session. API routes declare scopes instead."""

    PUBLIC = "anyone"
    USER = "a signed-in user"
    ADMIN = "an administrator of the tenant"
    HOST_ADMIN = "a host administrator"
    AUDITOR = "an auditor of the tenant"


def require_declaration() -> None:
    endpoint = request.endpoint
    view = current_app.view_functions.get(endpoint or "")
    if view and endpoint != "static" and not hasattr(view, "permission"):
        raise Forbidden("This route declares no permission.")


def check_permission(actor: Actor | None, needed: Permission) -> Actor:
    if actor is None:
        raise Unauthenticated("Sign in to continue.")
    if needed is Permission.ADMIN and not actor.is_admin:
        raise Forbidden("This is for administrators.")
    if needed is Permission.HOST_ADMIN and not actor.is_host_admin:
        raise Forbidden("This is for host administrators.")
    if needed is Permission.AUDITOR and not actor.user.is_auditor:
        raise Forbidden("This is for auditors.")
    return actor


def bearer_credentials() -> tuple[str, str]:
    """The request's token, and the address in its X-Portal-User header, which may be blank."""
    environ = request.environ
    scheme, _, secret = environ.get("HTTP_AUTHORIZATION", "").partition(" ")
    if scheme.lower() != "bearer" or not secret.strip():
        raise Unauthenticated("Send an API token as `Authorization: Bearer <token>`.")
    # WSGI hands a header's bytes over as Latin-1.
    user_email = environ.get(_USER_KEY, "").encode("latin-1").decode(errors="replace")
    return secret.strip(), user_email


def token_actor(scopes: tuple[Scope, ...]) -> Actor:
    """The person that the request's token acts for, if the token has any of `scopes`."""
    actor, token = authenticate(*bearer_credentials())
    count_for_user(actor.tenant.id, actor.user_id)
    if actor.scopes.isdisjoint(scopes):
        suffix = f" and belong to {_HOLDERS[scopes[0]]}" if scopes[0] in _HOLDERS else ""
        raise Forbidden(
            f"The token must have the {' or '.join(scopes)} scope{suffix}.", "missing_scope"
        )
    record_token_use(token)
    return actor
