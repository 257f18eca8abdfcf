"""Saving and removing a connection of any source, and deleting what a change invalidates."""

import itertools

from portal.access.actor import Principal
from portal.access.connections.lookup import network_policy
from portal.access.connections.secret_headers import (
    has_same_secret_headers,
    resolve_secret_headers,
    secret_headers_location,
)
from portal.access.secrets import client_secret_location, read_if_decryptable
from portal.access.sharing.governed_endpoints import governed_by
from portal.actions import audit
from portal.actions.calls.waiting_calls import recheck_waiting_calls
from portal.actions.connections import oauth_store
from portal.actions.connections.mcp_sessions import drop_sessions
from portal.actions.connections.user_connections import forget_catalogs
from portal.actions.secrets import delete_secret, put_secret
from portal.actions.sharing.approval_exemptions import (
    accept_discovered_tools,
    accept_newly_exempt_tools,
    forget_unexempt_tools,
)
from portal.actions.tools import selections
from portal.base import jsontext
from portal.base.database import lock, transaction
from portal.base.errors import Conflict, NotFound, StaleRevision
from portal.base.ids import new_id
from portal.base.jsontext import JsonObject
from portal.logic.audit import changes
from portal.logic.connections.document import secret_destination
from portal.logic.connections.spec import ConnectionSpec, spec_of
from portal.logic.connections.tool_patterns import keep_inactive
from portal.logic.json_schemas import invalid_field
from portal.models.approvals import RememberedDestination
from portal.models.connections import Connection, Secret, StandingApproval, UserConnection
from portal.models.mcp_sessions import McpSession
from portal.models.people import Tenant

# Documents from these sources state their own `revision`. For the others, each save increments it.
DECLARED_SOURCES = ("file", "code")


def check_network_policy(document: JsonObject) -> None:
    for key in ("endpoint", "oauthIssuer"):
        if key in document and (reason := network_policy().url_refusal(document[key])):
            raise invalid_field(key, reason, "network_policy")


def lock_ids(tenant_id: str) -> None:
    """Lock the tenant's connection ids. No index can keep personal and shared ids distinct."""
    lock(f"connections {tenant_id}")


def free_slug(tenant_id: str, owner_id: str | None, wanted: str) -> str:
    numbered = (f"{wanted[:28].rstrip('-_')}-{number}" for number in itertools.count(2))
    candidates = itertools.chain([wanted], numbered)
    return next(slug for slug in candidates if not slug_is_taken(tenant_id, owner_id, slug))


def slug_is_taken(tenant_id: str, owner_id: str | None, slug: str) -> bool:
    shared_or_own = Connection.owner.is_null() | (Connection.owner == owner_id)
    same_slug = Connection.select().where(Connection.tenant == tenant_id, Connection.slug == slug)
    return bool(same_slug.where(shared_or_own).exists())


def id_taken(slug: str) -> Conflict:
    message = f"There is already a connection with the id {slug}."
    return Conflict(message, "id_taken", [{"field": "id", "message": message}])


def _without_revision(document: JsonObject) -> JsonObject:
    return {key: value for key, value in document.items() if key != "revision"}


def create(
    by: Principal,
    tenant_id: str,
    owner_id: str | None,
    source: str,
    document: JsonObject,
    client_secret: str | None = None,
    secret_headers: dict[str, str] | None = None,
) -> Connection:
    """`document` comes from `normalize`."""
    slug = document["id"]
    with transaction():
        lock_ids(tenant_id)
        if slug_is_taken(tenant_id, owner_id, slug):
            raise id_taken(slug)
        connection = Connection(
            tenant=tenant_id,
            owner=owner_id,
            slug=slug,
            source=source,
            revision=document.get("revision", 1) if source in DECLARED_SOURCES else 1,
            generation=new_id(),
        )
        connection.set_document(_without_revision(document))
        connection.save(force_insert=True)
        if owner_id is None:
            _rename_conflicting_personal(by, connection)
            _change_governed(tenant_id, None, connection.spec)
        selections.take_over_slug(connection)
        headers = resolve_secret_headers(None, document, secret_headers)
        _store_secrets(connection, client_secret, headers or None)
        blank = {key: document[key] for key in ("id", "displayName", "endpoint")}
        policy = changes.of_connection(blank, document) if connection.shared else None
        _audit(by, connection, "connection.created", changes=policy)
    return connection


def _store_secrets(
    connection: Connection, client_secret: str | None, headers: dict[str, str] | None
) -> None:
    """None keeps what is saved."""
    if client_secret:
        put_secret(client_secret_location(connection), client_secret)
    if headers is None:
        return
    if headers:
        put_secret(secret_headers_location(connection), jsontext.dumps(headers))
    else:
        delete_secret(secret_headers_location(connection))
    connection.secret_header_names = list(headers)
    connection.save(only=[Connection.secret_header_names])


def _change_governed(tenant_id: str, before: ConnectionSpec | None, after: ConnectionSpec) -> None:
    """Make a change to a shared connection reach the personal ones at its endpoint."""
    if governed_by(after) != (before and governed_by(before)):
        _new_governed_version(tenant_id)
        if after.governs:
            recheck_waiting_calls(tenant_id)


def _new_governed_version(tenant_id: str) -> None:
    Tenant.update(governed_version=new_id()).where(Tenant.id == tenant_id).execute()


def _rename_conflicting_personal(by: Principal, shared: Connection) -> None:
    """Give a new id to each personal connection whose id the new shared connection uses."""
    same_slug = (Connection.tenant == shared.tenant_id) & (Connection.slug == shared.slug)
    for personal in list(Connection.select().where(same_slug, Connection.owner.is_null(False))):
        personal.slug = free_slug(shared.tenant_id, personal.owner_id, shared.slug)
        personal.set_document(personal.spec.document | {"id": personal.slug})
        personal.revision += 1
        personal.save()
        forget_catalogs(UserConnection.connection == personal.id)
        selections.follow_rename(personal, shared.slug)
        renamed = {"id": {"before": shared.slug, "after": personal.slug}}
        _audit(by, personal, "connection.updated", renamed)


def update(
    by: Principal,
    connection: Connection,
    document: JsonObject,
    client_secret: str | None = None,
    shown: frozenset[str] = frozenset(),
    discovered: dict[str, JsonObject] | None = None,
    secret_headers: dict[str, str] | None = None,
) -> Connection:
    """Replace the document. Unless it is from a file or code, it holds the revision last read.

    `shown` (ids) and `discovered` (by id) are the tool definitions that its author saw. An
    exemption from approval applies to those.
    """
    with transaction():
        lock_ids(connection.tenant_id)
        if connection.shared:
            # Take this lock before any user's row, as discovery does, to avoid a deadlock.
            lock(f"definitions {connection.tenant_id}")
        current = Connection.get_or_none(Connection.id == connection.id)
        if current is None:
            raise NotFound("There is no such connection.")
        revision = next_revision(current, document)
        document = keep_inactive(document, current.spec.document)
        old, new = current.spec, spec_of(jsontext.dumps(_without_revision(document)))
        old_revision, old_header_names = current.revision, current.secret_header_names
        revision_increased = current.source in DECLARED_SOURCES and revision > current.revision
        headers = resolve_secret_headers(current, document, secret_headers)
        same_identity = old.identity == new.identity
        if headers is not None and same_identity and has_same_secret_headers(current, headers):
            headers = None
        issuer = None
        if not (same_identity or client_secret):
            client_secret, issuer = _client_to_keep(current, document)
        other_requests = old.request_settings != new.request_settings or headers is not None
        if revision_increased or other_requests or not same_identity:
            _invalidate(current, keep_credentials=same_identity)
        elif old.elicitation != new.elicitation:
            # A session declares this when it opens, and a server may offer other tools for it.
            UserConnection.update(fresh_until=0).where(
                UserConnection.connection == current.id
            ).execute()
            drop_sessions(McpSession.connection_id == current.id)
        elif old.session_per_conversation != new.session_per_conversation:
            drop_sessions(McpSession.connection_id == current.id)
        current.set_document(new.document)
        current.revision = revision
        current.save()
        if current.shared:
            _change_governed(current.tenant_id, old, new)
        if current.shared and old.endpoint != new.endpoint:
            forget_unexempt_tools(current)
        if discovered:
            accept_discovered_tools(current, old, discovered)
        accept_newly_exempt_tools(current, old, shown.union(discovered or ()))
        _store_secrets(current, client_secret, headers)
        if issuer:
            oauth_store.bind_client(current, issuer)
        differences = changes.of_connection(old.document, new.document)
        if headers or (headers is not None and same_identity):
            names = changes.added_and_removed(old_header_names, headers)
            differences["secretHeaders"] = names or {"replaced": ["values"]}
        if client_secret:
            differences["oauthClientSecret"] = {"replaced": ["value"]}
        if revision_increased:
            differences["revision"] = {"before": old_revision, "after": revision}
        if differences or not same_identity:
            dropped = None if same_identity else True
            _audit(by, current, "connection.updated", differences, credentialsDropped=dropped)
        else:
            # The stored document can change in a way that the audit log does not show.
            recheck_waiting_calls(current.tenant_id, connection_id=current.id)
    return current


def _client_to_keep(current: Connection, document: JsonObject) -> tuple[str | None, str | None]:
    """The saved client secret and the one issuer that may get it, if only OAuth options change."""
    if secret_destination(current.spec.document) != secret_destination(document):
        return None, None
    secret = read_if_decryptable(client_secret_location(current))
    return secret, secret and oauth_store.client_issuer(current)


def next_revision(current: Connection, document: JsonObject) -> int:
    """Raises if `document` may not replace the current one."""
    if document["id"] != current.slug:
        raise invalid_field("id", "A connection's id cannot change.", "invalid_connection")
    given_revision: int | None = document.get("revision")
    if current.source in DECLARED_SOURCES:
        return 1 if given_revision is None else given_revision
    if given_revision != current.revision:
        raise StaleRevision
    return current.revision + 1


def _invalidate(connection: Connection, keep_credentials: bool) -> None:
    connection.generation = new_id()
    of_connection = UserConnection.connection == connection.id
    forget_catalogs(of_connection)
    user_connections = UserConnection.select(UserConnection.id).where(of_connection)
    StandingApproval.delete().where(
        StandingApproval.user_connection.in_(user_connections)
    ).execute()
    if not keep_credentials:
        connection.secret_header_names = None
        # On another server, the same name may be someone else.
        RememberedDestination.delete().where(
            RememberedDestination.user_connection.in_(user_connections)
        ).execute()
        Secret.delete().where(Secret.connection == connection.id).execute()


def remove(by: Principal, connection: Connection) -> None:
    """Delete the connection with its credentials, tools and standing approvals, but not calls."""
    with transaction():
        if Connection.delete().where(Connection.id == connection.id).execute():
            drop_sessions(McpSession.connection_id == connection.id)
            _audit(by, connection, "connection.removed")
            if connection.shared:
                _new_governed_version(connection.tenant_id)


def _audit(
    by: Principal,
    connection: Connection,
    action: str,
    differences: JsonObject | None = None,
    **details: object,
) -> None:
    # Log only the host name, because the rest of the URL may hold an API key.
    details |= {"source": connection.source, "server": connection.spec.server}
    if connection.shared:
        details["name"] = connection.spec.name
    if differences is not None:
        details["changed"] = changes.changed_keys(differences)
        shown = differences if connection.shared else changes.without_personal_values(differences)
        details["changes"] = shown or None
    audit.record(connection.tenant_id, by, action, connection.slug, connection.id, "ok", **details)
