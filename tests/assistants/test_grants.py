"""Seeing, narrowing and ending grants, as a user and as an administrator."""

import re

import pytest

from portal.access.access_versions import access_version
from portal.actions.assistants.callers import identify
from portal.actions.audit import COMMAND_LINE
from portal.actions.people import accounts
from portal.actions.sign_in.passwords import set_password
from portal.models.assistants import Assistant, AssistantToken
from portal.models.audit import AuditEntry
from tests.support.html_forms import effects_in
from tests.support.oauth_assistant import OAuthAssistant, connect_assistant, switch_on, works
from tests.support.remote import tool


def selection():
    return Assistant.get().selection


def test_ticks_are_stored_and_can_be_changed(site, owner, serve, worker):
    owner.connect(serve([tool("read"), tool("write")]).url, id="wiki")
    connect_assistant(site, owner, ["mcp_wiki", "wiki__read", "wiki__write"])
    assert selection() == ["mcp_wiki"]
    version = access_version(owner.user.tenant_id, owner.user.id)
    for _ in range(2):
        owner.browser().submit(
            f"/assistants/{Assistant.get().id}/tools", {"selection": "wiki__read"}
        )
    assert selection() == ["wiki__read"] and not version.is_current()
    assert AuditEntry.filter(action="assistant.tools_changed").count() == 1
    page = owner.browser().get("/assistants").text
    assert "<code>read</code>" in page and "<code>write</code>" not in page


def test_the_page_says_why_tools_are_missing(site, owner, serve, worker):
    owner.add(serve(token="unknown").url, id="locked")
    owner.connect(serve().url, id="off")
    owner.browser().submit("/tools/connections/off/options", {"option": "disable"})
    connect_assistant(site, owner, ["mcp_locked", "mcp_off", "mcp_removed"])
    page = owner.browser().get("/assistants").text
    assert page.count("No tools") == 2 and 'href="/tools/connections/locked"' in page
    assert "You have disabled" in page and "mcp_removed" in page


def test_a_clients_name_stays_text(site, owner, admin):
    switch_on(site)
    client = OAuthAssistant(site, client_name="<b>Desk</b>")
    client.connect(owner)
    pages = [client.authorization_path(), "/assistants", f"/assistants/{Assistant.get().id}/tools"]
    for person, path in [*((owner, path) for path in pages), (admin, "/admin/assistants")]:
        page = person.browser().get(path).text
        assert "&lt;b&gt;Desk" in page and "<b>" not in page


@pytest.mark.parametrize("how", ["own page", "admin page", "admin API"])
def test_revoking_ends_the_tokens_and_any_check_already_made(site, owner, teammate, admin, how):
    tokens, others = connect_assistant(site, owner), connect_assistant(site, teammate)
    path = f"/assistants/{Assistant.get(user=owner.user).id}"
    version = access_version(owner.user.tenant_id, owner.user.id)
    if how == "admin API":
        admin.ok("DELETE", f"/admin{path}")
    else:
        person, prefix = (owner, "") if how == "own page" else (admin, "/admin")
        assert person.browser().submit(f"{prefix}{path}/revoke").status_code == 303
    assert not works(tokens) and works(others) and not version.is_current()
    assert AssistantToken.select().count() == 2


def test_an_api_token_is_listed_and_revoked_once_it_is_an_assistant(site, owner):
    switch_on(site)
    assistant = identify(owner.token, None).assistant
    assert "Uses your API token" in owner.browser().get("/assistants").text
    owner.browser().submit(f"/assistants/{assistant.id}/revoke")
    assert not works({"access_token": owner.token})


@pytest.mark.parametrize(
    "end",
    [
        lambda user: [accounts.set_disabled(COMMAND_LINE, user, value) for value in (True, False)],
        lambda user: accounts.sign_out_everywhere(COMMAND_LINE, user),
        lambda user: set_password(COMMAND_LINE, user, "a new password"),
        lambda user: accounts.delete_user(COMMAND_LINE, user),
    ],
    ids=["disabled", "signed out", "new password", "deleted"],
)
def test_grants_and_unused_codes_end_with_the_users_sessions(site, owner, teammate, end):
    tokens, others = connect_assistant(site, owner), connect_assistant(site, teammate)
    client = OAuthAssistant(site)
    code = client.code(owner)
    end(owner.user)
    assert not works(tokens) and works(others)
    assert client.exchange(code).json["error"] == "invalid_grant"


def test_an_administrator_lists_the_tenants_grants(site, owner, teammate, admin, outsider):
    for person in owner, teammate, outsider:
        connect_assistant(site, person, ["mcp_wiki"])
    first = admin.ok("GET", "/admin/assistants?limit=1")
    second = admin.ok("GET", f"/admin/assistants?limit=1&cursor={first['nextCursor']}")
    assert [grant["user"] for grant in first["grants"]] == [teammate.email]
    assert second == admin.ok("GET", "/admin/assistants?q=OWNER")
    assert second["grants"][0]["selection"] == ["mcp_wiki"]


def test_limiting_clients_applies_to_grants_codes_and_consent(site, owner, admin, outsider):
    elsewhere, outside = connect_assistant(site, outsider), connect_assistant(site, owner)
    inside = connect_assistant(site, owner, redirect_uris=["cursor://app/back"])
    client = OAuthAssistant(site)
    code = client.code(owner)
    saved = admin.ok("PUT", "/admin/assistant-clients", {"allowedClients": ["Cursor://"]})
    assert saved == {"allowedClients": ["cursor://"], "grantsRevoked": 1}
    assert [works(tokens) for tokens in (elsewhere, outside, inside)] == [True, False, True]
    assert client.exchange(code).json["error"] == "invalid_grant"
    refused = client.consent(owner)
    assert refused.status_code == 403 and "add desk.example" in refused.text
    admin.browser().submit("/admin/assistants", {"allowedClients": ""})
    assert works(client.connect(owner))


def test_a_mistyped_list_is_shown_again_and_changes_nothing(site, owner, admin):
    tokens, typed = connect_assistant(site, owner), "claude.ai\r\nhttp://desk.example"
    reply = admin.browser().submit("/admin/assistants", {"allowedClients": typed})
    assert reply.status_code == 422 and typed in reply.text and works(tokens)
    assert admin.ok("GET", "/admin/assistant-clients") == {"allowedClients": []}


def test_a_list_that_would_revoke_grants_is_previewed(site, owner, admin):
    kept, browser = connect_assistant(site, owner), admin.browser()
    lost = connect_assistant(site, owner, client_name="Other", redirect_uris=["cursor://a/back"])
    form = {"allowedClients": "https://desk.example/callback"}

    def preview(count):
        page = browser.submit("/admin/assistants", form, confirm=False).text
        revoked = effects_in(page)["Assistants that are disconnected"]
        assert len(revoked) == count and f"Other · {owner.email}" in revoked and works(lost)
        form["confirmed"] = re.search(r'name="confirmed" value="(\w{8,})"', page)[1]

    preview(1)
    connect_assistant(site, owner, redirect_uris=["cursor://b/back"])
    preview(2)
    assert browser.submit("/admin/assistants", form).status_code == 303
    assert works(kept) and not works(lost)
