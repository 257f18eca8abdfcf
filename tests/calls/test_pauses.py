"""An administrator's pause refuses new calls, holds the waiting ones, and loses none."""

import json
import time

import pytest

from portal.access.calls.lookup import load_call, longest_queued_seconds
from portal.access.calls.pauses import outdated_holds
from portal.actions.audit import COMMAND_LINE
from portal.actions.calls import parking, pauses, waiting_calls
from portal.actions.people import roles
from portal.models.audit import AuditEntry
from portal.models.calls import Call, ParkedCall
from portal.models.people import Tenant
from portal.models.sharing import SourceProblem
from tests.support import asking
from tests.support.asking import read
from tests.support.assistant import TASKS, Assistant, about, text_of
from tests.support.html_forms import Page
from tests.support.programs import eventually
from tests.support.remote import LEGACY, tool
from tests.support.sharing import write_file
from worker.jobs.calls.run import run_call
from worker.runtime import concurrency

pytestmark = pytest.mark.usefixtures("worker", "access_watch")

SHARED, TENANT = "/admin/connections/shared", "/admin"
WHY = {"reason": "Under <b>review</b>"}
ESCAPED = "Under &lt;b&gt;review&lt;/b&gt;"


@pytest.fixture
def remote(serve):
    return serve([tool("echo"), tool("delete_file"), tool("delete_all")])


@pytest.fixture
def chat(site, owner, remote):
    site.share(remote.url, requiredRoles=["Employee"], elicitation=True)
    return owner.chat("mcp_shared")


def approved(chat, name="echo"):
    call = chat.submit(name, {"text": "private words"})
    assert chat.api.decide(call, "approve").status == 200
    return call


@pytest.mark.parametrize("path", [SHARED, TENANT])
def test_a_pause_refuses_new_calls_and_holds_waiting_ones(admin, owner, chat, remote, path):
    call = chat.submit(key="first")
    admin.ok("POST", f"{path}/pause", WHY)
    refused = chat.post()
    assert refused.refusal == (409, "paused") and WHY["reason"] in refused.json["error"]["message"]
    again = chat.submit(key="first")
    assert (again["id"], again["pauseReason"]) == (call["id"], WHY["reason"])

    assert owner.decide(call, "approve").json["pauseReason"] == WHY["reason"]
    run_call(call["id"])
    assert (read(owner, call)["status"], remote.ran) == ("queued", [])
    assert concurrency._oldest_queued(owner.user.tenant_id, 0, 10) == []
    assert longest_queued_seconds() == 0

    assert admin.ok("POST", f"{path}/resume") == {"cancelled": 0}
    done = owner.settled(call)
    assert (done["status"], done["pauseReason"], len(remote.ran)) == ("completed", None, 1)
    assert admin.ok("POST", f"{path}/resume", {"cancelHeld": True}) == {"cancelled": 0}
    logged = (
        AuditEntry.select().where(AuditEntry.action.startswith("pause.")).order_by(AuditEntry.id)
    )
    assert [(each.action, each.actor, each.details.get("reason")) for each in logged] == [
        ("pause.started", admin.email, WHY["reason"]),
        ("pause.ended", admin.email, None),
    ]


def test_each_pause_covers_its_own_and_ends_by_itself(admin, owner, outsider, chat, serve):
    personal = owner.chat(owner.connect(serve().url))
    elsewhere = outsider.chat(outsider.connect(serve().url))
    call = chat.submit()
    admin.ok("POST", f"{SHARED}/pause", {"reason": "One"})
    assert personal.run()["status"] == "completed"
    admin.ok("POST", "/admin/pause", {"reason": "All"})
    assert personal.post().refusal == (409, "paused")
    assert elsewhere.run()["status"] == "completed"
    assert outsider.ok("GET", "/admin/pauses") == {"pauses": []}
    admin.ok("POST", f"{SHARED}/resume")
    assert read(owner, call)["pauseReason"] == "All"


def test_a_second_pause_adds_tools_and_resumes_none(admin, chat):
    waiting = chat.submit("echo")
    first = admin.ok("POST", f"{SHARED}/pause", WHY | {"tools": ["delete_*", " ecko "]})
    assert (first["unknownTools"], first["held"]) == (["ecko"], [])
    assert chat.post("delete_all").refusal == (409, "paused")
    assert read(chat.api, waiting)["pauseReason"] is None
    assert chat.run("echo")["status"] == "completed"
    admin.ok("POST", f"{SHARED}/pause", WHY | {"tools": ["echo"]})
    assert chat.post("delete_file").refusal == chat.post("echo").refusal == (409, "paused")
    assert admin.ok("POST", f"{SHARED}/pause", WHY)["tools"] == ["*"]


@pytest.mark.parametrize(
    "body",
    [{}, {"reason": " "}, {"reason": "x" * 501}, WHY | {"tools": "echo"}, WHY | {"tool": ["a"]}],
)
def test_a_bad_request_pauses_nothing(admin, body):
    assert admin.send("POST", "/admin/pause", body).refusal == (422, "invalid_request")
    assert admin.ok("GET", "/admin/pauses") == {"pauses": []}


def test_a_pause_outlasts_a_change_to_the_connections_file(admin, remote):
    def load(name, **keys):
        given = {"id": "shared", "endpoint": remote.url, "allowedTools": ["*"], **keys}
        write_file(given | {"displayName": name})
        eventually(lambda: admin.send("GET", SHARED).json.get("displayName") == name)

    load("First")
    admin.ok("POST", f"{SHARED}/pause", WHY)
    load("Renamed", revision=2)
    assert [each["connection"] for each in admin.ok("GET", "/admin/pauses")["pauses"]] == ["shared"]


@pytest.mark.parametrize("text", [None, "", '{"servers": [', '{"servers": [{"id": "shared"}]}'])
def test_a_pause_outlasts_a_missing_or_broken_file(admin, owner, remote, text):
    given = {"id": "shared", "endpoint": remote.url, "allowedTools": ["*"]}
    path = write_file(given)
    eventually(lambda: admin.send("GET", SHARED).status == 200)
    chat = owner.chat("mcp_shared")
    chat.tools()
    admin.ok("POST", f"{SHARED}/pause", WHY)
    path.unlink() if text is None else path.write_text(text)
    eventually(lambda: SourceProblem.select().exists())
    write_file(given)
    eventually(lambda: not SourceProblem.select().exists())
    assert chat.post().refusal == (409, "paused")


def test_explain_access_names_the_pause(admin, owner, chat):
    def explained(tool=""):
        query = {"email": owner.email, "connection": "shared", "tool": tool}
        return admin.browser().get("/admin/explain", query_string=query).text

    chat.tools()
    admin.ok("POST", f"{SHARED}/pause", WHY | {"tools": ["delete_*"]})
    assert ESCAPED in explained("delete_all") and "Open the pauses" in explained("delete_all")
    assert ESCAPED not in explained("echo") + explained()
    admin.ok("POST", "/admin/pause", WHY)
    assert ESCAPED in explained("echo") and ESCAPED in explained()


@pytest.mark.parametrize("ran", [True, False])
def test_a_further_request_is_not_sent_and_an_earlier_round_is_not_denied(admin, owner, serve, ran):
    remote = serve() if ran else serve(version=LEGACY)

    def pause_and_ask_again(request):
        admin.ok("POST", "/admin/pause", WHY)
        if ran:
            return request.result({"resultType": "input_required", "requestState": "half"})
        return request.reply(404)  # the session has expired

    remote.on["tools/call"] = pause_and_ask_again
    call = asking.ended(owner, approved(owner.chat(owner.connect(remote.url))))
    assert (call["status"], call["error"]["code"]) == ("uncertain" if ran else "failed", "paused")
    assert WHY["reason"] in call["error"]["message"]
    assert "not sent" not in call["error"]["message"]
    assert [each.method for each in remote.received].count("tools/call") == 1


def test_a_held_call_neither_expires_nor_times_out(site, admin, owner, chat, worker):
    pending, queued = chat.submit(), chat.submit()
    admin.ok("POST", f"{SHARED}/pause", WHY)
    owner.decide(queued, "approve")
    worker.stop()
    Call.update(updated_at=1).execute()
    Call.update(approval_expires_at=1).where(Call.id == pending["id"]).execute()
    waiting_calls.expire_overdue_approvals()
    waiting_calls.recheck_call(load_call(pending["id"]))
    run_call(queued["id"])
    assert read(owner, pending)["expiresAt"] is None
    admin.ok("POST", f"{SHARED}/resume")
    assert load_call(pending["id"]).approval_expires_at > time.time() + 60
    statuses = [read(owner, each)["status"] for each in (pending, queued)]
    assert statuses == ["pending_approval", "queued"]


def test_a_held_call_needs_its_permission_when_it_goes_on(admin, owner, chat, remote, monkeypatch):
    call = chat.submit()
    admin.ok("POST", f"{SHARED}/pause", WHY)
    owner.decide(call, "approve")
    monkeypatch.setattr(waiting_calls, "recheck_call", lambda call: call)
    monkeypatch.setattr(waiting_calls, "waiting_batches", lambda *_: ())
    roles.set_roles(COMMAND_LINE, owner.user, [])
    admin.ok("POST", f"{SHARED}/resume")
    assert (owner.settled(call)["error"]["code"], remote.ran) == ("access_denied", [])


def test_the_held_calls_are_counted_and_can_be_cancelled(admin, owner, chat, remote):
    held = [chat.submit("delete_all", {"text": "private words"}) for _ in range(3)]
    other = chat.submit("echo")
    admin.ok("POST", f"{SHARED}/pause", WHY | {"tools": ["delete_all"]})
    owner.decide(held[0], "approve")
    (listed,) = admin.ok("GET", "/admin/pauses")["pauses"]
    assert [(each["requestedBy"], each["status"], each["calls"]) for each in listed["held"]] == [
        (owner.email, "pending_approval", 2),
        (owner.email, "queued", 1),
    ]
    assert "private words" not in json.dumps(listed)
    assert admin.ok("POST", f"{SHARED}/resume", {"cancelHeld": True}) == {"cancelled": 3}
    statuses = [read(owner, each)["status"] for each in [*held, other]]
    assert (statuses, remote.ran) == (["cancelled"] * 3 + ["pending_approval"], [])


def test_the_timer_holds_and_releases_what_a_request_left(admin, owner, chat, monkeypatch):
    monkeypatch.setattr(pauses, "_update_first_holds", lambda actor: None)
    call = chat.submit()
    admin.ok("POST", "/admin/pause", WHY)
    owner.decide(call, "approve")
    eventually(lambda: read(owner, call)["pauseReason"])
    assert list(outdated_holds()) == []
    admin.ok("POST", "/admin/resume")
    assert owner.settled(call)["status"] == "completed"


def test_the_round_that_carries_an_answer_is_held(admin, owner, chat, remote):
    asking.asks_in_rounds(remote)
    call = approved(chat)
    asking.question_of(owner, call)
    admin.ok("POST", f"{SHARED}/pause", WHY)
    asking.answer(owner, call, content={"sure": True})
    eventually(lambda: read(owner, call)["pauseReason"] and not ParkedCall.get().lease_holder)
    assert not parking.due_calls().exists()
    assert [each.method for each in remote.received].count("tools/call") == 1
    admin.ok("POST", f"{SHARED}/resume")
    assert asking.said(asking.ended(owner, call)) == {"q": asking.YES}


def test_an_answer_on_an_open_stream_is_held(site, admin, owner, serve):
    remote = asking.asks_on_its_stream(serve(version=LEGACY))
    call = approved(owner.chat(owner.connect(remote.url, elicitation=True)))
    asking.question_of(owner, call)
    admin.ok("POST", "/admin/pause", WHY)
    asking.answer(owner, call, content={"sure": True})
    eventually(lambda: read(owner, call)["pauseReason"])
    assert load_call(call["id"]).answers
    admin.ok("POST", "/admin/resume")
    assert asking.said(asking.ended(owner, call)) == asking.YES


def test_a_task_is_still_followed(admin, owner, chat, remote):
    task = asking.runs_a_task(remote)
    call = approved(chat)
    eventually(lambda: ParkedCall.select().exists())
    assert admin.ok("POST", f"{SHARED}/pause", WHY)["held"] == []
    task |= {"status": "completed", "result": {"content": []}}
    assert asking.ended(owner, call)["status"] == "completed"


def test_an_answer_to_a_task_is_held(admin, owner, chat, remote):
    task = asking.runs_a_task(remote)
    task |= {"status": "input_required", "inputRequests": {"q": asking.elicit()}}
    call = approved(chat)
    asking.question_of(owner, call)
    admin.ok("POST", f"{SHARED}/pause", WHY)
    asking.answer(owner, call, content={"sure": True})
    eventually(lambda: read(owner, call)["pauseReason"])
    assert "tasks/update" not in [each.method for each in remote.received]
    admin.ok("POST", f"{SHARED}/resume")
    eventually(lambda: "tasks/update" in [each.method for each in remote.received])


def test_an_assistant_is_told_the_reason(site, admin, owner, chat, monkeypatch):
    for name in ("SHORT_SECONDS", "LONG_SECONDS"):
        monkeypatch.setattr(f"portal.web.mcp.waiting.{name}", 0.05)
    Tenant.update(assistants_enabled=True).execute()
    alias, assistant = chat.alias("echo"), Assistant(owner)
    call = about(assistant.call(alias, {"text": "first"}))
    admin.ok("POST", f"{SHARED}/pause", WHY)
    refused = text_of(assistant.call(alias, {"text": "second"}))
    assert "No call was made" in refused and WHY["reason"] in refused
    owner.decide(call, "approve")
    repeat = assistant.call(alias, {"text": "first"})
    assert about(repeat)["id"] == call["id"] and WHY["reason"] in text_of(repeat)
    assert WHY["reason"] in text_of(assistant.call("portal_wait", {"call": call["id"]}))
    task = Assistant(owner, capabilities=TASKS).ask("tasks/get", taskId=call["id"])
    assert WHY["reason"] in task["statusMessage"]


def test_the_pages_pause_show_the_reason_and_resume(admin, owner, chat):
    call, browser = chat.submit("echo", {"text": "private words"}), admin.browser()
    assert 'href="/admin/pauses"' in browser.get("/admin").text
    blank = browser.submit("/admin/pauses", {"reason": " ", "tools": "echo, ecko"})
    assert blank.status_code == 422 and "echo, ecko" in blank.text
    browser.submit("/admin/pauses", WHY | {"connection": "shared", "tools": "echo, ecko"})
    for path in ("/approvals", f"/calls/{call['id']}", "/tools", chat.path):
        assert ESCAPED in owner.browser().get(path).text, path
    for path in ("/admin", SHARED, "/admin/pauses"):
        assert ESCAPED in (shown := browser.get(path).text), path
    assert owner.email in shown and "match no tool" in shown and "private words" not in shown

    def resume_form():
        presses = Page("http://localhost/admin/pauses", browser.get("/admin/pauses").text).presses()
        return dict(next(each for each in presses if each.path.endswith("/resume")).fields)

    old = resume_form()
    admin.ok("POST", f"{SHARED}/pause", {"reason": "Worse than we thought"})
    browser.post("/admin/pauses/resume", data=old)
    assert chat.post().refusal == (409, "paused")
    browser.post("/admin/pauses/resume", data=resume_form() | {"cancel_held": "on"})
    assert (read(owner, call)["status"], chat.run()["status"]) == ("cancelled", "completed")
