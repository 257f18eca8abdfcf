"""Explaining why a person may or may not use a tool."""

from functools import partial
from urllib.parse import urlencode

from flask import render_template, request
from flask.typing import ResponseReturnValue

from portal.access.actor import Actor, actor_by_email
from portal.access.people.groups import ids_by_name
from portal.access.sharing.explain import explain, suggested_emails
from portal.access.sharing.governed_endpoints import GOVERNED
from portal.access.sharing.known_tools import latest_definition_ids
from portal.access.sharing.shared_connections import all_shared
from portal.base.errors import Invalid, NotFound
from portal.logic.approvals.argument_rules.rule import typed_arguments
from portal.models.connections import Connection
from portal.models.people import Audience
from portal.web.pages.routing import Permission, page

_MAX_AUDIENCES = 10
_SETTINGS = ("Open the settings", "/admin/settings")
_TENANT_PAGES = {
    "mcp": _SETTINGS,
    "personal_connections": _SETTINGS,
    "personal_hosts": _SETTINGS,
    "blocked_hosts": ("Open the personal hosts", "/admin/personal-hosts"),
    GOVERNED: ("Open the shared connections", "/admin/connections"),
    "tenant_rules": ("Open the tenant-wide rules", "/admin/rules"),
    "paused": ("Open the pauses", "/admin/pauses"),
    "secret": ("Open the secrets", "/admin/secrets"),
    "approvers": ("Open the roles", "/admin/roles"),
}
_BEYOND_ADMINISTRATORS = ("tenant", "enabled", "hook", "reauthorize", "sign_in", "arguments")


@page("/admin/explain", Permission.ADMIN)
def show(actor: Actor) -> ResponseReturnValue:
    names = ("email", "connection", "tool", "arguments")
    email, slug, tool, arguments = (request.args.get(name, "").strip() for name in names)
    found, error = None, None
    try:
        sample = typed_arguments(arguments) if arguments else None
        found = explain(actor, email, slug or None, tool, sample) if email else None
    except (Invalid, NotFound) as refused:
        error = refused
    connections = all_shared(actor.tenant.id)
    person = actor_by_email(actor.tenant.id, email, or_service=True)
    return render_template(
        "sharing/explain.html",
        email=email,
        slug=slug,
        tool=tool,
        arguments=arguments,
        connections=connections,
        fixes_for=partial(_fixes, person, ids_by_name(Audience, actor.tenant.id)),
        emails=suggested_emails(actor.tenant.id),
        tools=[name for c in connections if c.slug == slug for name in latest_definition_ids(c)],
        found=found,
        error=error,
    ), error.status if error else 200


def _fixes(
    person: Actor | None, audience_ids: dict[str, str], connection: Connection, rule: str
) -> list[tuple[str, str]]:
    """Labels and paths of the pages that can make a failed check pass. Some need the host."""
    if rule in _TENANT_PAGES:
        return [_TENANT_PAGES[rule]]
    if rule in ("user", "required_roles") and person:
        label = "Enable the account" if rule == "user" else "Change their roles"
        section = "service-accounts" if person.user.is_service else "users"
        return [(label, f"/admin/{section}/{person.user.id}")]
    if not connection.shared or rule in _BEYOND_ADMINISTRATORS:
        return []
    audiences = sorted(connection.spec.audiences)[:_MAX_AUDIENCES] if rule == "audience" else []
    links = [_audience_link(name, audience_ids.get(name)) for name in audiences]
    path = f"/admin/connections/{connection.slug}"
    if rule == "rules":
        return [("Open the rules", f"{path}/rules")]
    if connection.source == "admin" and rule not in ("usable", "exists", "server", "changed"):
        return [*links, ("Edit the connection", f"{path}/edit")]
    return [*links, ("Open the connection", path)]


def _audience_link(name: str, audience_id: str | None) -> tuple[str, str]:
    if audience_id:
        return f"Edit the audience {name}", f"/admin/audiences/{audience_id}/edit"
    return f"Create the audience {name}", f"/admin/audiences/new?{urlencode({'name': name})}"
