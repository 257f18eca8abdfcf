import click

from portal.actions import accounts
from portal.actions.audit import COMMAND_LINE
from portal.cli.common import open_migrated


@click.group()
def tenant() -> None:
    """Manage tenants."""


@tenant.command()
@click.argument("slug")
def add(slug: str) -> None:
    """Create a tenant."""
    open_migrated()
    accounts.add_tenant(COMMAND_LINE, slug)
