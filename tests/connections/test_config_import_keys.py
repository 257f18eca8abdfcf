"""Tokens, scopes, filters and switches under other tools' keys, and the keys that nothing reads."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from portal.base.errors import Invalid
from portal.logic.connections.config_import.file import read_entries
from portal.logic.connections.config_parser import read_config

URL = "https://wiki.example/mcp"
PLAIN = {"id": "wiki", "displayName": "wiki", "endpoint": URL}
BEARER = PLAIN | {"auth": {"mode": "bearer"}}
TOKEN = BEARER | {"bearerToken": "s3cret"}
PINNED = PLAIN | {"auth": {"mode": "user_oauth"}, "oauthScopes": ["read"], "oauthPinScopes": True}
REMOTE = ["-y", "mcp-remote", URL]


def entry(server):
    (only,), _ = read_entries({"mcpServers": {"wiki": server}})
    return only


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"auth": {"token": "s3cret"}}, TOKEN),
        ({"auth": {"type": "bearer", "token": "Bearer s3cret\n"}}, TOKEN),
        ({"auth": "bearer", "bearerToken": "s3cret"}, TOKEN),
        ({"authorization_token": "s3cret"}, TOKEN),
        ({"http_headers": {"Authorization": "Bearer s3cret"}}, TOKEN),
        ({"requestInit": {"headers": {"Authorization": "Bearer s3cret"}}}, TOKEN),
        ({"oauth": {"scopes": ["read"]}}, PINNED),
        ({"auth": {"type": "oauth", "scope": "read"}}, PINNED),
        ({"scopes": ["read"], "oauth_resource": "api://1"}, PINNED | {"oauthResource": "api://1"}),
        ({"oauth": False}, PLAIN),
        ({"tools": {"drop": False, "read": True}}, PLAIN | {"deniedTools": ["drop"]}),
        ({"tools": {"*": False, "read": {"enabled": True}}}, PLAIN | {"allowedTools": ["read"]}),
        ({"tool_configuration": {"allowed_tools": ["read"]}}, PLAIN | {"allowedTools": ["read"]}),
        ({"disabledTools": ["a"], "disabled_tools": ["b"]}, PLAIN | {"deniedTools": ["a", "b"]}),
    ],
)
def test_a_setting_under_another_key_is_used(keys, expected):
    read = entry({"url": URL} | keys)
    assert (read.document, read.warnings, read.reasons) == (expected, [], [])


@pytest.mark.parametrize(
    "keys",
    [{"bearer_token_env_var": "HOME"}, {"env_http_headers": {"Authorization": "HOME"}}],
)
def test_a_token_from_the_environment_is_asked_for(keys):
    read = entry({"url": URL} | keys)
    assert read.document == BEARER and "needs a token" in read.warnings[0]


@pytest.mark.parametrize(
    "server",
    [
        {"command": f"npx -y mcp-remote {URL} --header 'Authorization: Bearer s3cret'"},
        {"command": rf'"C:\npm\mcp-remote.cmd" {URL} "--header=Authorization:Bearer s3cret"'},
        {"command": "sh", "args": ["-c", f"npx mcp-remote {URL} --header Authorization:s3cret"]},
        {"type": "local", "command": ["npx", *REMOTE, "--header", "Authorization:s3cret"]},
        {"command": {"path": "npx", "args": [*REMOTE, "--header", "Authorization:s3cret"]}},
        {
            "command": "npx",
            "args": [*REMOTE, "9696", "--debug", "--header", "Authorization:${AUTH}"],
            "env": {"AUTH": "Bearer s3cret"},
        },
    ],
)
def test_a_command_in_any_shape(server):
    read = entry(server)
    assert (read.document, read.warnings) == (TOKEN, [])


def test_the_flags_of_mcp_remote():
    flags = ["--resource", "https://other.example", "--ignore-tool", "drop", "--new", "s3cret"]
    flags += ["--static-oauth-client-metadata", '{"scope": "read"}']
    flags += ["--static-oauth-client-info", '{"client_id": "app", "client_secret": "key"}']
    read = entry({"command": "npx", "args": ["mcp-remote", *flags, URL]})
    assert read.document == PINNED | {
        "deniedTools": ["drop"],
        "oauthResource": "https://other.example",
        "oauthClientId": "app",
        "oauthClientSecret": "key",
    }
    (warning,) = read.warnings
    assert "--new" in warning and "s3cret" not in warning
    assert "SSE" in entry({"command": ["npx", *REMOTE, "--transport", "sse-only"]}).skipped
    from_file = entry({"command": ["npx", *REMOTE, "--static-oauth-client-info", "@client.json"]})
    assert "after --static-oauth-client-info" in from_file.warnings[0]


@pytest.mark.parametrize(
    "keys",
    [
        {"disabled": "True"},
        {"enabled": 0},
        {"isActive": False},
        {"tool_configuration": {"enabled": False}},
        {"excludeTools": ["delete_?"]},
    ],
)
def test_an_entry_that_is_off_or_cannot_be_limited_is_disabled(keys):
    assert entry({"url": URL} | keys).reasons


@pytest.mark.parametrize(
    "keys",
    [
        {"disabledMcpServers": ["a"]},
        {"mcp": {"excluded": ["a"]}},
        {"mcp": {"allowed": ["b"]}},
        {"projects": {"/srv": {"disabledMcpServers": ["a"]}}},
    ],
)
def test_a_list_elsewhere_in_the_file_switches_a_server_off(keys):
    entries, warnings = read_entries({"mcpServers": {"a": {"url": URL}, "b": {"url": URL}}} | keys)
    assert ([bool(each.reasons) for each in entries], warnings) == ([True, False], [])


def test_every_key_that_is_not_understood_is_named_without_its_value():
    server = {"url": URL, "readOnly": "s3cret", "oauth": {"audiences": ["s3cret"]}}
    server["tools"] = {"drop": {"approval_mode": "s3cret"}}
    config = {"mcpServers": {"a": server}, "permissions": {"deny": []}, "mcp": {"strict": True}}
    (read,), (about_file,) = read_entries(config)
    (warning,) = read.warnings
    assert "readOnly, tools.drop, oauth.audiences." in warning and "s3cret" not in warning
    assert "permissions, mcp.strict." in about_file


KEYS = st.sampled_from(
    [
        "url",
        "command",
        "path",
        "args",
        "env",
        "auth",
        "oauth",
        "token",
        "scopes",
        "tools",
        "enabled",
        "http_headers",
        "mcp",
        "projects",
        "servers",
        "excluded",
        "tool_configuration",
        "transport",
        "type",
        "allowed_tools",
    ]
)
WORDS = [None, False, 1, "", URL, "mcp-remote", "mcp-remote '", "--header", "${env}", "bearer"]
ANYTHING = st.recursive(
    st.sampled_from(WORDS),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=4),
)


@settings(derandomize=True, deadline=None, max_examples=150)
@given(st.dictionaries(KEYS, ANYTHING, max_size=5))
def test_an_unknown_key_is_never_dropped_silently(keys):
    server = {"url": URL} | keys | {"novel": 1}
    entries, warnings = read_entries(keys | {"mcpServers": {"wiki": server}, "novel": 1})
    assert "novel" in warnings[0]
    assert entries[0].skipped or "novel" in entries[0].warnings[-1]


CODEX = f"""\ufeff# Codex\r
model = "o3"\r
[mcp_servers.wiki]\r
url = "{URL}"\r
http_headers = {{ Authorization = "Bearer s3cret" }}\r
enabled_tools = ["read", "drop"]\r
disabled_tools = ["drop"]\r
tool_timeout_sec = 1.5\r
enabled = false\r
[mcp_servers.files]\r
command = "npx"\r
added = 2026-01-01\r
"""


def test_the_config_toml_of_codex():
    (wiki, files), (warning,) = read_entries(read_config(CODEX.encode()))
    assert wiki.document == TOKEN | {"allowedTools": ["read", "drop"], "deniedTools": ["drop"]}
    assert (bool(wiki.reasons), wiki.warnings) == (True, [])
    assert "stdio" in files.skipped and "model" in warning


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[mcp_servers.a]\nbearer_token = s3cret", "TOML at line 2, column 16"),
        ("a" + ".a" * 100_000 + " = 1", "nested"),
        ("a = " + "[" * 100_000, "nested"),
    ],
    ids=["syntax", "dotted key", "arrays"],
)
def test_broken_toml_is_explained(text, message):
    with pytest.raises(Invalid, match=message) as refusal:
        read_config(text.encode())
    assert "s3cret" not in refusal.value.message


@pytest.mark.parametrize(
    "text",
    [
        f"mcpServers:\n  wiki:\n    url: {URL}  # LibreChat\n    disabled: true",
        f"mcpServers:\n- name: wiki\n  url: {URL}\n  enabled: no",
        f"extensions:\n  wiki: {{type: streamable_http, uri: '{URL}', enabled: false}}",
    ],
)
def test_a_yaml_file_keeps_its_off_switch(text):
    (wiki,), warnings = read_entries(read_config(text.encode()))
    assert (wiki.name, wiki.document["endpoint"], bool(wiki.reasons)) == ("wiki", URL, True)
    assert warnings == []
