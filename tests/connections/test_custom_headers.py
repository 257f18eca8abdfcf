"""Credentials with their own scheme, `headers`, `secretHeaders`, the call id and `traceparent`."""

import html
import re

import pytest

from portal.models.connections import Secret
from tests.support.remote import text_result

SECRET = "k2-secret-value"
BOTH = {"headers": {"X-MCP-Readonly": "true"}, "secretHeaders": {"X-App-Key": SECRET}}
TRACEPARENT = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01"


@pytest.fixture
def remote(serve, worker):
    return serve()


def last(remote, *names):
    return [remote.received[-1].headers[name] for name in names]


def change(person, slug, **fields):
    path = f"/connections/{slug}"
    return person.send("PUT", path, person.ok("GET", path) | fields)


@pytest.mark.parametrize(
    ("token", "header"),
    [
        ("abc", "Bearer abc"),
        ("Bearer abc", "Bearer abc"),
        ("Basic YW5hOnB3", "Basic YW5hOnB3"),
        ("Authorization: Token token=abc", "Token token=abc"),
    ],
)
def test_a_token_keeps_its_own_scheme(owner, remote, token, header):
    owner.connect(remote.url, auth={"mode": "bearer"}, bearerToken=token)
    assert last(remote, "Authorization") == [header]


def test_headers_are_sent_and_only_secret_ones_are_hidden(owner, remote):
    plain = {"X-MCP-Toolsets": "issues,pull_requests"}
    connection = owner.connect(remote.url, **BOTH | {"headers": plain})
    remote.on["tools/call"] = lambda r: r.result(text_result(f"{SECRET} issues,pull_requests"))
    result = owner.chat(connection).run()["result"]
    assert result["content"][0]["text"] == "[hidden] issues,pull_requests"
    assert {each.headers["X-App-Key"] for each in remote.received} == {SECRET}
    assert {each.headers["X-MCP-Toolsets"] for each in remote.received} == set(plain.values())
    assert (connection["headers"], connection["secretHeaderNames"]) == (plain, ["X-App-Key"])
    assert SECRET not in str([connection, owner.ok("GET", "/export/connections")])


@pytest.mark.parametrize("key", ["headers", "secretHeaders"])
@pytest.mark.parametrize(
    "headers",
    [
        {"Host": SECRET},
        {"mcp_session_id": SECRET},
        {"Content-Length": SECRET},
        {"X-Portal-Identity": SECRET},
        {"Authorization": SECRET},
        {"X-A": f"{SECRET}\r\nX-B: 1"},
        {f"X-A: {SECRET}": "1"},
        {"X-A": "1", "x-a": "2"},
        {f"X-{number}": "1" for number in range(33)},
    ],
)
def test_bad_headers_are_refused_without_being_quoted(owner, key, headers):
    document = {"endpoint": "https://wiki.example/mcp", "auth": {"mode": "bearer"}, key: headers}
    reply = owner.send("POST", "/connections", document)
    assert reply.refusal == (422, "invalid_connection") and SECRET not in reply.text
    assert owner.ok("GET", "/connections")["connections"] == []


def test_secret_headers_are_kept_replaced_and_dropped(owner, remote, serve):
    owner.connect(remote.url, id="one", **BOTH)

    def sent_after(server=remote, **fields):
        assert change(owner, "one", **fields).status == 200
        owner.chat("mcp_one").run()
        return last(server, "X-App-Key", "X-Other")

    assert sent_after(displayName="Renamed") == [SECRET, None]
    assert sent_after(secretHeaders={"x-app-key": "", "X-Other": "2"}) == [SECRET, "2"]
    other = serve()
    assert change(owner, "one", endpoint=other.url, secretHeaders={"X-Other": ""}).status == 422
    assert sent_after(other, endpoint=other.url) == [None, None]
    assert sent_after(other, secretHeaders={"X-Other": "3"}) == [None, "3"]
    assert owner.ok("DELETE", "/connections/one/credentials")["secretHeaderNames"] == ["X-Other"]
    assert sent_after(other, secretHeaders={}) == [None, None]
    assert not Secret.select().exists()


def test_a_waiting_call_is_not_sent_with_other_headers(owner, remote):
    call = owner.chat(owner.connect(remote.url, id="one", **BOTH)).submit()
    assert change(owner, "one", headers={}).json["secretHeaderNames"] == ["X-App-Key"]
    assert owner.settled(call)["status"] == "failed"


def test_a_shared_connections_headers_serve_every_user_and_its_preview(admin, owner, remote):
    document = {"id": "crm", "endpoint": remote.url, "allowedTools": ["*"]}
    admin.ok("POST", "/admin/connections", document | BOTH)
    owner.ok("DELETE", "/connections/crm/credentials")
    owner.chat("mcp_crm").run()
    assert last(remote, "X-App-Key", "X-MCP-Readonly") == [SECRET, "true"]
    admin.ok("POST", "/admin/discoveries?wait=30", document)
    assert last(remote, "X-App-Key", "X-MCP-Readonly") == [SECRET, None]
    admin.ok("POST", "/admin/discoveries?wait=30", document | {"endpoint": f"{remote.url}/2"})
    assert last(remote, "X-App-Key") == [None]


def test_a_header_by_reference_goes_only_to_its_endpoint(site, admin, owner, remote, serve):
    admin.ok("PUT", "/admin/secrets", {"reference": "k", "endpoint": remote.url, "value": SECRET})
    other, references = serve(), {"secretHeaderReferences": {"X-App-Key": "k"}}
    site.share(remote.url, **references)
    site.share(other.url, "other", **references)
    owner.chat("mcp_shared").run()
    assert last(remote, "X-App-Key") == [SECRET]
    assert owner.ok("POST", "/connections/other/connect?wait=30")["status"] == "needs_sign_in"
    assert other.received == []


def test_imported_headers_are_secret_when_in_doubt(owner, teammate):
    headers = {"X-MCP-Readonly": "true", "X-Org": "7", "Accept": "*/*", "Cookie": "a=1"}
    servers = {
        "a": {"url": "https://a.example/mcp", "headers": headers},
        "b": {"url": "https://b.example/mcp", "headers": {"X-MCP-Readonly": "${READONLY}"}},
    }
    report = owner.ok("POST", "/connections/import", {"mcpServers": servers})
    first, second = report["imported"]
    assert (first["headers"], first["secretHeaderNames"]) == (BOTH["headers"], ["X-Org"])
    assert second["status"] == "disabled"
    assert [each["name"] for each in report["warnings"]] == ["a", "b"]
    copied = teammate.ok("POST", "/connections/import", owner.ok("GET", "/export/connections"))
    assert copied["imported"][0]["headers"] == BOTH["headers"]


@pytest.mark.parametrize(("given", "passed_on"), [(TRACEPARENT, TRACEPARENT), ("00-bad", None)])
def test_the_call_id_and_traceparent(owner, remote, given, passed_on):
    chat = owner.chat(owner.connect(remote.url))
    owner.headers["traceparent"] = given
    call, meta = chat.run(), remote.ran[0]["_meta"]
    assert meta["mcp-portal/callId"] == call["id"]
    assert [meta.get("traceparent"), *last(remote, "traceparent")] == [passed_on] * 2


def value_of(page, name):
    pattern = rf'name="{name}"(?: value="([^"]*)"|[^>]*>\n?([^<]*)</textarea>)'
    return html.unescape("".join(re.search(pattern, page).groups("")))


def test_the_personal_form_keeps_secret_headers_without_showing_them(owner, remote):
    browser = owner.browser()
    form = {"displayName": "One", "endpoint": remote.url, "session": "conversation"}
    refused = browser.submit(
        "/tools/add", form | {"headers": "X-A", "secretHeaders": f"K: {SECRET}"}
    )
    assert "Write line 1 as Name: value." in refused.text and SECRET not in refused.text
    form |= {name: value_of(refused.text, name) for name in ("secretHeaders", "carriedHeaders")}
    assert (
        browser.submit("/tools/add", form | {"headers": " X-A : b:c \r\n\r\n"}).status_code == 302
    )
    page = browser.get("/tools/connections/one/settings").text
    shown = {name: value_of(page, name) for name in ("headers", "secretHeaders", "revision")}
    browser.submit("/tools/connections/one/settings", form | shown | {"carriedHeaders": ""})
    owner.chat("mcp_one").run()
    assert last(remote, "X-A", "K") == ["b:c", SECRET] and SECRET not in page
    saved = owner.ok("GET", "/connections/one")
    assert (saved["session"], saved["revision"]) == ("conversation", 2)


@pytest.mark.parametrize("name", ["K", "X-App.Key"])
def test_the_shared_form_carries_them_through_its_review(admin, name):
    browser, path = admin.browser(), "/admin/connections/_new"
    form = {"id": "crm", "endpoint": "https://crm.example/mcp", "allowedTools": "*"}
    form |= {"forwardIdentity": "on", "elicitation": "on", "harmlessTools": "search\r\n"}
    form |= {"clientCertificate": "cert", "secretHeaders": f"{name}: {SECRET}"}
    review = browser.submit(path, form).text
    assert SECRET not in review
    form |= {
        each: value_of(review, each) for each in ("secretHeaders", "carriedHeaders", "confirmed")
    }
    assert browser.submit(path, form).status_code == 303
    saved = admin.ok("GET", "/admin/connections/crm")
    keys = ("forwardIdentity", "elicitation", "harmlessTools", "clientCertificate")
    assert [saved[key] for key in keys] == [True, True, ["search"], "cert"]
    assert saved["secretHeaderNames"] == [name]
