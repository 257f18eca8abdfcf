import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from portal.base.errors import Invalid
from portal.logic.connections.config_import.file import MAX_SERVERS, read_entries

URL = "https://wiki.example/mcp"
PLAIN = {"id": "wiki", "displayName": "Wiki", "endpoint": URL}
BEARER = {"auth": {"mode": "bearer"}}


def entry(server):
    (only,), _ = read_entries({"mcpServers": {"Wiki": server}})
    return only


@pytest.mark.parametrize(
    "config",
    [
        {"mcpServers": {"Wiki": {"type": "http", "url": URL}}},
        {"mcpServers": {"Wiki": {"type": "Streamable-HTTP", "url": f" {URL}\n"}}},
        {"mcpServers": {"Wiki": {"transport": "streamable_http", "serverUrl": URL}}},
        {"mcpServers": {"Wiki": {"transport": {"type": "streamableHttp", "url": URL}}}},
        {"mcpServers": {"Wiki": {"httpUrl": URL, "timeout": 5000, "headers": None}}},
        {"mcpServers": {"Wiki": {"url": "${BASE:-https://wiki.example}/mcp"}}},
        {"mcpServers": {"Wiki": {"command": "npx", "args": ["-y", "mcp-remote@latest", URL]}}},
        {"servers": {"Wiki": {"url": URL}}, "inputs": []},
        {"mcp": {"servers": {"Wiki": {"url": URL}}}, "editor.tabSize": 2},
        {"projects": {"/srv/project": {"mcpServers": {"Wiki": {"url": URL}}}}, "mcpServers": {}},
        {"Wiki": {"url": URL}},
        {"servers": [PLAIN]},
        {"name": "Wiki", "url": URL},
    ],
)
def test_every_format_gives_the_same_document(config):
    entries, _ = read_entries(config)
    assert [(each.document, each.warnings) for each in entries] == [(PLAIN, [])]


@pytest.mark.parametrize(
    ("headers", "expected"),
    [
        ({"authorization": "Bearer abc\n"}, BEARER | {"bearerToken": "abc"}),
        ({"Authorization": "Bearer ${HOME}"}, BEARER),
        ({"Authorization": "Basic YTpi"}, BEARER | {"bearerToken": "Basic YTpi"}),
        ({"Authorization": "Token <yours>"}, BEARER),
        ({"Authorization": "${input:token}"}, BEARER),
        ({"Authorization": "Bearer $HOME"}, BEARER),
        ({"Authorization": "Bearer <your token>"}, BEARER),
        ({"Authorization": "Bearer YOUR_TOKEN"}, BEARER),
        ({"X-API-Key": "${env:KEY}"}, {"auth": {"mode": "bearer", "header": "X-API-Key"}}),
    ],
)
def test_a_token_is_taken_and_a_placeholder_is_not(headers, expected):
    read = entry({"url": URL, "headers": headers})
    assert read.document == PLAIN | expected
    assert bool(read.warnings) == ("bearerToken" not in expected)


def test_options_carry_over_or_are_mentioned():
    oauth = {"CLIENT_ID": "app", "CLIENT_SECRET": "${env:S}", "scopes": "read write"}
    options = {"excludeTools": ["drop"], "disabled": True, "trust": True}
    read = entry({"url": URL, "auth": oauth, "headers": {"X-Readonly": "yes"}} | options)
    assert read.reasons and read.document == PLAIN | {
        "auth": {"mode": "user_oauth"},
        "oauthClientId": "app",
        "oauthScopes": ["read", "write"],
        "oauthPinScopes": True,
        "deniedTools": ["drop"],
        "headers": {"X-Readonly": "yes"},
    }
    assert all(word in str(read.warnings) for word in ("Secret", "approvals"))


@pytest.mark.parametrize(
    ("server", "reason"),
    [
        ({"command": "npx", "args": ["files", "--key", "s3cret"]}, "stdio"),
        ({"type": "sse", "url": URL}, "HTTP+SSE"),
        ({"url": "https://wiki.example/sse"}, "HTTP+SSE"),
        ({"type": "ws", "url": URL}, '"ws"'),
        ({"url": "https://${HOST}/s3cret"}, "placeholder"),
        ({"type": "http"}, "no URL"),
        ("s3cret", "not an object"),
    ],
)
def test_a_skipped_entry_says_why(server, reason):
    skipped = entry(server).skipped
    assert reason in skipped and "s3cret" not in skipped


@pytest.mark.parametrize("config", [{"theme": "dark"}, 3, {"servers": [PLAIN] * (MAX_SERVERS + 1)}])
def test_a_file_of_no_or_too_many_servers_is_refused(config):
    with pytest.raises(Invalid, match="servers"):
        read_entries(config)


KEYS = st.sampled_from(
    ["url", "endpoint", "type", "transport", "headers", "command", "args", "oauth", "scopes", "id"]
)
ANYTHING = st.recursive(
    st.sampled_from([None, True, 1, "", URL, "http://[", "mcp-remote", "--header", "stdio"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=4),
)


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.dictionaries(KEYS, ANYTHING, max_size=4))
def test_any_entry_is_read_or_explained(server):
    read = entry(server)
    assert read.skipped or isinstance(read.document["endpoint"], str)


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({"tools": ["read"]}, {"allowedTools": ["read"]}),
        ({"tools": []}, {"allowedTools": []}),
        ({"tools": ["*"]}, {}),
        ({"tools": [{"name": "read"}]}, {}),
        ({"tools": ["a", "b"], "includeTools": ["b", "c"]}, {"allowedTools": ["b"]}),
        ({"excludeTools": ["a"], "disabledTools": ["b", "a"]}, {"deniedTools": ["a", "b"]}),
    ],
)
def test_no_list_of_tools_is_lost(given, expected):
    assert entry({"url": URL} | given).document == PLAIN | expected


@pytest.mark.parametrize("other", ["X-Auth-Email", "X-Author"])
def test_a_header_that_names_a_person_is_not_taken_for_the_token(other):
    document = entry({"url": URL, "headers": {other: "someone", "X-Auth-Key": "abc"}}).document
    assert (document["auth"]["header"], document["bearerToken"]) == ("X-Auth-Key", "abc")


def test_explicit_oauth_takes_priority_over_a_token_like_header():
    read = entry({"url": URL, "oauth": {"clientId": "app"}, "headers": {"X-Project-Key": "docs"}})
    assert (read.document["auth"], read.document["oauthClientId"]) == (
        {"mode": "user_oauth"},
        "app",
    )
    assert read.document["secretHeaders"] == {"X-Project-Key": "docs"}


def test_an_empty_list_of_tools_is_pointed_out():
    assert "offers none" in entry({"url": URL, "tools": []}).warnings[0]
