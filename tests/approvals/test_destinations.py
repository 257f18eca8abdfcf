"""Known destinations and concerns along a call's path."""

import json

import pytest

from portal.access.calls.lookup import load_call
from portal.access.calls.send_permission import SendDenied, authorize_send
from portal.actions.approvals import decisions, destinations
from portal.actions.calls import running, waiting_calls
from portal.actions.calls.running import AccessChanged
from portal.base.errors import Invalid
from portal.logic.notifications.notices import Item, Kind, compose
from portal.models.approvals import RememberedDestination
from portal.models.audit import AuditEntry
from portal.models.connections import Connection, DestinationList
from portal.models.people import User
from tests.support.assistant import Assistant
from tests.support.oauth_assistant import switch_on
from tests.support.remote import tool

MAIL = tool("mail", {"type": "object", "properties": {"to": {}, "body": {}}})
TO_KNOWN = {"tools": ["mail"], "destinations": ["to"], "then": "allow"}
POLICY = {
    "rules": [TO_KNOWN],
    "knownDestinations": ["*@example.com"],
    "toolsWithoutApproval": ["echo"],
}
LONG_LIST = [f"a{number}@example.org" for number in range(200)]
NEW, CARD = "x@example.net", "4111 1111 1111 1111"


@pytest.fixture
def remote(site, owner, serve, worker):
    remote = serve([MAIL, tool("echo")])
    site.share(remote.url, **POLICY)
    return remote


@pytest.fixture
def chat(owner, remote):
    return owner.chat("mcp_shared")


def mail(chat, to, **more):
    return chat.submit("mail", {"to": to, **more})


def asks(chat, to):
    return mail(chat, to)["status"] == "pending_approval"


def remembered(person):
    return person.ok("GET", "/known-destinations")["destinations"]


def concerns(person, call):
    return person.ok("GET", f"/calls/{call['id']}")["concerns"]


def test_remembering_is_private_and_can_be_undone(owner, teammate, chat):
    assert not asks(chat, "bo@example.com")
    other = mail(chat, NEW)
    chat.run("mail", {"to": ["Eve", f"X <{NEW}>", "bo@example.com"]}, remember=True)
    assert not asks(chat, NEW.upper()) and concerns(owner, other) == []
    assert asks(teammate.chat("mcp_shared"), NEW) and remembered(teammate) == []
    ids = {each["value"]: each["id"] for each in remembered(owner)}
    assert ids.keys() == {"Eve", NEW}
    assert teammate.send("DELETE", f"/known-destinations/{ids[NEW]}").status == 404
    owner.ok("DELETE", f"/known-destinations/{ids[NEW]}")
    assert asks(chat, NEW) and not asks(chat, "Eve") and concerns(owner, other)
    assert NEW not in str(list(AuditEntry.select().tuples()))
    assert "knownDestinations" not in owner.ok("GET", "/connections/shared")


def test_an_edit_decides_the_concerns_and_what_is_remembered(owner, chat):
    read = chat.submit("echo", {"text": "Write to y@example.net"})
    edit = {"arguments": {"to": "y@example.net"}, "remember": True}
    (concern,) = owner.decide(mail(chat, NEW), "approve", **edit).json["concerns"]
    assert (concern["value"], concern["source"]["callId"]) == ("y@example.net", read["id"])
    assert [each["value"] for each in remembered(owner)] == ["y@example.net"]


def test_a_destination_under_a_name_in_another_letter_case(site, chat, remote):
    call = mail(chat, "bo@example.com", TO="#elsewhere")
    assert [each["value"] for each in call["concerns"]] == ["#elsewhere"]
    assert chat.submit("mail", {"To": "bo@example.com"})["status"] == "pending_approval"
    site.share(remote.url, **POLICY | {"rules": [TO_KNOWN | {"then": "deny"}]})
    assert mail(chat, "bo@example.com", TO="#elsewhere")["error"]["code"] == "denied_by_rule"


def test_neither_near_misses_nor_size_hide_a_source(chat):
    for _ in range(11):
        chat.submit("echo", {"text": f"ma{NEW}"})
    large = chat.submit("echo", {"text": "word " * 10_000 + NEW})
    assert mail(chat, NEW)["concerns"][0]["source"]["callId"] == large["id"]


def test_a_tenant_rule_names_destinations(admin, owner, serve, worker):
    admin.ok("PUT", "/admin/rules", {"rules": [TO_KNOWN | {"then": "ask"}]})
    chat = owner.chat(owner.connect(serve([MAIL]).url))
    assert mail(chat, "#team")["concerns"][0]["value"] == "#team"


def test_remembering_is_bounded(owner, chat, monkeypatch):
    monkeypatch.setattr(destinations, "MAX_REMEMBERED", 1)
    for to in (["a", "b"], LONG_LIST, "a" * 2001):
        call = mail(chat, to)
        assert owner.decide(call, "approve", remember=True).refusal == (422, "cannot_remember")
        assert load_call(call["id"]).status == "pending_approval"
    assert remembered(owner) == []


@pytest.mark.parametrize("end", ["account", "connection", "endpoint"])
def test_remembered_destinations_go_with(end, site, owner, chat, remote):
    chat.run("mail", {"to": NEW}, remember=True)
    site.share(remote.url, displayName="Other", **POLICY)
    assert RememberedDestination.select().count() == 1
    if end == "endpoint":
        site.share(f"{remote.url}/other", **POLICY)
    else:
        (User if end == "account" else Connection).delete().execute()
    assert RememberedDestination.select().count() == 0


def test_a_standing_approval_for_known_destinations(owner, serve, worker):
    chat = owner.chat(owner.connect(serve([MAIL]).url))
    call = mail(chat, "#team")
    for wrong in ([], ["too"]):
        assert owner.decide(call, "approve", always={"destinations": wrong}).status == 422
    owner.decide(call, "approve", always={"destinations": ["to"]}, remember=True)
    assert mail(chat, "#team", body="More")["allowedBy"]["kind"] == "standing_approval"
    assert asks(chat, []) and mail(chat, "#all")["concerns"][0]["value"] == "#all"
    assert mail(chat, "#team", body="See www.example.net")["status"] == "pending_approval"
    (approval,) = owner.ok("GET", "/standing-approvals")["standingApprovals"]
    assert approval["destinations"] == ["to"]


def test_a_second_person_cannot_be_remembered_away_or_see_the_source(site, owner, chat, remote):
    legal = site.person("legal@example.com", roles=["Legal"])
    chat.submit("echo", {"text": NEW})
    chat.run("mail", {"to": NEW}, remember=True)
    site.share(remote.url, approverRoles=["Legal"], **POLICY)
    call = mail(chat, NEW)
    (listed,) = legal.ok("GET", "/approvals")["calls"]
    assert legal.decide(call, "approve", remember=True).refusal == (403, "remember_forbidden")
    seen = [
        listed["concerns"],
        concerns(legal, call),
        legal.decide(call, "approve").json["concerns"],
    ]
    assert [each["source"] for (each,) in seen] == [{"tool": "shared__echo"}] * 3
    assert concerns(owner, call)[0]["source"]["callId"]


@pytest.mark.parametrize("change", ["forget", "short list", "long list"])
def test_the_claim_sees_a_destination_go(change, site, owner, chat, remote, worker, monkeypatch):
    others = LONG_LIST if change == "long list" else []
    if change == "forget":
        chat.run("mail", {"to": NEW}, remember=True)
    else:
        site.share(remote.url, **POLICY | {"knownDestinations": [*others, NEW]})
    assert not asks(chat, NEW)
    worker.stop()
    queued = load_call(chat.submit("mail", {"to": NEW}, wait=0)["id"])
    monkeypatch.setattr(waiting_calls, "recheck_call", lambda call: call)
    monkeypatch.setattr(waiting_calls, "waiting_batches", lambda *_: ())
    permit = authorize_send(queued)
    if change == "forget":
        owner.ok("DELETE", f"/known-destinations/{remembered(owner)[0]['id']}")
    else:
        site.share(remote.url, **POLICY | {"knownDestinations": others})
    with pytest.raises(AccessChanged):
        running.claim(queued, permit)
    with pytest.raises(SendDenied):
        authorize_send(queued)


def test_a_long_list_is_in_the_document_but_not_in_its_row(site, admin, chat, remote):
    site.share(remote.url, **POLICY | {"knownDestinations": LONG_LIST})
    path = "/admin/connections/shared"
    document = admin.ok("GET", path)
    assert document["knownDestinations"] == LONG_LIST and not asks(chat, LONG_LIST[-1])
    assert LONG_LIST[0] not in Connection.get().document
    refused = admin.send("PUT", path, document | {"knownDestinations": ["a", "*"]})
    assert refused.status == 422 and "knownDestinations.1" in json.dumps(refused.json)
    admin.ok("PUT", path, document | {"knownDestinations": ["a"]})
    assert asks(chat, LONG_LIST[-1]) and not DestinationList.select().exists()


def test_the_source_is_the_first_result_of_this_conversation(owner, chat):
    owner.chat("mcp_shared").submit("echo", {"text": f"{NEW} z@example.net"})
    chat.submit("echo", {"text": f"ma{NEW}"})
    first = chat.submit("echo", {"text": f"To:\n{NEW.upper()}, http://bücher.example/a_b"})
    chat.submit("echo", {"text": NEW})
    call = mail(chat, [NEW, "z@example.net"], body=f"{CARD} https://bücher.example/a_b/")
    source = {"callId": first["id"], "tool": "shared__echo"}
    assert [tuple(each.values()) for each in call["concerns"]] == [
        ("card", "body", "•••• 1111", None),
        ("unknown_destination", "to", NEW, source),
        ("unknown_destination", "to", "z@example.net", None),
        ("unknown_destination", "body", "https://bücher.example/a_b/", source),
    ]


def test_an_assistants_source_may_be_on_another_connection(site, owner, remote, serve):
    site.share(serve().url, "web", approval="never")
    switch_on(site)
    assistant = Assistant(owner)
    assistant.call("web__echo", {"text": NEW})
    assistant.call("shared__mail", {"to": NEW})
    (call,) = owner.ok("GET", "/approvals")["calls"]
    assert call["concerns"][0]["source"]["tool"] == "web__echo"


def test_a_grave_concern_is_not_approved_in_bulk(owner, chat):
    chat.submit("echo", {"text": NEW})
    for call in (mail(chat, NEW), mail(chat, "Eve", body=CARD), mail(chat, LONG_LIST[:21])):
        with pytest.raises(Invalid, match="own page"):
            decisions.approve(owner.actor, call["id"], in_bulk=True)
    assert decisions.approve(owner.actor, mail(chat, "Eve")["id"], in_bulk=True).status == "queued"


def test_a_rule_denies_a_card_number(site, chat, remote):
    site.share(
        remote.url, **POLICY | {"rules": [{"tools": ["*"], "contains": ["card"], "then": "deny"}]}
    )
    assert chat.submit("echo", {"text": CARD})["error"]["code"] == "denied_by_rule"
    assert chat.submit("echo", {"text": CARD[:-1]})["status"] == "completed"


def test_a_notice_names_the_kinds_of_concern():
    item = Item(Kind.WAITING, False, "mail", "Mail", "ana", "", "", concerns=["card", "secret"])
    assert compose([item], "").lines[0].text.endswith("concern: a secret and a card number.")
