"""Turning a bearer token into the user and the assistant that a request to `/mcp` acts for."""

import time

from portal.access.actor import Actor, Scope
from portal.access.assistants.grants import authenticate_grant
from portal.access.assistants.lookup import SWITCHED_OFF, assistant_of_token, token_assistant_read
from portal.access.assistants.offered_tools import Caller
from portal.access.sign_in.tokens import authenticate, token_digest, token_read
from portal.actions.sign_in.tokens import record_token_use
from portal.base.database import transaction
from portal.base.database.prepared import read_ahead
from portal.base.errors import Forbidden
from portal.logic.assistants.grant_tokens import ACCESS_PREFIX
from portal.models.assistants import Assistant
from portal.models.people import ApiToken


def identify(secret: str, named_user: str | None) -> Caller:
    """Raise `Unauthenticated` or `Forbidden` unless the token may use the MCP endpoint.

    `named_user` is the X-Portal-User header, if any.
    """
    if secret.startswith(ACCESS_PREFIX):
        actor, assistant = authenticate_grant(secret, named_user)
        _require_switched_on(actor)
    else:
        actor, assistant = _with_api_token(secret, named_user)
    # Whatever else its token may do, nothing that an assistant sends can approve a call.
    actor.scopes = frozenset({Scope.CHAT})
    actor.assistant = assistant.name
    record_token_use(assistant)
    return Caller(actor, assistant)


def _require_switched_on(actor: Actor) -> None:
    if not actor.tenant.assistants_enabled:
        raise Forbidden(SWITCHED_OFF, "assistants_disabled")


def _with_api_token(secret: str, named_user: str | None) -> tuple[Actor, Assistant]:
    digest, email = token_digest(secret), (named_user or "").strip().lower()
    with read_ahead(token_read(secret), token_assistant_read(digest, email)):
        actor, token = authenticate(secret, named_user)
        assistant = assistant_of_token(digest, email)
    _require_switched_on(actor)
    if Scope.CHAT not in actor.scopes:
        raise Forbidden("The token must have the chat scope.", "missing_scope")
    record_token_use(token)
    # The address may have passed to someone else between the two reads.
    is_own = assistant and assistant.user_id == actor.user.id
    return actor, assistant if assistant and is_own else _add_assistant(actor, token)


def _add_assistant(actor: Actor, token: ApiToken) -> Assistant:
    """A token becomes an assistant at its first request, of which several may arrive at once."""
    row = {"tenant": actor.tenant.id, "user": actor.user.id, "token": token.id, "name": token.name}
    with transaction():
        Assistant.insert(**row, last_used_at=time.time()).on_conflict_ignore().execute()
        return Assistant.get(token=token.id, user=actor.user.id)
