"""Listing a server's tools for the administrator's form."""

from contextlib import suppress

from portal.access.actor import Actor, load_actor
from portal.access.secrets import read_secret
from portal.access.sharing.host_secrets import resolve_host_secret
from portal.access.sharing.shared_connections import find_shared
from portal.actions.leases import acquire
from portal.actions.sharing.discoveries import HEADERS, finish, secret_location, waiting
from portal.actions.sharing.host_secrets import clean_secret
from portal.base import jsontext
from portal.base.errors import Forbidden
from portal.base.jsontext import JsonObject
from portal.base.queue import QueueName
from portal.logic.connections.spec import HOST_MODES
from portal.models.connections import Connection, UserConnection
from portal.models.sharing import Discovery
from worker.jobs.connections.clients import (
    discovery_deadline,
    list_tools,
    new_client,
    outbound,
)
from worker.jobs.connections.credentials import (
    Credential,
    NeedsSignIn,
    main_credential,
    token_credential,
    with_extra_headers,
)
from worker.jobs.connections.discover import check_may_discover, describe_failure
from worker.jobs.connections.oauth_grants import service_grant
from worker.mcp import AuthRefused
from worker.net import Deadline
from worker.oauth.http import Http
from worker.oauth.tokens import client_credentials
from worker.runtime.lease_renewal import Lease
from worker.runtime.registry import job_when_due
from worker.runtime.resources import JobResources, resources_for
from worker.runtime.tenant_limits import discoveries_by_tenant, discoveries_by_user

_NO_SECRET = "There is no secret by that name for this endpoint. Enter it, and try again."
_NO_CREDENTIAL = {
    "bearer": "Enter a token of your own to list the tools with.",
    "user_oauth": (
        "This server lists its tools only to someone who has signed in. Save the connection with "
        "yourself among its users, connect it on your Tools page, and come back."
    ),
}


@job_when_due(QueueName.DISCOVERY, waiting)
def discover(discovery_id: str) -> None:
    is_waiting = (Discovery.id == discovery_id) & (Discovery.status == "connecting")
    if (discovery := Discovery.get_or_none(is_waiting)) is None:
        return
    with (
        discoveries_by_user.reserve(discovery.user_id) as user_has_room,
        discoveries_by_tenant.reserve(discovery.tenant_id) as tenant_has_room,
        resources_for(discovery.tenant_id, discovery.user_id) as resources,
    ):
        if user_has_room and tenant_has_room and (leased := acquire(Discovery, is_waiting)):
            with Lease(leased):
                _run(leased, resources)


def _run(discovery: Discovery, resources: JobResources) -> None:
    try:
        tools = _list_tools(discovery, resources)
        finish(discovery, "connected", tools=tools)
    except AuthRefused:
        message = "The server refused the request. Check the settings under Authentication."
        finish(discovery, "error", error_code=NeedsSignIn.code, error_message=message)
    except Exception as error:
        code, message = describe_failure(error)
        finish(discovery, "error", error_code=code, error_message=message)


def _list_tools(discovery: Discovery, resources: JobResources) -> list[JsonObject]:
    actor = load_actor(discovery.user_id)
    if actor is None or not actor.is_admin:
        raise Forbidden("This is for administrators.")
    # Apply the rules for connections from the admin pages, even if a file defines the same id.
    document = jsontext.dumps(discovery.spec.document)
    unsaved = Connection(tenant=discovery.tenant_id, source="admin", document=document)
    unsaved.slug = unsaved.spec.slug
    check_may_discover(actor, unsaved)
    deadline = discovery_deadline()
    entered = read_secret(secret_location(discovery, HEADERS))
    secret_headers = jsontext.loads(entered.value) if entered else None
    credential = _credential(actor, unsaved, discovery, deadline)
    auth = with_extra_headers(credential, actor, unsaved, secret_headers)
    client = new_client(unsaved)
    try:
        tools, _ = list_tools(client, auth, deadline, resources)
    finally:
        client.close(auth, deadline.within(1))
    return [tool.definition for tool in tools]


def _credential(
    actor: Actor, unsaved: Connection, discovery: Discovery, deadline: Deadline
) -> Credential:
    spec, entered = unsaved.spec, read_secret(secret_location(discovery))
    if spec.mode == "anonymous":
        return Credential()
    if not entered and spec.mode not in HOST_MODES:
        return _own_credential(actor, unsaved)
    secret = entered or resolve_host_secret(actor.tenant, unsaved)
    if not (value := secret and clean_secret(spec.mode, secret.value, "hostSecret")):
        raise NeedsSignIn(_NO_SECRET)
    if spec.mode == "client_credentials":
        grant = service_grant(UserConnection(connection=unsaved), value, None, deadline)
        value = client_credentials(Http(outbound(), deadline), grant).access
    return token_credential(unsaved, value)


def _own_credential(actor: Actor, unsaved: Connection) -> Credential:
    """The administrator's token or sign-in on the saved connection, if the form still matches."""
    saved = find_shared(actor.tenant.id, unsaved.slug)
    user_connection = saved and UserConnection.get_or_none(user=actor.user.id, connection=saved.id)
    if saved and user_connection and saved.spec.identity == unsaved.spec.identity:
        user_connection.connection = saved
        with suppress(NeedsSignIn):
            return main_credential(actor, user_connection)
    raise NeedsSignIn(_NO_CREDENTIAL[unsaved.spec.mode])
