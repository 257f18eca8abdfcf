"""An administrator sees and ends what a user has handed out."""

from types import SimpleNamespace

import pytest

from portal.access.approvals import destinations, standing_approvals
from portal.access.calls.lookup import load_call
from portal.access.calls.send_permission import SendDenied, authorize_send
from portal.actions.access_versions import AccessChanged
from portal.actions.approvals.destinations import record_uses
from portal.actions.calls import running, waiting_calls
from portal.models.audit import AuditEntry
from portal.models.people import User
from tests.support.browser import check_page, confirm
from tests.support.html_forms import Page, effects_in
from tests.support.oauth_assistant import OAuthAssistant, connect_assistant, works
from tests.support.programs import eventually
from tests.support.remote import tool

ADDRESS, WORDS = "hidden@example.net", "private words"
PATHS = {
    "tokens": "tokens",
    "grants": "grants",
    "standingApprovals": "standing-approvals",
    "knownDestinations": "known-destinations",
}
MAIL = {"type": "object", "properties": {"to": {"type": "string"}}}


def hand_out(site, person):
    chat = person.chat("mcp_shared")
    chat.run("echo", {"text": WORDS}, always={"match": ["text"]})
    chat.run("mail", {"to": ADDRESS}, remember=True)
    tokens = connect_assistant(site, person, ["mcp_shared"], client_name="<b>Helper</b>")
    return SimpleNamespace(chat=chat, tokens=tokens, path=f"/admin/users/{person.user.id}/access")


@pytest.fixture
def given(site, owner, serve, worker, access_watch):
    """One of each kind."""
    rule = {"tools": ["mail"], "destinations": ["to"], "then": "allow"}
    site.share(serve([tool("echo"), tool("mail", inputSchema=MAIL)]).url, rules=[rule])
    return hand_out(site, owner)


def counts(admin, path):
    access = admin.ok("GET", path)
    return {kind: len(access[kind]) for kind in PATHS}


def path_of_first(admin, path, kind):
    return f"{path}/{PATHS[kind]}/{admin.ok('GET', path)[kind][0]['id']}"


def test_it_shows_each_last_use_and_no_secret_or_argument(admin, owner, given):
    def last_uses():
        record_uses()
        access = admin.ok("GET", given.path)
        return {kind: access[kind][0]["lastUsedAt"] for kind in PATHS}

    before = last_uses()
    assert before["standingApprovals"] is None
    given.chat.run("mail", {"to": "unknown@example.net"})
    assert last_uses()["knownDestinations"] == before["knownDestinations"]
    assert given.chat.submit("echo", {"text": WORDS})["status"] == "completed"
    mail = given.chat.submit("mail", {"to": ADDRESS})
    assert mail["status"] == "completed" and works(given.tokens)
    eventually(lambda: (last_uses()["knownDestinations"] or "") >= mail["createdAt"])
    assert all(last_uses().values())

    page = admin.browser().get(given.path).text
    shown = page + admin.send("GET", given.path).text
    for hidden in (ADDRESS, WORDS, owner.token, given.tokens["access_token"]):
        assert hidden not in shown
    assert "&lt;b&gt;Helper" in page and "Some arguments" in page


def test_ending_all_fails_waiting_calls_and_spares_others(site, admin, owner, teammate, given):
    others = hand_out(site, teammate)
    waiting = given.chat.submit("echo", {"text": "new"})
    late = OAuthAssistant(site)
    code = late.code(owner)

    admin.ok("DELETE", given.path)

    assert late.exchange(code).status_code == 400
    assert counts(admin, given.path) == dict.fromkeys(PATHS, 0)
    assert counts(admin, others.path) == dict.fromkeys(PATHS, 1)
    assert load_call(waiting["id"]).status == "failed"
    assert owner.send("GET", "/approvals").status == 401 and not works(given.tokens)
    entry = AuditEntry.get(action="user.access_ended")
    assert (entry.actor, entry.target) == (admin.email, owner.email)
    assert list(entry.details.values()) == [1, 1, 1, 1]


def test_each_ends_alone_and_only_under_its_owner(admin, owner, teammate, given):
    left = dict.fromkeys(PATHS, 1)
    for kind in PATHS:
        path = path_of_first(admin, given.path, kind)
        assert admin.send("DELETE", path.replace(owner.user.id, teammate.user.id)).status == 404
        admin.ok("DELETE", path)
        left[kind] = 0
        assert counts(admin, given.path) == left
        assert admin.send("DELETE", path).status == 404
    entries = AuditEntry.select().where(AuditEntry.actor == admin.email)
    assert [each.details["owner"] for each in entries] == [owner.email] * 4


@pytest.mark.parametrize(
    ("kind", "name", "arguments"),
    [
        ("standingApprovals", "echo", {"text": WORDS}),
        ("knownDestinations", "mail", {"to": ADDRESS}),
        (None, "mail", {"to": ADDRESS}),
    ],
)
def test_a_call_that_was_already_checked_is_not_claimed(
    admin, given, worker, monkeypatch, kind, name, arguments
):
    worker.stop()
    queued = load_call(given.chat.submit(name, arguments, wait=0)["id"])
    monkeypatch.setattr(waiting_calls, "recheck_call", lambda call: call)
    monkeypatch.setattr(waiting_calls, "waiting_batches", lambda *_: ())
    permit = authorize_send(queued)
    admin.ok("DELETE", path_of_first(admin, given.path, kind) if kind else given.path)
    with pytest.raises(AccessChanged):
        running.claim(queued, permit)
    with pytest.raises(SendDenied):
        authorize_send(load_call(queued.id))


def test_only_a_host_administrator_reaches_another(site, admin, owner, outsider, given):
    User.update(is_host_admin=True).where(User.id == owner.user.id).execute()
    host = site.person("host@example.com", is_admin=True, is_host_admin=True)
    paths = [given.path, *(path_of_first(host, given.path, kind) for kind in PATHS)]
    for person, status in ((admin, 403), (outsider, 404)):
        assert person.send("GET", given.path).status == status
        assert person.browser().get(given.path).status_code == status
        assert [person.send("DELETE", path).status for path in paths] == [status] * 5
        person.browser().submit(f"{given.path}/end-all")
    assert counts(host, given.path) == dict.fromkeys(PATHS, 1)
    host.ok("DELETE", given.path)
    assert counts(host, given.path) == dict.fromkeys(PATHS, 0)


def test_each_button_asks_first_and_shows_no_argument(site, admin, given):
    browser = admin.browser()
    presses = Page(site.url + given.path, browser.get(given.path).text).presses()
    buttons = [each for each in presses if each.path == f"{given.path}/end"]
    for left, press in zip((4, 3, 2, 1), buttons, strict=True):
        asked = browser.post(press.path, data=dict(press.fields))
        assert effects_in(asked.text) and ADDRESS not in asked.text and WORDS not in asked.text
        assert sum(counts(admin, given.path).values()) == left
        assert browser.answer(asked).location == given.path
    assert counts(admin, given.path) == dict.fromkeys(PATHS, 0)


def test_long_lists_come_in_pages(admin, given, monkeypatch):
    given.chat.run("echo", {"text": "other"}, always={"match": ["text"]})
    given.chat.run("mail", {"to": "other@example.net"}, remember=True)
    monkeypatch.setattr(destinations, "PAGE_SIZE", 1)
    monkeypatch.setattr(standing_approvals, "PAGE_SIZE", 1)
    first = admin.ok("GET", given.path)
    query = "?approvalsCursor={nextApprovalsCursor}&destinationsCursor={nextDestinationsCursor}"
    second = admin.ok("GET", given.path + query.format(**first))
    for kind in ("standingApprovals", "knownDestinations"):
        assert first[kind][0]["id"] > second[kind][0]["id"]
    assert second["nextApprovalsCursor"] is second["nextDestinationsCursor"] is None


@pytest.mark.browser
def test_ending_all_in_a_browser(admin, owner, given, visit):
    page = visit(admin, f"/admin/users/{owner.user.id}")
    page.get_by_role("link", name="Access", exact=True).click()
    check_page(page)
    page.get_by_role("button", name="End all").click()
    confirm(page)
    page.get_by_text("All of it has ended.").wait_for()
    assert counts(admin, given.path) == dict.fromkeys(PATHS, 0)
