"""Where an administrator learns that a rule does not do what it seems to."""

import time

import pytest

from portal.access.sharing.sources import check_sources
from portal.base.database import database
from portal.logic.approvals.argument_rules.matching import Matcher
from portal.models.connections import Connection, Tool
from tests.support.remote import tool

PAY = tool("pay", {"type": "object", "properties": {"total": {"type": "number", "default": 9}}})
LOOKAHEAD = {"properties": {"total": {"pattern": "^(?!a)"}}}


def deny(name):
    return {"tools": ["pay"], "when": {"properties": {name: {"minimum": 5}}}, "then": "deny"}


@pytest.fixture
def share(site, owner, serve, worker):
    def share_with(*rules):
        site.share(serve([PAY]).url, rules=list(rules))
        chat = owner.chat("mcp_shared")
        chat.tools()
        return chat

    return share_with


def checked():
    return " ".join(each.message for each in check_sources())


def test_a_renamed_argument_denies_and_is_pointed_out(admin, share):
    call = share(deny("amount")).submit("pay", {"total": 1})
    assert "The tool has no argument amount." in call["error"]["message"]
    pages = [admin.browser().get(path).text for path in ("/admin", "/admin/connections/shared")]
    for text in (*pages, checked()):
        assert "Rule 1 names the argument amount, which pay does not have" in text


def test_check_lists_the_rules_from_before_the_upgrade(share):
    share({"tools": ["pay"], "then": "ask"}, deny("total"))
    assert checked() == ""
    Connection.update(created_at=time.time() - 86_400).execute()
    assert "acme: shared: The upgrade changed how these rules read a call: 2." in checked()


def test_check_lists_the_denying_patterns_from_before_the_upgrade(admin, owner, serve):
    denied = {"deniedTools": ["delete_*", "drop"], "allowedTools": ["*"]}
    admin.ok("POST", "/admin/connections", {"id": "crm", "endpoint": serve().url} | denied)
    owner.ok("POST", "/connections", {"id": "own", "endpoint": serve().url} | denied)
    notice = "Since the upgrade, these patterns deny the tools that they match: delete_*."
    assert notice not in checked()
    Connection.update(created_at=time.time() - 86_400).execute()
    for name in ("crm", f"own of {owner.email}"):
        assert f"acme: {name}: {notice}" in checked()


def test_a_pattern_that_cannot_run_is_refused_unless_it_is_stored(admin, share):
    stored = {"tools": ["pay"], "when": LOOKAHEAD, "then": "deny"}
    assert share(stored).submit("pay", {"total": 1})["status"] == "failed"
    path, document = "/admin/connections/shared", Connection.get().spec.document
    added = stored | {"when": {"not": LOOKAHEAD}}
    refused = admin.send("PUT", path, document | {"rules": [stored, added], "revision": 1})
    assert [each["field"] for each in refused.json["error"]["details"]] == ["rules.1.when"]
    admin.ok("PUT", path, document | {"displayName": "Bank", "revision": 1})


def test_every_path_sees_the_default_and_holds_no_connection(admin, owner, share, monkeypatch):
    chat, held, fits = share(deny("total")), [], Matcher.fits

    def watched(*arguments):
        held.append(not database.obj.is_closed())
        return fits(*arguments)

    monkeypatch.setattr(Matcher, "fits", watched)
    assert chat.submit("pay", {})["status"] == "failed"
    call = chat.submit("pay", {"total": 1})
    assert owner.decide(call, "approve", arguments={}).refusal == (422, "denied_by_rule")
    owner.decide(call, "approve")
    assert owner.settled(call)["status"] == "completed"
    query = f"email={owner.email}&tool=shared__pay&arguments={{}}"
    assert not admin.ok("GET", f"/admin/explain?{query}")["explanations"][0]["allowed"]
    page, path = admin.browser(), "/admin/connections/shared/rules"
    rules = '[{"tools":["pay"],"when":{"properties":{"total":{"const":9}}},"then":"deny"}]'
    form = {"rules": rules, "sampleTool": "pay", "definitionIds": Tool.get().definition_id}
    tried = page.submit(path, form | {"step": "try"})
    assert "Rule 1 denies it" in tried.text
    assert len(held) > 6 and not any(held)
