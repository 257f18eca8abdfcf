"""Authorization requests, codes and tokens."""

import html
import re
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from authlib.oauth2.rfc8414 import AuthorizationServerMetadata

from portal.actions.assistants.grant_tokens import MAX_TOKENS
from portal.base.database import database, release
from portal.models.assistants import Assistant, AssistantGrant, AssistantToken, AuthorizationCode
from portal.models.audit import AuditEntry
from portal.models.people import Tenant
from tests.support.oauth_assistant import CALLBACK, OAuthAssistant, query_of, switch_on, works


@pytest.fixture
def desk(site):
    switch_on(site)
    return OAuthAssistant(site)


def error_of(reply):
    assert reply.status_code in (400, 401), reply.text
    return reply.json["error"]


def end_grace():
    AssistantToken.update(expires_at=time.time()).where(AssistantToken.rotated).execute()


def at_once(action, count=4):
    release()
    with ThreadPoolExecutor(count) as threads:
        return list(threads.map(lambda _: action(), range(count)))


def test_the_metadata_leads_from_the_endpoint_to_the_server(site):
    site.configure(public_url="https://portal.example")
    resource = site.browser().get("/.well-known/oauth-protected-resource/mcp").json
    server = site.browser().get("/.well-known/oauth-authorization-server").json
    AuthorizationServerMetadata(server).validate()
    assert resource["resource"] == "https://portal.example/mcp"
    assert resource["authorization_servers"] == [server["issuer"]] == ["https://portal.example"]


def test_consent_returns_a_code_with_state_and_issuer(site, desk, owner):
    location = desk.consent(owner, scope="invented offline_access").location
    answer = query_of(location)
    assert location.startswith(f"{CALLBACK}?")
    assert (answer["state"], answer["iss"]) == ("the state & more", site.url)
    assert not Assistant.select().exists(), "until the code is exchanged"
    reply = desk.exchange(answer["code"])
    assert (reply.headers["Cache-Control"], reply.json["scope"]) == ("no-store", "tools")
    assert works(reply.json)
    assert AuditEntry.get(action="assistant.connected").target == "Desk"


def test_denying_tells_the_client(site, desk, owner):
    answer = query_of(desk.consent(owner, decision="deny").location)
    assert (answer["error"], answer["iss"], "code" in answer) == ("access_denied", site.url, False)
    assert not AuthorizationCode.select().exists()


@pytest.mark.parametrize(
    ("change", "error"),
    [
        ({"code_challenge": None, "code_challenge_method": None}, "invalid_request"),
        ({"code_challenge_method": "plain"}, "invalid_request"),
        ({"code_challenge_method": None}, "invalid_request"),
        ({"response_type": "token"}, "unsupported_response_type"),
        ({"resource": "https://other.example/mcp"}, "invalid_target"),
        ({"redirect_uri": "https://other.example/"}, None),
        ({"redirect_uri": [CALLBACK, "https://other.example/"]}, None),
        ({"client_id": "unknown\x00"}, None),
        ({"client_id": None}, None),
    ],
)
def test_a_bad_request_gets_no_code_and_no_automatic_redirect(site, desk, owner, change, error):
    for reply in (
        owner.browser().get(desk.authorization_path(**change)),
        desk.consent(owner, **change),
    ):
        assert reply.status_code == 400
        links = [html.unescape(url) for url in re.findall('href="(https:[^"]+)"', reply.text)]
        answers = [(query_of(url)["error"], query_of(url)["iss"]) for url in links]
        assert answers == ([(error, site.url)] if error else [])
    assert not AuthorizationCode.select().exists()


def test_optional_parameters(site, desk, owner):
    code = desk.code(owner, redirect_uri=None, resource=None, state=None)
    assert works(desk.exchange(code, redirect_uri=None, resource=f"{site.url}/mcp?tools=a").json)


def test_a_tenant_that_is_switched_off_gives_no_consent(desk, outsider):
    assert desk.consent(outsider).status_code == 403


def test_a_form_sent_twice_leaves_one_code(desk, owner):
    first, second = desk.code(owner), desk.code(owner)
    assert error_of(desk.exchange(first)) == "invalid_grant"
    assert works(desk.exchange(second).json)


@pytest.mark.parametrize(
    ("change", "error"),
    [
        ({"code_verifier": "x" * 43}, "invalid_grant"),
        ({"code_verifier": None}, "invalid_request"),
        ({"redirect_uri": f"{CALLBACK}/other"}, "invalid_grant"),
        ({"resource": "https://other.example/mcp"}, "invalid_target"),
        ({"client_id": "unknown"}, "invalid_client"),
    ],
)
def test_a_wrong_exchange_neither_uses_the_code_nor_ends_its_grant(desk, owner, change, error):
    code = desk.code(owner)
    assert error_of(desk.exchange(code, **change)) == error
    tokens = desk.exchange(code).json
    assert error_of(desk.exchange(code, **change)) == error
    assert works(tokens)


def test_a_code_expires(desk, owner):
    code = desk.code(owner)
    AuthorizationCode.update(expires_at=time.time()).execute()
    assert error_of(desk.exchange(code)) == "invalid_grant"


def test_a_code_works_once_and_its_reuse_ends_the_grant(desk, owner):
    code = desk.code(owner)
    replies = at_once(lambda: desk.exchange(code))
    (tokens,) = (reply.json for reply in replies if reply.status_code == 200)
    assert not works(tokens)
    assert "used twice" in str(AuditEntry.get(action="assistant.revoked").details)


def test_another_client_can_use_neither_code_nor_token(site, desk, owner):
    other, code = OAuthAssistant(site), desk.code(owner)
    assert error_of(other.exchange(code, code_verifier=desk.verifier)) == "invalid_grant"
    tokens = desk.exchange(code).json
    assert error_of(other.refresh(tokens)) == "invalid_grant"
    assert error_of(other.post("/oauth/revoke", token=tokens["access_token"])) == "invalid_grant"
    assert works(tokens)


def test_a_client_with_a_secret_must_send_it(site, desk, owner):
    client = OAuthAssistant(site, token_endpoint_auth_method="client_secret_post")
    secret, code = client.registration["client_secret"], client.code(owner)
    assert error_of(client.exchange(code)) == "invalid_client"
    assert error_of(client.exchange(code, client_secret="wrong é")) == "invalid_client"
    tokens = client.exchange(code, client_secret=secret).json
    assert works(client.refresh(tokens, client_id=None, auth=(client.client_id, secret)).json)
    assert client.consent(owner, code_challenge=None, code_challenge_method=None).status_code == 400
    assert "client_secret" not in desk.registration


def test_no_secret_is_stored(site, desk, owner):
    client = OAuthAssistant(site, token_endpoint_auth_method="client_secret_post")
    secret, code = client.registration["client_secret"], client.code(owner)
    tokens = client.exchange(code, client_secret=secret).json
    tables = (database.execute_sql(f'SELECT * FROM "{name}"') for name in database.get_tables())
    stored = repr([list(rows) for rows in tables])
    for value in secret, code, tokens["access_token"], *tokens["refresh_token"].split("."):
        assert value not in stored


def test_a_token_opens_nothing_but_the_endpoint(site, desk, owner):
    tokens = desk.connect(owner)
    headers = {"Authorization": f"Bearer {tokens['access_token']}"}
    for path in ("/api/v1/approvals", "/api/v1/conversations", "/media/1", "/assistants"):
        assert site.browser().get(path, headers=headers).status_code == 401
    assert not works({"access_token": tokens["refresh_token"]})
    assert error_of(desk.refresh({"refresh_token": tokens["access_token"]})) == "invalid_grant"


def test_an_expired_access_token_is_replaced_by_refreshing(desk, owner):
    first = desk.connect(owner)
    AssistantToken.update(expires_at=time.time()).where(~AssistantToken.is_refresh).execute()
    assert not works(first)
    second = desk.refresh(first, scope="tools offline_access").json
    assert works(second) and second["refresh_token"] != first["refresh_token"]


def test_reuse_of_a_long_replaced_refresh_token_ends_the_grant(desk, owner):
    first = latest = desk.connect(owner)
    for _ in range(3):
        latest = desk.refresh(latest).json
        end_grace()
    assert error_of(desk.refresh(first)) == "invalid_grant"
    assert not works(latest) and error_of(desk.refresh(latest)) == "invalid_grant"
    assert "used again" in str(AuditEntry.get(action="assistant.revoked").details)


def test_any_number_of_refreshes_with_one_token_get_the_same_answer(desk, owner):
    first = desk.connect(owner)
    answers = [reply.json for reply in at_once(lambda: desk.refresh(first), MAX_TOKENS + 5)]
    assert answers == [answers[0]] * len(answers) and works(answers[0])
    assert works(desk.refresh(answers[0]).json)


@pytest.mark.parametrize(
    ("successor_used", "seconds", "holds"),
    [(False, 1790, True), (False, 1810, False), (True, 5, True), (True, 15, False)],
)
def test_how_long_a_replaced_token_holds(desk, owner, monkeypatch, successor_used, seconds, holds):
    first = desk.connect(owner)
    latest = desk.refresh(first).json
    if successor_used:
        latest = desk.refresh(latest).json
    later = time.time() + seconds
    monkeypatch.setattr(time, "time", lambda: later)
    assert (desk.refresh(first).status_code == 200, works(latest)) == (holds, holds)


def test_a_late_repeat_does_not_revive_a_replaced_token(desk, owner):
    first = desk.connect(owner)
    second = desk.refresh(first).json
    desk.refresh(second)
    assert desk.refresh(first).json["refresh_token"] == second["refresh_token"]
    end_grace()
    assert error_of(desk.refresh(second)) == "invalid_grant"


def test_a_refresh_may_name_any_scope_and_gets_only_ours(desk, owner):
    assert desk.refresh(desk.connect(owner), scope="openid admin").json["scope"] == "tools"


@pytest.mark.parametrize("secret", [None, "a secret"])
def test_an_unknown_client_gets_401_and_so_registers_again(desk, secret):
    reply = desk.refresh({"refresh_token": "old"}, client_id="deleted", client_secret=secret)
    assert (reply.status_code, reply.json["error"]) == (401, "invalid_client")


def test_an_unsupported_authentication_method_is_replaced(site, desk, owner):
    client = OAuthAssistant(site, token_endpoint_auth_method="private_key_jwt")
    assert client.registration["token_endpoint_auth_method"] == "none"
    assert works(client.connect(owner))


def test_reuse_does_not_extend_the_grace(desk, owner):
    first = desk.connect(owner)
    desk.refresh(first)
    ends_at = AssistantToken.get(rotated=True).expires_at
    desk.refresh(first)
    assert AssistantToken.get(rotated=True).expires_at == ends_at <= time.time() + 1800


def test_a_grant_keeps_a_bounded_number_of_tokens(desk, owner):
    tokens = desk.connect(owner)
    for _ in range(MAX_TOKENS + 2):
        tokens = desk.refresh(tokens).json
    assert works(tokens) and AssistantToken.select().count() <= 2 * MAX_TOKENS


def test_a_client_that_cannot_refresh_gets_no_refresh_token(site, desk, owner):
    tokens = OAuthAssistant(site, grant_types=["authorization_code"]).connect(owner)
    assert "refresh_token" not in tokens
    assert AssistantGrant.get().expires_at <= time.time() + tokens["expires_in"]


@pytest.mark.parametrize("kind", ["access_token", "refresh_token"])
def test_a_client_can_give_up_its_grant(desk, owner, kind):
    tokens = desk.connect(owner)
    for _ in range(2):
        assert desk.post("/oauth/revoke", token=tokens[kind]).status_code == 200
    assert not works(tokens) and error_of(desk.refresh(tokens)) == "invalid_grant"


def test_a_suspended_tenants_grants_are_paused(desk, owner):
    tokens = desk.connect(owner)
    Tenant.update(suspended=True).execute()
    assert not works(tokens) and error_of(desk.refresh(tokens)) == "invalid_grant"
    Tenant.update(suspended=False).execute()
    assert works(desk.refresh(tokens).json)


@pytest.mark.parametrize("grant_type", [None, "client_credentials", 'é"\x00'])
def test_other_grant_types_are_refused(desk, grant_type):
    assert error_of(desk.post("/oauth/token", grant_type=grant_type)) == "unsupported_grant_type"


def test_plain_http_is_refused_except_on_loopback(site, desk, owner):
    tokens = desk.connect(owner)
    site.configure(public_url="http://portal.example")
    assert error_of(desk.refresh(tokens)) == "insecure_transport"
    assert "insecure_transport" in owner.browser().get(desk.authorization_path()).text
    # Behind a proxy that ends TLS, the request itself is plain.
    site.configure(public_url="https://portal.example")
    assert works(desk.refresh(tokens).json)
