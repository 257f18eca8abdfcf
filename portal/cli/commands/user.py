import click

from portal.actions import accounts
from portal.actions.audit import COMMAND_LINE
from portal.cli.common import open_migrated, tenant_named, user_named


@click.group()
def user() -> None:
    """Manage users."""


@user.command()
@click.argument("tenant")
@click.argument("email")
@click.option("--role", "roles", multiple=True)
@click.option("--admin", is_flag=True)
@click.option("--password-stdin", is_flag=True)
def add(tenant: str, email: str, roles: tuple[str, ...], admin: bool, password_stdin: bool) -> None:
    """Create a user."""
    open_migrated()
    password = click.get_text_stream("stdin").readline().rstrip("\r\n") if password_stdin else None
    accounts.add_user(COMMAND_LINE, tenant_named(tenant), email, roles, admin, password=password)


@user.command("set")
@click.argument("tenant")
@click.argument("email")
@click.option("--add-role", multiple=True)
@click.option("--remove-role", multiple=True)
@click.option("--disable/--enable", "disabled", default=None)
def change(
    tenant: str,
    email: str,
    add_role: tuple[str, ...],
    remove_role: tuple[str, ...],
    disabled: bool | None,
) -> None:
    """Change a user."""
    open_migrated()
    found = user_named(tenant, email)
    accounts.change_roles(COMMAND_LINE, found, add_role, remove_role)
    if disabled is not None:
        accounts.set_disabled(COMMAND_LINE, found, disabled)
