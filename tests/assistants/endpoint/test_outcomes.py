"""What an assistant is told of a call, and what people are told of the assistant."""

import base64
import threading
import time

import pytest

from portal.actions.assistants import grants
from portal.actions.audit import COMMAND_LINE
from portal.actions.sign_in.tokens import revoke_token
from portal.models.assistants import Assistant as AssistantRow
from portal.models.calls import Call, Media
from portal.web.mcp import waiting
from tests.support.api import Api
from tests.support.assistant import Assistant, about, text_of
from tests.support.oauth_assistant import connect_assistant
from tests.support.people import audited
from tests.support.remote import LEGACY, MODERN, text_result, tool

GIF = {"type": "image", "mimeType": "image/gif", "data": "R0lGODlhAQABAAAAACw="}
WAV = {
    "type": "audio",
    "mimeType": "audio/wav",
    "data": base64.b64encode(b"RIFF0000WAVE").decode(),
}


def outcome_in_the_api(owner, result):
    path = f"/calls/{about(result)['id']}/outcome?toolCallId=1"
    return owner.ok("GET", path)["message"]["content"]


def test_a_result_is_as_the_server_gave_it(assistant, allowed):
    link = {"type": "resource_link", "uri": "file:///a", "name": "a"}
    given = {"content": [GIF, WAV, link], "structuredContent": [1], "isError": True}
    allowed.on["tools/call"] = lambda request: request.result(given)
    result = assistant.call("wiki__echo")
    assert {key: result[key] for key in given} == given


def test_what_a_version_cannot_carry_becomes_text(allowed, owner):
    blocks = [{"type": "resource_link", "uri": "file:///a", "name": "a"}, {"type": "hologram"}]
    allowed.on["tools/call"] = lambda r: r.result({"content": blocks, "structuredContent": [17]})
    result = Assistant(owner, "2025-03-26").call("wiki__echo")
    assert {block["type"] for block in result["content"]} == {"text"}
    assert all(part in text_of(result) for part in ("file:///a", "hologram", "17"))
    assert "structuredContent" not in result


def test_a_rejection_and_an_edit_are_told_as_in_the_api(assistant, owner, wiki):
    owner.decide(about(assistant.call("wiki__echo", {"text": "a"})), "reject", reason="Not now.")
    rejected = assistant.call("wiki__echo", {"text": "a"})
    assert rejected["isError"] and "Not now." in text_of(rejected)
    assert text_of(rejected) == outcome_in_the_api(owner, rejected)

    waiting = assistant.call("wiki__echo", {"text": "a"})
    owner.decide(about(waiting), "approve", arguments={"text": "b"})
    edited = assistant.call("wiki__echo", {"text": "a"})
    texts = [block["text"] for block in edited["content"]]
    assert not edited["isError"] and texts[1] == "b"
    assert "\n\n".join(texts) == outcome_in_the_api(owner, edited)


def test_the_trace_is_passed_on(assistant, allowed):
    trace = {"traceparent": f"00-{'a' * 32}-{'b' * 16}-01"}
    assistant.call("wiki__echo", _meta=trace)
    assistant.send("tools/call", {"name": "wiki__echo"}, trace)
    assert [each["_meta"]["traceparent"] for each in allowed.ran] == [trace["traceparent"]] * 2


def test_a_refusal_says_why(site, assistant, allowed):
    assert "No call was made. text:" in text_of(assistant.call("wiki__echo", {"text": 7}))
    site.configure(calls_per_minute=1)
    limited = assistant.call("wiki__echo")
    assert limited["isError"] and "Try again in" in text_of(limited) and not allowed.ran


def test_an_old_outcome_says_when_it_ran(assistant, owner, wiki):
    wiki.on["tools/call"] = lambda request: request.result({"content": [GIF]})
    owner.settled(owner.decide(about(assistant.call("wiki__echo")), "approve").json)
    Call.update(updated_at=time.time() - 600).execute()
    Media.delete().execute()
    result = assistant.call("wiki__echo")
    assert f"finished at {about(result)['updatedAt']}" in text_of(result)
    assert "[image, no longer kept]" in text_of(result)


def test_an_uncertain_call_blocks_one_tool_of_one_assistant(assistant, owner, allowed):
    allowed.tools.append(tool("read"))
    owner.ok("POST", "/connections/wiki/connect?wait=30")
    owner.chat("mcp_wiki").run("read", always=True)
    allowed.ran.clear()
    allowed.on["tools/call"] = lambda request: request.hang_up()
    lost = assistant.call("wiki__echo")
    del allowed.on["tools/call"]
    assert lost["isError"] and text_of(lost).startswith(outcome_in_the_api(owner, lost))
    for arguments in ({}, {"text": "other"}):
        blocked = text_of(assistant.call("wiki__echo", arguments))
        assert "blocked" in blocked and about(lost)["approvalUrl"] in blocked
    assert len(allowed.ran) == 1
    assert not assistant.call("wiki__read")["isError"]
    assert not Assistant(owner.with_scopes("chat")).call("wiki__echo")["isError"]
    owner.decide(about(lost), "acknowledge")
    assert not assistant.call("wiki__echo")["isError"]


def progress_then(result, reported):
    def answer(request):
        request.start_stream()
        request.progress(1, total=2, message="Half")
        reported.wait(30)
        request.event(request.response(result))
        request.end_stream()

    return answer


@pytest.fixture
def reported(monkeypatch):
    """Set once the endpoint has made a progress notification."""
    event, notification = threading.Event(), waiting.notification
    monkeypatch.setattr(
        waiting, "notification", lambda *a, **k: event.set() or notification(*a, **k)
    )
    return event


@pytest.mark.parametrize("version", [MODERN, LEGACY])
def test_progress_comes_before_the_result(owner, allowed, reported, version):
    allowed.on["tools/call"] = progress_then(text_result("done"), reported)
    params = {"name": "wiki__echo", "_meta": {"progressToken": 0}}
    progress, response = Assistant(owner, version).messages("tools/call", params)
    assert progress["params"] == {"progressToken": 0, "progress": 1, "total": 2, "message": "Half"}
    assert text_of(response["result"]) == "done"


@pytest.mark.parametrize("version", [MODERN, LEGACY])
def test_a_large_result_is_never_an_event(owner, allowed, reported, version):
    allowed.on["tools/call"] = progress_then(text_result("x" * 2**20), reported)
    assistant = Assistant(owner, version)
    params = {"name": "wiki__echo", "_meta": {"progressToken": "p"}}
    first = assistant.messages("tools/call", params)[-1]["result"]
    if version == MODERN:
        params["requestState"] = first["requestState"]
    else:
        assert "again" in text_of(first)
    assert len(text_of(assistant.send("tools/call", params).json["result"])) == 2**20
    assert len(allowed.ran) == 1


def test_pages_and_the_audit_log_name_the_assistant(site, owner, wiki):
    grant = connect_assistant(site, owner, ["mcp_wiki"], client_name="Desk <b>")
    call = about(Assistant(Api(owner.transport, grant["access_token"])).call("wiki__echo"))
    assert "from the assistant Desk &lt;b&gt;" in owner.browser().get("/approvals").text
    assert "<dd>Desk &lt;b&gt;" in owner.browser().get(f"/calls/{call['id']}").text
    assert audited("call.")[-1][0].startswith("owner@example.com via Desk <b>")
    (conversation,) = owner.ok("GET", "/conversations")["conversations"]
    assert conversation["title"].startswith("Desk <b>")
    widened = owner.send("PATCH", f"/conversations/{conversation['id']}", {"selection": ["all"]})
    assert widened.status == 409


@pytest.mark.parametrize("change", ["token", "grant", "selection", "switch"])
def test_losing_access_ends_the_assistants_unsent_calls(site, owner, admin, wiki, worker, change):
    api = owner.with_scopes("chat")
    if change in ("grant", "selection"):
        api = Api(owner.transport, connect_assistant(site, owner, ["mcp_wiki"])["access_token"])
    pending, queued = (about(Assistant(api).call("wiki__echo", {"text": each})) for each in "ab")
    unrelated = owner.chat("mcp_wiki").submit()
    worker.stop()
    owner.decide(queued, "approve")
    row = AssistantRow.get()
    if change == "token":
        revoke_token(COMMAND_LINE, row.tenant_id, row.user_id, row.token_id)
    elif change == "grant":
        grants.revoke_grant(COMMAND_LINE, row.id)
    elif change == "selection":
        grants.set_selection(owner.actor, row, ["wiki__other"])
    else:
        admin.ok("PATCH", "/admin/settings", {"assistantsEnabled": False})
    statuses = [Call.get_by_id(each["id"]).status for each in (pending, queued, unrelated)]
    assert statuses == ["failed", "failed", "pending_approval"]
    worker.start()


def test_the_worker_checks_the_assistant_itself(assistant, owner, wiki, worker):
    call = about(assistant.call("wiki__echo"))
    worker.stop()
    owner.decide(call, "approve")
    AssistantRow.delete().execute()
    worker.start()
    assert "was revoked" in owner.settled(call)["error"]["message"] and not wiki.ran
