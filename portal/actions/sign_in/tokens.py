"""API tokens: shown once, stored hashed, revocable."""

import secrets
import time
from collections.abc import Iterable

from portal.access.actor import APPLICATION_SCOPES, Actor, Principal, Scope
from portal.access.sign_in.sessions_and_links import still_signed_in
from portal.access.sign_in.tokens import application_tokens_made_by, token_digest, tokens_of
from portal.actions import audit
from portal.actions.assistants.grants import lock_grants
from portal.base.database import transaction
from portal.base.errors import found
from portal.logic.calls.states import WAITING
from portal.logic.json_schemas import (
    Checker,
    choice,
    invalid_field,
    list_of,
    nullable,
    record,
    text,
)
from portal.logic.sign_in.lifetimes import capped
from portal.models.assistants import Assistant
from portal.models.calls import Call
from portal.models.people import ApiToken, Tenant, User

# `last_used_at` is updated at most this often, so a busy token does not cost a write per request.
LAST_USED_INTERVAL_SECONDS = 60
TOKEN_REQUEST = record(
    ["name"],
    name=text(120, 1),
    scopes=list_of(choice(Scope), len(Scope)),
    expiresIn=nullable({"type": "integer", "minimum": 1, "maximum": 10**9}),
)
_REQUEST = Checker(TOKEN_REQUEST)


def create_token(
    by: Principal,
    tenant_id: str,
    user: User | None,
    name: str,
    scopes: Iterable[str] = (Scope.CHAT,),
    expires_in: int | None = None,
    **columns: object,
) -> tuple[str, ApiToken]:
    """Create a token, and return its secret and row. With no user, it is an application token.

    The tenant's cap shortens `expires_in`. An administrator's token for `scim` alone becomes the
    directory's: it has no cap and outlives them, since people keep their access when it stops.
    """
    name, chosen = name.strip(), sorted({str(scope) for scope in scopes})
    _REQUEST.check({"name": name, "scopes": chosen, "expiresIn": expires_in})
    if not chosen:
        raise invalid_field("scopes", "Choose at least one scope.")
    if user is None and (refused := set(chosen).difference(APPLICATION_SCOPES)):
        raise invalid_field("scopes", f"An application token cannot have the {min(refused)} scope.")
    creator_id, is_directory = by.user_id, False
    if user and chosen == [Scope.SCIM] and (user.is_admin or user.is_host_admin):
        creator_id, is_directory, user = user.id, True, None
    secret = f"mcpp_{secrets.token_urlsafe(32)}"
    with transaction():
        lock_grants(tenant_id)
        if isinstance(by, Actor):
            # A request that was under way when its author's access ended must leave them no token.
            still_signed_in(by)
        cap = None if is_directory else Tenant.get_by_id(tenant_id).token_days
        now, expires_in = time.time(), capped(expires_in, cap)
        token = ApiToken.create(
            tenant=tenant_id,
            user=user,
            name=name,
            digest=token_digest(secret),
            hint=secret[-4:],
            scopes=" ".join(chosen),
            created_by=by.label,
            creator_id=creator_id,
            created_at=now,
            expires_at=now + expires_in if expires_in else None,
            **columns,
        )
        owner = user.email if user else None
        audit.record(tenant_id, by, "token.created", name, token.id, owner=owner, scopes=chosen)
    return secret, token


def revoke_token(by: Principal, tenant_id: str, user_id: str | None, token_id: str) -> None:
    with transaction():
        token = found(ApiToken.get_or_none(id=token_id, tenant=tenant_id, user=user_id), "token")
        token.delete_instance()
        _adopt_unrecorded_calls(token)
        details = {"owner": token.user and token.user.email, "scopes": token.scopes.split()}
        audit.record(tenant_id, by, "token.revoked", token.name, token.id, "ok", user_id, **details)


def _adopt_unrecorded_calls(token: ApiToken) -> None:
    """A waiting call whose token is not known ends with any token that could have submitted it."""
    if Scope.CHAT not in token.scopes.split():
        return
    submitter = Call.application == token.name
    if token.user_id:
        submitter = (Call.user_id == token.user_id) & Call.application.is_null()
    Call.update(token_id=token.id).where(
        Call.status.in_(sorted(WAITING)),
        Call.tenant_id == token.tenant_id,
        Call.token_id == "",
        Call.created_at >= token.created_at,
        submitter,
    ).execute()


def revoke_tokens_of(by: Principal, user: User) -> int:
    """Revoke all the user's API tokens, and return how many."""
    with transaction():
        lock_grants(user.tenant_id)
        tokens = tokens_of(user.tenant_id, user.id)
        for token in tokens:
            revoke_token(by, user.tenant_id, user.id, token.id)
    return len(tokens)


def revoke_application_tokens_of(by: Principal, maker: User) -> None:
    with transaction():
        for token in application_tokens_made_by(maker):
            revoke_token(by, maker.tenant_id, None, token.id)


def record_token_use(holder: ApiToken | Assistant) -> None:
    """An assistant has a time of its own, since it may have many tokens, or share one."""
    now, table = time.time(), type(holder)
    if now - (holder.last_used_at or 0) > LAST_USED_INTERVAL_SECONDS:
        with transaction():
            table.update(last_used_at=now).where(table.id == holder.id).execute()
