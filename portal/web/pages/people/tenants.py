"""Managing all tenants (for host administrators), and a tenant's own settings."""

from typing import Any

from flask import render_template, request
from flask.typing import ResponseReturnValue

from portal.access.actor import Actor
from portal.access.people.accounts import (
    access_tenant,
    access_user,
    find_tenants,
    find_users,
    is_invited_administrator,
    summarize_users,
    user_counts,
)
from portal.actions.people import tenants
from portal.actions.people.accounts import withdraw_admin_invitation
from portal.base.errors import Invalid
from portal.logic.json_schemas import invalid_field
from portal.logic.people.validation import slug_from, split_list, valid_name
from portal.models.people import Tenant, User
from portal.web.forms import (
    PAGE_SIZE,
    NumberedPage,
    form_text,
    is_checked,
    redirect_with_success,
    unless_changed,
)
from portal.web.forms.confirmation import confirmed
from portal.web.pages.people.users import redirect_showing_link
from portal.web.pages.routing import Permission, form_of, page

PATH = "/admin/tenants"
SETTINGS_PATH = "/admin/settings"
#: Form value -> the arguments for `update_tenant`, and the success message.
SWITCHES: dict[str, tuple[dict[str, Any], str]] = {
    "suspend": ({"suspended": True}, "{} is suspended."),
    "resume": ({"suspended": False}, "{} is active again."),
    "mcp-off": ({"mcp_enabled": False}, "MCP is off for {}."),
    "mcp-on": ({"mcp_enabled": True}, "MCP is on for {}."),
}


@page(PATH, Permission.HOST_ADMIN)
def index(actor: Actor) -> str:
    query = find_tenants(request.args.get("q"))
    paging = NumberedPage(query.count())
    rows = paging.of(query.order_by(Tenant.slug))
    context = {"tenants": rows, "counts": user_counts(rows), "paging": paging}
    return render_template("people/tenants/index.html", **context)


@form_of(index, recent=True)
def create(actor: Actor) -> ResponseReturnValue:
    slug = form_text("slug").strip() or slug_from(valid_name(form_text("name")))
    tenant, link = tenants.create_tenant(actor, slug, form_text("name"), form_text("email"))
    return redirect_showing_link(f"{PATH}/{tenant.slug}", link)


@page(f"{PATH}/<slug>", Permission.HOST_ADMIN)
def show(actor: Actor, slug: str) -> str:
    tenant = access_tenant(slug)
    admins = find_users(tenant.id, admin=True).order_by(User.email).limit(PAGE_SIZE)
    return render_template(
        "people/tenants/show.html",
        tenant=tenant,
        admins=summarize_users(list(admins)),
        invited={user.id for user in admins.where(is_invited_administrator())},
        user_count=user_counts([tenant])[tenant.id],
    )


@form_of(show)
def rename(actor: Actor, slug: str) -> ResponseReturnValue:
    tenant = access_tenant(slug)
    with unless_changed(lambda: access_tenant(slug).name):
        tenant = tenants.update_tenant(actor, tenant, name=form_text("name"))
    return redirect_with_success(f"{tenant.name} is saved.", f"{PATH}/{slug}")


@form_of(show, "/switch")
def switch(actor: Actor, slug: str) -> ResponseReturnValue:
    tenant = access_tenant(slug)
    if form_text("to") not in SWITCHES:
        raise Invalid("There is no such switch.")
    change, message = SWITCHES[form_text("to")]
    with confirmed(actor, f"Change {tenant.name}?", tenant_id=tenant.id):
        tenants.update_tenant(actor, tenant, **change)
    return redirect_with_success(message.format(tenant.name), f"{PATH}/{slug}")


@form_of(show, "/administrators", recent=True)
def invite_administrator(actor: Actor, slug: str) -> ResponseReturnValue:
    tenant = access_tenant(slug)
    with confirmed(actor, f"Add an administrator to {tenant.name}?", tenant_id=tenant.id):
        link = tenants.invite_administrator(actor, tenant, form_text("email"))
    return redirect_showing_link(f"{PATH}/{slug}", link)


@form_of(show, "/administrators/withdraw")
def withdraw_invitation(actor: Actor, slug: str) -> ResponseReturnValue:
    tenant = access_tenant(slug)
    user = access_user(tenant.id, form_text("user"))
    with confirmed(actor, f"Withdraw the invitation of {user.email}?", tenant_id=tenant.id):
        withdraw_admin_invitation(actor, user)
    message = f"{user.email} is not an administrator any more, and their link has ended."
    return redirect_with_success(message, f"{PATH}/{slug}")


@form_of(show, "/delete")
def delete(actor: Actor, slug: str) -> ResponseReturnValue:
    tenant = access_tenant(slug)
    if form_text("confirm").strip() != slug:
        raise invalid_field("confirm", f"Type {slug} to delete it.")
    with confirmed(actor, f"Delete {tenant.name}?", tenant_id=tenant.id) as effects:
        effects["Tenants that are deleted, with everything in them"] = [tenant.name]
        effects["Accounts that are deleted"] = [f"{user_counts([tenant])[tenant.id]:,} in all"]
    tenants.delete_tenant(actor, tenant)
    return redirect_with_success(f"{tenant.name} is deleted.", PATH)


def _hosts(mode: str) -> list[str] | None:
    """Return the allowlist to save. None, when personal connections are off, keeps the list."""
    if mode != "listed":
        return [] if mode == "any" else None
    if not (hosts := split_list(form_text("personalHosts"))):
        raise invalid_field("personalHosts", "List at least one host.")
    return hosts


def _edited_settings(tenant: Tenant) -> object:
    personal = [tenant.personal_connections, tenant.personal_hosts]
    return [tenant.name, personal, tenant.assistants_enabled]


@page(SETTINGS_PATH, Permission.ADMIN)
def settings(actor: Actor) -> str:
    return render_template("people/tenant_settings.html", edited=_edited_settings(actor.tenant))


@form_of(settings)
def save_settings(actor: Actor) -> ResponseReturnValue:
    mode = form_text("personal")
    enabled, assistants = mode in ("any", "listed"), is_checked("assistants")
    with (
        confirmed(actor, "Save the settings?"),
        unless_changed(lambda: _edited_settings(access_tenant(actor.tenant.slug))),
    ):
        fields = form_text("name"), enabled, _hosts(mode)
        tenants.update_tenant(actor, actor.tenant, *fields, assistants_enabled=assistants)
    return redirect_with_success("The settings are saved.", SETTINGS_PATH)
