"""Registry entries, previews, and importing a corrected file."""

import html
import json
import re

import pytest

from portal.logic.connections.config_import.file import read_entries
from portal.models.connections import Connection, Secret
from tests.support.people import audited

URL, OTHER = "https://wiki.example.com/mcp", "https://other.example.com/mcp"
SECRETS = {"Authorization": "Bearer s3cret", "X-Org": "s3cret-org"}
REGISTERED = {
    "name": "com.example/wiki",
    "version": "1.0.0",
    "repository": {"url": "https://git.example.com/wiki", "source": "github"},
}


def send(api, path="", **servers):
    return api.ok("POST", f"/connections/import{path}", {"mcpServers": servers})


def wiki(api):
    return api.ok("GET", "/connections/wiki")


def edit(api, **changes):
    return api.ok("PUT", "/connections/wiki", wiki(api) | changes)


@pytest.mark.parametrize(
    "wrap", [lambda each: each, lambda each: {"servers": [{"server": each}], "metadata": {}}]
)
def test_a_registry_entry_gives_its_streamable_remote(wrap):
    remote = {
        "type": "streamable-http",
        "url": "https://{site}.example.com/mcp",
        "variables": {"site": {"default": "wiki"}},
        "headers": [
            {"name": "Authorization", "value": "Bearer {key}", "isRequired": True},
            {"name": "X-Region", "default": "eu"},
            {"name": "X-Org", "isRequired": True},
            {"name": "X-Trace"},
        ],
    }
    remotes = [{"type": "sse", "url": OTHER}, remote]
    (entry,), warnings = read_entries(wrap(REGISTERED | {"remotes": remotes}))
    assert entry.document == {
        "id": "wiki",
        "displayName": "wiki",
        "endpoint": URL,
        "auth": {"mode": "bearer"},
        "headers": {"X-Region": "eu"},
    }
    assert (entry.missing_headers, warnings) == (["X-Org"], [])


@pytest.mark.parametrize(
    ("keys", "reason"),
    [
        ({}, "no remote"),
        ({"packages": [{"identifier": "wiki"}]}, "no remote"),
        ({"remotes": [{"type": "sse", "url": URL}]}, "SSE"),
        ({"remotes": [{"type": "streamable-http", "url": "https://{host}/mcp"}]}, "placeholder"),
    ],
)
def test_a_registry_entry_without_an_address_is_skipped(keys, reason):
    (entry,), _ = read_entries(REGISTERED | keys)
    assert reason in entry.skipped


def test_a_preview_stores_nothing_and_the_same_file_changes_nothing(owner):
    entry = {"url": URL, "headers": SECRETS}
    preview = send(owner, "/preview", wiki=entry)
    assert [row["outcome"] for row in preview["entries"]] == ["imported"]
    assert "s3cret" not in str(preview) and not Connection.select().exists()
    send(owner, wiki=entry)
    before = wiki(owner), audited("c")
    assert "already" in send(owner, wiki=entry)["skipped"][0]["reason"]
    assert (wiki(owner), audited("c")) == before


def test_a_corrected_file_completes_a_disabled_entry(owner, worker, serve):
    remote = serve(token="s3cret")
    send(owner, wiki={"url": remote.url, "headers": SECRETS | {"X-MCP-Readonly": "${RO}"}})
    assert "X-MCP-Readonly needs a value" in wiki(owner)["error"]["message"]
    assert wiki(owner)["secretHeaderNames"] == ["X-Org", "X-MCP-Readonly"]
    assert owner.send("POST", "/connections/wiki/connect").refusal == (409, "imported_disabled")
    assert remote.received == []
    report = send(owner, wiki={"url": remote.url, "headers": SECRETS | {"X-MCP-Readonly": "1"}})
    assert (report["updated"], wiki(owner)["status"]) == (["wiki"], "disconnected")
    assert owner.ok("POST", "/connections/wiki/connect?wait=30")["status"] == "connected"
    sent = remote.received[-1].headers
    assert (sent["X-MCP-Readonly"], sent["X-Org"]) == ("1", "s3cret-org")


@pytest.mark.parametrize("headers", [{"X-Org": "7"}, {}])
def test_a_missing_header_is_entered_or_removed_in_the_settings(owner, headers):
    entry = {"endpoint": URL, "secretHeaderNames": ["X-Org"]}
    send(owner, wiki=entry)
    assert "X-Org: " in owner.browser().get("/tools/connections/wiki/settings").text
    edit(owner, secretHeaders=headers)
    assert owner.ok("POST", "/connections/wiki/connect")["status"] == "connecting"
    assert not headers or send(owner, wiki=entry)["imported"] == []


def test_placeholders_in_the_portals_own_format_are_not_saved(owner):
    entry = {"endpoint": URL, "auth": {"mode": "bearer"}, "bearerToken": "${T}"}
    send(owner, wiki=entry | {"secretHeaders": {"X-Org": "Basic $ORG"}})
    assert (Secret.select().count(), wiki(owner)["status"]) == (0, "disabled")


def test_no_saved_secret_follows_a_new_address(owner):
    send(owner, wiki={"url": URL, "headers": SECRETS})
    send(owner, wiki={"url": OTHER, "headers": dict.fromkeys(SECRETS, "${VALUE}")})
    assert (wiki(owner)["endpoint"], wiki(owner)["status"]) == (OTHER, "disabled")
    assert (Connection.select().count(), Secret.select().count()) == (1, 0)


def test_edits_by_hand_stay_and_get_no_secret_from_the_file(owner):
    send(owner, wiki={"url": URL, "headers": SECRETS})
    edit(owner, endpoint=OTHER, deniedTools=["drop"])
    owner.ok("POST", "/connections/wiki/disable")
    send(owner, wiki={"url": URL, "headers": SECRETS, "includeTools": ["read"]})
    shown = [wiki(owner)[key] for key in ("endpoint", "deniedTools", "allowedTools", "status")]
    assert (shown, Secret.select().count()) == ([OTHER, ["drop"], ["read"], "disabled"], 0)


def test_a_connection_that_was_not_imported_is_never_changed(owner):
    before = owner.ok("POST", "/connections", {"id": "wiki", "endpoint": URL})
    assert send(owner, wiki={"url": URL, "excludeTools": ["drop"]})["imported"] == []
    assert send(owner, wiki={"url": OTHER})["imported"][0]["id"] == "wiki-2"
    assert wiki(owner) == before


def test_two_entries_of_one_name_stay_apart(owner):
    first, second = {"name": "wiki", "url": URL}, {"name": "wiki", "url": OTHER}
    report = owner.ok("POST", "/connections/import", {"servers": [first, second | {"odd": 1}]})
    assert [each["id"] for each in report["warnings"]] == ["wiki-2"]
    corrected = {"servers": [second | {"excludeTools": ["drop"]}, first]}
    assert owner.ok("POST", "/connections/import", corrected)["updated"] == ["wiki-2"]


def test_the_page_updates_only_after_its_preview(owner):
    send(owner, wiki={"url": URL, "headers": SECRETS})
    browser, form = owner.browser(), {"text": json.dumps({"wiki": {"url": OTHER}})}
    page = html.unescape(browser.submit("/import", form, confirm=False).text)
    assert "Saved tokens that are deleted" in page and wiki(owner)["endpoint"] == URL
    digest = re.search(r'name="confirmed" value="([^"]+)"', page)[1]
    assert browser.submit("/import", form | {"confirmed": digest}).status_code == 303
    assert wiki(owner)["endpoint"] == OTHER
