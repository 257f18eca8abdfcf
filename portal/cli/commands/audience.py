import click

from portal.access.people.audiences import current_members, definition_of, revision_of
from portal.access.people.groups import group_named, ids_by_name
from portal.access.people.views import audience_views
from portal.access.sharing.access_changes import Members
from portal.actions.audit import COMMAND_LINE
from portal.actions.people import groups
from portal.actions.people.audiences import (
    Draft,
    apply_member_changes,
    members_from,
    preview_draft,
    save_audience,
)
from portal.cli.common import tenant_argument
from portal.logic.name_matching import NameMatcher
from portal.models.people import Audience, Role, Tenant

Names = tuple[str, ...]
_dry_run_option = click.option(
    "--dry-run", is_flag=True, help="Print who would gain and lose access, and change nothing."
)


def _members(tenant_id: str, users: Names, roles: Names, domains: Names) -> Members:
    known_roles = NameMatcher(ids_by_name(Role, tenant_id))
    return members_from(users, known_roles.resolve_all(roles), domains)


def _save_or_preview(tenant_id: str, old: Audience | None, draft: Draft, dry_run: bool) -> None:
    if not dry_run:
        save_audience(COMMAND_LINE, tenant_id, old, draft)
        return
    for access in preview_draft(tenant_id, old, draft)["access"]:
        for verb in ("gains", "loses"):
            for email in access[verb]:
                click.echo(f"{email}\t{verb}\t{access['connection']}")


@click.group()
def audience() -> None:
    """Manage audiences: named groups of users, roles and email domains."""


@audience.command()
@tenant_argument
@click.argument("name")
@click.option("--user", "users", multiple=True, metavar="EMAIL")
@click.option("--role", "roles", multiple=True)
@click.option("--domain", "domains", multiple=True)
@_dry_run_option
def add(tenant: Tenant, name: str, dry_run: bool, **listed: Names) -> None:
    """Create an audience. Each option may be repeated."""
    _save_or_preview(tenant.id, None, Draft(name, _members(tenant.id, **listed)), dry_run)


@audience.command("set")
@tenant_argument
@click.argument("name")
@click.option("--name", "new_name")
@click.option("--add-user", multiple=True, metavar="EMAIL")
@click.option("--remove-user", multiple=True, metavar="EMAIL")
@click.option("--add-role", multiple=True)
@click.option("--remove-role", multiple=True)
@click.option("--add-domain", multiple=True)
@click.option("--remove-domain", multiple=True)
@_dry_run_option
def change(tenant: Tenant, name: str, new_name: str | None, dry_run: bool, **given: Names) -> None:
    """Change an audience."""
    existing = group_named(Audience, tenant.id, name)
    old = definition_of(existing)
    added = _members(tenant.id, given["add_user"], given["add_role"], given["add_domain"])
    removed = _members(
        tenant.id, given["remove_user"], given["remove_role"], given["remove_domain"]
    )
    new = apply_member_changes(existing, old, added, removed)
    draft = Draft(new_name or existing.name, new, revision_of(existing.name, old))
    _save_or_preview(tenant.id, existing, draft, dry_run)


@audience.command("list")
@tenant_argument
def list_audiences(tenant: Tenant) -> None:
    """Print each audience's name, number of members and connections, between tabs."""
    for view in audience_views(tenant.id):
        click.echo(f"{view['name']}\t{view['memberCount']}\t{','.join(view['connections'])}")


@audience.command()
@tenant_argument
@click.argument("name")
def members(tenant: Tenant, name: str) -> None:
    """Print who is in an audience now, and through what."""
    for email, reasons in current_members(group_named(Audience, tenant.id, name)):
        click.echo(f"{email}\t{','.join(reasons)}")


@audience.command()
@tenant_argument
@click.argument("name")
def remove(tenant: Tenant, name: str) -> None:
    """Delete an audience that no shared connection names."""
    groups.delete_group(COMMAND_LINE, group_named(Audience, tenant.id, name))
