"""The worker's shared HTTP session, and a cached MCP client for each user and connection."""

import threading
from collections import OrderedDict
from functools import lru_cache
from pathlib import Path

from portal.access.connections.lookup import network_policy
from portal.base.settings import Settings, settings
from portal.logic.connections.url_keys import MASK
from portal.logic.mcp.headers import header_problem
from portal.logic.tools.catalog import CatalogEntry, read_catalog
from portal.models.connections import Connection, UserConnection
from worker.jobs.connections.host_secrets import client_certificate
from worker.jobs.connections.stored_sessions import StoredSession, session_fingerprint
from worker.mcp import Auth, McpClient
from worker.mcp.contract import SessionStore
from worker.net import Deadline, Outbound, RemoteError
from worker.runtime.resources import JobResources

MAX_CLIENTS = 10_000
_clients: OrderedDict[tuple[str, str | None], tuple[object, McpClient]] = OrderedDict()
_lock = threading.Lock()


def outbound() -> Outbound:
    return _outbound(settings())


@lru_cache(maxsize=1)
def _outbound(config: Settings) -> Outbound:
    ca_bundle = Path(config.ca_bundle) if config.ca_bundle else None
    return Outbound(network_policy(), ca_bundle, config.egress_proxy)


def discovery_deadline() -> Deadline:
    return Deadline(settings().discovery_timeout, "MCP_PORTAL_DISCOVERY_TIMEOUT")


def new_client(connection: Connection, version: str | None = None) -> McpClient:
    """A client whose session is not stored. The connection need not be saved."""
    return _build_client(connection, client_certificate(connection), version, None)


def _build_client(
    connection: Connection, certificate: str | None, version: str | None, store: SessionStore | None
) -> McpClient:
    spec = connection.spec
    if MASK in spec.endpoint:
        raise RemoteError(
            "missing_key",
            "The key in this connection's URL was not imported, or cannot be decrypted. "
            f"Replace {MASK} with it in the connection's settings.",
        )
    http = outbound().for_connection(spec.headers, certificate)
    return McpClient(http, spec.endpoint, settings(), version, store, spec.elicitation)


def client_for(
    user_connection: UserConnection, credential_revision: str, conversation_id: str | None = None
) -> McpClient:
    """Return a cached client (LRU) that continues the stored session. Users never share one."""
    connection = user_connection.connection
    if not connection.spec.session_per_conversation:
        conversation_id = None
    certificate = client_certificate(connection)
    key = (user_connection.id, conversation_id)
    built_for = (
        connection.generation,
        connection.spec.elicitation,
        credential_revision,
        certificate,
        id(settings()),
    )
    with _lock:
        cached_for, client = _clients.get(key, (None, None))
        if client is None or cached_for != built_for:
            fingerprint = session_fingerprint(user_connection, credential_revision)
            store = StoredSession(user_connection, conversation_id, fingerprint)
            client = _build_client(connection, certificate, user_connection.protocol_version, store)
            _clients[key] = (built_for, client)
        _clients.move_to_end(key)
        if len(_clients) > MAX_CLIENTS:
            _clients.popitem(last=False)
    client.resume()
    return client


def list_tools(
    client: McpClient, auth: Auth, deadline: Deadline, resources: JobResources
) -> tuple[list[CatalogEntry], float | None]:
    """Return the tools, and the number of seconds for which the server lets them be cached."""
    catalog = client.list_tools(auth, deadline)
    tools = resources.in_turns(catalog.tools)
    entries = read_catalog(tools, header_problem, settings().max_catalog_schema_parts)
    return entries, catalog.ttl_seconds
