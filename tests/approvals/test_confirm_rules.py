"""The rule key `confirm`: no path but a confirmed approval sends the call."""

import pytest

from portal.actions.approvals import decisions
from portal.models.calls import Call
from tests.support.remote import tool
from worker.jobs.calls.run import run_call
from worker.runtime.tenant_limits import draining

PAY = tool("pay", {"type": "object", "properties": {"amount": {"type": "number"}}})
LARGE = {"properties": {"amount": {"minimum": 1000}}, "required": ["amount"]}
CONFIRM = {"tools": ["pay"], "when": LARGE, "then": "ask", "confirm": True}


@pytest.fixture
def bank(site, owner, serve, worker):
    remote = serve([PAY])
    site.share(remote.url, "bank", rules=[CONFIRM])
    return remote


@pytest.fixture
def pay(owner, bank):
    chat = owner.chat("mcp_bank")
    return lambda amount: chat.submit("pay", {"amount": amount})


def refusal(response):
    return response.status, response.json["error"]["code"]


def test_a_token_cannot_approve_but_can_reject(owner, pay, bank):
    call = pay(1000)
    assert call["rule"]["confirm"] is True
    assert refusal(owner.decide(call, "approve")) == (403, "confirmation_required")
    assert owner.decide(call, "reject").json["status"] == "rejected"
    assert not bank.ran


def test_the_edited_arguments_decide(owner, pay):
    raised = owner.decide(pay(5), "approve", arguments={"amount": 1000})
    assert refusal(raised) == (403, "confirmation_required")
    lowered = owner.decide(pay(1000), "approve", arguments={"amount": 5})
    assert owner.settled(lowered.json)["status"] == "completed"


def test_a_confirmed_call_runs(owner, pay):
    call = pay(1000)
    decisions.approve(owner.actor, call["id"], confirm=lambda subject: "passkey")
    assert owner.settled(call)["status"] == "completed"
    assert Call.get().confirmed_with == "passkey"


def test_a_rule_added_after_the_approval_stops_the_send(site, owner, pay, bank, worker):
    call = pay(5)
    worker.stop()
    draining.clear()
    owner.decide(call, "approve")
    site.share(bank.url, "bank", rules=[{"tools": ["*"], "then": "ask", "confirm": True}])
    run_call(call["id"])
    assert owner.settled(call)["error"]["code"] == "confirmation_required"
    assert not bank.ran
