"""The user's side of an OAuth sign-in: starting one, and handling the provider's callback."""

import hmac
import secrets
import time
from collections.abc import Mapping

from portal.access.actor import Actor
from portal.access.connections.lookup import access_connection, visible_connections
from portal.access.connections.oauth_records import record_location
from portal.actions.connections import user_connections
from portal.actions.connections.oauth_store import edit_record, forget_registration
from portal.actions.connections.user_connections import count_discoveries
from portal.base.errors import Conflict, PortalError
from portal.logic.connections.states import ConnectionStatus
from portal.logic.json_schemas import invalid_field
from portal.models.connections import Connection, UserConnection

_CALLBACK_PARAMETERS = ("code", "iss", "error", "error_description")


def new_state(connection: Connection) -> str:
    """Make a `state` parameter that names the connection. The callback's session names the user."""
    return f"{connection.id}-{secrets.token_hex(24)}"


def reauthorize(actor: Actor, slug: str, issuer: str | None = None) -> UserConnection:
    """Start a new sign-in, with `issuer` if there is a choice. Old tokens work until it ends."""
    user_connection = access_connection(actor, slug)
    if user_connection.spec.mode != "user_oauth":
        raise Conflict("This connection does not use an OAuth sign-in.", "invalid_state")
    if issuer is not None and issuer not in user_connection.providers:
        raise invalid_field("issuer", "Choose one of the providers that the server offers.")
    user_connections.check_may_connect(actor, user_connection)
    count_discoveries(actor.user.id)
    with edit_record(record_location(user_connection)) as record:
        if record.sign_in:
            # Register again: a provider that has forgotten our client shows its error to the user
            # and never calls back.
            forget_registration(user_connection.connection, record.sign_in.grant.provider.issuer)
        record.sign_in, record.sign_in_wanted = None, True
        record.chosen_issuer, record.step_ups = issuer, 0
        return user_connections.begin_connecting(actor, user_connection)


def accept_callback(actor: Actor, query: Mapping[str, str]) -> UserConnection:
    """Check `state`, which works once, and store the callback for the discovery job to redeem."""
    state = query.get("state", "")
    connection_id = state.partition("-")[0]
    visible = visible_connections(actor)
    user_connection = next((each for each in visible if each.connection.id == connection_id), None)
    if user_connection is None or user_connection.status == ConnectionStatus.DISABLED:
        raise _unknown_state(actor)
    user_connections.check_may_connect(actor, user_connection)
    with edit_record(record_location(user_connection)) as record:
        sign_in = record.sign_in
        if not (sign_in and sign_in.is_pending(time.time())):
            raise _unknown_state(actor)
        if not (state.isascii() and hmac.compare_digest(sign_in.state, state)):
            raise _unknown_state(actor)
        sign_in.answer = {name: query[name] for name in _CALLBACK_PARAMETERS if name in query}
        record.sign_in_wanted = False
        return user_connections.begin_connecting(actor, user_connection)


def _unknown_state(actor: Actor) -> PortalError:
    return PortalError(
        f"This sign-in has expired, was already used, or was not begun by {actor.email}. "
        "Go to the Tools page and connect again.",
        "oauth_state_invalid",
    )
