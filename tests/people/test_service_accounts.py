"""Service accounts: what their tokens reach, what their owners may do, and who they are not."""

import time

import pytest

from portal.access.calls.lookup import load_call
from portal.access.calls.send_permission import SendDenied, authorize_send
from portal.actions.audit import COMMAND_LINE
from portal.actions.notifications import notices
from portal.actions.people.merge import merge_accounts
from portal.actions.people.service_accounts import issue_token
from portal.actions.sign_in.password_links import invite_everyone
from portal.actions.sign_in.tokens import create_token
from portal.models.calls import Call
from portal.models.notifications import Delivery
from portal.models.people import ApiToken, User
from portal.models.sign_in import PasswordLink
from portal.web.pages.notifications.password_mail import FORGOT_PATH
from tests.support import asking
from tests.support.api import Api
from tests.support.assistant import Assistant
from tests.support.html_forms import effects_in
from tests.support.oauth_assistant import OAuthAssistant, switch_on
from tests.support.people import sign_in, signed_in_as
from tests.support.remote import tool
from tests.support.scim import Directory, members, op

PATH, ADDRESS, DAY = "/admin/service-accounts", "nightly@service-account", 86400
MAIL = {"smtp_url": "smtp://127.0.0.1:1", "mail_from": "portal@example.com"}


class Account:
    def __init__(self, admin, *owners, **fields):
        body = {"name": "Nightly", "owners": [each.email for each in owners], **fields}
        self.admin, self.id = admin, admin.ok("POST", PATH, body)["id"]
        self.path = f"{PATH}/{self.id}"

    def read(self):
        return self.admin.ok("GET", self.path)

    def change(self, **fields):
        return self.admin.ok("PATCH", self.path, fields)

    def token(self, *tools, **fields):
        issued = self.admin.ok("POST", f"{self.path}/tokens", {"tools": tools, **fields})
        return Api(self.admin.transport, issued["token"])

    def chat(self, *tools):
        return self.token(*tools or ["mcp_shared"]).chat("all", "mcp_shared")


@pytest.fixture
def remote(site, serve, worker):
    server = serve([tool("echo"), tool("write")])
    site.share(server.url)
    return server


@pytest.fixture
def account(admin, owner):
    return Account(admin, owner)


def inbox(person):
    return [each["id"] for each in person.ok("GET", "/approvals")["calls"]]


def status_for(person, call):
    return person.send("GET", f"/calls/{call['id']}").status


def mail_to(event):
    return sorted(each.user.email for each in Delivery.select().where(Delivery.event == event))


def test_a_token_sees_only_its_tools(site, remote, serve, account):
    site.share(serve().url, "other")
    switch_on(site)
    account.chat().tools()
    chat = account.chat("shared__echo")
    agent = chat.api
    assert set(chat.tools()) == {"echo"}
    assert [each["id"] for each in agent.ok("GET", "/connections")["connections"]] == ["shared"]
    assert "write" not in agent.send("GET", "/connections/shared/tools").text
    for alias in ("shared__write", "other__echo"):
        refused = agent.send("POST", f"{chat.path}/calls", {"tool": alias})
        assert refused.refusal == (404, "unknown_tool")
    assistant = Assistant(agent)
    assert assistant.tools() == ["shared__echo"]
    assistant.messages("tools/call", {"name": "shared__write", "arguments": {}})
    assert account.admin.ok("GET", "/admin/overview")["waiting"]["count"] == 0
    assert agent.send("GET", "/approvals").refusal == (403, "missing_scope")


def test_a_token_reads_no_call_to_another_tokens_tool(remote, account, owner):
    wide, narrow = account.chat(), account.token("shared__echo")
    hidden, shown = wide.submit("write", key="once"), wide.submit("echo")
    assert (status_for(narrow, hidden), status_for(narrow, shown)) == (404, 200)
    assert narrow.decide(hidden, "cancel").status == 404
    assert [each["id"] for each in narrow.ok("GET", f"{wide.path}/calls")["calls"]] == [shown["id"]]
    repeat = {"tool": "shared__write"}, {"Idempotency-Key": "once"}
    assert narrow.send("POST", f"{wide.path}/calls", *repeat).status == 409


def test_the_tools_are_checked_again_before_sending(remote, account, owner, worker):
    call = account.chat().submit()
    worker.stop()
    owner.decide(call, "approve")
    authorize_send(load_call(call["id"]))
    ApiToken.update(selection=["shared__write"]).where(ApiToken.user == account.id).execute()
    with pytest.raises(SendDenied, match="token's tools"):
        authorize_send(load_call(call["id"]))


def test_a_new_connection_does_not_inherit_a_tokens_tools(site, remote, admin, account):
    agent = account.token("mcp_shared")
    admin.ok("DELETE", "/admin/connections/shared")
    site.share(remote.url)
    assert agent.chat("mcp_shared").tools() == {}


@pytest.mark.parametrize("tools", [[], ["all"], ["mcp_later"], ["mcp_own"], ["own__echo"]])
def test_a_token_names_connections_that_it_can_use(site, admin, account, tools):
    site.share("https://example.com/mcp", "own", auth={"mode": "bearer"})
    assert admin.send("POST", f"{account.path}/tokens", {"tools": tools}).status == 422
    assert account.read()["tokens"] == []


def test_a_token_expires_and_is_replaced_with_an_overlap(remote, admin, account):
    old = account.token("shared__echo")
    first = ApiToken.get(user=account.id)
    assert first.expires_at - first.created_at == pytest.approx(90 * DAY)
    endless = {"tools": ["mcp_shared"], "expiresIn": None}
    assert admin.send("POST", f"{account.path}/tokens", endless).status == 422
    call, replace = old.chat("mcp_shared").submit(), f"{account.path}/tokens/{first.id}/replace"
    issued = admin.ok("POST", replace, {"overlap": 60})
    new = Api(admin.transport, issued["token"])
    assert issued["tools"] == ["shared__echo"]
    assert ApiToken.get_by_id(first.id).expires_at == pytest.approx(time.time() + 60, abs=30)
    assert (status_for(old, call), status_for(new, call)) == (200, 200)
    admin.ok("POST", replace, {"overlap": 0})
    assert (status_for(old, call), asking.read(new, call)["status"]) == (401, "failed")
    admin.ok("DELETE", f"{account.path}/tokens/{issued['id']}")
    assert status_for(new, call) == 401


def test_owners_decide_and_what_they_allow_is_the_accounts(remote, admin, owner, teammate):
    account = Account(admin, owner, teammate)
    chat, arguments = account.chat(), {"text": "bo@example.org"}
    call = chat.submit()
    assert (inbox(owner), inbox(teammate), inbox(admin)) == ([call["id"]], [call["id"]], [])
    assert (status_for(owner.with_scopes("chat"), call), status_for(admin, call)) == (404, 404)
    assert f"{ADDRESS} needs an owner" in owner.browser().get("/approvals").text
    assert "Always approve this tool" in owner.browser().get(f"/calls/{call['id']}").text
    owner.decide(call, "approve", arguments=arguments, always=True, remember=False)
    assert chat.api.settled(call)["result"] == teammate.settled(call)["result"] is not None
    assert chat.submit()["status"] == "completed"
    assert owner.chat("mcp_shared").submit()["status"] == "pending_approval"

    owner.decide(chat.submit("write", arguments), "approve", remember=True)
    assert teammate.browser().get("/standing-approvals").text.count(ADDRESS) == 2
    for user_id, count in ((account.id, 1), (owner.user.id, 0)):
        access = admin.ok("GET", f"/admin/users/{user_id}/access")
        assert len(access["standingApprovals"]) == len(access["knownDestinations"]) == count
    lists = {"/standing-approvals": "standingApprovals", "/known-destinations": "destinations"}
    for path, key in lists.items():
        (held,) = teammate.ok("GET", path)[key]
        assert held["serviceAccount"] == ADDRESS
        assert admin.send("DELETE", f"{path}/{held['id']}").status == 404
        teammate.ok("DELETE", f"{path}/{held['id']}")
    assert chat.submit()["status"] == "pending_approval"


def test_remembering_updates_the_accounts_other_calls(remote, account, owner):
    chat = account.chat()
    first, second = (chat.submit("echo", {"text": "bo@example.org"}) for _ in range(2))
    assert second["concerns"]
    owner.decide(first, "approve", remember=True)
    assert load_call(second["id"]).concerns == []


def test_owners_answer_and_acknowledge(site, remote, account, owner):
    site.share(asking.asks_in_rounds(remote).url, elicitation=True)
    chat = account.chat()
    owner.decide(call := chat.submit(), "approve")
    asking.question_of(owner, call)
    assert len(owner.ok("GET", "/questions")["calls"]) == 1
    assert ADDRESS in owner.browser().get("/approvals").text
    asking.answer(owner, call, content={"sure": True})
    assert asking.said(asking.ended(chat.api, call)) == {"q": asking.YES}

    remote.on["tools/call"] = lambda request: request.hang_up()
    owner.decide(lost := chat.submit(), "approve")
    assert chat.api.settled(lost)["status"] == "uncertain"
    assert f"asked by {ADDRESS}" in owner.browser().get("/approvals").text
    assert owner.decide(lost, "acknowledge").json["status"] == "acknowledged"


def test_ownership_opens_no_result_that_is_closed_to_the_owner(site, remote, account, owner):
    site.share(remote.url, allowedUsers=[ADDRESS])
    image = {"type": "image", "mimeType": "image/gif", "data": "R0lGODlhAQABAAAAACw="}
    content = [{"type": "text", "text": "salaries"}, image]
    remote.on["tools/call"] = lambda request: request.result({"content": content})
    chat = account.chat()
    call = chat.submit()
    assert owner.ok("POST", f"/calls/{call['id']}/approve?wait=30", {})["result"] is None
    media = chat.api.settled(call)["result"]["content"][1]["url"].removeprefix(site.url)
    outcome = owner.send("GET", f"/calls/{call['id']}/outcome?toolCallId=1&media=inline")
    assert outcome.status == 200 and "salaries" not in outcome.text and "R0lG" not in outcome.text
    browser = owner.browser()
    assert "You do not see its result" in browser.get(f"/calls/{call['id']}").text
    for path in (media, f"/calls/{call['id']}/result.json"):
        assert browser.get(path).status_code == 404
    site.share(remote.url, allowedUsers=[ADDRESS, owner.email])
    assert "salaries" in browser.get(f"/calls/{call['id']}").text
    assert browser.get(media).status_code == 200


def test_such_an_owner_gets_questions_but_nothing_that_quotes_the_result(
    site, remote, account, owner
):
    site.share(asking.asks_in_rounds(remote).url, allowedUsers=[ADDRESS], elicitation=True)
    chat = account.chat()
    owner.decide(call := chat.submit(), "approve")
    question = asking.question_of(owner, call)
    progress = {"progress": 1, "total": None, "message": "salaries"}
    Call.update(progress=progress, warnings=["salaries"]).execute()
    assert "salaries" in str(asking.read(chat.api, call))
    seen = [asking.read(owner, call), owner.ok("GET", "/questions")]
    answer = {"questionId": question["id"], "action": "accept", "content": {"sure": True}}
    seen += [owner.ok("POST", f"/calls/{call['id']}/answer", answer)]
    assert "salaries" not in str(seen)
    assert asking.ended(owner, call)["status"] == "completed"


def test_the_overview_warns_of_a_token_until_it_is_replaced(site, admin, account):
    def is_warned():
        return account.path in admin.browser().get("/admin").text

    site.share("https://example.com/mcp")
    account.token("mcp_shared")
    assert not is_warned()
    account.token("shared__echo", expiresIn=13 * DAY)
    assert is_warned()
    (ending,) = [each for each in account.read()["tokens"] if each["tools"] == ["shared__echo"]]
    admin.ok("POST", f"{account.path}/tokens/{ending['id']}/replace", {})
    assert not is_warned()


def test_it_gets_no_password_link_session_or_grant(site, admin, account):
    site.configure(**MAIL)
    switch_on(site)
    browser, user = site.browser(), User.get_by_id(account.id)
    browser.submit(FORGOT_PATH, {"email": ADDRESS})
    assert admin.browser().submit(f"/admin/users/{account.id}/mail-link").status_code == 404
    assert not (PasswordLink.select().exists() or Delivery.select().exists())
    sign_in(browser, ADDRESS)
    assert signed_in_as(browser) is None

    site.share("https://example.com/mcp")
    secret, _ = issue_token(COMMAND_LINE, user, "Agent", ["mcp_shared"])
    consent, headers = (
        OAuthAssistant(site).authorization_path(),
        {"Authorization": f"Bearer {secret}"},
    )
    assert browser.get(consent, headers=headers).location.startswith("/sign-in")
    asked = browser.submit(consent, {"decision": "allow"}, headers=headers)
    assert asked.location.startswith("/sign-in")


def test_no_owner_is_ever_the_second_person(site, remote, admin, worker):
    site.share(remote.url, approverRoles=["Finance"])
    first, second, third = (site.person(f"{n}@example.com", roles=["Finance"]) for n in "abc")
    account = Account(admin, first, roles=["Finance"])
    call = account.chat().submit()
    worker.stop()
    assert inbox(first) == []
    assert first.decide(call, "approve").refusal == (403, "second_person_required")
    account.change(owners=[admin.email])
    assert (inbox(first), first.decide(call, "approve").status) == ([], 404)
    assert second.decide(call, "approve").json["allowedBy"]["kind"] == "second_person"
    authorize_send(load_call(call["id"]))
    account.change(owners=[second.email, third.email])
    with pytest.raises(SendDenied):
        authorize_send(load_call(call["id"]))
    (explained,) = admin.ok("GET", f"/admin/explain?email={ADDRESS}").values()
    assert "nobody can approve" in str(explained)


def test_a_removed_owner_loses_sight_and_their_approval(remote, account, owner, teammate, worker):
    chat = account.chat()
    approved, waiting = chat.submit(), chat.submit()
    worker.stop()
    owner.decide(approved, "approve")
    account.change(owners=[teammate.email])
    assert (inbox(owner), status_for(owner, waiting)) == ([], 404)
    assert inbox(teammate) == [waiting["id"]]
    worker.start()
    assert chat.api.settled(approved)["status"] == "failed"


def test_owners_get_the_notices(site, remote, account, owner, teammate, worker):
    account.chat().submit()
    worker.stop()
    site.configure(**MAIL)
    notices.process(time.time() + 11)
    assert mail_to("notice") == [owner.email]
    account.change(owners=[owner.email, teammate.email])
    notices.process(time.time() + 11)
    assert mail_to("notice") == [owner.email, teammate.email]


@pytest.mark.parametrize("how", ["disable", "delete", "scim", "import", "merge"])
def test_it_outlives_an_owner_and_stops_without_the_last(site, admin, owner, teammate, how):
    site.share("https://example.com/mcp")
    site.configure(**MAIL)
    account, directory = Account(admin, owner, teammate), Directory(admin)
    agent = account.token("mcp_shared")
    admin.ok("PATCH", f"/admin/users/{teammate.user.id}", {"disabled": True})
    admin.ok("PATCH", f"/admin/users/{teammate.user.id}", {"disabled": False})
    assert account.read()["owners"] == [owner.email]
    agent.ok("GET", "/conversations")

    if how == "disable":
        admin.ok("PATCH", f"/admin/users/{owner.user.id}", {"disabled": True})
    elif how == "delete":
        admin.ok("DELETE", f"/admin/users/{owner.user.id}")
    elif how == "scim":
        directory.patch(f"/Users/{owner.user.id}", op("replace", "active", False))
    elif how == "import":
        file = f"mail,accountEnabled\n{owner.email},false\n".encode()
        admin.send("POST", "/admin/users/import", file, {"Content-Type": "text/csv"})
    else:
        kept = User.get_by_id(directory.add_user("kept@example.com", active=False))
        merge_accounts(COMMAND_LINE, owner.user, kept)

    assert agent.send("GET", "/conversations").status == 401
    assert mail_to("service_account") == [admin.email]
    assert admin.ok("GET", "/admin/overview")["ownerlessServiceAccounts"] == [ADDRESS]
    assert account.path in admin.browser().get("/admin").text
    assert admin.send("PATCH", account.path, {"disabled": False}).status == 422
    account.change(owners=[teammate.email], disabled=False)
    agent.ok("GET", "/conversations")


def test_ownership_follows_a_merge(admin, owner, account):
    kept = User.get_by_id(Directory(admin).add_user("kept@example.com"))
    merge_accounts(COMMAND_LINE, owner.user, kept)
    assert (account.read()["owners"], account.read()["disabled"]) == ([kept.email], False)


def test_nothing_meant_for_people_reaches_it(site, admin, owner):
    account = Account(admin, owner, roles=["Employee"])
    user = f"/admin/users/{account.id}"
    assert ADDRESS not in admin.send("GET", "/admin/users").text
    assert admin.send("PATCH", user, {"admin": True}).status == 404
    assert admin.send("POST", f"{user}/link").status == 404
    assert ADDRESS not in [each.email for each in invite_everyone(COMMAND_LINE, site.tenant().id)]
    assert admin.send("POST", "/admin/users", {"email": "new@service-account"}).status == 422
    assert admin.send("POST", PATH, {"name": "Other", "owners": [ADDRESS]}).status == 422
    assert admin.send("PATCH", f"{PATH}/{owner.user.id}", {"name": "x"}).status == 404

    secret, _ = create_token(COMMAND_LINE, site.tenant().id, None, "Backend")
    backend = Api(admin.transport, secret, {"X-Portal-User": ADDRESS})
    assert backend.send("GET", "/conversations").refusal == (403, "unknown_user")

    file = f"email,roles\n{ADDRESS},Finance\n".encode()
    assert (
        admin.send("POST", "/admin/users/import", file, {"Content-Type": "text/csv"}).status == 422
    )

    directory = Directory(admin)
    assert (
        account.id
        not in directory.send("GET", "/Users").text + directory.send("GET", "/Groups").text
    )
    assert directory.send("DELETE", f"/Users/{account.id}").status == 404
    assert directory.send("POST", "/Users", {"userName": ADDRESS}).status >= 400
    directory.add_group("Finance", account.id)
    (group,) = directory.ok("GET", '/Groups?filter=displayName eq "Employee"')["Resources"]
    directory.patch(f"/Groups/{group['id']}", op("replace", "members", members(admin.user.id)))
    assert (account.read()["roles"], account.read()["disabled"]) == (["Employee"], False)


@pytest.mark.parametrize(
    ("fields", "status"),
    [
        ({"owners": []}, 422),
        ({"owners": ["outsider@example.org"]}, 422),
        ({"name": "!"}, 422),
        ({"name": "NIGHTLY"}, 409),
    ],
)
def test_a_refused_account_leaves_nothing(admin, account, outsider, fields, status):
    body = {"name": "Other", "owners": [admin.email]} | fields
    assert admin.send("POST", PATH, body).status == status
    assert len(admin.ok("GET", PATH)["serviceAccounts"]) == 1


def test_it_follows_audiences_and_rules(site, remote, admin, account):
    staff = admin.ok("POST", "/admin/audiences", {"name": "Staff", "domains": ["example.com"]})
    limit = {"tools": ["echo"], "over": {"max": 1, "seconds": 60}, "then": "deny"}
    site.share(remote.url, audiences=["Staff"], toolsWithoutApproval=["echo"], rules=[limit])
    chat = account.chat()
    assert chat.tools() == {}
    admin.ok("PUT", f"/admin/audiences/{staff['id']}", {"name": "Staff", "users": [ADDRESS]})
    assert [chat.submit()["status"] for _ in range(2)] == ["completed", "failed"]
    site.share(remote.url, auth={"mode": "bearer"})
    assert chat.tools() == {}
    assert "own credentials" in admin.browser().get(f"/admin/explain?email={ADDRESS}").text


def test_the_pages_add_change_and_delete_one(remote, admin, owner, teammate):
    browser = admin.browser()
    refused = browser.submit(PATH, {"name": "Nightly", "owners": "typo@example.com"})
    assert refused.status_code == 422 and "typo@example.com</textarea>" in refused.text
    form = {"name": "Nightly", "owners": f"{owner.email}, {teammate.email.upper()}"}
    asked = browser.submit(PATH, form, confirm=False)
    owners = effects_in(asked.text)["Will decide for a service account"]
    assert owners == [f"{ADDRESS} · {each.email}" for each in (owner, teammate)]
    path = browser.answer(asked).location

    assert "Choose at least one tool" in browser.submit(f"{path}/tokens", {"days": "30"}).text
    form = {"days": "30", "tools": "mcp_shared"}
    assert "mcpp_" in browser.submit(f"{path}/tokens", form, follow_redirects=True).text
    (old,) = admin.ok("GET", path)["tokens"]
    form = {"token": old["id"], "overlap": "1", "new_days": "90"}
    assert "mcpp_" in browser.submit(f"{path}/replace", form, follow_redirects=True).text
    browser.submit(f"{path}/revoke", {"token": old["id"]})
    browser.submit(path, {"name": "Weekly", "owners": owner.email, "roles": "Employee"})
    saved = admin.ok("GET", path)
    assert (saved["name"], saved["email"], saved["disabled"]) == ("Weekly", ADDRESS, True)
    assert (saved["owners"], saved["roles"]) == ([owner.email], ["Employee"])
    assert len(saved["tokens"]) == 1
    assert browser.get(f"/admin/users/{saved['id']}/access").status_code == 200
    browser.submit(f"{path}/delete")
    assert admin.ok("GET", PATH) == {"serviceAccounts": []}
