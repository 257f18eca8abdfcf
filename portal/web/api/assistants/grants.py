"""The OAuth grants of a tenant's users, and the clients that the tenant allows."""

from portal.access.actor import Actor, Scope
from portal.access.assistants.grants import access_tenant_grant, allowed_clients, grants_of_tenant
from portal.access.assistants.lookup import allowed_selection
from portal.access.paging import paginate
from portal.actions.assistants import grants
from portal.base.ids import rfc3339
from portal.base.jsontext import JsonObject
from portal.logic.json_schemas import INTEGER, STRING, TIME, list_of, nullable, record, reply, text
from portal.models.assistants import AssistantGrant
from portal.web.api.routing import NEXT_CURSOR, PAGING, Section

api = Section("admin.assistants", Scope.ADMIN)

PATH = "/admin/assistants"
ALLOWED_CLIENTS_PATH = "/admin/assistant-clients"
GRANT = reply(
    "AssistantGrant",
    id=STRING,
    name=STRING | {"description": "What the client calls itself. It is not verified."},
    user=STRING,
    clientId=STRING,
    redirectUri=STRING,
    selection=list_of(STRING),
    createdAt=TIME,
    lastUsedAt=nullable(TIME),
    expiresAt=TIME,
)


def grant_view(grant: AssistantGrant) -> JsonObject:
    assistant = grant.assistant
    return {
        "id": grant.id,
        "name": assistant.name,
        "user": assistant.user.email,
        "clientId": grant.client.client_id,
        "redirectUri": grant.redirect_uri,
        "selection": sorted(allowed_selection(assistant) or ()),
        "createdAt": rfc3339(assistant.created_at),
        "lastUsedAt": rfc3339(assistant.last_used_at),
        "expiresAt": rfc3339(grant.expires_at),
    }


@api.route(
    "GET",
    PATH,
    query={"q": text(254, description="Part of the user's address."), **PAGING},
    replies={200: reply(grants=list_of(GRANT), nextCursor=NEXT_CURSOR)},
)
def list_grants(actor: Actor, q: str | None, limit: int, cursor: str | None) -> JsonObject:
    """Every assistant that a user has connected through OAuth, newest first."""
    query = grants_of_tenant(actor.tenant.id, q or "")
    found = paginate(query, AssistantGrant.id, cursor, limit, descending=True)
    return {"grants": [grant_view(grant) for grant in found.items], "nextCursor": found.next_cursor}


@api.route("DELETE", f"{PATH}/<assistant_id>", replies={204: None})
def revoke_grant(actor: Actor, assistant_id: str) -> None:
    """Revoke a grant. Its tokens stop working, and its calls that were not yet sent fail."""
    grants.revoke_grant(actor, access_tenant_grant(actor, assistant_id).id)


@api.route("GET", ALLOWED_CLIENTS_PATH, replies={200: reply(allowedClients=list_of(STRING))})
def get_allowed_clients(actor: Actor) -> JsonObject:
    """The redirect hosts, app schemes and metadata URLs that may connect. Empty allows any."""
    return {"allowedClients": allowed_clients(actor.tenant.id)}


@api.route(
    "PUT",
    ALLOWED_CLIENTS_PATH,
    body=record(["allowedClients"], allowedClients=list_of(STRING)),
    replies={200: reply(allowedClients=list_of(STRING), grantsRevoked=INTEGER)},
)
def set_allowed_clients(actor: Actor, body: JsonObject) -> JsonObject:
    """Replace the list of allowed clients, and revoke the grants of all others."""
    revoked = grants.set_allowed_clients(actor, body["allowedClients"])
    return {"allowedClients": allowed_clients(actor.tenant.id), "grantsRevoked": revoked}
