"""The rule key `confirm`: no path but a confirmed approval sends the call."""

import json

import pytest
from werkzeug.datastructures import MultiDict

from portal.actions.approvals import decisions
from portal.actions.approvals.totals import AccessChanged
from portal.actions.audit import COMMAND_LINE
from portal.actions.sign_in.passwords import set_password
from portal.logic.approvals.argument_rules.builder import Builder
from portal.models.audit import AuditEntry
from portal.models.calls import Call
from portal.models.connections import Tool
from tests.support.api import Api
from tests.support.factors import add_app, add_passkey, add_recovery_codes, use_localhost
from tests.support.openid import OpenIdProvider
from tests.support.people import PASSWORD, hidden
from tests.support.reauthentication import is_asked, press, through_provider
from tests.support.remote import tool
from tests.support.single_sign_on import Sso
from worker.jobs.calls.run import run_call
from worker.runtime.tenant_limits import draining

PAY = tool("pay", {"type": "object", "properties": {"amount": {"type": "number"}, "to": {}}})
LARGE = {"properties": {"amount": {"minimum": 1000}}, "required": ["amount"]}
CONFIRM = {"tools": ["pay"], "when": LARGE, "then": "ask", "confirm": True}
ALWAYS = {"tools": ["*"], "then": "ask", "confirm": True}
REFUSED = (403, "confirmation_required")


@pytest.fixture
def bank(site, owner, serve, worker):
    use_localhost(site)
    remote = serve([PAY])
    site.share(remote.url, "bank", rules=[CONFIRM])
    return remote


@pytest.fixture
def pay(owner, bank):
    chat = owner.chat("mcp_bank")
    return lambda amount, **more: chat.submit("pay", {"amount": amount, **more})


def approve(browser, call, arguments=None, **fields):
    typed = {"arguments-json": json.dumps(arguments or call["arguments"]), **fields}
    return browser.submit(f"/calls/{call['id']}/approve", typed)


def status_of(call):
    return Call.get_by_id(call["id"]).status


def confirmed_with(call):
    return AuditEntry.get(action="call.queued", target_id=call["id"]).details.get("confirmedWith")


def test_a_token_cannot_approve_but_can_reject(owner, pay, bank):
    call = pay(1000)
    assert call["rule"]["confirm"] is True
    assert owner.decide(call, "approve").refusal == REFUSED
    assert owner.decide(call, "approve", always=True).refusal == REFUSED
    assert owner.decide(call, "reject").json["status"] == "rejected"
    assert not bank.ran


def test_the_edited_arguments_decide(owner, pay):
    assert owner.decide(pay(5), "approve", arguments={"amount": 1000}).refusal == REFUSED
    assert is_asked(approve(owner.browser(), pay(5), {"amount": 1000}))
    lowered = owner.decide(pay(1000), "approve", arguments={"amount": 5}).json
    assert owner.settled(lowered)["status"] == "completed"
    assert confirmed_with(lowered) is None


def test_nothing_approves_it_without_a_person(site, owner, pay, bank):
    owner.settled(owner.decide(pay(5), "approve", always=True).json)
    assert (pay(5)["status"], pay(1000)["status"]) == ("completed", "pending_approval")
    allow = {"tools": ["pay"], "then": "allow"}
    site.share(bank.url, "bank", approval="never", rules=[allow, CONFIRM])
    assert pay(1000)["status"] == "pending_approval"


def test_approving_ahead_does_not_lift_it(owner, pay):
    owner.ok("POST", "/connections/bank/connect?wait=30")
    browser, path = owner.browser(), "/tools/connections/bank/approve-ahead"
    ticked = {"selection": Tool.get().definition_id}
    assert press(browser, browser.get(path), "Approve ticked tools", **ticked).status_code == 303
    known = {"to": "x@example.net"}
    owner.settled(owner.decide(pay(5, **known), "approve", remember=True).json)
    assert pay(5, **known)["status"] == "completed"
    assert owner.decide(pay(1000, **known), "approve").refusal == REFUSED


def test_a_remembered_destination_does_not_lift_it(site, owner, pay, bank):
    owner.settled(owner.decide(pay(5, to="x@example.net"), "approve", remember=True).json)
    site.share(bank.url, "bank", approval="never", rules=[ALWAYS | {"destinations": ["to"]}])
    assert owner.decide(pay(5, to="x@example.net"), "approve").refusal == REFUSED


def test_the_inbox_cannot_approve_it(owner, pay):
    call, browser, app = pay(1000), owner.browser(), add_app(owner)
    assert "Needs confirmation" in browser.get("/approvals").text
    form = {"call": call["id"], "decision": "approve", "code": app.code()}
    assert (
        "requires a passkey"
        in browser.submit("/approvals/decide", form, follow_redirects=True).text
    )
    assert status_of(call) == "pending_approval"


def test_a_tenant_wide_rule_holds_for_a_call_that_waits(admin, owner, pay):
    call = pay(5)
    admin.ok("PUT", "/admin/rules", {"rules": [ALWAYS]})
    assert owner.decide(call, "approve").refusal == REFUSED
    assert admin.ok("GET", "/admin/rules")["rules"] == [ALWAYS]
    found = admin.ok("GET", f"/admin/explain?email={owner.email}&connection=bank&tool=pay")
    assert "passkey" in found["explanations"][0]["approval"]["reason"]
    denying = admin.send("PUT", "/admin/rules", {"rules": [ALWAYS | {"then": "deny"}]})
    assert denying.json["error"]["details"][0]["field"] == "rules.0.confirm"


def test_a_rule_added_after_the_approval_stops_the_send(site, owner, pay, bank, worker):
    call = pay(5)
    worker.stop()
    draining.clear()
    owner.decide(call, "approve")
    site.share(bank.url, "bank", rules=[ALWAYS])
    run_call(call["id"])
    assert owner.settled(call)["error"]["code"] == "confirmation_required"
    assert not bank.ran


def test_a_code_confirms_one_call_as_edited(owner, pay):
    set_password(COMMAND_LINE, owner.user, PASSWORD)
    browser, app, first, second = owner.browser(), add_app(owner), pay(1000), pay(2000)
    asked = approve(browser, first, {"amount": 1234}, note="As agreed.")
    assert "1234" in asked.text
    for typed in ({"current": PASSWORD}, {"code": app.wrong_code()}):
        assert press(browser, asked, "Approve", **typed).status_code == 422
    code = app.code()
    assert press(browser, asked, "Approve", code=code).status_code == 302
    done = owner.settled(first)
    assert (done["status"], done["arguments"]) == ("completed", {"amount": 1234})
    assert (done["approvalNote"], confirmed_with(first)) == ("As agreed.", "authenticator app")

    assert "already used" in press(browser, approve(browser, second), "Approve", code=code).text
    recovery = add_recovery_codes(owner)[0]
    press(browser, approve(browser, second), "Approve", code=recovery)
    assert confirmed_with(second) == "recovery code"


def test_a_passkey_is_bound_to_the_call_and_its_arguments(owner, pay):
    browser, key, call, twin = owner.browser(), add_passkey(owner), pay(1000), pay(1000)
    asked = approve(browser, call)
    answer = key.answer(asked)
    for other in (approve(browser, twin), approve(browser, call, {"amount": 9000})):
        assert press(browser, other, "Approve", **answer).status_code == 422
        assert is_asked(
            press(browser, other, "Approve", purpose=hidden(asked, "purpose"), **answer)
        )
    assert status_of(call) == status_of(twin) == "pending_approval"
    press(browser, asked, "Approve", **answer)
    assert (owner.settled(call)["status"], confirmed_with(call)) == ("completed", "passkey")


def test_a_lost_race_for_a_total_needs_no_second_code(owner, pay, monkeypatch):
    refusals = [AccessChanged]

    def count_call(*_):
        if refusals:
            raise refusals.pop()

    monkeypatch.setattr(decisions, "count_call", count_call)
    browser, app, call = owner.browser(), add_app(owner), pay(1000)
    press(browser, approve(browser, call), "Approve", code=app.code())
    assert owner.settled(call)["status"] == "completed"


def test_a_fresh_single_sign_on_confirms_each_call(site, admin, owner, pay):
    with OpenIdProvider() as provider:
        sso = Sso(site, admin, provider)
        sso.save()
        sso.sign_in()
        browser, call, other = sso.browser, pay(1000), pay(1000)
        back = through_provider(
            sso, browser, approve(browser, call, {"amount": 1234}), verb="Approve"
        )
        asked = approve(browser, call, {"amount": 9000})
        moved = {name: hidden(asked, name) for name in ("held_form", "purpose")}
        assert press(browser, back, "Continue", **moved).status_code == 403
        press(browser, back, "Continue")
    assert owner.settled(call)["arguments"] == {"amount": 1234}
    assert confirmed_with(call) == "single sign-on"
    assert is_asked(approve(browser, other))


def test_without_auth_time_a_call_takes_a_factor(site, admin, owner, pay):
    with OpenIdProvider() as provider:
        sso = Sso(site, admin, provider)
        sso.save()
        sso.sign_in(auth_time=None)
        browser, call = sso.browser, pay(1000)
        asked = approve(browser, call, {"amount": 1234})
        back = through_provider(sso, browser, asked, verb="Approve", auth_time=None)
        refused = press(browser, back, "Continue")
    assert (refused.status_code, status_of(call)) == (403, "pending_approval")
    assert "Use a passkey or a code" in refused.text and 'href="/account/factors"' in refused.text
    app = add_app(owner)
    press(browser, press(browser, refused, "Go on"), "Approve", code=app.code())
    assert owner.settled(call)["arguments"] == {"amount": 1234}


def test_the_second_person_confirms(site, owner, pay, bank):
    fay = site.person("fay@example.com", roles=["Finance"])
    second = {"tools": ["pay"], "when": LARGE, "then": "ask", "approverRoles": ["Finance"]}
    site.share(bank.url, "bank", rules=[second, CONFIRM])
    call, browser, app = pay(5), fay.browser(), add_app(fay)
    sent_on = owner.decide(call, "approve", arguments={"amount": 1000}).json
    assert sent_on["status"] == "pending_approval"
    assert fay.decide(call, "approve").refusal == REFUSED
    asked = approve(browser, sent_on)
    assert press(browser, asked, "Approve", code=add_app(owner).code()).status_code == 422
    press(browser, asked, "Approve", code=app.code())
    assert owner.settled(call)["status"] == "completed"


def test_a_service_accounts_owner_confirms(admin, owner, bank):
    path, browser, app = "/admin/service-accounts", owner.browser(), add_app(owner)
    account = admin.ok("POST", path, {"name": "Nightly", "owners": [owner.email]})
    issued = admin.ok("POST", f"{path}/{account['id']}/tokens", {"tools": ["mcp_bank"]})
    call = Api(admin.transport, issued["token"]).chat("mcp_bank").submit("pay", {"amount": 1000})
    assert owner.decide(call, "approve").refusal == REFUSED
    press(browser, approve(browser, call), "Approve", code=app.code())
    assert confirmed_with(call) == "authenticator app"


def test_someone_without_a_factor_adds_one_and_loses_no_edit(owner, pay):
    browser, call = owner.browser(), pay(1000)
    assert "add a second factor" in browser.get(f"/calls/{call['id']}").text
    asked = approve(browser, call, {"amount": 1234})
    assert 'href="/account/factors"' in asked.text
    app = add_app(owner)
    press(browser, press(browser, asked, "Go on"), "Approve", code=app.code())
    assert owner.settled(call)["arguments"] == {"amount": 1234}


def test_the_builder_keeps_it_only_for_a_rule_that_asks():
    assert Builder.from_rule(ALWAYS, "1").added_to([], {}) == [ALWAYS]
    for then, kept in (("ask", True), ("deny", None)):
        built = Builder.from_form(MultiDict({"tool": "pay", "then": then, "confirm": "on"}))
        assert built.added_to([], {})[0].get("confirm") is kept
