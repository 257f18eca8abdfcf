"""Finding the tools that a server offers to one user."""

import logging
from itertools import chain
from typing import Any

from portal.access.actor import Actor, load_actor
from portal.access.connections.lookup import load_user_connection
from portal.access.permission import connection_checks, reauthorize_checks, refusal
from portal.actions import leases
from portal.actions.connections.catalogs import record_catalog, record_problem
from portal.actions.connections.user_connections import DISCOVER_JOB, REFUSALS, clear_call_failure
from portal.base import queue
from portal.base.clock import is_older_than
from portal.base.database import UNAVAILABLE, tuples
from portal.base.errors import Forbidden, PortalError
from portal.logic.connections.states import ConnectionStatus
from portal.models.connections import Connection, UserConnection
from worker.jobs.connections.clients import client_for, discovery_deadline, list_tools
from worker.jobs.connections.credentials import NeedsSignIn, credential_for, record_refusal
from worker.jobs.connections.oauth_sign_in import discover_with_oauth, resume_sign_in
from worker.mcp import AuthRefused
from worker.net import RemoteError
from worker.runtime.concurrency import LOST_JOB_SECONDS
from worker.runtime.lease_renewal import Lease
from worker.runtime.registry import job_when_due
from worker.runtime.resources import Stopped, resources_for
from worker.runtime.tenant_limits import (
    discoveries_by_server,
    discoveries_by_tenant,
    discoveries_by_user,
)

log = logging.getLogger(__name__)

INSTRUCTIONS_SECONDS = 2
# How soon a discovery stops after its user connection has changed or gone.
STOP_SECONDS = 0.5


def _waiting() -> Any:
    return UserConnection.select(UserConnection.id).where(
        UserConnection.status == ConnectionStatus.CONNECTING, leases.is_free(UserConnection)
    )


def _overdue() -> Any:
    return _waiting().where(is_older_than(UserConnection.updated_at, LOST_JOB_SECONDS))


@job_when_due(queue.QueueName.DISCOVERY, _overdue)
def discover(user_connection_id: str) -> None:
    user_connection = load_user_connection(user_connection_id)
    if user_connection is None or user_connection.status != ConnectionStatus.CONNECTING:
        return
    tenant_id, user_id = user_connection.tenant_id, user_connection.user_id
    with (
        discoveries_by_user.reserve(user_id) as user_has_room,
        discoveries_by_server.reserve((tenant_id, user_connection.spec.server)) as server_has_room,
        discoveries_by_tenant.reserve(tenant_id) as tenant_has_room,
    ):
        # At a concurrency limit it stays `connecting`, and so is due again.
        actor = user_has_room and server_has_room and tenant_has_room and load_actor(user_id)
        if not (actor and (leased := leases.acquire(UserConnection, user_connection.same_attempt))):
            return
        with (
            resources_for(tenant_id, user_id) as resources,
            Lease(leased, resources.stop.set, renew_every=STOP_SECONDS),
        ):
            _discover(actor, user_connection)
    _enqueue_waiting(user_id)


def _enqueue_waiting(user_id: str) -> None:
    """A discovery has ended, so those that found the user's share full can start at once."""
    waiting = _waiting().where(UserConnection.user == user_id).order_by(UserConnection.updated_at)
    # More than one, because discoveries that end together choose the same rows.
    for (user_connection_id,) in tuples(waiting.limit(4)):
        queue.enqueue(queue.QueueName.DISCOVERY, DISCOVER_JOB, user_connection_id)


def _discover(actor: Actor, user_connection: UserConnection) -> None:
    try:
        check_may_discover(actor, user_connection.connection)
        if user_connection.spec.mode == "user_oauth":
            discover_with_oauth(actor, user_connection, refresh_catalog)
        else:
            refresh_catalog(actor, user_connection)
    except Stopped:
        pass  # the user connection has changed, or another job has taken it over
    except (AuthRefused, NeedsSignIn) as error:
        record_refusal(actor, user_connection, error)
    except Exception as error:
        record_problem(user_connection, ConnectionStatus.ERROR, *describe_failure(error))


def check_may_discover(actor: Actor, connection: Connection) -> None:
    reauthorization = reauthorize_checks(actor, connection, None)
    if denial := refusal(chain(reauthorization, connection_checks(actor, connection, "discover"))):
        raise Forbidden(denial.reason, denial.code)


def describe_failure(error: Exception) -> tuple[str, str]:
    """The code and message to store. An outage is raised again, so that the job stays due."""
    if isinstance(error, RemoteError | PortalError):
        return error.code, error.message
    if isinstance(error, UNAVAILABLE):
        raise error
    log.error("Discovery failed.", exc_info=error)
    message = "The portal failed while it read this server's tools. Its log has the details."
    return "internal_error", message


def refresh_catalog(actor: Actor, user_connection: UserConnection) -> bool:
    """List and store the tools. Returns False if a change of status made them outdated."""
    deadline = discovery_deadline()
    credential = credential_for(actor, user_connection)
    client = client_for(user_connection, credential.revision)
    was_open, connecting = client.is_open, user_connection.status == ConnectionStatus.CONNECTING
    with resources_for(actor.tenant.id, actor.user.id) as resources:
        tools, lifetime = list_tools(client, credential, deadline, resources)
        asked_for = connecting and user_connection.interactive
        if asked_for and user_connection.call_error_code not in {None, *REFUSALS}:
            clear_call_failure(user_connection)
        if was_open and asked_for:
            client.refresh_instructions(credential, deadline.within(INSTRUCTIONS_SECONDS))
        recorded = record_catalog(
            user_connection, tools, lifetime, client.version, client.instructions
        )
    if recorded and user_connection.spec.mode == "user_oauth" and connecting:
        resume_sign_in(user_connection)
    return recorded
