from typing import Any

import click

from portal.access.people.accounts import find_tenants, user_counts
from portal.access.sign_in.policy import FACTOR_REQUIRED_OF
from portal.actions.audit import COMMAND_LINE
from portal.actions.people import tenants
from portal.actions.sign_in.policy import update_policy
from portal.base.crypto import keys
from portal.base.database import transaction
from portal.cli.common import connect_and_migrate, tenant_named
from portal.logic.people.validation import split_list
from portal.logic.sign_in.lifetimes import MAX_DAYS, MAX_SESSION_HOURS
from portal.models.people import Tenant

_slug_argument = click.argument("existing", metavar="SLUG", type=tenant_named)
_HOURS, _DAYS = click.IntRange(0, MAX_SESSION_HOURS), click.IntRange(0, MAX_DAYS)


@click.group()
def tenant() -> None:
    """Manage tenants."""


@tenant.command()
@click.argument("slug")
@click.option("--name", default="", help="As people see it. Default: the slug.")
@click.option("--admin", metavar="EMAIL", help="Add a first administrator, and print their link.")
@click.option("--reuse-slug", is_flag=True, help="Even if a deleted tenant had this slug.")
def add(slug: str, name: str, admin: str | None, reuse_slug: bool) -> None:
    """Create a tenant."""
    connect_and_migrate()
    if Tenant.select().exists():
        keys.require_existing()
    _, link = tenants.create_tenant(COMMAND_LINE, slug, name, admin, reuse_slug)
    if link:
        click.echo(link.url)


@tenant.command("list")
def list_tenants() -> None:
    """Print each tenant's slug, name, state, MCP switch and number of users, between tabs."""
    connect_and_migrate()
    rows = list(find_tenants().order_by(Tenant.slug))
    counts = user_counts(rows)
    for row in rows:
        state = "suspended" if row.suspended else "active"
        mcp = "mcp" if row.mcp_enabled else "no-mcp"
        click.echo(f"{row.slug}\t{row.name}\t{state}\t{mcp}\t{counts[row.id]}")


@tenant.command("set")
@_slug_argument
@click.option("--name")
@click.option("--suspend/--resume", "suspended", default=None)
@click.option("--mcp/--no-mcp", "mcp_enabled", default=None)
@click.option("--personal-connections/--no-personal-connections", default=None)
@click.option(
    "--personal-hosts", type=split_list, metavar="TEXT", help="A comma list, or blank for any."
)
@click.option(
    "--assistants/--no-assistants", "assistants_enabled", default=None, help="The endpoint /mcp."
)
@click.option("--require-sso/--no-require-sso", default=None, help="Off lets passwords work again.")
@click.option("--require-factor", type=click.Choice(FACTOR_REQUIRED_OF), help="A second factor.")
@click.option("--session-hours", "sessionHours", type=_HOURS, help="0 is no cap.")
@click.option("--token-days", "tokenDays", type=_DAYS, help="0 is no cap.")
@click.option("--grant-days", "grantDays", type=_DAYS, help="0 is no cap.")
def change(
    existing: Tenant, require_sso: bool | None, require_factor: str | None, **fields: Any
) -> None:
    """Change a tenant."""
    caps = {key: fields.pop(key) for key in ("sessionHours", "tokenDays", "grantDays")}
    policy = {key: value or None for key, value in caps.items() if value is not None}
    if require_sso is not None:
        policy["requireSso"] = require_sso
    if require_factor:
        policy["requireFactor"] = require_factor
    with transaction():
        tenants.update_tenant(COMMAND_LINE, existing, **fields)
        update_policy(COMMAND_LINE, existing.id, policy)


@tenant.command()
@_slug_argument
@click.confirmation_option(prompt="Delete the tenant and everything in it?")
def remove(existing: Tenant) -> None:
    """Delete a tenant with everything in it."""
    tenants.delete_tenant(COMMAND_LINE, existing)
