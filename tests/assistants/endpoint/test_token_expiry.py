"""An assistant's unsent calls end when its API token or its grant expires."""

import pytest

from portal.access.calls.lookup import load_call
from portal.access.calls.send_permission import SendDenied, authorize_send
from portal.actions.calls.waiting_calls import end_calls_of_ended_tokens
from portal.models.assistants import Assistant as AssistantRow
from portal.models.assistants import AssistantGrant
from portal.models.calls import Call
from portal.models.people import ApiToken
from tests.support.api import Api
from tests.support.assistant import Assistant, about
from tests.support.oauth_assistant import connect_assistant


@pytest.mark.parametrize("noticed_by", ["timer", "worker"])
@pytest.mark.parametrize("kind", ["token", "grant"])
def test_expiry_ends_an_assistants_unsent_call(site, owner, wiki, worker, kind, noticed_by):
    api = owner.with_scopes("chat")
    if kind == "grant":
        api = Api(owner.transport, connect_assistant(site, owner, ["mcp_wiki"])["access_token"])
    call = about(Assistant(api).call("wiki__echo"))
    worker.stop()
    if noticed_by == "worker":
        owner.decide(call, "approve")
    AssistantGrant.update(expires_at=1).execute()
    ApiToken.update(expires_at=1).where(ApiToken.id == AssistantRow.get().token_id).execute()
    if noticed_by == "timer":
        end_calls_of_ended_tokens()
        assert Call.get().status == "failed" and "expired" in Call.get().error_message
    else:
        # Checked before a worker starts, whose retention would delete the expired grant.
        with pytest.raises(SendDenied, match="expired"):
            authorize_send(load_call(call["id"]))
    worker.start()
    assert owner.settled(call)["status"] == "failed" and not wiki.ran
