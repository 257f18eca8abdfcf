"""Listing a server's tools for a connection form that is not saved yet."""

from typing import Any

from portal.access.actor import Actor, Principal
from portal.access.connections.secret_headers import read_secret_headers, resolve_secret_headers
from portal.access.secrets import SecretLocation
from portal.access.sharing.shared_connections import all_shared, find_discovery, find_shared
from portal.actions import audit, leases
from portal.actions.connections.connection_store import check_network_policy
from portal.actions.connections.stale_catalogs import expire_differing_catalogs
from portal.actions.secrets import delete_secret, put_secret
from portal.actions.sharing.host_secrets import clean_secret
from portal.actions.sharing.shared_connections import split_request
from portal.base import jsontext, queue
from portal.base.database import lock, transaction
from portal.base.errors import Forbidden, NotFound, RateLimited
from portal.base.jsontext import JsonObject
from portal.base.queue.long_polls import wait_for
from portal.logic.connections.document import OAUTH_FIELDS, normalize
from portal.logic.connections.spec import HOST_MODES, REQUEST_KEYS, spec_of
from portal.logic.connections.url_keys import endpoint_with_keys
from portal.models.connections import Connection
from portal.models.sharing import Discovery

_JOB = "worker.jobs.sharing.discoveries.discover"
HEADERS = "probe_headers"
MAX_RUNNING = 4
MAX_KEPT = 10
_SERVER_KEYS = ("endpoint", "auth", "elicitation", *OAUTH_FIELDS, *REQUEST_KEYS)


def secret_location(discovery: Discovery, kind: str = "probe") -> SecretLocation:
    """Where the entered token or secret, or the `HEADERS`, are kept until the discovery ends."""
    return SecretLocation(kind, discovery.tenant_id, discovery.user_id, identity=discovery.id)


def start(actor: Actor, given: JsonObject) -> Discovery:
    """Queue a discovery. Only the fields that shape a request have to be valid."""
    if not actor.tenant.mcp_enabled:
        raise Forbidden("MCP is switched off for this tenant.", "mcp_disabled")
    fields, extras = split_request(given)
    server_fields = {key: fields.get(key) for key in _SERVER_KEYS}
    placeholders = {"id": fields.get("id") or "unsaved", "allowedUsers": [actor.email]}
    document = normalize(server_fields | placeholders, shared=True)
    saved = find_shared(actor.tenant.id, document["id"])
    document["endpoint"] = endpoint_with_keys(document, saved.spec.document if saved else {})
    check_network_policy(document)
    mode = document["auth"]["mode"]
    secret = extras["bearerToken"] if mode == "bearer" else None
    if mode in HOST_MODES:
        secret = clean_secret(mode, extras["hostSecret"], "hostSecret")
    headers = _secret_headers(saved, document, extras["secretHeaders"])
    with transaction():
        _enforce_limits(actor)
        discovery = Discovery(tenant=actor.tenant.id, user=actor.user.id)
        discovery.set_document(document)
        discovery.save(force_insert=True)
        if secret:
            put_secret(secret_location(discovery), secret)
        if headers:
            put_secret(secret_location(discovery, HEADERS), jsontext.dumps(headers))
        _audit(actor, discovery, "connection.probe_started", "queued")
        queue.enqueue(queue.QueueName.DISCOVERY, _JOB, discovery.id)
    return discovery


def _secret_headers(
    saved: Connection | None, document: JsonObject, given: dict[str, str] | None
) -> dict[str, str] | None:
    """Those that the connection would have if the form were saved."""
    headers = resolve_secret_headers(saved, document, given)
    identity = spec_of(jsontext.dumps(document)).identity
    if headers is None and saved and saved.spec.identity == identity:
        return read_secret_headers(saved)[0]
    return headers


def _enforce_limits(actor: Actor) -> None:
    """Refuse too many running discoveries, and delete the administrator's oldest finished ones."""
    lock(f"discoveries {actor.user.id}")
    own = Discovery.select(Discovery.id).where(Discovery.user == actor.user.id)
    if own.where(Discovery.status == "connecting").count() >= MAX_RUNNING:
        message = f"You have {MAX_RUNNING} discoveries under way. Wait for one to end."
        raise RateLimited(message, 5)
    ended = (Discovery.user == actor.user.id) & (Discovery.status != "connecting")
    newest = own.order_by(Discovery.id.desc()).limit(MAX_KEPT - 1)
    Discovery.delete().where(ended, Discovery.id.not_in(newest)).execute()


def wait(actor: Actor, discovery_id: str, seconds: float) -> Discovery:
    def read() -> Discovery:
        if (discovery := find_discovery(actor, discovery_id)) is None:
            raise NotFound("There is no such discovery.")
        return discovery

    return wait_for(discovery_id, seconds, read, lambda discovery: discovery.status != "connecting")


def finish(discovery: Discovery, status: str, **fields: Any) -> None:
    """Store the outcome, delete the entered secret, and wake the request that waits."""
    with transaction():
        running = (Discovery.id == discovery.id) & (Discovery.status == "connecting")
        if Discovery.update(status=status, **leases.RELEASED, **fields).where(running).execute():
            error = fields.get("error_code")
            _audit(audit.SYSTEM, discovery, "connection.probed", "failed" if error else "ok", error)
        delete_secret(secret_location(discovery))
        delete_secret(secret_location(discovery, HEADERS))
        queue.wake(discovery.id)
        if "tools" in fields:
            discovery.tools = fields["tools"]
            _expire_users_catalogs(discovery)


def _audit(
    by: Principal, discovery: Discovery, action: str, outcome: str, error: str | None = None
) -> None:
    server = discovery.spec.server
    audit.record(discovery.tenant_id, by, action, server, discovery.id, outcome, error=error)


def _expire_users_catalogs(discovery: Discovery) -> None:
    """A change that an administrator has seen counts like one that a user has seen."""
    identity = discovery.spec.identity
    for connection in all_shared(discovery.tenant_id):
        if connection.spec.identity == identity:
            tools = discovery.definitions.items()
            expire_differing_catalogs(connection, {tool["name"]: key for key, tool in tools})


def waiting() -> Any:
    is_waiting = (Discovery.status == "connecting") & leases.is_free(Discovery)
    return Discovery.select(Discovery.id).where(is_waiting)
