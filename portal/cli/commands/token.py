import sys
from typing import Any

import click

from portal.access.actor import Scope
from portal.access.assistants.grants import grant_of_access_token, grant_of_refresh_token
from portal.access.sign_in.tokens import directory_tokens_made_by, token_with, tokens_of
from portal.actions.audit import COMMAND_LINE
from portal.actions.sign_in import tokens
from portal.base.errors import NotFound
from portal.base.ids import rfc3339
from portal.cli.common import connect_and_migrate, user_arguments
from portal.models.people import User


@click.group()
def token() -> None:
    """Manage API tokens."""


@token.command()
@user_arguments
@click.option(
    "--scope",
    "scopes",
    multiple=True,
    default=[str(Scope.CHAT)],
    type=click.Choice([str(scope) for scope in Scope]),
    help="Repeat for several. Default: chat.",
)
@click.option("--name", default="Command line", help="What the token is listed as.")
@click.option(
    "--expires-in", type=int, metavar="SECONDS", help="Default: never, or the tenant's cap."
)
def add(account: User, **options: Any) -> None:
    """Print a new token for a user. It cannot be shown again."""
    secret, row = tokens.create_token(COMMAND_LINE, account.tenant_id, account, **options)
    click.echo(secret)
    if account.tenant.token_days and row.user_id:
        click.echo(f"The tenant caps tokens. It expires at {rfc3339(row.expires_at)}.", err=True)


@token.command("list")
@user_arguments
def list_tokens(account: User) -> None:
    """List a user's tokens: id, scopes, last use and name."""
    for row in tokens_of(account.tenant_id, account.id) + directory_tokens_made_by(account):
        last_used = rfc3339(row.last_used_at) or "never"
        click.echo(f"{row.id}\t{row.scopes}\t{last_used}\t{row.name!r}")


@token.command()
def find() -> None:
    """Read a token from standard input, and print its tenant, owner, id and name."""
    secret = sys.stdin.readline().strip()
    connect_and_migrate()
    grant = grant_of_access_token(secret) or grant_of_refresh_token(secret)
    row: Any = grant.assistant if grant else token_with(secret)
    if row is None:
        raise NotFound("There is no such token. It may have been revoked.")
    ownerless = "(directory)" if not grant and row.scopes == Scope.SCIM else "(application)"
    owner = row.user.email if row.user else ownerless
    click.echo(f"{row.tenant.slug}\t{owner}\t{row.id}\t{row.name!r}")


@token.command()
@user_arguments
@click.argument("token_id")
def revoke(account: User, token_id: str) -> None:
    """End a token, named by the id that `token list` shows."""
    is_directorys = any(row.id == token_id for row in directory_tokens_made_by(account))
    owner_id = None if is_directorys else account.id
    tokens.revoke_token(COMMAND_LINE, account.tenant_id, owner_id, token_id)
