import pytest

from portal.models.people import Tenant
from tests.support.remote import tool


def connection(person, slug):
    return person.ok("GET", f"/connections/{slug}?wait=30")


def option(person, slug, name, **more):
    path = f"/tools/connections/{slug}/options"
    return person.browser().submit(path, {"option": name, **more}, follow_redirects=True)


def test_a_refused_form_keeps_what_was_typed_but_not_the_secret(owner):
    form = {"displayName": "Wiki", "endpoint": "ftp://x", "mode": "bearer", "bearerToken": "hush"}
    reply = owner.browser().submit("/tools/add", form)
    assert reply.status_code == 422
    assert 'id="field-endpoint-error"' in reply.text and 'value="Wiki"' in reply.text
    assert "hush" not in reply.text
    assert owner.ok("GET", "/connections")["connections"] == []


def test_settings_keep_a_blank_token_and_what_only_the_api_sets(owner, serve, worker):
    remote = serve(token="hush")
    fields = {"auth": {"mode": "bearer"}, "bearerToken": "hush", "deniedTools": ["drop"]}
    owner.connect(remote.url, id="wiki", **fields)
    path, browser = "/tools/connections/wiki/settings", owner.browser()
    html = browser.get(path).text
    assert "One is saved" in html and "hush" not in html
    form = {"displayName": "Renamed", "endpoint": remote.url, "mode": "bearer", "revision": 1}
    browser.submit(path, form | {"bearerToken": ""})
    saved = connection(owner, "wiki")
    assert (saved["status"], saved["deniedTools"]) == ("connected", ["drop"])

    stale = browser.submit(path, form | {"displayName": "From an old tab"})
    assert stale.status_code == 409 and "Load the current version" in stale.text
    assert connection(owner, "wiki")["displayName"] == "Renamed"


def test_a_form_that_saved_says_so_when_connecting_is_rate_limited(site, owner):
    site.configure(discoveries_per_minute=1)
    browser, form = owner.browser(), {"endpoint": "http://127.0.0.1/mcp"}
    browser.submit("/tools/add", form | {"displayName": "One"})
    reply = browser.submit("/tools/add", form | {"displayName": "Two"}, follow_redirects=True)
    assert reply.request.path == "/tools/connections/two"
    assert "Saved, but not connected. You may list tools" in reply.text


def test_oauth_settings_are_stored_and_shown_again(site, owner):
    form = {"displayName": "Wiki", "endpoint": "http://127.0.0.1/mcp", "mode": "user_oauth"}
    form |= {"oauthClientId": "app", "oauthClientSecret": "hush", "oauthScopes": "read, write"}
    owner.browser().submit("/tools/add", form | {"oauthAssumePkce": "on", "oauthIssuer": ""})
    saved = owner.ok("GET", "/connections/wiki")
    assert (saved["oauthScopes"], saved["oauthAssumePkce"]) == (["read", "write"], True)
    html = owner.browser().get("/tools/connections/wiki/settings").text
    assert f"{site.url}/oauth/callback" in html and 'value="read write"' in html
    assert "One is saved" in html and "hush" not in html


def test_a_shared_connection_takes_a_token_and_has_no_settings(site, owner, serve, worker):
    site.share(serve(token="hush").url, auth={"mode": "bearer"})
    assert "one line of ASCII" in option(owner, "shared", "token", bearerToken="é").text
    option(owner, "shared", "token", bearerToken="Bearer hush\n")
    assert connection(owner, "shared")["status"] == "connected"
    browser = owner.browser()
    html = browser.get("/tools").text
    assert "Shared" in html and "/shared/settings" not in html and "/shared/remove" not in html
    assert browser.get("/tools/connections/shared/settings").status_code == 403
    assert browser.submit("/tools/connections/shared/remove").status_code == 403


def test_connect_all_leaves_a_disabled_connection_alone(site, owner, serve, worker):
    idle = serve()
    site.share(serve().url, "on")
    site.share(idle.url, "off")
    option(owner, "off", "disable")
    owner.browser().submit("/tools/connect-all")
    assert connection(owner, "on")["status"] == "connected"
    assert (connection(owner, "off")["status"], idle.received) == ("disabled", [])


def test_a_connection_that_the_tenant_now_forbids_says_why(owner, serve, worker):
    owner.connect(serve().url, id="wiki")
    Tenant.update(personal_connections=False).execute()
    html = owner.browser().get("/tools/connections/wiki").text
    assert "notice bad" in html and "wiki__echo" not in html


@pytest.mark.parametrize("part", ["", "/live", "/settings", "/tools/wiki__echo"])
def test_a_personal_connection_is_hidden_from_other_users(owner, admin, serve, worker, part):
    owner.connect(serve().url, id="wiki")
    assert owner.browser().get(f"/tools/connections/wiki{part}").status_code == 200
    assert admin.browser().get(f"/tools/connections/wiki{part}").status_code == 404


def test_a_tool_that_the_host_denies_shows_nowhere(site, owner, serve, worker):
    site.share(serve([tool("echo"), tool("drop")]).url, deniedTools=["drop"])
    owner.ok("POST", "/connections/shared/connect?wait=30")
    browser = owner.browser()
    assert "shared__drop" not in browser.get("/tools/connections/shared").text
    assert browser.get("/tools/connections/shared/tools/shared__drop").status_code == 404
