"""The steps before a call is claimed. Each of them is safe to repeat."""

import math
import threading
import time
from dataclasses import dataclass
from weakref import WeakValueDictionary

from portal.access.calls.send_permission import PermissionUnknown, Permit, authorize_send
from portal.access.connections.lookup import load_user_connection
from portal.access.tools.definitions import check_arguments, input_schema
from portal.access.tools.lookup import Target
from portal.actions.connections.user_connections import record_call_failure
from portal.base import waits
from portal.base.clock import is_older_than
from portal.base.jsontext import JsonObject
from portal.base.settings import settings
from portal.logic.approvals.standing_approvals import MAX_UNATTENDED_LIST_AGE
from portal.logic.connections.states import FAILING, ConnectionStatus
from portal.models.calls import Call
from portal.models.connections import UserConnection
from worker.jobs.connections.clients import client_for, discovery_deadline
from worker.jobs.connections.credentials import (
    Credential,
    NeedsSignIn,
    SecretUnavailable,
    credential_for,
    record_refusal,
)
from worker.jobs.connections.discover import refresh_catalog
from worker.mcp import AuthRefused, McpClient
from worker.net import Deadline, RemoteError

# Many servers give their tool list no TTL. Listing before each call would double their load.
MIN_REFRESH_INTERVAL = 30
# If preparing took longer than this, in seconds, the host's hooks are asked again.
REAUTHORIZE_AFTER = 0.05
_refresh_locks: WeakValueDictionary[str, threading.Semaphore] = WeakValueDictionary()
_refresh_locks_guard = threading.Lock()


@dataclass
class PreparedCall:
    #: From before the credential was read, so that the claim also notices a change to that.
    permit: Permit
    client: McpClient
    credential: Credential
    arguments: JsonObject
    input_schema: JsonObject


def call_deadline(target: Target) -> Deadline:
    configured, maximum = target.spec.document.get("callTimeout"), settings().max_call_timeout
    if configured is None:
        return Deadline(settings().call_timeout, "MCP_PORTAL_CALL_TIMEOUT")
    return Deadline(
        min(configured, maximum),
        "callTimeout" if configured <= maximum else "MCP_PORTAL_MAX_CALL_TIMEOUT",
    )


def prepare(call: Call, permit: Permit) -> PreparedCall:
    """Validate the arguments, get the credential and open the session, after `authorize_send`."""
    started, arguments = time.monotonic(), call.arguments
    try:
        if waited := _catalog_is_stale(permit.target.user_connection, permit.unattended):
            permit = _authorize_after_listing(call, permit)
        check_arguments(call.definition_id, arguments)
        user_connection = permit.target.user_connection
        credential = credential_for(permit.owner, user_connection)
        client = client_for(user_connection, credential.revision, call.conversation_id)
        if not client.is_open:
            waited = True
            client.open(credential, discovery_deadline())
    except SecretUnavailable as error:
        raise PermissionUnknown(error.message) from None
    except (AuthRefused, NeedsSignIn) as error:
        message = record_refusal(permit.owner, permit.target.user_connection, error)
        raise NeedsSignIn(message) from None
    except RemoteError as error:
        record_call_failure(permit.target.user_connection, error.code, error.message)
        raise
    if waited or time.monotonic() - started > REAUTHORIZE_AFTER:
        # The claim notices a change in the database, but not a hook that has changed its answer.
        authorize_send(call)
    return PreparedCall(permit, client, credential, arguments, input_schema(call.definition_id))


def _authorize_after_listing(call: Call, earlier: Permit) -> Permit:
    listed_at = earlier.target.user_connection.listed_at
    _refresh_stale_catalog(earlier)
    permit = authorize_send(call)
    listed = permit.target.user_connection
    if listed.listed_at == listed_at and _catalog_is_stale(listed, permit.unattended):
        raise PermissionUnknown("The server's tools could not be listed in time.", "timeout")
    return permit


def _catalog_is_stale(user_connection: UserConnection, unattended: bool) -> bool:
    listed_at = user_connection.listed_at or 0
    # After a failure, `fresh_until` is only the time of the next retry. A pending sign-in for more
    # scopes does not count as a failure, because a new listing would discard its authorization URL.
    failed = user_connection.status in FAILING and not user_connection.sign_in_url
    unconfirmed = failed or user_connection.fresh_until == 0
    expired = user_connection.fresh_until < time.time() and is_older_than(
        listed_at, MIN_REFRESH_INTERVAL
    )
    too_old = is_older_than(listed_at, MAX_UNATTENDED_LIST_AGE if unattended else math.inf)
    return bool(unconfirmed or expired or too_old)


def _refresh_stale_catalog(permit: Permit) -> None:
    """List the tools again, to catch a changed definition. Concurrent calls share one listing."""
    target = permit.target
    with _refresh_locks_guard:
        lock = _refresh_locks.setdefault(target.user_connection.id, threading.Semaphore())
    if not waits.acquire(lock, settings().discovery_timeout):
        raise RemoteError("timeout", "The server did not list its tools in time.", False)
    try:
        # A listing does not count if the status or the tools changed while it ran. Try a few times.
        for _ in range(3):
            user_connection = load_user_connection(target.user_connection.id)
            if (
                user_connection is None
                or user_connection.status == ConnectionStatus.DISABLED
                or not _catalog_is_stale(user_connection, permit.unattended)
            ):
                return
            if user_connection.connection.generation != target.connection.generation:
                return
            refresh_catalog(permit.owner, user_connection)
    finally:
        lock.release()
