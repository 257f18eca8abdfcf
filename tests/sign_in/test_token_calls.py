"""A waiting call ends with the token that submitted it."""

import time

import pytest

from portal.access.calls.lookup import load_call
from portal.access.calls.send_permission import SendDenied, authorize_send
from portal.actions.access_versions import AccessChanged
from portal.actions.audit import COMMAND_LINE
from portal.actions.calls import running, waiting_calls
from portal.actions.sign_in.tokens import create_token, revoke_token
from portal.models.calls import Call
from portal.models.people import ApiToken
from tests.support.remote import tool


@pytest.fixture
def remote(site, owner, serve, worker):
    remote = serve([tool("echo")])
    site.share(remote.url)
    assert owner.chat("mcp_shared").run()["status"] == "completed"
    remote.ran.clear()
    return remote


@pytest.fixture(params=["user", "application"])
def submitted(request, site, owner, remote):
    """A token, and a call of the owner's that it submitted."""
    user = owner.user if request.param == "user" else None
    secret, token = create_token(COMMAND_LINE, owner.user.tenant_id, user, "chat")
    headers = {"Authorization": f"Bearer {secret}", "X-Portal-User": owner.email}
    path = f"/api/v1/conversations/{owner.chat('mcp_shared').id}/calls"
    body = {"tool": "shared__echo", "arguments": {"text": "hi"}}
    call = site.browser().post(path, json=body, headers=headers).json
    assert call["status"] == "pending_approval"
    return token, call


def revoke(token):
    revoke_token(COMMAND_LINE, token.tenant_id, token.user_id, token.id)


def expire(token, at=1):
    ApiToken.update(expires_at=at).where(ApiToken.id == token.id).execute()


def test_revoking_ends_its_calls_and_no_others(owner, submitted):
    token, call = submitted
    other = owner.chat("mcp_shared").submit()
    revoke(token)
    assert "token that submitted it was revoked" in load_call(call["id"]).error_message
    assert load_call(other["id"]).status == "pending_approval"


def test_expiry_ends_its_calls(submitted):
    token, call = submitted
    expire(token)
    waiting_calls.end_calls_of_ended_tokens()
    assert "has expired" in load_call(call["id"]).error_message


def test_a_call_that_is_stored_just_after_its_grant_was_revoked_ends(submitted):
    _, call = submitted
    Call.update(token_id=None, assistant_id="revoked").where(Call.id == call["id"]).execute()
    waiting_calls.end_calls_of_ended_tokens()
    assert load_call(call["id"]).error_code == "access_denied"


@pytest.mark.parametrize("ending", ["revoked", "expired"])
def test_a_token_that_ends_after_the_check_fails_the_claim(
    owner, submitted, worker, monkeypatch, ending
):
    token, call = submitted
    worker.stop()
    owner.decide(call, "approve")
    expire(token, expiry := time.time() + 100)
    monkeypatch.setattr(waiting_calls, "recheck_call", lambda call: call)
    monkeypatch.setattr(waiting_calls, "waiting_batches", lambda *_: ())
    permit = authorize_send(load_call(call["id"]))
    if ending == "revoked":
        revoke(token)
    else:
        monkeypatch.setattr(time, "time", lambda: expiry)
    with pytest.raises(AccessChanged):
        running.claim(load_call(call["id"]), permit)
    with pytest.raises(SendDenied, match=ending):
        authorize_send(load_call(call["id"]))


def test_a_call_from_before_the_upgrade_ends_with_any_token_that_could_have_sent_it(submitted):
    token, call = submitted
    Call.update(token_id="").execute()
    waiting_calls.end_calls_of_ended_tokens()
    revoke(create_token(COMMAND_LINE, token.tenant_id, token.user, "chat")[1])
    assert load_call(call["id"]).status == "pending_approval"
    revoke(token)
    assert load_call(call["id"]).status == "failed"
