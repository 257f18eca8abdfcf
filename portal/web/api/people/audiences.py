"""A tenant's audiences."""

from portal.access.actor import Actor, Scope
from portal.access.people.audiences import current_members
from portal.access.people.groups import access_group
from portal.access.people.views import AUDIENCE, AUDIENCE_PREVIEW, NAMES, audience_views
from portal.actions.people import groups
from portal.actions.people.audiences import (
    MAX_DOMAINS,
    MAX_USERS,
    Draft,
    members_from,
    preview_draft,
    save_audience,
)
from portal.base.jsontext import JsonObject
from portal.logic.json_schemas import STRING, list_of, record, reply, text
from portal.models.people import Audience
from portal.web.api.people.users import EMAIL, ROLES
from portal.web.api.routing import NEXT_CURSOR, PAGING, Section

api = Section("admin.audiences", Scope.ADMIN)

PATH = "/admin/audiences"
ITEM_PATH = f"{PATH}/<audience_id>"
DRAFT = record(
    ["name"],
    name=text(200, 1),
    users=list_of(EMAIL, MAX_USERS),
    roles=ROLES,
    domains=list_of(text(255), MAX_DOMAINS),
    revision=text(64, description="If given and no longer current, 409 `stale_revision`."),
    # Read-only fields are accepted, so that a GET response can be edited and sent back.
    **{key: {"description": "Ignored."} for key in ("id", "memberCount", "connections")},
)
MEMBERS = reply(members=list_of(reply(email=STRING, through=NAMES)), nextCursor=NEXT_CURSOR)


def _draft(body: JsonObject) -> Draft:
    members = members_from(body.get("users", ()), body.get("roles", ()), body.get("domains", ()))
    return Draft(body["name"], members, body.get("revision"))


def _access_audience(actor: Actor, audience_id: str) -> Audience:
    return access_group(Audience, actor.tenant.id, audience_id)


def _view(audience: Audience) -> JsonObject:
    return audience_views(audience.tenant_id, [audience])[0]


@api.route("GET", PATH, replies={200: reply(audiences=list_of(AUDIENCE))})
def list_audiences(actor: Actor) -> JsonObject:
    """List the audiences, each with the shared connections that name it."""
    return {"audiences": audience_views(actor.tenant.id)}


@api.route("POST", PATH, body=DRAFT, replies={201: AUDIENCE})
def add_audience(actor: Actor, body: JsonObject) -> JsonObject:
    """Create an audience of users, roles and email domains."""
    return _view(save_audience(actor, actor.tenant.id, None, _draft(body)))


@api.route("POST", f"{PATH}/preview", body=DRAFT, replies={200: AUDIENCE_PREVIEW})
def preview_new_audience(actor: Actor, body: JsonObject) -> JsonObject:
    """Show who would be in a new audience, and who would gain access."""
    return preview_draft(actor.tenant.id, None, _draft(body))


@api.route("GET", ITEM_PATH, replies={200: AUDIENCE})
def get_audience(actor: Actor, audience_id: str) -> JsonObject:
    """Get an audience."""
    return _view(_access_audience(actor, audience_id))


@api.route("PUT", ITEM_PATH, body=DRAFT, replies={200: AUDIENCE})
def replace_audience(actor: Actor, audience_id: str, body: JsonObject) -> JsonObject:
    """Replace an audience. A new name is carried into the shared connections that name it."""
    audience = _access_audience(actor, audience_id)
    return _view(save_audience(actor, actor.tenant.id, audience, _draft(body)))


@api.route("POST", f"{ITEM_PATH}/preview", body=DRAFT, replies={200: AUDIENCE_PREVIEW})
def preview_audience(actor: Actor, audience_id: str, body: JsonObject) -> JsonObject:
    """Show who would join and leave an audience, and who would gain and lose access."""
    audience = _access_audience(actor, audience_id)
    return preview_draft(actor.tenant.id, audience, _draft(body))


@api.route("DELETE", ITEM_PATH, replies={204: None})
def delete_audience(actor: Actor, audience_id: str) -> None:
    """Delete an audience. 409 `name_in_use` while a shared connection names it."""
    groups.delete_group(actor, _access_audience(actor, audience_id))


@api.route("GET", f"{ITEM_PATH}/members", query=PAGING, replies={200: MEMBERS})
def list_audience_members(
    actor: Actor, audience_id: str, limit: int, cursor: str | None
) -> JsonObject:
    """List who is in an audience now, and through what. Disabled users are in none."""
    members = current_members(_access_audience(actor, audience_id))
    remaining = [(email, through) for email, through in members if email > (cursor or "")]
    return {
        "members": [{"email": email, "through": through} for email, through in remaining[:limit]],
        "nextCursor": remaining[limit - 1][0] if len(remaining) > limit else None,
    }
