"""Managing all tenants (for host administrators), and a tenant's own settings."""

from portal.access.actor import Actor, Scope
from portal.access.paging import paginate
from portal.access.people.accounts import access_tenant, find_tenants
from portal.access.people.views import TENANT, tenant_views
from portal.actions.people import tenants
from portal.base.jsontext import JsonObject
from portal.logic.json_schemas import BOOLEAN, list_of, nullable, record, reply, snake_case, text
from portal.models.people import Tenant
from portal.web.api.people.users import EMAIL, LINK, NAME, link_view
from portal.web.api.routing import NEXT_CURSOR, PAGING, Section

api = Section("admin.tenants", Scope.ADMIN)

PATH = "/admin/tenants"
ITEM_PATH = f"{PATH}/<slug>"


def _view(tenant: Tenant) -> JsonObject:
    return tenant_views([tenant])[0]


def _update(actor: Actor, tenant: Tenant, body: JsonObject) -> JsonObject:
    fields = {snake_case(key): value for key, value in body.items()}
    return _view(tenants.update_tenant(actor, tenant, **fields))


@api.route(
    "GET",
    PATH,
    host_admin=True,
    query={"q": text(300)} | PAGING,
    replies={200: reply(tenants=list_of(TENANT), nextCursor=NEXT_CURSOR)},
)
def list_tenants(actor: Actor, q: str | None, limit: int, cursor: str | None) -> JsonObject:
    """List the tenants by slug."""
    page = paginate(find_tenants(q), Tenant.slug, cursor, limit)
    return {"tenants": tenant_views(page.items), "nextCursor": page.next_cursor}


@api.route(
    "POST",
    PATH,
    host_admin=True,
    body=record(["slug"], slug=text(40, 1), name=NAME, adminEmail=EMAIL),
    replies={201: reply(tenant=TENANT, link=nullable(LINK))},
)
def create_tenant(actor: Actor, body: JsonObject) -> JsonObject:
    """Create a tenant and, with `adminEmail`, an invitation for its first administrator."""
    tenant, link = tenants.create_tenant(
        actor, body["slug"], body.get("name", ""), body.get("adminEmail")
    )
    return {"tenant": _view(tenant), "link": link_view(link) if link else None}


@api.route("GET", ITEM_PATH, host_admin=True, replies={200: TENANT})
def get_tenant(actor: Actor, slug: str) -> JsonObject:
    """Get a tenant."""
    return _view(access_tenant(slug))


@api.route(
    "PATCH",
    ITEM_PATH,
    host_admin=True,
    body=record(name=NAME, suspended=BOOLEAN, mcpEnabled=BOOLEAN),
    replies={200: TENANT},
)
def update_tenant(actor: Actor, slug: str, body: JsonObject) -> JsonObject:
    """Rename or suspend a tenant, or switch MCP on or off for it. Its slug never changes."""
    return _update(actor, access_tenant(slug), body)


@api.route("DELETE", ITEM_PATH, host_admin=True, replies={204: None})
def delete_tenant(actor: Actor, slug: str) -> None:
    """Delete a tenant with everything in it, including its audit log."""
    tenants.delete_tenant(actor, access_tenant(slug))


@api.route(
    "POST",
    f"{ITEM_PATH}/administrators",
    host_admin=True,
    body=record(["email"], email=EMAIL),
    replies={201: LINK},
)
def invite_administrator(actor: Actor, slug: str, body: JsonObject) -> JsonObject:
    """Make a new or existing user an enabled administrator of a tenant, with a password link."""
    return link_view(tenants.invite_administrator(actor, access_tenant(slug), body["email"]))


@api.route("GET", "/admin/settings", replies={200: TENANT})
def get_settings(actor: Actor) -> JsonObject:
    """Get your own tenant."""
    return _view(actor.tenant)


@api.route(
    "PATCH",
    "/admin/settings",
    body=record(
        name=NAME,
        personalConnections=BOOLEAN,
        personalHosts=list_of(text(255), 500),
        assistantsEnabled=BOOLEAN,
    ),
    replies={200: TENANT},
)
def update_settings(actor: Actor, body: JsonObject) -> JsonObject:
    """Rename your own tenant, limit its personal connections, or switch on its MCP endpoint.

    No `personalHosts` allows any.
    """
    return _update(actor, actor.tenant, body)
