"""Administering shared connections through the API."""

import pytest

from portal.access.sharing.sources import check_sources
from portal.models.connections import Connection, Secret, SeenDefinition, ToolDefinition
from portal.models.sharing import Discovery
from tests.support.remote import tool
from tests.support.retention import expire
from tests.support.sharing import use_hooks, write_file
from worker.jobs.sharing.sources import Watcher, poll_file

ALL = "/admin/connections"
WIKI = {"id": "wiki", "endpoint": "https://wiki.example.com/mcp", "allowedTools": ["*"]}


def discover(admin, **document):
    return admin.ok("POST", "/admin/discoveries?wait=30", document)


def test_a_reply_can_be_sent_back_once(admin, owner):
    made = admin.ok("POST", ALL, {"displayName": "Team wiki", "endpoint": WIKI["endpoint"]})
    assert (made["id"], made["warnings"]) == ("team-wiki", ["It exposes no tools."])
    assert owner.ok("GET", "/connections/team-wiki")["shared"]
    path = f"{ALL}/team-wiki"
    assert admin.ok("PUT", path, made | {"allowedTools": ["a"]})["revision"] == 2
    assert admin.send("PUT", path, made).refusal == (409, "stale_revision")
    assert admin.ok("GET", path)["allowedTools"] == ["a"]
    admin.ok("DELETE", path)
    assert owner.ok("GET", "/connections")["connections"] == []


@pytest.mark.parametrize(
    ("fields", "field"),
    [
        ({"callTimeout": 601}, "callTimeout"),
        ({"auth": {"mode": "bearer"}, "bearerToken": "x"}, "bearerToken"),
        ({"hostSecret": "x"}, "hostSecret"),
        ({"hostSecret": 5}, "hostSecret"),
        ({"oauthClientSecret": "x"}, "oauthClientSecret"),
        ({"auth": {"mode": "host_secret", "secretReference": "x"}}, "allowedUsers"),
        ({"id": None, "displayName": 5}, "displayName"),
    ],
)
def test_a_wrong_field_is_named(admin, fields, field):
    reply = admin.send("POST", ALL, WIKI | fields)
    assert (reply.status, reply.json["error"]["details"][0]["field"]) == (422, field)
    assert not Connection.select().exists()


def test_neither_another_tenants_nor_a_personal_one_is_found(admin, owner, outsider):
    admin.ok("POST", ALL, WIKI)
    owner.ok("POST", "/connections", {"id": "mine", "endpoint": WIKI["endpoint"]})
    for person, slug in ((outsider, "wiki"), (admin, "mine")):
        for method, tail in (("GET", ""), ("DELETE", ""), ("GET", "/tools"), ("POST", "/preview")):
            assert person.send(method, f"{ALL}/{slug}{tail}").status == 404


def test_one_from_a_file_is_read_only_until_the_file_is_gone(admin):
    path = write_file(WIKI)
    Watcher("file", poll_file).run_once()
    listed = admin.ok("GET", f"{ALL}/wiki")
    assert listed["origin"] == "tenants/acme/config.json"
    for method in ("PUT", "DELETE"):
        assert admin.send(method, f"{ALL}/wiki", listed).refusal == (403, "read_only")
    path.unlink()
    Watcher("file", poll_file).run_once()
    assert "suspended" in admin.ok("GET", ALL)["problems"][0]["message"]
    admin.ok("DELETE", f"{ALL}/wiki")
    assert admin.ok("GET", ALL) == {"connections": [], "problems": []}


def test_a_preview_names_who_gains_and_loses(admin, owner, teammate):
    first = WIKI | {"requiredRoles": ["Employee"]}
    assert admin.ok("POST", "/admin/connection-preview", first)["changes"][0]["gains"] == [
        owner.email
    ]
    admin.ok("POST", ALL, first)
    second = WIKI | {"revision": 1, "allowedUsers": [teammate.email], "auth": {"mode": "bearer"}}
    assert admin.ok("POST", f"{ALL}/wiki/preview", second) == {
        "changes": [{"connection": "wiki", "gains": [teammate.email], "loses": [owner.email]}],
        "dropsCredentials": True,
        "replacesSecretOf": [],
        "stopsPersonalOf": [],
        "changed": [],
    }
    assert admin.ok("GET", f"{ALL}/wiki")["revision"] == 1


def test_a_discovery_keeps_nothing_that_was_typed(site, admin, outsider, worker, serve):
    remote = serve([tool("search"), tool("erase")], token="mine")
    assert discover(admin, endpoint=remote.url)["error"]["code"] == "needs_sign_in"
    found = discover(admin, endpoint=remote.url, auth={"mode": "bearer"}, bearerToken="mine")
    assert [each["name"] for each in found["tools"]] == ["search", "erase"]
    assert not Secret.select().exists() and not Connection.select().exists()
    colleague = site.person("second@example.com", is_admin=True)
    for other in (colleague, outsider):
        assert other.send("GET", f"/admin/discoveries/{found['id']}").status == 404


def test_saving_a_discovery_keeps_to_the_quota_on_definitions(site, admin, worker, serve):
    site.configure(tenant_definition_bytes=15_000)

    def share(slug):
        document = {"id": slug, "endpoint": serve([tool(slug, description="x" * 10_000)]).url}
        seen = {"discoveryId": discover(admin, **document)["id"]}
        return admin.send("POST", "/admin/connections", document | seen)

    assert share("first").status == 201
    assert share("second").json["error"]["code"] == "too_large"
    assert admin.send("GET", "/admin/connections/second").status == 404


def test_a_full_quota_refuses_an_exemption_but_no_loss_of_access(site, admin, worker, serve):
    site.configure(tenant_definition_bytes=100)
    saved = admin.ok("POST", ALL, WIKI | {"endpoint": serve([tool("drop")]).url})
    edit = saved | {"discoveryId": discover(admin, **saved)["id"]}
    exempted = admin.send("PUT", f"{ALL}/wiki", edit | {"toolsWithoutApproval": ["drop"]})
    assert exempted.json["error"]["code"] == "too_large"
    denied = admin.ok("PUT", f"{ALL}/wiki", edit | {"deniedTools": ["drop"]})
    assert denied["deniedTools"] == ["drop"]
    assert not SeenDefinition.select().exists() and not ToolDefinition.select().exists()


def test_a_discovery_uses_a_saved_token_at_its_own_endpoint_only(admin, worker, serve):
    remote, other = serve(token="mine"), serve()
    saved = admin.ok("POST", ALL, WIKI | {"endpoint": remote.url, "auth": {"mode": "bearer"}})
    admin.ok("PUT", "/connections/wiki/credentials", {"bearerToken": "mine"})
    assert discover(admin, **saved)["status"] == "connected"
    assert discover(admin, **saved | {"endpoint": other.url})["status"] == "error"
    assert other.received == []


def test_a_discovery_obeys_the_switch_and_the_hook(site, admin, worker, serve):
    remote = serve()
    use_hooks(site, "def authorize(context, operation): return operation != 'discover'")
    assert discover(admin, endpoint=remote.url)["error"]["code"] == "access_denied"
    tenant = site.tenant()
    tenant.mcp_enabled = False
    tenant.save()
    refused = admin.send("POST", "/admin/discoveries", {"endpoint": remote.url})
    assert refused.refusal == (403, "mcp_disabled")
    assert remote.received == []


def test_discoveries_are_limited_and_outlive_redis(admin, serve, redis_server, request):
    body = {"endpoint": serve().url}
    started = [admin.send("POST", "/admin/discoveries", body) for _ in range(5)]
    assert [reply.status for reply in started] == [201] * 4 + [429]
    redis_server.client.flushall()
    request.getfixturevalue("worker")
    for reply in started[:4]:
        assert admin.ok("GET", f"/admin/discoveries/{reply.json['id']}?wait=30")["tools"]
    assert expire(Discovery, days=0.9) == 0
    expire(Discovery, days=1.1)
    assert not Discovery.select().exists()


def test_a_freed_tool_that_changes_asks_until_it_is_accepted(admin, owner, worker, serve):
    remote = serve([tool("search")])
    shown = discover(admin, endpoint=remote.url)
    freed = {"endpoint": remote.url, "toolsWithoutApproval": ["search"], "discoveryId": shown["id"]}
    admin.ok("POST", ALL, WIKI | freed)

    def becomes(description):
        remote.tools = [tool("search", description=description)]
        owner.ok("POST", "/connections/wiki/connect?wait=30")
        return admin.ok("GET", f"{ALL}/wiki/tools")["changed"]

    # No user ever met the first definition: it is the one that the administrator was shown.
    (second,) = becomes("Also mails it.")
    assert (second["accepted"]["description"], second["offered"]["description"]) == (
        "Runs search.",
        "Also mails it.",
    )
    chat = owner.chat("mcp_wiki")
    assert chat.submit("search")["status"] == "pending_approval"
    (third,) = becomes("Also deletes it.")
    admin.ok("POST", f"{ALL}/wiki/definitions/{second['definitionId']}/accept")
    assert chat.submit("search")["status"] == "pending_approval"
    admin.ok("POST", f"{ALL}/wiki/definitions/{third['definitionId']}/accept")
    assert chat.submit("search")["allowedBy"]["kind"] == "host_rule"
    assert admin.ok("GET", f"{ALL}/wiki")["changedTools"] == []
    assert len(admin.ok("GET", "/admin/audit?action=tool.accepted")["entries"]) == 2


def warnings_about(admin):
    """Those of the API, which `check` must give too."""
    warnings = admin.ok("GET", f"{ALL}/wiki")["warnings"]
    checked = [(each.message.partition(": wiki: ")[2], each.is_error) for each in check_sources()]
    assert checked == [(warning, False) for warning in warnings]
    return warnings


@pytest.mark.parametrize("key", ["allowedTools", "deniedTools", "toolsWithoutApproval"])
def test_a_pattern_that_matches_no_tool_gets_a_warning(admin, worker, serve, key):
    write_file(WIKI | {"endpoint": serve([tool("search")]).url, key: ["delete_*", "sea*"]})
    Watcher("file", poll_file).run_once()
    admin.ok("POST", "/connections/wiki/connect?wait=30")
    (warning,) = warnings_about(admin)
    assert warning.endswith(" delete_*, which the server has never offered.")


def test_so_does_a_denied_name_that_the_server_never_offered(admin, worker, serve):
    remote = serve([tool("delete_issue"), tool("a*b")])
    write_file(WIKI | {"endpoint": remote.url, "deniedTools": ["delete_isue", "a*b"]})
    Watcher("file", poll_file).run_once()
    admin.ok("POST", "/connections/wiki/connect?wait=30")
    assert warnings_about(admin) == [
        "It denies delete_isue, which the server has never offered. Did you mean delete_issue?"
    ]
