"""Authenticating API tokens, and listing them."""

import hashlib
import time
from typing import Any

from portal.access.actor import Actor, Directory, Scope, actor_by_email, read_actor
from portal.base.database.prepared import Prepared, Read, Reader, param
from portal.base.errors import Forbidden, Unauthenticated
from portal.logic.tools.selection import selection_of
from portal.models.people import ApiToken, Tenant, User

USER_HEADER = "X-Portal-User"
_WITH_OWNER = Prepared(
    lambda: (
        ApiToken.select(ApiToken, User, Tenant)
        .left_outer_join(User, on=ApiToken.user == User.id)
        .left_outer_join(Tenant, on=User.tenant == Tenant.id)
        .where(ApiToken.digest == param("digest"))
    )
)
_read_token = Reader(ApiToken)


def token_digest(secret: str) -> str:
    """Hash a random token for storage. With 256 random bits, it needs no salt or slow hash."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def token_with(secret: str) -> ApiToken | None:
    """The token, even if it has expired."""
    return ApiToken.get_or_none(ApiToken.digest == token_digest(secret))


def token_read(secret: str) -> Read:
    return _WITH_OWNER.read(digest=token_digest(secret))


def authenticate(secret: str, named_user: str | None) -> tuple[Actor, ApiToken]:
    """Return the actor for a bearer token. `named_user` is the X-Portal-User header, if any."""
    if not (rows := _WITH_OWNER.rows(digest=token_digest(secret))):
        raise Unauthenticated("This token is not valid. It may have been revoked.")
    token, owner = _read_token(rows[0]), rows[0][_read_token.width :]
    if token.expires_at is not None and token.expires_at <= time.time():
        raise Unauthenticated("This token has expired.")
    if token.user_id is None and token.scopes == Scope.SCIM:
        raise Forbidden("This is a directory's token, which is only for SCIM.", "missing_scope")
    actor = read_actor(owner) if token.user_id else _actor_for_application(token, named_user)
    check_bearer(actor, named_user)
    actor.token_id, actor.scopes = token.id, frozenset(token.scopes.split())
    actor.tools = token_tools(actor, ApiToken.selection.text(token))
    actor.scopes -= withheld_scopes(actor)
    return actor, token


def check_bearer(actor: Actor, named_user: str | None) -> None:
    """What holds for an API token and for an OAuth access token alike."""
    if not actor.is_active:
        raise Unauthenticated("This account is disabled, or its tenant is suspended.")
    if named_user and named_user.strip().lower() != actor.email:
        raise Forbidden(f"Only an application token may name someone else in {USER_HEADER}.")


def withheld_scopes(actor: Actor) -> set[Scope]:
    """Those that need a role which the user lacks, or which an application may not use."""
    withheld = set()
    if not actor.is_admin or actor.application:
        withheld |= {Scope.ADMIN, Scope.AUDIT_LOG, Scope.SCIM}
    if not actor.user.is_auditor or actor.application:
        withheld |= {Scope.AUDIT}
    return withheld


def token_tools(actor: Actor, stored: str | None) -> frozenset[str] | None:
    """`Actor.tools`, from a token's stored selection. A service account without one gets none."""
    return selection_of(stored or "[]") if actor.user.is_service else None


def scim_token(secret: str) -> ApiToken | None:
    """The token if it has the scope `scim`, whether or not it still works."""
    token = token_with(secret)
    return token if token and Scope.SCIM in token.scopes.split() else None


def scim_refusal(token: ApiToken) -> Forbidden | Unauthenticated | None:
    """A token with further scopes is a person's, and works only while they administer."""
    if token.expires_at is not None and token.expires_at <= time.time():
        return Unauthenticated("This token has expired.")
    if token.tenant.suspended:
        return Unauthenticated("This tenant is suspended.")
    if token.user and token.user.disabled:
        return Unauthenticated("This token's owner is disabled.")
    if token.user and not (token.user.is_admin or token.user.is_host_admin):
        return Forbidden("This token's owner is not an administrator.", "missing_scope")
    return None


def authenticate_directory(token: ApiToken) -> Directory:
    if refusal := scim_refusal(token):
        raise refusal
    return Directory(token.tenant, f"directory ({token.name})")


def is_directory_token() -> Any:
    return ApiToken.user.is_null() & (ApiToken.scopes == Scope.SCIM.value)


def directory_tokens_made_by(user: User) -> list[ApiToken]:
    made = (ApiToken.tenant == user.tenant_id) & (ApiToken.creator_id == user.id)
    return list(ApiToken.select().where(made, is_directory_token()))


def _actor_for_application(token: ApiToken, email: str | None) -> Actor:
    if not email:
        message = (
            f"An application token needs the user's email address in the {USER_HEADER} header."
        )
        raise Unauthenticated(message, "user_required")
    actor = actor_by_email(token.tenant_id, email)
    if actor is None or actor.user.disabled:
        raise Forbidden(f"{USER_HEADER} names no active user of this tenant.", "unknown_user")
    actor.application = token.name
    return actor


def tokens_of(tenant_id: str, user_id: str | None) -> list[ApiToken]:
    """List a user's tokens, newest first. If `user_id` is None, list the application tokens."""
    query = ApiToken.select().where(ApiToken.tenant == tenant_id, ApiToken.user == user_id)
    return list(query.where(~is_directory_token()).order_by(ApiToken.id.desc()))


def application_tokens_made_by(user: User) -> list[ApiToken]:
    """The valid application tokens that the user was shown, and so may have a copy of."""
    made = (ApiToken.tenant == user.tenant_id) & (ApiToken.creator_id == user.id)
    is_application = ApiToken.user.is_null() & ~is_directory_token()
    return list(ApiToken.select().where(made, is_application, is_unexpired()))


def tokens_of_former_admins(tenant_id: str) -> set[str]:
    """The ids of the tokens whose maker has been demoted, disabled or deleted."""
    admins = User.select(User.id).where(User.tenant == tenant_id, User.is_admin, ~User.disabled)
    # A maker who was deleted before ids were stored has left only an address.
    unknown = ApiToken.creator_id.is_null() & ApiToken.created_by.contains("@")
    made = ApiToken.select(ApiToken.id).where(ApiToken.tenant == tenant_id)
    return {token.id for token in made.where(ApiToken.creator_id.not_in(admins) | unknown)}


def is_unexpired() -> Any:
    return ApiToken.expires_at.is_null() | (ApiToken.expires_at > time.time())
