"""An administrator's changes to shared connections."""

from urllib.parse import urlsplit

from portal.access.actor import Actor
from portal.access.connections.secret_headers import resolve_secret_headers
from portal.access.sharing.governed_endpoints import governing_ids, stopped_personal
from portal.access.sharing.host_secrets import affected_by_new_value, resolve_host_secret
from portal.access.sharing.shared_connections import (
    ChangedTool,
    access_shared,
    changed_tools,
    find_discovery,
    find_shared,
)
from portal.access.sharing.sources import origin
from portal.actions.connections import connection_store
from portal.actions.sharing.approval_exemptions import accept_definition, accept_discovered_tools
from portal.actions.sharing.host_secrets import clean_secret, store_secret
from portal.actions.sharing.sources import clear_missing_source_problem
from portal.actions.tools.definition_store import store_definitions
from portal.base import jsontext
from portal.base.database import transaction
from portal.base.errors import Forbidden, TooLarge
from portal.base.host_hooks import hooks
from portal.base.jsontext import JsonObject
from portal.base.settings import settings
from portal.logic.approvals.argument_rules.rule import new_rule_problems
from portal.logic.connections.document import CODE, WRITE_ONLY, normalize, slug_from, split_secrets
from portal.logic.connections.spec import HOST_MODES, spec_of
from portal.logic.connections.tool_patterns import keep_inactive
from portal.logic.connections.url_keys import endpoint_with_keys
from portal.logic.json_schemas import (
    BOOLEAN,
    Checker,
    invalid,
    invalid_field,
    list_of,
    nullable,
    record,
    text,
)
from portal.logic.sharing.host_secrets import destination_of
from portal.models.connections import Connection
from portal.models.sharing import StoredSecret

#: Request fields that are not part of the document, apart from `oauthClientSecret`.
EXTRAS = {
    "hostSecret": WRITE_ONLY["oauthClientSecret"],
    "discoveryId": nullable(text(64)),
    "definitionIds": nullable(list_of(text(64))),
    "acceptDefinitions": nullable(list_of(text(64))),
    "replaceSecret": nullable(BOOLEAN),
}
#: Read-only fields of a reply. They are ignored in a request, so a reply can be sent back.
REPORTED = ("origin", "suspended", "warnings", "connected", "failures", "changedTools")
_EXTRAS = Checker(record(**EXTRAS))


def split_request(given: JsonObject) -> tuple[JsonObject, JsonObject]:
    """Split a request into the document's fields and the rest (secrets and `EXTRAS`)."""
    extras = {key: given.get(key) for key in EXTRAS}
    _EXTRAS.check(extras, CODE)
    rest = {key: value for key, value in given.items() if key not in (*EXTRAS, *REPORTED)}
    fields, (token, client_secret, headers) = split_secrets(rest)
    return fields, extras | {
        "bearerToken": token,
        "oauthClientSecret": client_secret,
        "secretHeaders": headers,
    }


class Draft:
    """A new connection, or with `slug` a change to one. It is checked, and not saved yet."""

    def __init__(self, actor: Actor, slug: str | None, given: JsonObject) -> None:
        current = access_editable(actor, slug) if slug else None
        fields, extras = split_request(given)
        document = _checked_document(actor, current, fields)
        self._actor, self._current, self.document = actor, current, document
        self.spec = spec_of(jsontext.dumps(document))
        self.drops_credentials = current is not None and current.spec.identity != self.spec.identity
        self._host_secret = _checked_host_secret(actor, document, extras)
        self._secret_name = document["auth"].get("secretReference"), destination_of(document)
        self._client_secret = extras["oauthClientSecret"]
        self._headers = resolve_secret_headers(current, document, extras["secretHeaders"])
        discovery = find_discovery(actor, extras["discoveryId"])
        same_server = discovery and discovery.spec.identity == self.spec.identity
        self._discovered = discovery.definitions if discovery and same_server else {}
        #: The ids of the tool definitions that the form showed the administrator.
        self._shown = frozenset(extras["definitionIds"] or ())
        #: The ids of the changed definitions that the administrator accepts.
        self.accepted = frozenset(extras["acceptDefinitions"] or ())
        #: Whether the host secret may replace the value that other connections send.
        self.replace_secret = bool(extras["replaceSecret"])

    def stopped_owners(self) -> list[str]:
        """The addresses of those whose personal connections would stop."""
        tenant = self._actor.tenant
        stopped = stopped_personal(tenant.id, [self.spec]).get(self.spec.slug, [])
        return sorted({email for email, own in stopped if not governing_ids(tenant, own.endpoint)})

    def secret_users(self) -> list[Connection]:
        """The other connections whose secret would be replaced."""
        if not self._host_secret:
            return []
        users = affected_by_new_value(self._actor.tenant.id, *self._secret_name, self._host_secret)
        return [each for each in users if each.slug != self.spec.slug]

    def changed_tools(self) -> list[ChangedTool]:
        """The tools that are exempt and stay so, and that the discovery found changed."""
        if not self._current:
            return []
        exempt = {
            key: tool
            for key, tool in self._discovered.items()
            if all(spec.may_skip_approval(tool["name"]) for spec in (self._current.spec, self.spec))
        }
        return [each for each in changed_tools(self._current, exempt) if each.accepted]

    def _store_discovered(self) -> dict[str, JsonObject]:
        """Returns those that it stored. A full quota must not keep anyone from removing access."""
        bodies = {key: jsontext.dumps(tool) for key, tool in self._discovered.items()}
        try:
            store_definitions(self._actor.tenant.id, self._actor.user.id, bodies)
        except TooLarge:
            if self._needs_discovered():
                raise
            return {}
        return self._discovered

    def _needs_discovered(self) -> bool:
        """Whether the server is new, or the change exempts a definition that the discovery saw."""
        if not self._current or self.drops_credentials or self.accepted & self._discovered.keys():
            return True
        names = (tool["name"] for tool in self._discovered.values())
        exempt = filter(self.spec.may_skip_approval, names)
        return not all(map(self._current.spec.may_skip_approval, exempt))

    def save(self) -> Connection:
        actor, document = self._actor, self.document
        secret, headers = self._client_secret, self._headers
        with transaction():
            connection_store.lock_ids(actor.tenant.id)  # It comes before the `definitions` lock.
            discovered = self._store_discovered()
            if self._current:
                saved = connection_store.update(
                    actor, self._current, document, secret, self._shown, discovered, headers
                )
            else:
                saved = connection_store.create(
                    actor, actor.tenant.id, None, "admin", document, secret, headers
                )
                accept_discovered_tools(saved, None, discovered)
            for definition_id in sorted(self.accepted):
                accept_definition(actor, saved.slug, definition_id)
            if self._host_secret:
                known_users = None if self.replace_secret else [saved.slug]
                store_secret(actor, *self._secret_name, self._host_secret, known_users)
        return saved


def access_editable(actor: Actor, slug: str) -> Connection:
    connection = access_shared(actor, slug)
    if connection.source != "admin":
        place = origin(connection.source, actor.tenant.slug)
        raise Forbidden(f"This connection comes from {place}. Change it there.", "read_only")
    return connection


def _checked_document(actor: Actor, current: Connection | None, fields: JsonObject) -> JsonObject:
    slug = fields.get("id") or (current.slug if current else None)
    has_hook = hooks().authorize is not None
    document = normalize(
        fields | {"id": slug or "unnamed"}, shared=True, has_authorize_hook=has_hook
    )
    stored = current.spec.document if current else {}
    document["endpoint"] = endpoint_with_keys(document, stored)
    if not slug:
        is_named = (fields.get("displayName") or "").strip()
        name = document["displayName"] if is_named else str(urlsplit(document["endpoint"]).hostname)
        unused_slug = connection_store.free_slug(actor.tenant.id, None, slug_from(name))
        document |= {"id": unused_slug, "displayName": name}
    if problems := new_rule_problems(document.get("rules", []), stored.get("rules", [])):
        raise invalid(problems, CODE)
    connection_store.check_network_policy(document)
    if document.get("callTimeout", 0) > (ceiling := settings().max_call_timeout):
        message = f"The host allows at most {ceiling:g} seconds (MCP_PORTAL_MAX_CALL_TIMEOUT)."
        raise invalid_field("callTimeout", message, CODE)
    # Saving checks these again under a lock. They run here so that a preview fails as saving would.
    if current:
        connection_store.next_revision(current, document)
    elif find_shared(actor.tenant.id, document["id"]):
        raise connection_store.id_taken(document["id"])
    return keep_inactive(document, stored)


def _checked_host_secret(actor: Actor, document: JsonObject, extras: JsonObject) -> str | None:
    """The entered one, if any. Refuses a secret that the document's mode has no use for."""
    mode = document["auth"]["mode"]
    if extras["bearerToken"]:
        raise invalid_field("bearerToken", "Each user saves a token of their own.", CODE)
    entered = clean_secret(mode, extras["hostSecret"], "hostSecret")
    if entered and mode not in HOST_MODES:
        raise invalid_field("hostSecret", "Only host_secret and client_credentials use one.", CODE)
    if extras["oauthClientSecret"] and mode != "user_oauth":
        message = "This is for user_oauth. With client_credentials, give it as hostSecret."
        raise invalid_field("oauthClientSecret", message, CODE)
    if entered or mode not in HOST_MODES:
        return entered
    # A secret that was stored for another destination would not be sent to this one anyway. This
    # gives a clear error before the connection fails.
    reference = document["auth"]["secretReference"]
    unsaved = Connection(source="admin", document=jsontext.dumps(document))
    stored = StoredSecret.get_or_none(tenant=actor.tenant.id, reference=reference)
    if stored and not resolve_host_secret(actor.tenant, unsaved):
        message = f"{reference} was entered for another endpoint, mode or issuer. Enter it again."
        raise invalid_field("hostSecret", message, "secret_required")
    return None


def remove(actor: Actor, slug: str) -> None:
    """Remove a connection. One from a file or the hook can be removed only while suspended."""
    with transaction():
        connection_store.lock_ids(actor.tenant.id)
        connection = access_shared(actor, slug)
        if not connection.suspended:
            access_editable(actor, slug)
        connection_store.remove(actor, connection)
        clear_missing_source_problem(actor.tenant.id, connection.source)
