"""Reading OAuth clients and grants, and authenticating their access tokens."""

import time
from typing import Any

from peewee import JOIN

from portal.access.actor import Actor, read_actor
from portal.access.sign_in.tokens import check_bearer, is_unexpired, token_digest
from portal.base.database import tuples
from portal.base.database.prepared import Prepared, Reader, param
from portal.base.errors import Unauthenticated, found
from portal.logic.assistants.grant_tokens import family_of
from portal.logic.assistants.redirects import is_allowed
from portal.models.assistants import (
    AllowedClient,
    Assistant,
    AssistantClient,
    AssistantGrant,
    AssistantToken,
    AuthorizationCode,
)
from portal.models.people import ApiToken, Tenant, User

_BY_ACCESS_TOKEN = Prepared(
    lambda: (
        Assistant.select(Assistant, User, Tenant)
        .join(AssistantToken, on=AssistantToken.grant == Assistant.id)
        .join_from(Assistant, User)
        .join(Tenant)
        .where(
            AssistantToken.id == param("digest"),
            ~AssistantToken.is_refresh,
            AssistantToken.expires_at > param("now"),
        )
    )
)
_read_assistant = Reader(Assistant)


def authenticate_grant(secret: str, named_user: str | None) -> tuple[Actor, Assistant]:
    """Return who an OAuth access token acts for. Only the MCP endpoint may call this."""
    rows = _BY_ACCESS_TOKEN.rows(digest=token_digest(secret), now=time.time())
    if not rows:
        raise Unauthenticated("This access token has expired, or was revoked.")
    assistant = _read_assistant(rows[0])
    actor = read_actor(rows[0][_read_assistant.width :])
    check_bearer(actor, named_user)
    return actor, assistant


def load_client(client_id: str) -> AssistantClient | None:
    return AssistantClient.get_or_none(
        AssistantClient.id == token_digest(client_id), AssistantClient.expires_at > time.time()
    )


def load_code(code: str, client: AssistantClient) -> AuthorizationCode | None:
    """The client's unexpired code, even if it has been exchanged."""
    return AuthorizationCode.get_or_none(
        AuthorizationCode.id == token_digest(code),
        AuthorizationCode.client == client.id,
        AuthorizationCode.expires_at > time.time(),
    )


def grant_of_refresh_token(secret: str) -> AssistantGrant | None:
    """The grant of a refresh token, even of one that has been rotated out."""
    return AssistantGrant.get_or_none(AssistantGrant.family == token_digest(family_of(secret)))


def grant_of_access_token(secret: str) -> AssistantGrant | None:
    query = AssistantGrant.select().join(AssistantToken)
    return query.where(AssistantToken.id == token_digest(secret)).get_or_none()


def allowed_clients(tenant_id: str) -> list[str]:
    query = AllowedClient.select(AllowedClient.entry).where(AllowedClient.tenant == tenant_id)
    return sorted(entry for (entry,) in tuples(query))


def accepts_client(tenant_id: str, client: AssistantClient, redirect_uri: str) -> bool:
    return is_allowed(allowed_clients(tenant_id), client.client_id, redirect_uri)


def grants_of_tenant(tenant_id: str, email_contains: str = "") -> Any:
    """A query for grants, each with its client, its assistant and that assistant's user."""
    query = (
        AssistantGrant.select(AssistantGrant, AssistantClient, Assistant, User)
        .join(AssistantClient)
        .join_from(AssistantGrant, Assistant)
        .join(User)
        .where(AssistantGrant.tenant == tenant_id)
    )
    return query.where(User.email.contains(email_contains.lower())) if email_contains else query


def access_tenant_grant(admin: Actor, grant_id: str) -> AssistantGrant:
    query = grants_of_tenant(admin.tenant.id).where(AssistantGrant.id == grant_id)
    grant: AssistantGrant = found(query.get_or_none(), "grant")
    return grant


def assistants_of(actor: Actor) -> Any:
    """A query for the user's assistants, newest first, each with its `grant` or unexpired token."""
    return (
        Assistant.select(Assistant, ApiToken, AssistantGrant)
        .left_outer_join(ApiToken)
        .join_from(Assistant, AssistantGrant, JOIN.LEFT_OUTER, attr="grant")
        .where(Assistant.user == actor.user.id, is_unexpired())
        .order_by(Assistant.id.desc())
    )


def access_own_assistant(actor: Actor, assistant_id: str) -> Assistant:
    query = assistants_of(actor).where(Assistant.id == assistant_id)
    assistant: Assistant = found(query.get_or_none(), "assistant")
    return assistant
