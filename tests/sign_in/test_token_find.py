"""`token find` says whose a leaked token is."""

import pytest
from click.testing import CliRunner

from portal.actions.audit import COMMAND_LINE
from portal.actions.sign_in.tokens import create_token, revoke_token
from portal.cli import main
from tests.support.oauth_assistant import connect_assistant


def find(text):
    return CliRunner().invoke(main, ["token", "find"], input=text)


@pytest.mark.parametrize(
    ("has_user", "scope", "shown"),
    [
        (True, "chat", "admin@example.com"),
        (True, "scim", "(directory)"),
        (False, "chat", "(application)"),
    ],
)
def test_it_names_a_tokens_owner(site, has_user, scope, shown):
    user = site.person("admin@example.com", is_admin=True).user
    secret, row = create_token(
        COMMAND_LINE, user.tenant_id, user if has_user else None, "Laptop", [scope]
    )
    assert find(f" {secret}\r\n").stdout == f"acme\t{shown}\t{row.id}\t'Laptop'\n"


def test_it_finds_an_assistant_by_either_token(site, owner):
    tokens = connect_assistant(site, owner)
    for kind in ("access_token", "refresh_token"):
        tenant, email, _, name = find(tokens[kind]).stdout.split("\t")
        assert (tenant, email, name) == ("acme", owner.email, "'Desk'\n")


def test_it_refuses_a_revoked_token_and_no_input(owner):
    user = owner.user
    secret, row = create_token(COMMAND_LINE, user.tenant_id, user, "Laptop")
    revoke_token(COMMAND_LINE, user.tenant_id, user.id, row.id)
    for text in (secret, ""):
        result = find(text)
        assert (result.exit_code, result.stdout) == (1, "")
        assert "no such token" in result.stderr
