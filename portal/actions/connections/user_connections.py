"""Changing a user's state on any connection: its status, its last failure, their credentials."""

import time
from typing import Any

from portal.access.actor import Actor
from portal.access.connections.lookup import access_connection, visible_connections
from portal.access.connections.secret_headers import headers_without_value, secret_headers_location
from portal.access.permission import connection_checks, refusal
from portal.access.secrets import OAUTH_CLIENT_SECRET, token_location
from portal.actions import audit, leases
from portal.actions.access_versions import raise_access_version
from portal.actions.connections.mcp_sessions import drop_sessions
from portal.actions.rate_limits import count_attempt
from portal.actions.secrets import put_secret
from portal.base import queue
from portal.base.database import transaction
from portal.base.errors import Conflict, Forbidden, RateLimited
from portal.base.ids import new_id
from portal.base.settings import settings
from portal.logic.connections.document import CODE, pasted_token
from portal.logic.connections.oauth_record import SIGN_IN_LIFETIME
from portal.logic.connections.spec import USER_MODES
from portal.logic.connections.states import ConnectionStatus
from portal.logic.connections.url_keys import MASK
from portal.logic.json_schemas import invalid_field
from portal.models.connections import Connection, Secret, Tool, UserConnection
from portal.models.mcp_sessions import McpSession

DISCOVER_JOB = "worker.jobs.connections.discover.discover"
IMPORTED_DISABLED = "imported_disabled"
_NO_CALL_ERROR = {"call_error_code": None, "call_error_message": None}
# A server may list its tools to someone whose calls it refuses, so only a call disproves these.
REFUSALS = frozenset({"needs_sign_in", "server_refused"})
# Other failures are about one call, or about the portal.
SERVER_FAILURES = REFUSALS | frozenset(
    {
        "answer_lost",
        "client_certificate",
        "network_policy",
        "protocol_error",
        "redirect",
        "server_error",
        "timeout",
        "tls_error",
        "unavailable",
        "unreachable",
    }
)


def update_status(
    condition: Any, status: ConnectionStatus, enabling: bool = False, **fields: Any
) -> int:
    """Set `status` on the matching rows that may change to it. Returns how many did.

    Every write of a status goes through here. The new `attempt` makes any discovery that is
    still running discard its result. No job or administrator may undo a user's `disabled`: the only
    way out is `enabling`, which means that the user asked to connect.
    """
    values = {
        "status": status,
        "attempt": new_id(),
        **leases.RELEASED,
        "updated_at": time.time(),
        "error_code": None,
        "error_message": None,
        "authorization_url": None,
        "providers": None,
    }
    if not (enabling or status == ConnectionStatus.DISABLED):
        condition &= UserConnection.status != ConnectionStatus.DISABLED
    return int(UserConnection.update(**(values | fields)).where(condition).execute())


def _row_of(user_id: str, connection_id: str) -> Any:
    return (UserConnection.user == user_id) & (UserConnection.connection == connection_id)


def set_status(
    user_connection: UserConnection,
    status: ConnectionStatus,
    only_if: Any = None,
    enabling: bool = False,
    **fields: Any,
) -> bool:
    """Save the row on first use, and enqueue a discovery for `connecting`.

    Returns whether the status changed. `user_connection` is read again either way.
    """
    this_row = _row_of(user_connection.user_id, user_connection.connection_id)
    condition = this_row if only_if is None else this_row & only_if
    with transaction():
        UserConnection.insert(**user_connection.__data__).on_conflict_ignore().execute()
        changed = bool(update_status(condition, status, enabling, **fields))
        user_connection.__data__ = UserConnection.get(this_row).__data__
        if changed:
            queue.wake(user_connection.user_id)
            if status == ConnectionStatus.CONNECTING:
                queue.enqueue(queue.QueueName.DISCOVERY, DISCOVER_JOB, user_connection.id)
    return changed


def record_call_failure(user_connection: UserConnection, code: str, message: str) -> None:
    """Remember that the call failed at the server, which a tool listing cannot show."""
    last = (user_connection.call_error_code, user_connection.call_error_message)
    if code in SERVER_FAILURES and last != (code, message):
        _store_call_error(user_connection, code, message)


def clear_call_failure(user_connection: UserConnection) -> None:
    _store_call_error(user_connection, None, None)


def _store_call_error(
    user_connection: UserConnection, code: str | None, message: str | None
) -> None:
    with transaction():
        update = UserConnection.update(call_error_code=code, call_error_message=message)
        update.where(UserConnection.id == user_connection.id).execute()
        queue.wake(user_connection.user_id)


def forget_catalogs(condition: Any) -> None:
    """Drop the matching rows' tools and sessions, and reset the enabled ones to `disconnected`."""
    ids = UserConnection.select(UserConnection.id).where(condition)
    drop_sessions(McpSession.user_connection_id.in_(ids))
    forget = UserConnection.update(
        listed_at=None, fresh_until=0, protocol_version=None, instructions=None, **_NO_CALL_ERROR
    )
    forget.where(condition).execute()
    update_status(condition, ConnectionStatus.DISCONNECTED)
    Tool.delete().where(Tool.user_connection.in_(ids)).execute()


def connect(actor: Actor, slug: str) -> UserConnection:
    """Enable the connection and refresh its tools. It is `connecting` until a worker finishes."""
    user_connection = access_connection(actor, slug)
    check_may_connect(actor, user_connection)
    count_discoveries(actor.user.id)
    return begin_connecting(actor, user_connection)


def check_may_connect(actor: Actor, user_connection: UserConnection) -> None:
    """Call this outside any transaction, because it may run the host's authorize hook."""
    if denial := refusal(connection_checks(actor, user_connection.connection, "discover")):
        raise Forbidden(denial.reason, denial.code)


def what_is_lacking(connection: Connection) -> str | None:
    """Why a personal connection cannot be enabled: an import may leave it incomplete."""
    if connection.shared:
        return None
    if MASK in connection.spec.endpoint:
        return f"its URL needs a value in place of {MASK}."
    names = headers_without_value(connection)
    return f"its header {names[0]} needs a value." if names else None


def begin_connecting(actor: Actor, user_connection: UserConnection) -> UserConnection:
    with transaction():
        if user_connection.status == ConnectionStatus.DISABLED:
            if lacking := what_is_lacking(user_connection.connection):
                message = f"It stays disabled, because {lacking} Enter it in its settings."
                raise Conflict(message, IMPORTED_DISABLED)
            audit_use(actor, user_connection, "connection.enabled")
        set_status(user_connection, ConnectionStatus.CONNECTING, enabling=True, interactive=True)
    return user_connection


def connect_all(actor: Actor) -> None:
    """Each enabled connection gets its own job, so a slow server does not delay the others.

    A sign-in that the user has begun is left alone: a new discovery would discard its URL.
    """
    allowed = [each for each in visible_connections(actor) if _may_discover(actor, each)]
    count_discoveries(actor.user.id, len(allowed))
    has_expired = UserConnection.updated_at < time.time() - SIGN_IN_LIFETIME
    signing_in = (
        (UserConnection.authorization_url.is_null(False) & ~has_expired)
        | UserConnection.providers.is_null(False)
        | ((UserConnection.status == ConnectionStatus.CONNECTING) & UserConnection.interactive)
    )
    with transaction():
        for user_connection in allowed:
            set_status(user_connection, ConnectionStatus.CONNECTING, ~signing_in, interactive=False)


def refresh_stale(actor: Actor, connections: list[UserConnection]) -> None:
    """Start discovery where tools are missing or expired. A failure is retried after a delay."""
    for each in connections:
        busy_or_disabled = each.status in (ConnectionStatus.CONNECTING, ConnectionStatus.DISABLED)
        awaits_user = each.status == ConnectionStatus.NEEDS_SIGN_IN and each.spec.mode in USER_MODES
        if busy_or_disabled or awaits_user or each.fresh_until > time.time():
            continue
        if _may_discover(actor, each):
            try:
                count_discoveries(actor.user.id)
            except RateLimited:
                return  # the user goes on with the tools that were last listed
            same_attempt = UserConnection.attempt == each.attempt
            set_status(each, ConnectionStatus.CONNECTING, same_attempt, interactive=False)


def _may_discover(actor: Actor, user_connection: UserConnection) -> bool:
    return not refusal(connection_checks(actor, user_connection.connection, "discover"))


def disable(actor: Actor, slug: str) -> UserConnection:
    """Disable the connection for this user. Credentials and standing approvals are kept."""
    user_connection = access_connection(actor, slug)
    with transaction():
        set_status(user_connection, ConnectionStatus.DISABLED)
        drop_sessions(McpSession.user_connection_id == user_connection.id)
        audit_use(actor, user_connection, "connection.disabled")
    return user_connection


def save_token(actor: Actor, slug: str, pasted: str | None) -> UserConnection:
    """Save the user's bearer token. A blank value keeps the saved one."""
    user_connection = access_connection(actor, slug)
    token = pasted_token(pasted)
    if user_connection.spec.mode != "bearer":
        raise invalid_field("bearerToken", "This connection does not use a token of yours.", CODE)
    if token:
        with transaction():
            put_secret(token_location(user_connection), token)
            # The server may offer different tools to the new token.
            set_status(user_connection, ConnectionStatus.DISCONNECTED, fresh_until=0)
            clear_call_failure(user_connection)
            drop_sessions(McpSession.user_connection_id == user_connection.id)
            raise_access_version(actor.tenant.id, actor.user.id)
            audit_use(actor, user_connection, "credentials.saved")
    return user_connection


def clear_credentials(actor: Actor, slug: str) -> UserConnection:
    """Deletes the user's tokens. What they need to sign in again stays."""
    user_connection = access_connection(actor, slug)
    connection_id, user_id = user_connection.connection.id, actor.user.id
    with transaction():
        own_secrets = (Secret.connection == connection_id) & (Secret.user == user_id)
        kept = [OAUTH_CLIENT_SECRET, secret_headers_location(user_connection.connection).name]
        Secret.delete().where(own_secrets, Secret.name.not_in(kept)).execute()
        forget_catalogs(_row_of(user_id, connection_id))
        if user_connection.spec.mode in USER_MODES:
            set_status(user_connection, ConnectionStatus.NEEDS_SIGN_IN)
        audit_use(actor, user_connection, "credentials.cleared")
    return access_connection(actor, slug)


def audit_use(
    actor: Actor, user_connection: UserConnection, action: str, outcome: str = "ok"
) -> None:
    connection = user_connection.connection
    audit.record(actor.tenant.id, actor, action, connection.slug, connection.id, outcome)


def count_discoveries(user_id: str, count: int = 1) -> None:
    """Raises `RateLimited` once the user has reached the limit. Call it outside a transaction."""
    limit = settings().discoveries_per_minute
    if not (limit and count):
        return
    try:
        count_attempt({f"discoveries {user_id}": limit}, window_seconds=60, amount=count)
    except RateLimited as error:
        raise RateLimited(
            f"You may list tools {limit:,} times a minute (MCP_PORTAL_DISCOVERIES_PER_MINUTE). "
            "Try again in a minute.",
            error.retry_after,
        ) from None
