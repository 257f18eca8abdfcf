"""Issuing authorization codes, exchanging them for grants, and rotating a grant's tokens.

An exchange that is refused returns None and does not raise, because the refusal may have revoked a
grant, and that must be committed.
"""

import math
import time
from typing import Any

from portal.access.actor import Actor, load_actor
from portal.access.assistants.grants import accepts_client
from portal.access.sign_in.tokens import token_digest
from portal.actions import audit
from portal.actions.assistants.grants import (
    audit_assistant,
    lock_grants,
    revoke_grant,
    stored_selection,
)
from portal.actions.assistants.oauth_clients import keep_client
from portal.actions.tools.selections import connection_ids
from portal.base.crypto import keys
from portal.base.database import transaction, tuples
from portal.base.jsontext import JsonObject
from portal.logic.assistants import grant_tokens as tokens
from portal.logic.assistants.redirects import destination
from portal.logic.sign_in.lifetimes import DAY
from portal.models.assistants import (
    Assistant,
    AssistantGrant,
    AssistantToken,
    AuthorizationCode,
)
from portal.models.people import Tenant

# The most that one grant keeps of each kind, however fast its client refreshes.
MAX_TOKENS = 20


def save_code(actor: Actor, code: str, challenge: str, ticked: list[str], **columns: Any) -> None:
    """`columns` name the client and its redirect URI."""
    selection = stored_selection(ticked)
    with transaction():
        lock_grants(actor.tenant.id)
        # If the form is sent twice, the browser follows the second answer, so that code stands.
        AuthorizationCode.delete().where(
            AuthorizationCode.user == actor.user.id,
            AuthorizationCode.code_challenge == challenge,
            AuthorizationCode.assistant_id.is_null(),
        ).execute()
        AuthorizationCode.create(
            id=token_digest(code),
            tenant=actor.tenant.id,
            user=actor.user.id,
            session_epoch=actor.user.session_epoch,
            code_challenge=challenge,
            selection=selection,
            connection_ids=connection_ids(actor.tenant.id, actor.user.id, selection, {}),
            expires_at=time.time() + tokens.CODE_SECONDS,
            **columns,
        )


def exchange_code(verified: AuthorizationCode, with_refresh_token: bool) -> JsonObject | None:
    """Make the grant for a code whose client and PKCE verifier have been checked."""
    with transaction():
        lock_grants(verified.tenant_id)
        if (code := AuthorizationCode.get_or_none(AuthorizationCode.id == verified.id)) is None:
            return None
        if code.assistant_id:
            revoke_grant(audit.SYSTEM, code.assistant_id, "its authorization code was used twice")
            return None
        actor = load_actor(code.user_id)
        if actor is None or not actor.is_active or actor.user.session_epoch != code.session_epoch:
            return None
        if not accepts_client(code.tenant_id, code.client, code.redirect_uri):
            return None
        family = tokens.new_family()
        grant = _create_grant(actor, code, family)
        return _issue(grant, family, code.id, with_refresh_token)


def _create_grant(actor: Actor, code: AuthorizationCode, family: str) -> AssistantGrant:
    assistant = Assistant.create(
        tenant=code.tenant_id,
        user=code.user_id,
        name=code.client.metadata["client_name"],
        selection=code.selection,
        connection_ids=code.connection_ids,
    )
    code.assistant_id = assistant.id
    code.save()
    audit_assistant(
        actor,
        assistant,
        "assistant.connected",
        clientId=code.client.client_id,
        redirectsTo=destination(code.redirect_uri),
        selection=code.selection,
    )
    return AssistantGrant.create(
        id=assistant.id,
        tenant=code.tenant_id,
        assistant=assistant.id,
        client=code.client_id,
        redirect_uri=code.redirect_uri,
        family=token_digest(family),
        expires_at=time.time(),
    )


def rotate(grant: AssistantGrant, refresh_token: str) -> JsonObject | None:
    """Replace a refresh token. One that was replaced, and whose time is up, ends the grant."""
    # Read before the wait for the lock, so that the wait does not use up the grace period.
    now = time.time()
    with transaction():
        lock_grants(grant.tenant_id)
        refreshing = (AssistantToken.grant == grant.id) & AssistantToken.is_refresh
        presented = AssistantToken.get_or_none(
            refreshing, AssistantToken.id == token_digest(refresh_token)
        )
        if presented is None or presented.expires_at <= now:
            idle = grant.expires_at <= now
            reason = "its tokens expired" if idle else "an old refresh token was used again"
            revoke_grant(audit.SYSTEM, grant.id, reason)
            return None
        if not presented.rotated:
            soon = time.time() + tokens.GRACE_SECONDS
            retire = AssistantToken.update(rotated=True, expires_at=soon)
            retire.where(refreshing, AssistantToken.expires_at > soon).execute()
            ends_at = min(presented.expires_at, now + tokens.REPLACED_SECONDS)
            keep = AssistantToken.update(rotated=True, expires_at=ends_at)
            keep.where(AssistantToken.id == presented.id).execute()
        return _issue(grant, tokens.family_of(refresh_token), refresh_token, True)


def _issue(grant: AssistantGrant, family: str, spent: str, with_refresh_token: bool) -> JsonObject:
    """Store new tokens, and return them as the token endpoint's response."""
    key, left = keys.signing_keys("assistant tokens")[0], _seconds_left(grant)
    access_token, refresh_token = tokens.successors(key, family, spent)
    seconds = min(tokens.ACCESS_SECONDS, left)
    ends_at = _store(grant, access_token, False, seconds)
    issued: JsonObject = {"access_token": access_token, "expires_in": max(int(seconds), 0)}
    if with_refresh_token:
        issued["refresh_token"] = refresh_token
        ends_at = _store(grant, refresh_token, True, min(tokens.REFRESH_SECONDS, left))
    AssistantGrant.update(expires_at=ends_at).where(AssistantGrant.id == grant.id).execute()
    keep_client(grant.client_id)
    return issued | {"token_type": "Bearer", "scope": tokens.SCOPE}


def _seconds_left(grant: AssistantGrant) -> float:
    """Until the tenant's cap ends the grant. Refreshing does not move that time."""
    query = Assistant.select(Assistant.created_at, Tenant.grant_days).join(Tenant)
    ((created_at, cap_days),) = tuples(query.where(Assistant.id == grant.id))
    return float(created_at + cap_days * DAY - time.time()) if cap_days else math.inf


def _store(grant: AssistantGrant, secret: str, is_refresh: bool, seconds: float) -> float:
    """Store a token, drop the expired and the surplus of its kind, and return when it expires."""
    now = time.time()
    AssistantToken.insert(
        id=token_digest(secret),
        tenant=grant.tenant_id,
        grant=grant.id,
        is_refresh=is_refresh,
        expires_at=now + seconds,
    ).on_conflict(
        conflict_target=[AssistantToken.id],
        update={"expires_at": now + seconds},
        where=~AssistantToken.rotated,
    ).execute()
    same_kind = (AssistantToken.grant == grant.id) & (AssistantToken.is_refresh == is_refresh)
    kept = (
        AssistantToken.select(AssistantToken.id)
        .where(same_kind, AssistantToken.expires_at > now)
        .order_by(AssistantToken.expires_at.desc())
        .limit(MAX_TOKENS)
    )
    AssistantToken.delete().where(same_kind, AssistantToken.id.not_in(kept)).execute()
    return now + seconds
