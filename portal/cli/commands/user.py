import sys
from typing import Any, BinaryIO

import click

from portal.access.people.accounts import STATUSES, find_users, summarize_users
from portal.access.people.csv_import import plan_import
from portal.access.sign_in.sso import may_be_recreated
from portal.access.sign_in.tokens import application_tokens_made_by
from portal.actions.audit import COMMAND_LINE
from portal.actions.batches import batches
from portal.actions.notifications import password_mail
from portal.actions.people import accounts, csv_import
from portal.actions.people.email_change import change_email
from portal.actions.people.roles import change_roles
from portal.actions.sign_in import factors, password_links, passwords
from portal.base.database import transaction
from portal.base.errors import Invalid
from portal.cli.common import (
    tenant_argument,
    user_arguments,
)
from portal.logic.invisible_characters import to_markers
from portal.logic.people.csv_import import MAX_BYTES
from portal.models.people import Tenant, User

_mail_option = click.option("--mail", is_flag=True, help="Send by mail instead of printing.")
_password_option = click.option(
    "--password-stdin", is_flag=True, help="Read the password from standard input's first line."
)


def _read_password() -> str:
    return sys.stdin.buffer.readline().decode("utf-8-sig", "replace").rstrip("\r\n")


def _name_application_tokens(account: User) -> None:
    for token in application_tokens_made_by(account):
        click.echo(
            f"{account.email} made the application token {to_markers(token.name)}, and may have "
            "a copy. Revoke it under Administration → Applications.",
            err=True,
        )


@click.group()
def user() -> None:
    """Manage users."""


@user.command()
@tenant_argument
@click.argument("email")
@click.option("--name", default="")
@click.option("--role", "roles", multiple=True, help="Created if it is missing. May be repeated.")
@click.option("--admin", is_flag=True, help="Administers this tenant.")
@click.option("--host-admin", is_flag=True, help="Administers this tenant and the host.")
@click.option("--auditor", is_flag=True, help="Reads this tenant's evidence.")
@_password_option
def add(password_stdin: bool, **fields: Any) -> None:
    """Create a user. Without a password, `user link` lets them choose one."""
    accounts.add_user(COMMAND_LINE, password=_read_password() if password_stdin else None, **fields)


@user.command("set")
@user_arguments
@click.option("--name")
@click.option("--new-email", help="The address to have instead.")
@click.option("--add-role", multiple=True, help="Created if it is missing. May be repeated.")
@click.option("--remove-role", multiple=True)
@click.option("--disable/--enable", "disabled", default=None)
@click.option("--admin/--no-admin", default=None)
@click.option("--auditor/--no-auditor", default=None, help="Reads this tenant's evidence.")
@click.option(
    "--host-admin/--no-host-admin",
    default=None,
    help="Promotion ends the password, sessions and tokens, and prints a link for a new password.",
)
@_password_option
@click.option(
    "--keep-tokens", is_flag=True, help="Keep their API tokens if the password is replaced."
)
def change(
    account: User,
    new_email: str | None,
    add_role: tuple[str, ...],
    remove_role: tuple[str, ...],
    host_admin: bool | None,
    password_stdin: bool,
    keep_tokens: bool,
    **fields: Any,
) -> None:
    """Change a user."""
    email, link, still_named_by = account.email, None, []
    password_hash = passwords.hash_for(account, _read_password()) if password_stdin else None
    with transaction():
        if new_email:
            still_named_by = change_email(COMMAND_LINE, account, new_email)
        accounts.update_user(COMMAND_LINE, account, **fields)
        change_roles(COMMAND_LINE, account, add_role, remove_role)
        if host_admin and not account.is_host_admin:
            link = accounts.make_host_admin(COMMAND_LINE, account)
        elif host_admin is False:
            accounts.demote_host_admin(COMMAND_LINE, account)
        if password_hash:
            keep = keep_tokens or not account.password_hash
            passwords.store_password(COMMAND_LINE, account, password_hash, keep)
    if fields["disabled"] or fields["admin"] is False:
        _name_application_tokens(account)
    for slug in still_named_by:
        click.echo(f"A file or code still allows {email} on {slug}. Change it there.", err=True)
    if link and not password_hash:
        click.echo(link.url)


@user.command("list")
@tenant_argument
@click.option("--search", help="Part of an address or a name.")
@click.option("--role")
@click.option("--status", type=click.Choice(STATUSES))
def list_users(tenant: Tenant, search: str | None, role: str | None, status: str | None) -> None:
    """Print each user's address, name, status, level and roles, between tabs."""
    query = find_users(tenant.id, search, role, status).order_by(User.email)
    for batch in batches(list(query)):
        for summary in summarize_users(batch):
            account = summary.user
            level = "admin" if account.is_admin else "user"
            level, roles = "host-admin" if account.is_host_admin else level, ",".join(summary.roles)
            click.echo("\t".join([account.email, account.name, summary.status, level, roles]))


@user.command()
@user_arguments
@_mail_option
@click.option("--end-password", is_flag=True, help="End their password, sessions and tokens.")
def link(account: User, mail: bool, end_password: bool) -> None:
    """Print a one-time link for a user to choose a password."""
    if mail and end_password:
        raise click.UsageError("--end-password prints its link, and cannot be used with --mail.")
    if mail:
        password_mail.mail_new_link(COMMAND_LINE, account)
        click.echo("The mail is queued. A worker sends it.")
        return
    issue = password_links.end_password if end_password else password_links.issue_link
    click.echo(issue(COMMAND_LINE, account).url)


@user.command()
@user_arguments
def reset_factors(account: User) -> None:
    """Remove a user's second factors, and end their sessions. Their password stays."""
    factors.reset(COMMAND_LINE, account)


@user.command()
@tenant_argument
@click.option("--replace", is_flag=True, help="Also for those whose link is still valid.")
@_mail_option
def invite_all(tenant: Tenant, replace: bool, mail: bool) -> None:
    """Print, as CSV, a link for each user who has no password and has never signed in."""
    if mail:
        count = password_mail.mail_invitations(COMMAND_LINE, tenant.id, replace)
        click.echo(f"Invitations queued: {count:,}. A worker sends them.")
        return
    links = password_links.invite_everyone(COMMAND_LINE, tenant.id, replace)
    click.echo(password_links.as_csv(links), nl=False)


@user.command()
@user_arguments
@click.confirmation_option(prompt="Delete the user with their tokens and conversations?")
def remove(account: User) -> None:
    """Delete a user, with their credentials, tokens and conversations."""
    may_return = may_be_recreated(account)
    accounts.delete_user(COMMAND_LINE, account)
    _name_application_tokens(account)
    if may_return:
        click.echo(
            "Single sign-on may create this account again. To keep them out, remove them at the "
            "provider, or add the account again and disable it.",
            err=True,
        )


@user.command("import")
@tenant_argument
@click.argument("file", type=click.File("rb"))
@click.option("--dry-run", is_flag=True, help="Print what would change, and change nothing.")
def import_users(tenant: Tenant, file: BinaryIO, dry_run: bool) -> None:
    """Add users, roles and audiences from a CSV file: Email, Name, Roles, Audiences."""
    plan = plan_import(tenant.id, file.read(MAX_BYTES + 1))
    if plan.problems:
        lines = [f"Line {problem.line}: {problem.message}" for problem in plan.problems]
        raise Invalid("\n".join(["Nothing was imported.", *lines]))
    if not dry_run:
        plan = csv_import.apply_plan(COMMAND_LINE, tenant.id, plan)
    for item in plan.changes:
        new = item.name, ",".join(item.roles), ",".join(item.audiences)
        click.echo("\t".join([item.outcome, item.entry.email, *new]))
        if lost := [*item.lost_roles, *item.lost_audiences]:
            click.echo(f"{item.entry.email} loses: {', '.join(lost)}", err=True)
    for title, names in (
        ("Disabled", [item.entry.email for item in plan.changes if item.disables]),
        ("New roles", plan.new_roles),
        ("New audiences", plan.new_audiences),
        ("Ignored columns", [to_markers(" ".join(name.split())) for name in plan.ignored_columns]),
    ):
        if names:
            click.echo(f"{title}: {', '.join(names)}", err=True)
    counts = ", ".join(f"{count} {outcome}" for outcome, count in plan.counts.items())
    click.echo(f"Dry run: {counts}." if dry_run else f"Imported: {counts}.", err=True)
