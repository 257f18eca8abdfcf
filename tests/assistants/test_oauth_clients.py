"""Dynamic registration, metadata documents and expiry."""

import json
import time

import pytest

from portal.actions.assistants import oauth_clients
from portal.cli.commands.check import InstallationCheck
from portal.models.assistants import Assistant, AssistantClient, AssistantGrant, AuthorizationCode
from portal.web.pages.assistants import consent
from tests.support.oauth_assistant import METADATA, OAuthAssistant, switch_on, works
from tests.support.retention import expire
from tests.support.tls import Authority


@pytest.fixture(autouse=True)
def switched_on(site):
    switch_on(site)


def register(site, address="127.0.0.1"):
    environ = {"REMOTE_ADDR": address}
    return site.browser().post("/oauth/register", json=METADATA, environ_base=environ)


def test_no_one_registers_while_every_tenant_is_switched_off(site):
    site.tenant().update(assistants_enabled=False).execute()
    assert register(site).status_code == 403


@pytest.mark.parametrize(
    ("body", "status", "error"),
    [
        ("{", 400, "invalid_client_metadata"),
        ("[]", 400, "invalid_client_metadata"),
        ("[" * 5000, 400, "invalid_client_metadata"),
        ('{"redirect_uris": "https://a.example"}', 400, "invalid_client_metadata"),
        ('{"redirect_uris": ["javascript:1"]}', 400, "invalid_redirect_uri"),
        (json.dumps(METADATA | {"grant_types": ["implicit"]}), 400, "invalid_client_metadata"),
        (json.dumps(METADATA | {"client_name": "x" * 40_000}), 413, "invalid_request"),
    ],
    ids=range(7),
)
def test_a_bad_registration_is_refused_in_oauths_format(site, body, status, error):
    reply = site.browser().post("/oauth/register", data=body, content_type="application/json")
    assert (reply.status_code, reply.json["error"]) == (status, error)
    assert not AssistantClient.select().exists()


def test_registration_is_limited_by_network(site, monkeypatch):
    monkeypatch.setattr(oauth_clients, "REGISTRATIONS_FROM_NETWORK", 2)
    replies = [register(site, f"127.0.0.{host}") for host in (1, 1, 1, 2)]
    assert [reply.status_code for reply in replies] == [201, 201, 429, 201]
    assert int(replies[2].headers["Retry-After"]) > 0


def test_many_registrations_push_out_only_the_oldest_unused(site, owner, monkeypatch):
    monkeypatch.setattr(oauth_clients, "MAX_UNUSED_CLIENTS", 2)
    connected, consented, unused = (OAuthAssistant(site) for _ in range(3))
    assert connected.consent(owner).status_code == 400
    code = consented.code(owner)
    connected = OAuthAssistant(site)
    tokens = connected.connect(owner)
    assert {register(site, f"127.0.0.{host}").status_code for host in range(2, 7)} == {201}
    assert AssistantClient.select().count() == 4
    assert works(connected.refresh(tokens).json) and works(consented.exchange(code).json)
    assert unused.exchange("code").status_code == 401


def test_what_is_unused_expires(site, owner, monkeypatch):
    unused, used, began = OAuthAssistant(site), OAuthAssistant(site), time.time()
    used.connect(owner)
    unused.code(owner)

    def left_after(days):
        monkeypatch.setattr(time, "time", lambda: began + days * 86_400)
        expire(AuthorizationCode, AssistantGrant, AssistantClient)
        return [table.select().count() for table in (AssistantClient, Assistant, AuthorizationCode)]

    assert left_after(0) == [2, 1, 2]
    assert left_after(8) == [1, 1, 0]
    assert left_after(91) == [1, 0, 0] and not AssistantGrant.select().exists()
    assert left_after(181) == [0, 0, 0]


@pytest.fixture
def publisher(site, serve, tmp_path):
    """An HTTPS server with a metadata document, and the client that it describes."""
    authority = Authority(tmp_path)
    site.configure(ca_bundle=str(authority.bundle))
    server = serve(tls=authority.server_context())
    server.client = OAuthAssistant(site, server.url.replace("/mcp", "/client.json"))
    server.document = METADATA | {"client_id": server.client.client_id}
    server.route = lambda request: request.reply(
        200, json.dumps(server.document).encode(), {"Cache-Control": "max-age=600"}
    )
    return server


def consent_page(publisher, person):
    return person.browser().get(publisher.client.authorization_path())


def test_a_worker_reads_the_document_once_while_it_is_fresh(publisher, owner, worker):
    for _ in range(2):
        page = consent_page(publisher, owner)
        assert "Desk" in page.text and publisher.client.client_id in page.text
    assert works(publisher.client.connect(owner))
    assert len(publisher.received) == 1
    assert 500 < AssistantClient.get().fresh_until - time.time() <= 600

    publisher.document["redirect_uris"] = ["https://moved.example/"]
    AssistantClient.update(fresh_until=0).execute()
    assert consent_page(publisher, owner).status_code == 400


def test_only_a_worker_fetches_and_only_for_a_signed_in_user(site, publisher, owner, monkeypatch):
    assert site.browser().get(publisher.client.authorization_path()).status_code == 302
    assert publisher.client.exchange("code").json["error"] == "invalid_client"
    assert not AssistantClient.select().exists()
    monkeypatch.setattr(consent, "WAIT_SECONDS", 0)
    assert 'http-equiv="refresh"' in consent_page(publisher, owner).text
    assert publisher.client.consent(owner).status_code == 400
    assert not publisher.received


def test_the_network_policy_applies(site, publisher, owner, worker):
    site.configure(allowed_networks="")
    page = consent_page(publisher, owner)
    assert page.status_code == 400 and "loopback address" in page.text
    assert not publisher.received


@pytest.mark.parametrize(
    ("answer", "reason"),
    [
        ((404,), "status 404"),
        ((302, b"", {"Location": "/elsewhere"}), "redirect"),
        ((200, b"<html>"), "JSON"),
        ((200, b'{"client_id": "https://other.example/c"}'), "client_id"),
        ((200, b" " * 40_000), "larger"),
    ],
    ids=range(5),
)
def test_a_bad_document_stops_consent_but_not_refreshing(publisher, owner, worker, answer, reason):
    consent_page(publisher, owner)
    tokens = publisher.client.connect(owner)
    publisher.route = lambda request: request.reply(*answer)
    AssistantClient.update(fresh_until=0).execute()
    page = consent_page(publisher, owner)
    assert page.status_code == 400 and reason in page.text
    assert len(publisher.received) == 2
    assert works(publisher.client.refresh(tokens).json)


def test_a_user_can_cause_only_so_many_fetches(publisher, owner, worker, monkeypatch):
    monkeypatch.setattr(oauth_clients, "FETCHES_FOR_USER", 1)
    consent_page(publisher, owner)
    AssistantClient.update(fresh_until=0).execute()
    assert consent_page(publisher, owner).status_code == 429


def test_a_client_can_be_allowed_by_its_metadata_url(site, publisher, owner, admin, worker):
    admin.ok("PUT", "/admin/assistant-clients", {"allowedClients": [publisher.client.client_id]})
    consent_page(publisher, owner)
    assert works(publisher.client.connect(owner))
    assert OAuthAssistant(site).consent(owner).status_code == 403


def test_an_unreadable_document_says_what_to_do(site, publisher, owner, worker):
    def findings():
        return [each.message for each in InstallationCheck().run() if each.part == "assistants"]

    def offered():
        metadata = site.browser().get("/.well-known/oauth-authorization-server").json
        return metadata["client_id_metadata_document_supported"]

    setting = "MCP_PORTAL_ASSISTANT_METADATA_DOCUMENTS=false"
    assert offered() and not findings()
    publisher.route = lambda request: request.reply(403)
    assert setting in consent_page(publisher, owner).text
    (finding,) = findings()
    assert setting in finding and publisher.client.client_id in finding and "403" in finding
    site.configure(assistant_metadata_documents=False)
    assert not offered() and not findings()
    assert "add it again" in consent_page(publisher, owner).text
