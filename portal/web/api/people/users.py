"""A tenant's users."""

from typing import Any

from flask import request

from portal.access.actor import Actor, Scope
from portal.access.paging import paginate
from portal.access.people.accounts import STATUSES, access_user, find_users
from portal.access.people.csv_import import access_gained, plan_import
from portal.access.people.views import IMPORT, USER, import_view, user_views
from portal.access.sharing.access_changes import ACCESS_CHANGES, changes_view
from portal.actions.people import accounts, csv_import
from portal.actions.people.email_change import change_email
from portal.actions.sign_in import factors, password_links, sso_accounts
from portal.base.database import transaction
from portal.base.ids import rfc3339
from portal.base.jsontext import JsonObject
from portal.logic.json_schemas import (
    BOOLEAN,
    STRING,
    TIME,
    choice,
    list_of,
    nullable,
    record,
    reply,
    text,
)
from portal.models.people import User
from portal.web.api.routing import NEXT_CURSOR, PAGING, Section

api = Section("admin.users", Scope.ADMIN)

PATH = "/admin/users"
ITEM_PATH = f"{PATH}/<user_id>"
EMAIL, NAME = text(320, 1), text(200)
ROLES = list_of(text(200, 1), 500)
FILTERS = {"q": text(300), "role": text(200), "status": choice(STATUSES), "admin": BOOLEAN}
LINK = reply(email=STRING, url=STRING, expiresAt=TIME)
IMPORT_PREVIEW = reply("UserImportPreview", **IMPORT["properties"], access=ACCESS_CHANGES)


def link_view(link: password_links.IssuedLink) -> JsonObject:
    return {"email": link.email, "url": link.url, "expiresAt": rfc3339(link.expires_at)}


def _view(actor: Actor, user_id: str) -> JsonObject:
    return user_views([access_user(actor.tenant.id, user_id)])[0]


@api.route(
    "GET",
    PATH,
    query=FILTERS | PAGING,
    replies={200: reply(users=list_of(USER), nextCursor=NEXT_CURSOR)},
)
def list_users(
    actor: Actor, q: str | None, limit: int, cursor: str | None, **filters: Any
) -> JsonObject:
    """List the tenant's users by email address. `q` searches addresses and names."""
    page = paginate(find_users(actor.tenant.id, q, **filters), User.email, cursor, limit)
    return {"users": user_views(page.items), "nextCursor": page.next_cursor}


@api.route(
    "POST",
    PATH,
    body=record(["email"], email=EMAIL, name=NAME, roles=ROLES, admin=BOOLEAN, invite=BOOLEAN),
    replies={201: reply(user=USER, link=nullable(LINK))},
)
def add_user(actor: Actor, body: JsonObject) -> JsonObject:
    """Add a user, with a one-time link to choose a password unless `invite` is false.

    Roles that are missing are created. Pass the link on, or have a new one sent with `mail-link`.
    A tenant that requires single sign-on makes no link.
    """
    if body.pop("invite", True):
        user, link = accounts.invite(actor, actor.tenant, **body)
    else:
        user, link = accounts.add_user(actor, actor.tenant, **body), None
    return {"user": _view(actor, user.id), "link": link_view(link) if link else None}


@api.route("GET", ITEM_PATH, replies={200: USER})
def get_user(actor: Actor, user_id: str) -> JsonObject:
    """Get a user."""
    return _view(actor, user_id)


@api.route(
    "PATCH",
    ITEM_PATH,
    body=record(
        email=EMAIL, name=NAME, admin=BOOLEAN, auditor=BOOLEAN, disabled=BOOLEAN, roles=ROLES
    ),
    replies={200: USER},
)
def update_user(actor: Actor, user_id: str, body: JsonObject) -> JsonObject:
    """Change a user. `roles` replaces their roles. The last administrator must stay."""
    user = access_user(actor.tenant.id, user_id)
    with transaction():
        if "email" in body:
            change_email(actor, user, body.pop("email"))
        accounts.update_user(actor, user, **body)
    return _view(actor, user_id)


@api.route("DELETE", ITEM_PATH, replies={204: None})
def delete_user(actor: Actor, user_id: str) -> None:
    """Delete a user, with their credentials, tokens, personal connections and conversations."""
    accounts.delete_user(actor, access_user(actor.tenant.id, user_id))


@api.route("POST", f"{ITEM_PATH}/link", replies={201: LINK})
def issue_password_link(actor: Actor, user_id: str) -> JsonObject:
    """Make a one-time link for a user to choose a password. It replaces their earlier link."""
    return link_view(password_links.issue_link(actor, access_user(actor.tenant.id, user_id)))


@api.route("POST", f"{ITEM_PATH}/end-password", replies={201: LINK})
def end_password(actor: Actor, user_id: str) -> JsonObject:
    """End a user's password, sessions and API tokens, and make a link for a new password."""
    return link_view(password_links.end_password(actor, access_user(actor.tenant.id, user_id)))


@api.route("DELETE", f"{ITEM_PATH}/sessions", replies={204: None})
def end_sessions(actor: Actor, user_id: str) -> None:
    """Sign a user out of every browser."""
    accounts.sign_out_everywhere(actor, access_user(actor.tenant.id, user_id))


@api.route("DELETE", f"{ITEM_PATH}/factors", replies={204: None})
def reset_factors(actor: Actor, user_id: str) -> None:
    """Remove another user's second factors, and end their sessions. 409 if they have none."""
    factors.reset(actor, access_user(actor.tenant.id, user_id))


@api.route("DELETE", f"{ITEM_PATH}/sso-identity", replies={204: None})
def unlink_sso_identity(actor: Actor, user_id: str) -> None:
    """Forget who a user is at the sign-on provider. Their next sign-in is matched by address."""
    sso_accounts.unlink(actor, access_user(actor.tenant.id, user_id))


@api.route("POST", f"{ITEM_PATH}/host-admin", host_admin=True, replies={201: LINK})
def make_host_admin(actor: Actor, user_id: str) -> JsonObject:
    """Make a user a host administrator. Their password, sessions and tokens give way to a link."""
    return link_view(accounts.make_host_admin(actor, access_user(actor.tenant.id, user_id)))


@api.route("DELETE", f"{ITEM_PATH}/host-admin", host_admin=True, replies={204: None})
def demote_host_admin(actor: Actor, user_id: str) -> None:
    """End a user's authority over the host and its other tenants."""
    accounts.demote_host_admin(actor, access_user(actor.tenant.id, user_id))


@api.route(
    "POST",
    "/admin/invitations",
    body=record(replace=BOOLEAN),
    replies={201: reply(links=list_of(LINK))},
)
def invite_everyone(actor: Actor, body: JsonObject) -> JsonObject:
    """Make a link for each user who has no password and has never signed in.

    Those who have a valid link are left out, unless `replace` is true.
    """
    links = password_links.invite_everyone(actor, actor.tenant.id, **body)
    return {"links": [link_view(link) for link in links]}


@api.route("POST", f"{PATH}/import/preview", raw_body=("text/csv",), replies={200: IMPORT_PREVIEW})
def preview_import(actor: Actor) -> JsonObject:
    """Show what importing a CSV file of users would do, and who would gain or lose access."""
    plan = plan_import(actor.tenant.id, request.get_data())
    return import_view(plan) | {"access": changes_view(access_gained(actor.tenant.id, plan))}


@api.route("POST", f"{PATH}/import", raw_body=("text/csv",), replies={200: IMPORT})
def import_users(actor: Actor) -> JsonObject:
    """Import a CSV file with the columns Email, Name, Roles and Audiences.

    It disables those whom a status column marks inactive, and takes back what an earlier import
    gave a listed user and this file does not. One bad row is 422 `invalid_file`, and nothing
    changes.
    """
    plan = plan_import(actor.tenant.id, request.get_data())
    return import_view(csv_import.apply_plan(actor, actor.tenant.id, plan))
