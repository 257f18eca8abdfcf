"""Explaining why a person may or may not use a tool."""

from functools import cached_property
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
    return render_template(
        "sharing/explain.html",
        email=email,
        slug=slug,
        tool=tool,
        arguments=arguments,
        connections=connections,
        fixes_for=_Fixes(actor, email).links,
        emails=suggested_emails(actor.tenant.id),
        tools=[name for c in connections if c.slug == slug for name in latest_definition_ids(c)],
        found=found,
        error=error,
    ), error.status if error else 200


class _Fixes:
    """Links to where each obstacle can be removed. What they need is read once for all of them."""

    def __init__(self, admin: Actor, email: str) -> None:
        self._tenant_id, self._email = admin.tenant.id, email

    @cached_property
    def _person(self) -> Actor | None:
        return actor_by_email(self._tenant_id, self._email, or_service=True)

    @cached_property
    def _audience_ids(self) -> dict[str, str]:
        return ids_by_name(Audience, self._tenant_id)

    def links(self, connection: Connection, rule: str) -> list[tuple[str, str]]:
        """Labels and paths for a check that failed. Only the host can change some rules."""
        if rule in _TENANT_PAGES:
            return [_TENANT_PAGES[rule]]
        if rule in ("user", "required_roles") and self._person:
            label = "Enable the account" if rule == "user" else "Change their roles"
            section = "service-accounts" if self._person.user.is_service else "users"
            return [(label, f"/admin/{section}/{self._person.user.id}")]
        if not connection.shared or rule in _BEYOND_ADMINISTRATORS:
            return []
        links = self._audience_links(connection) if rule == "audience" else []
        path = f"/admin/connections/{connection.slug}"
        if rule == "rules":
            return [("Open the rules", f"{path}/rules")]
        if connection.source == "admin" and rule not in ("usable", "exists", "server", "changed"):
            return [*links, ("Edit the connection", f"{path}/edit")]
        return [*links, ("Open the connection", path)]

    def _audience_links(self, connection: Connection) -> list[tuple[str, str]]:
        ids = self._audience_ids
        return [
            (f"Edit the audience {name}", f"/admin/audiences/{ids[name]}/edit")
            if name in ids
            else (
                f"Create the audience {name}",
                f"/admin/audiences/new?{urlencode({'name': name})}",
            )
            for name in sorted(connection.spec.audiences)[:_MAX_AUDIENCES]
        ]
