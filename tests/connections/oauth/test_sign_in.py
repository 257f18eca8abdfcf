from urllib.parse import urlsplit

import pytest

from portal.access.connections.lookup import access_connection
from portal.access.connections.oauth_records import read_record
from portal.actions.connections.oauth_store import edit_record
from portal.models.audit import AuditEntry
from portal.models.connections import Secret, UserConnection
from tests.support import oauth_user
from tests.support.oauth_provider import Client, Provider, query_of
from tests.support.oauth_user import (
    OAUTH,
    add,
    callback_path,
    connect,
    current,
    press,
    problem,
    record_location_of,
    sign_in,
)
from worker.jobs.connections.discover import refresh_catalog

provider, server = oauth_user.provider, oauth_user.server
pytestmark = pytest.mark.usefixtures("worker")
APP = {"oauthClientId": "app", "oauthClientSecret": "the-app-secret"}


@pytest.fixture
def registered_app(provider):
    provider.clients["app"] = Client("the-app-secret", "client_secret_basic")


def test_connecting_needs_only_a_url_and_a_sign_in(site, owner, server, provider, redis_server):
    waiting = add(owner, server)
    assert waiting["status"] == "needs_sign_in"
    asked = query_of(waiting["authorizationUrl"])
    assert (asked["resource"], asked["redirect_uri"]) == (server.url, f"{site.url}/oauth/callback")
    connection = sign_in(owner, provider)
    assert (connection["toolCount"], connection["authorizationUrl"]) == (2, None)
    assert owner.chat(connection).run("read")["status"] == "completed"
    assert AuditEntry.get(action="credentials.oauth").outcome == "ok"

    secrets = [*provider.access_tokens, *provider.refresh_tokens]
    secrets += [client.secret for client in provider.clients.values()]
    rows = repr([list(table.select().dicts()) for table in (Secret, UserConnection, AuditEntry)])
    cached = repr([redis_server.client.dump(key) for key in redis_server.client.scan_iter()])
    assert not [secret for secret in secrets if secret in rows + cached + repr(connection)]


def test_only_the_user_who_began_can_finish_and_only_once(site, owner, teammate, server, provider):
    site.share(server.url, "docs", **OAUTH)
    press(teammate, "connect")
    back = callback_path(provider, press(owner, "connect")["authorizationUrl"])
    assert urlsplit(site.browser().get(back).location).path == "/sign-in"
    with_token = site.browser().get(back, headers={"Authorization": f"Bearer {owner.token}"})
    assert with_token.status_code == 401
    assert "oauth_state_invalid" in teammate.browser().get(back).text
    assert provider.grants("authorization_code") == []

    assert [owner.browser().get(back).status_code for _ in range(2)] == [303, 400]
    assert (current(owner)["status"], current(teammate)["status"]) == ("connected", "needs_sign_in")
    assert len(provider.grants("authorization_code")) == 1


@pytest.mark.parametrize("state", ["", "nonsense", "{id}", "{id}-é\x00", "{id}-" + "0" * 48])
def test_a_wrong_state_leaves_the_pending_sign_in_valid(owner, server, provider, state):
    connection_id = query_of(add(owner, server)["authorizationUrl"])["state"].partition("-")[0]
    query = {"state": state.format(id=connection_id), "code": "x"}
    assert owner.browser().get("/oauth/callback", query_string=query).status_code == 400
    assert sign_in(owner, provider)["status"] == "connected"


def test_an_abandoned_sign_in_expires_and_blocks_nothing(owner, server, provider):
    back = callback_path(provider, add(owner, server)["authorizationUrl"])
    with edit_record(record_location_of(owner)) as record:
        record.sign_in.expires_at = 1
        UserConnection.update(updated_at=1).execute()
    assert current(owner)["authorizationUrl"] is None
    assert owner.browser().get(back).status_code == 400
    owner.ok("POST", "/connections/connect-all?wait=30")
    assert UserConnection.get().updated_at > 1
    press(owner, "connect")
    assert sign_in(owner, provider)["status"] == "connected"


def test_loading_tools_too_early_leaves_the_open_tab_valid(owner, server, provider):
    url = add(owner, server)["authorizationUrl"]
    assert press(owner, "connect")["authorizationUrl"] == url
    owner.ok("POST", "/connections/connect-all?wait=30")
    assert owner.browser().get(callback_path(provider, url)).status_code == 303
    assert current(owner)["status"] == "connected"


def test_connect_all_begins_no_sign_in(owner, server, provider):
    owner.ok("POST", "/connections", {"id": "docs", "endpoint": server.url, **OAUTH})
    (connection,) = owner.ok("POST", "/connections/connect-all?wait=30")["connections"]
    assert (connection["status"], connection["authorizationUrl"]) == ("needs_sign_in", None)
    assert provider.requests == []


def test_a_sign_in_survives_a_restart_and_an_emptied_redis(
    owner, server, provider, worker, redis_server
):
    back = callback_path(provider, add(owner, server)["authorizationUrl"])
    worker.stop()
    assert owner.browser().get(back).status_code == 303
    redis_server.client.flushall()
    worker.start()
    assert current(owner)["status"] == "connected"


@pytest.mark.parametrize("ending", ["credentials", "disable", "reconfigure"])
def test_a_cancelled_sign_in_cannot_finish(owner, server, provider, ending):
    connection = add(owner, server)
    back = callback_path(provider, connection["authorizationUrl"])
    if ending == "credentials":
        owner.ok("DELETE", "/connections/docs/credentials")
    elif ending == "disable":
        press(owner, "disable")
    else:
        owner.ok("PUT", "/connections/docs", connection | {"endpoint": f"{server.origin}/new"})
    assert owner.browser().get(back).status_code == 400


def test_denied_access_leads_to_reauthorize(owner, server, provider):
    provider.callback = {"code": None, "error": "access_denied", "error_description": "<b>No</b>"}
    add(owner, server)
    assert problem(sign_in(owner, provider)) == ("needs_sign_in", "access_denied")
    page = owner.browser().get("/oauth/outcome/docs").text
    assert "Reauthorize" in page
    assert "&lt;b&gt;No" in page
    provider.callback = {}
    press(owner, "reauthorize")
    assert sign_in(owner, provider)["status"] == "connected"


def test_a_code_with_the_wrong_issuer_is_never_exchanged(owner, server, provider):
    provider.callback = {"iss": provider.issuer + "/"}
    add(owner, server)
    assert problem(sign_in(owner, provider)) == ("needs_sign_in", "oauth_wrong_issuer")
    assert "/token" not in provider.paths


def test_a_server_that_challenges_only_calls_is_signed_in_to_at_once(owner, server, provider):
    server.lists_without_token = True
    chat = connect(owner, server, oauthScopes=["fallback"], oauthOfflineAccess=True)
    (asked,) = provider.refresh_tokens.values()
    assert (asked["scope"], asked["access_type"]) == ("fallback", "offline")
    assert chat.run("read")["status"] == "completed"


def test_each_error_names_the_setting_that_fixes_it(owner, server, provider):
    issuer = f"{provider.origin}/tenant"
    provider.metadata = {"code_challenge_methods_supported": None, "issuer": issuer}
    provider.rejects_resource = True
    connection = add(owner, server)
    mends = {"oauthIssuer": issuer, "oauthAssumePkce": True, "oauthOmitResource": True}
    for setting, value in mends.items():
        assert setting in connection["error"]["message"]
        owner.ok("PUT", "/connections/docs", connection | {setting: value})
        connection = press(owner, "connect")
        if connection["authorizationUrl"]:
            connection = sign_in(owner, provider)
    assert connection["status"] == "connected"


def test_the_user_chooses_among_several_providers(owner, server, provider):
    with Provider() as second:
        second.clients["app"] = Client("the-app-secret", "client_secret_basic")
        server.providers.append(second)
        assert add(owner, server, **APP)["oauthProviders"] == [provider.issuer, second.issuer]
        unlisted = owner.send("POST", "/connections/docs/reauthorize", {"issuer": server.origin})
        assert unlisted.status == 422
        press(owner, "reauthorize", issuer=second.issuer)
        assert sign_in(owner, second)["status"] == "connected"
        assert press(owner, "reauthorize")["authorizationUrl"].startswith(second.origin)
    assert provider.requests == []


@pytest.mark.usefixtures("registered_app")
def test_the_client_secret_stays_until_its_destination_changes(owner, server, provider):
    connect(owner, server, **APP)
    owner.ok("DELETE", "/connections/docs/credentials")
    assert read_record(record_location_of(owner)).tokens is None
    press(owner, "connect")
    connection = sign_in(owner, provider)
    assert connection["status"] == "connected"

    owner.ok("PUT", "/connections/docs", connection | {"oauthScopes": ["other"]})
    assert {each.name for each in Secret.select()} == {"oauth_client_secret", "oauth_client_issuer"}
    press(owner, "connect")
    connection = sign_in(owner, provider)
    assert connection["status"] == "connected"

    owner.ok("PUT", "/connections/docs", connection | {"oauthIssuer": provider.issuer})
    assert Secret.select().count() == 0
    press(owner, "connect")
    assert problem(sign_in(owner, provider)) == ("needs_sign_in", "oauth_client_refused")
    owner.ok("DELETE", "/connections/docs")
    assert Secret.select().count() == 0


@pytest.mark.usefixtures("registered_app")
def test_a_client_secret_never_follows_the_server_to_another_provider(owner, server):
    connect(owner, server, **APP)
    with Provider() as second:
        server.providers = [second]
        assert problem(press(owner, "connect")) == ("error", "oauth_provider_changed")
        assert "/token" not in second.paths


def test_registrations_are_kept_for_each_issuer(site, owner, teammate, server, provider):
    site.share(server.url, "docs", **OAUTH)
    with Provider() as second:
        for person, accepted in [(owner, provider), (owner, second), (teammate, provider)]:
            server.providers = [accepted]
            person.ok("DELETE", "/connections/docs/credentials")
            press(person, "connect")
            assert sign_in(person, accepted)["status"] == "connected"
        assert (len(provider.clients), len(second.clients)) == (1, 1)


def test_reauthorize_replaces_a_client_that_the_provider_forgot(owner, server, provider):
    add(owner, server)
    provider.clients.clear()
    press(owner, "reauthorize")
    assert sign_in(owner, provider)["status"] == "connected"


def test_the_metadata_document_comes_before_registration(site, owner, server, provider):
    assert site.browser().get("/oauth/client-metadata.json").status_code == 404
    site.configure(public_url="https://portal.example")
    document = site.browser().get("/oauth/client-metadata.json").json
    provider.metadata = {"client_id_metadata_document_supported": True}
    asked = query_of(add(owner, server)["authorizationUrl"])
    assert asked["client_id"] == document["client_id"]
    assert document["client_id"] == "https://portal.example/oauth/client-metadata.json"
    assert document["redirect_uris"] == [asked["redirect_uri"]]
    assert "/register" not in provider.paths


def test_a_step_up_adds_to_the_earlier_scopes(owner, server, provider):
    server.metadata = {"scopes_supported": ["read"]}
    server.scopes_needed = lambda tool: [tool]
    chat = connect(owner, server)
    assert chat.run("write")["status"] == "failed"
    assert query_of(current(owner)["authorizationUrl"])["scope"] == "read write"
    assert chat.run("read")["status"] == "completed"
    assert sign_in(owner, provider)["status"] == "connected"
    assert chat.run("write")["status"] == "completed"
    assert len(server.ran) == 2


def test_tools_stay_available_while_the_old_tokens_work(owner, server, provider):
    server.metadata, server.scopes_needed = {"scopes_supported": ["read"]}, lambda tool: [tool]
    chat = connect(owner, server)
    chat.run("write")
    assert current(owner)["status"] == "needs_sign_in"
    assert chat.tools().keys() == {"read", "write"}
    provider.callback = {"code": None, "error": "access_denied"}
    assert sign_in(owner, provider)["status"] == "connected"
    assert chat.tools().keys() == {"read", "write"}
    assert chat.run("read")["status"] == "completed"
    owner.ok("DELETE", "/connections/docs/credentials")
    assert chat.tools() == {}


def test_a_scope_that_the_provider_rejects_is_not_asked_for_again(owner, server, provider):
    server.metadata, server.scopes_needed = {"scopes_supported": ["read"]}, lambda tool: ["unknown"]
    connect(owner, server).run("write")
    provider.callback = {"code": None, "error": "invalid_scope"}
    assert problem(sign_in(owner, provider)) == ("connected", "oauth_sign_in_failed")
    assert query_of(press(owner, "reauthorize")["authorizationUrl"])["scope"] == "read"


def test_a_sign_in_resumes_after_a_call_lists_the_tools_first(owner, server, provider, worker):
    connect(owner, server)
    back = callback_path(provider, press(owner, "reauthorize")["authorizationUrl"])
    worker.stop()
    owner.browser().get(back)
    assert refresh_catalog(owner.actor, access_connection(owner.actor, "docs"))
    worker.start()
    assert current(owner)["status"] == "connected"
    assert len(provider.grants("authorization_code")) == 2


@pytest.mark.parametrize(("ever_new", "bound"), [(False, 2), (True, 5)])
def test_step_ups_are_bounded_until_reauthorize(owner, server, provider, ever_new, bound):
    provider.grantable_scopes = []
    server.scopes_needed = lambda tool: [f"scope{len(provider.access_tokens) * ever_new}"]
    chat = connect(owner, server)
    for _ in range(bound):
        chat.run("write")
        sign_in(owner, provider)
    assert "after several sign-ins" in chat.run("write")["error"]["message"]
    assert current(owner)["status"] == "connected"
    wanted = server.scopes_needed("write")[0]
    assert wanted in query_of(press(owner, "reauthorize")["authorizationUrl"])["scope"]


def test_reauthorize_is_for_the_owner_of_an_oauth_connection(owner, teammate, server, serve):
    add(owner, server)
    assert teammate.send("POST", "/connections/docs/reauthorize").status == 404
    assert teammate.browser().get("/oauth/outcome/docs").status_code == 404
    plain = owner.connect(serve().url)["id"]
    assert owner.send("POST", f"/connections/{plain}/reauthorize").refusal == (409, "invalid_state")


def test_an_earlier_sign_in_that_works_counts_as_connected(site, admin, owner, server, provider):
    def statuses():
        shared = admin.ok("GET", "/admin/connections/docs")
        return current(owner)["status"], shared["connected"], shared["failures"]

    def answer(button, **callback):
        press(owner, button)
        provider.callback = callback
        oauth_user.sign_in(owner, provider)

    site.share(server.url, "docs", **OAUTH)
    answer("connect", code=None, error="access_denied")
    assert statuses() == ("needs_sign_in", 0, [])
    answer("connect")
    answer("reauthorize", code=None, error="access_denied")
    assert statuses() == ("connected", 1, [])
