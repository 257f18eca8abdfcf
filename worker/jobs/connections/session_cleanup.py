"""Telling servers to end the sessions that are dropped or idle, which frees what they hold."""

import logging
from contextlib import suppress

from portal.access.actor import Actor, load_actor
from portal.access.connections.lookup import load_user_connection
from portal.actions.connections import mcp_sessions
from portal.base import jsontext
from portal.base.errors import PortalError
from portal.base.jsontext import JsonObject
from portal.base.queue import QueueName
from portal.logic.mcp.messages import Session
from portal.models.connections import Connection
from portal.models.mcp_sessions import McpSession
from worker.jobs.connections.clients import discovery_deadline, new_client
from worker.jobs.connections.credentials import (
    Credential,
    credential_for,
    host_token_credential,
    with_extra_headers,
)
from worker.jobs.connections.stored_sessions import session_fingerprint
from worker.mcp import Auth, FixedAuth
from worker.net import RemoteError
from worker.runtime.registry import job_when_due
from worker.runtime.tenant_limits import discoveries_by_tenant

log = logging.getLogger(__name__)


@job_when_due(QueueName.DISCOVERY, mcp_sessions.due_sessions)
def end_session(session_id: str) -> None:
    """One attempt: a server need not support DELETE, and expires sessions by itself."""
    if (row := mcp_sessions.begin_ending(session_id)) is None:
        return
    with discoveries_by_tenant.reserve(row.tenant_id) as has_room:
        if not has_room:
            return  # it becomes due again
        state, actor = mcp_sessions.read_state(row), load_actor(row.user_id)
        try:
            if state and actor:
                _send_delete(actor, row, state)
        except (RemoteError, PortalError) as error:
            log.info("A server did not end its session (%s).", error.code)
        mcp_sessions.delete_session(row)


def _send_delete(actor: Actor, row: McpSession, state: JsonObject) -> None:
    document = jsontext.dumps(state["document"])
    as_opened = Connection(tenant=row.tenant_id, source=state["source"], document=document)
    auth = _current_credential(actor, row) or _stored_credential(actor, as_opened, state)
    new_client(as_opened).end_session(Session(**state["session"]), auth, discovery_deadline())


def _current_credential(actor: Actor, row: McpSession) -> Auth | None:
    """Preferred while the session is still the user's, since a stored token may have expired."""
    user_connection = load_user_connection(row.user_connection_id)
    if user_connection and actor.is_active:
        with suppress(RemoteError, PortalError):
            credential = credential_for(actor, user_connection)
            if session_fingerprint(user_connection, credential.revision) == row.fingerprint:
                return credential
    return None


def _stored_credential(actor: Actor, connection: Connection, state: JsonObject) -> Auth:
    is_hosts = connection.spec.mode == "host_secret"
    token = host_token_credential(actor, connection) if is_hosts else Credential()
    return FixedAuth({**state["headers"], **with_extra_headers(token, actor, connection).headers()})
