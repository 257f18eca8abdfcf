"""Rules by role and time, tenant-wide rules, replay, suggestions, and their pages."""

import json
import re
import time

import pytest
from playwright.sync_api import expect

from portal.access.approvals import past_calls
from portal.access.calls.lookup import load_call
from portal.access.calls.send_permission import authorize_send
from portal.actions.access_versions import AccessChanged
from portal.actions.calls import running, waiting_calls
from portal.actions.people import groups
from portal.base import jsontext
from portal.base.errors import Conflict
from portal.models.approvals import ToolRead
from portal.models.assistants import Assistant as AssistantRow
from portal.models.audit import AuditEntry
from portal.models.calls import Call
from portal.models.connections import Connection
from portal.models.people import Role
from tests.support.assistant import Assistant
from tests.support.browser import check_page, confirm
from tests.support.oauth_assistant import switch_on
from tests.support.remote import tool
from tests.support.sharing import write_file
from worker.jobs.sharing.sources import Watcher, poll_file

TOOLS = [tool("pay", {"type": "object", "properties": {"amount": {}, "to": {}}}), tool("echo")]
PATH = "/admin/connections/shared"
DENY = {"tools": ["pay"], "then": "deny"}
AFTER = DENY | {"after": ["shared__echo"]}


@pytest.fixture
def share(site, owner, serve, worker):
    remote = serve(TOOLS)

    def share_with(*rules, **fields):
        site.share(remote.url, rules=list(rules), **{"approval": "never"} | fields)
        chat = owner.chat("mcp_shared")
        chat.tools()
        return chat

    return share_with


def status(chat, **arguments):
    return chat.submit("pay", arguments)["status"]


def set_rules(admin, *rules):
    return admin.send("PUT", "/admin/rules", {"rules": list(rules)})


def test_gaining_a_role_ends_a_waiting_call(site, owner, admin, share):
    intern = site.person("intern@example.com", roles=["Intern"])
    call = share(DENY | {"roles": ["Intern"]}, approval="always").submit("pay")
    assert status(intern.chat("mcp_shared")) == "failed" != call["status"]
    for person, allowed in ((intern, False), (owner, True)):
        found = admin.ok("GET", f"/admin/explain?email={person.email}&tool=shared__pay")
        assert found["explanations"][0]["allowed"] is allowed
    admin.ok("PATCH", f"/admin/users/{owner.user.id}", {"roles": ["Intern"]})
    assert load_call(call["id"]).error_code == "denied_by_rule"


def test_rules_follow_a_role(site, admin, share):
    operator = site.person("ops@example.com", roles=["Ops"])
    spared = DENY | {"exceptRoles": ["Ops"]}
    chat = share(spared)
    assert set_rules(admin, spared).status == 200
    role = groups.rename_group(admin.actor, Role.get(name="Ops"), "Operations")
    assert (status(chat), status(operator.chat("mcp_shared"))) == ("failed", "completed")
    share()
    assert "Tenant-wide rules:</span> 1<" in admin.browser().get("/admin/roles").text
    with pytest.raises(Conflict, match="tenant-wide rule"):
        groups.delete_group(admin.actor, role)


@pytest.mark.parametrize(
    "wrong",
    [
        {"then": "allow"},
        {"roles": ["Nobody"]},
        {"exceptRoles": []},
        {"within": 5},
        {"over": {"max": -1, "seconds": 5}},
        {"when": {"pattern": "(?!a)"}},
        {"when": {"title": "x" * 70_000}},
    ],
)
def test_a_wrong_tenant_rule_is_refused(wrong, admin):
    assert set_rules(admin, DENY | wrong).status == 422
    assert admin.ok("GET", "/admin/rules") == {"rules": []}


def test_every_key_goes_through_a_file_and_back(site, owner, admin, serve, worker):
    site.person("ops@example.com", roles=["Ops"])
    over = {"sum": "amount", "max": 12.5, "seconds": 86400, "per": "tenant"}
    policy = {
        "knownDestinations": ["*@example.com", "docs.example.com"],
        "rules": [
            {"tools": ["pay"], "destinations": ["to"], "then": "allow"},
            DENY | {"over": over, "exceptRoles": ["Ops"]},
            DENY | {"contains": ["card", "secret"]},
            AFTER | {"within": 60, "roles": ["Ops"]},
        ],
    }
    write_file({"id": "shared", "endpoint": serve(TOOLS).url, "allowedTools": ["*"], **policy})
    watcher = Watcher("file", poll_file)
    for _ in range(2):
        watcher.run_once()
    assert admin.ok("GET", PATH).items() >= policy.items()
    chat = owner.chat("mcp_shared")
    calls = [chat.submit("pay", {"to": "bo@example.com", "amount": each}) for each in (12, 13)]
    assert [each["rule"]["number"] for each in calls] == [1, 2]


def test_a_tenants_total_spans_connections(admin, owner, outsider, serve, share):
    shared, url = share(), serve(TOOLS).url
    personal, foreign = (each.chat(each.connect(url)) for each in (owner, outsider))
    personal.run("pay", always=True)
    set_rules(admin, DENY | {"over": {"max": 3, "seconds": 60, "per": "tenant"}})
    assert personal.tools()["pay"]["approval"] == "required"
    assert [status(each) for each in (shared, personal, shared)][1:] == ["completed", "failed"]
    assert personal.submit("pay")["rule"]["tenantWide"]
    assert foreign.run("pay")["status"] == "completed"


def test_explain_access_tells_nothing_of_personal_amounts(admin, owner, serve, share):
    owner.chat(owner.connect(serve(TOOLS).url)).run("pay", {"amount": 7})
    chat = share()
    set_rules(admin, DENY | {"over": {"sum": "amount", "max": 10, "seconds": 600}})
    assert status(chat, amount=4) == "failed"
    query = f'email={owner.email}&tool=shared__pay&arguments={{"amount":4}}'
    assert admin.ok("GET", f"/admin/explain?{query}")["explanations"][0]["allowed"]


def test_the_page_confirms_a_change_to_tenant_rules(admin):
    set_rules(admin, DENY)
    browser, new = admin.browser(), [{"tools": ["echo"], "then": "ask"}]
    form = {"rules": json.dumps(new), "revision": jsontext.digest([DENY]), "step": "save"}
    asked = browser.submit("/admin/rules", form, confirm=False)
    assert "1. Deny pay" in asked.text and "1. Ask echo" in asked.text
    assert "echo" in browser.answer(asked, "Go back").text
    assert admin.ok("GET", "/admin/rules")["rules"] == [DENY]
    browser.submit("/admin/rules", form)
    assert admin.ok("GET", "/admin/rules")["rules"] == new


def test_a_tenant_rule_only_adds_approvers(site, admin, share):
    roles = (["Finance"], ["Legal"], ["Finance", "Legal"])
    people = [site.person(f"p{n}@example.com", roles=each) for n, each in enumerate(roles)]
    set_rules(admin, DENY | {"then": "ask", "approverRoles": ["Legal"]})
    call = share(approval="always", approverRoles=["Finance"]).submit("pay")
    assert [each.decide(call, "approve").status for each in people] == [404, 404, 200]


def test_the_claim_sees_a_tenant_rule(admin, share, worker, monkeypatch):
    chat = share()
    worker.stop()
    call = load_call(chat.submit("pay", wait=0)["id"])
    permit = authorize_send(call)
    monkeypatch.setattr(waiting_calls, "recheck_call", lambda call: call)
    monkeypatch.setattr(waiting_calls, "waiting_batches", lambda *_: ())
    set_rules(admin, DENY)
    with pytest.raises(AccessChanged):
        running.claim(call, permit)


def test_within_lets_go_of_old_results(share):
    chat = share(AFTER | {"within": 60})
    chat.submit("echo")
    assert status(chat) == "failed"
    Call.update(updated_at=time.time() - 61).execute()
    assert status(chat) == "completed"
    share(AFTER | {"within": 60}, AFTER | {"within": 600, "then": "ask"})
    assert status(chat) == "pending_approval"


def test_only_its_person_starts_an_assistant_afresh(site, owner, admin, share):
    share(AFTER)
    switch_on(site)
    assistant = Assistant(owner)

    def read_and_delete():
        assistant.call("shared__echo")
        owner.ok("DELETE", f"/conversations/{Call.get().conversation_id}")

    read_and_delete()
    path = f"/assistants/{AssistantRow.get().id}/afresh"
    assert admin.browser().submit(path).status_code == 404
    assert assistant.call("shared__pay")["isError"]
    owner.browser().submit(path)
    assert not assistant.call("shared__pay").get("isError")
    assert AuditEntry.get(action="assistant.started_afresh").actor == owner.email
    read_and_delete()
    assert ToolRead.select().exists() and assistant.call("shared__pay")["isError"]


def test_replay_suggestions_and_overview(admin, owner, share, monkeypatch):
    monkeypatch.setattr(past_calls, "MIN_APPROVALS", 3)
    chat = share(approval="always", toolsWithoutApproval=["echo"])
    chat.submit("echo")
    for amount in (1, 2, 3):
        assert admin.ok("GET", f"{PATH}/suggestions")["suggestions"] == []
        chat.run("pay", {"amount": amount})
    (suggestion,) = admin.ok("GET", f"{PATH}/suggestions")["suggestions"]
    assert "asked 3 times" in admin.browser().get(f"{PATH}/rules").text
    rules = [
        suggestion["change"]["addRule"],
        DENY | {"over": {"sum": "amount", "max": 5, "seconds": 600}},
    ]
    replayed = admin.ok("POST", f"{PATH}/replay", {"rules": rules})
    assert replayed == {"allow": 3, "ask": 0, "deny": 1, "skipped": 0}
    monkeypatch.setattr(past_calls, "MAX_REPLAYED", 2)
    replayed = admin.ok("POST", f"{PATH}/replay", {"rules": [AFTER]})
    assert (replayed["deny"], replayed["skipped"]) == (2, 2)
    owner.decide(chat.submit("pay"), "approve", arguments={"amount": 1})
    assert admin.ok("GET", f"{PATH}/suggestions")["suggestions"] == []
    owner.decide(chat.submit("pay"), "reject")
    expected = {"asked": 5, "unasked": 1, "edited": 1, "rejected": 1}
    assert admin.ok("GET", "/admin/overview")["approvals"] == expected
    assert "83%" in admin.browser().get("/admin").text


def test_pasted_destinations_are_tried_and_saved(admin, share):
    share({"tools": ["pay"], "destinations": ["to"], "then": "allow"})
    browser, rules = admin.browser(), Connection.get().spec.document["rules"]
    form = {"rules": json.dumps(rules), "revision": 1, "step": "save"}
    refused = browser.submit(f"{PATH}/rules", form | {"knownDestinations": "a@b.org\r\n\r\n@b.org"})
    assert "Line 3: " in refused.text and "a@b.org" in refused.text
    form["knownDestinations"] = "\ufeff a@b.org\t\r\n\r\n*@c.org\r\na@b.org"
    sample = {"step": "try", "sampleTool": "pay", "arguments": '{"to": "x@c.org"}'}
    assert "Rule 1 allows it" in browser.submit(f"{PATH}/rules", form | sample).text
    browser.submit(f"{PATH}/rules", form)
    assert sorted(admin.ok("GET", PATH)["knownDestinations"]) == ["*@c.org", "a@b.org"]


def test_the_builder_gives_back_every_key_of_a_rule(site, admin):
    site.person("ops@example.com", roles=["Ops"])
    amount = {"amount": {"type": "number", "minimum": 5}}
    rule = {
        "tools": ["pay*"],
        "when": {"type": "object", "properties": amount, "required": ["amount"]},
        "destinations": ["to", "cc"],
        "contains": ["card"],
        "after": ["all"],
        "within": 120,
        "over": {"sum": "amount", "max": 12.5, "seconds": 86400, "per": "tenant"},
        "roles": ["Ops"],
        "then": "ask",
        "approverRoles": ["Ops"],
        "confirm": True,
        "reason": "Large.",
    }
    browser = admin.browser()
    form = {"rules": json.dumps([rule]), "revision": jsontext.digest([]), "step": "edit 1"}
    editing = browser.submit("/admin/rules", form)
    changed = browser.answer(editing, "Change the rule")
    browser.answer(browser.answer(changed, "Save"))
    assert admin.ok("GET", "/admin/rules")["rules"] == [rule]
    assert "<strong>5</strong>" in browser.get("/admin/audit").text


@pytest.mark.browser
def test_building_a_tenant_rule(site, admin, share, visit):
    site.person("ops@example.com", roles=["Ops"])
    share().submit("pay", {"amount": 70, "to": "x@example.net"})
    page = visit(admin, "/admin/rules")
    page.get_by_label("Or a pattern").fill("pay*")
    for fold in ("Destinations and contents", "Running total", "Roles of the caller"):
        page.get_by_text(fold, exact=True).click()
    typed = {"destinations": "to", "overSum": "amount", "overMax": "12.50", "overPeriod": "24"}
    for name, value in typed.items():
        page.fill(f"[name={name}]", value)
    page.check("[name=exceptRoles][value=Ops]")
    page.get_by_role("button", name="Replay").click()
    expect(page.locator("#replay .stats")).to_contain_text(re.compile(r"Ask\s*1"))
    expect(page.locator(".rule")).to_contain_text(
        "Ask pay* except for people with the role Ops when any destination in to, or any other "
        "address or link, is unknown and the call would pass the limit of 12.50 as the sum of "
        "amount in 1 day, for each person"
    )
    page.get_by_role("button", name="Edit rule 1").click()
    expect(page.locator("[name=overMax]")).to_have_value("12.50")
    check_page(page)
    page.get_by_role("button", name="Save", exact=True).click()
    confirm(page)
    expect(page.get_by_text("The rules are saved.")).to_be_visible()
    over = {"sum": "amount", "max": 12.5, "seconds": 86400}
    assert admin.ok("GET", "/admin/rules")["rules"] == [
        {
            "tools": ["pay*"],
            "exceptRoles": ["Ops"],
            "destinations": ["to"],
            "over": over,
            "then": "ask",
        }
    ]
