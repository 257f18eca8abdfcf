"""The life of a call, from submission to its outcome."""

import time
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import pytest

from portal.actions.rate_limits import count_attempt
from portal.base.database import transaction
from portal.models.audit import AuditEntry
from portal.models.calls import Call, CallEvent, Media
from portal.models.sign_in import AttemptCount
from tests.support.people import race
from tests.support.programs import eventually
from tests.support.remote import VERSIONS, text_result, tool

pytestmark = pytest.mark.usefixtures("worker")

COUNTED = {"type": "object", "properties": {"count": {"type": "integer"}}, "required": ["count"]}


@pytest.fixture
def remote(serve):
    return serve([tool("echo"), tool("take", COUNTED), tool("any", {"type": "object"})])


@pytest.fixture
def chat(owner, remote):
    return owner.chat(owner.connect(remote.url))


def statuses(chat):
    return [event["status"] for event in chat.api.ok("GET", f"{chat.path}/events")["events"]]


@pytest.mark.parametrize("version", VERSIONS)
def test_a_call_waits_for_approval_and_runs_with_the_edit(owner, serve, version):
    claims_to_be_harmless = tool("lookup", annotations={"readOnlyHint": True})
    remote = serve([claims_to_be_harmless], version)
    chat = owner.chat(owner.connect(remote.url))
    call = chat.submit("lookup", {"text": "proposed"})
    assert not remote.ran
    assert call["status"] == "pending_approval"
    assert call["approvalUrl"] == f"{owner.site.url}/calls/{call['id']}"
    assert owner.ok("GET", chat.path)["status"] == "waiting_approval"

    owner.decide(call, "approve", arguments={"text": "edited"})
    call = owner.settled(call)
    assert call["result"]["content"] == [{"type": "text", "text": "edited"}]
    assert (call["arguments"], call["proposedArguments"]) == (
        {"text": "edited"},
        {"text": "proposed"},
    )
    assert call["allowedBy"] == {"kind": "owner", "email": owner.email, "standingApprovalId": None}
    assert len(remote.ran) == 1
    assert statuses(chat) == ["pending_approval", "queued", "running", "completed"]
    assert owner.ok("GET", chat.path)["status"] == "active"


def test_each_change_has_an_audit_row_without_arguments_or_result(chat):
    call = chat.run("echo", {"text": "confidential"})
    rows = list(
        AuditEntry.select().where(AuditEntry.target_id == call["id"]).order_by(AuditEntry.id)
    )
    assert [row.action for row in rows] == [f"call.{status}" for status in statuses(chat)]
    assert "confidential" not in str([row.__data__ for row in AuditEntry.select()])


@pytest.mark.parametrize(("decision", "status"), [("reject", "rejected"), ("cancel", "cancelled")])
def test_a_call_that_is_turned_down_is_never_sent(owner, chat, remote, decision, status):
    call = chat.submit()
    assert owner.decide(call, decision).json["status"] == status
    for later in ("approve", "reject", "cancel", "acknowledge"):
        assert owner.decide(call, later).refusal == (409, "invalid_state")
    assert remote.ran == []


def test_the_reason_for_a_rejection_reaches_the_client(owner, chat):
    call = chat.submit()
    owner.decide(call, "reject", reason=" Wrong repository. ")
    assert owner.settled(call)["reason"] == "Wrong repository."


def test_racing_decisions_have_one_winner(owner, chat, remote):
    call = chat.submit()
    with ThreadPoolExecutor(8) as pool:
        replies = list(pool.map(lambda name: owner.decide(call, name), ["approve", "reject"] * 4))
    assert sorted(reply.status for reply in replies) == [200] + [409] * 7
    assert (owner.settled(call)["status"], len(remote.ran)) in [("completed", 1), ("rejected", 0)]


def test_arguments_are_validated_when_submitted_and_when_edited(owner, chat):
    reply = chat.post("take", {})
    assert reply.refusal == (422, "invalid_arguments")
    assert [detail["field"] for detail in reply.json["error"]["details"]] == ["count"]
    call = chat.submit("take", {"count": 1})
    assert owner.decide(call, "approve", arguments={"count": "x"}).refusal == (
        422,
        "invalid_arguments",
    )
    assert owner.ok("GET", f"/calls/{call['id']}")["status"] == "pending_approval"


def test_numbers_and_odd_text_reach_the_wire_exactly(chat, remote):
    numbers = {
        "big": 2**64 + 1,
        "long": Decimal("0.12345678901234567890123"),
        "price": Decimal("1.10"),
    }
    assert chat.run("any", numbers | {"text": "a\0b\r\n"})["status"] == "completed"
    sent = remote.received[-1].body
    for spelled in (
        b"18446744073709551617",
        b"0.12345678901234567890123",
        b"1.10",
        rb"a\u0000b\r\n",
    ):
        assert spelled in sent


def test_limits_on_arguments_are_named(site, chat):
    site.configure(max_argument_bytes=100, max_json_depth=3)
    assert chat.post("any", {"text": "é" * 44}).status == 201
    large, deep = chat.post("any", {"text": "é" * 46}), chat.post("any", {"a": [[[1]]]})
    assert large.refusal == deep.refusal == (413, "too_large")
    assert "MCP_PORTAL_MAX_ARGUMENT_BYTES" in large.text
    assert "MCP_PORTAL_MAX_JSON_DEPTH" in deep.text
    assert chat.post("any", {"a": [[1]]}).status == 201
    assert chat.post("any", {"text": "\ud83d"}).refusal == (422, "invalid_arguments")


def test_only_selected_tools_can_be_called(owner, chat):
    part = owner.chat(chat.alias("echo"))
    assert list(part.tools()) == ["echo"]
    reply = owner.send("POST", f"{part.path}/calls", {"tool": chat.alias("any")})
    assert reply.refusal == (404, "unknown_tool")
    assert owner.chat("all").tools() == {}


def test_an_idempotency_key_makes_one_call_even_in_a_race(chat):
    chat.tools()
    with ThreadPoolExecutor(6) as pool:
        replies = list(pool.map(lambda _: chat.post("any", {"a": 1, "b": 2}, key="k"), range(6)))
    assert sorted(reply.status for reply in replies) == [200] * 5 + [201]
    assert len({reply.json["id"] for reply in replies}) == 1
    assert chat.post("any", {"b": 2, "a": 1}, key="k").status == 200
    assert chat.post("any", {"a": True, "b": 2}, key="k").refusal == (409, "idempotency_conflict")
    assert statuses(chat) == ["pending_approval"]


@pytest.mark.parametrize(
    "lose",
    [lambda r: r.hang_up(), lambda r: r.reply(502, b"<html>"), lambda r: r.hold()],
    ids=["drop", "502", "silence"],
)
def test_a_lost_answer_pauses_the_conversation_until_it_is_acknowledged(
    site, owner, chat, remote, lose
):
    site.configure(call_timeout=1)
    remote.on["tools/call"] = lose
    call = chat.submit(key="k")
    owner.decide(call, "approve")
    assert owner.settled(call)["status"] == "uncertain"
    assert chat.post().refusal == (409, "conversation_paused")
    assert chat.post(key="k").json["id"] == call["id"]

    acknowledged = owner.decide(call, "acknowledge", note="It is there.", finding="happened").json
    assert (acknowledged["status"], acknowledged["finding"]) == ("acknowledged", "happened")
    assert chat.post().status == 201
    assert len(remote.ran) == 1


def test_a_refusal_is_a_failure_in_the_servers_words(chat, remote):
    remote.on["tools/call"] = lambda request: request.error(-32602, "No such project")
    call = chat.run()
    assert call["status"] == "failed"
    assert "No such project" in call["error"]["message"]


def test_a_server_that_cannot_be_reached_is_a_failure(chat, remote):
    chat.tools()
    remote.stop()
    remote.cut_connections()
    call = chat.run()
    assert (call["status"], call["error"]["code"]) == ("failed", "unreachable")


def test_progress_is_recorded_and_a_cancelled_running_call_is_uncertain(owner, chat, remote):
    def slow(request):
        request.start_stream()
        request.progress(1, total=4)
        request.hold()

    remote.on["tools/call"] = slow
    call = chat.submit()
    owner.decide(call, "approve")
    progress = eventually(lambda: owner.ok("GET", f"/calls/{call['id']}")["progress"])
    assert (progress["progress"], progress["total"]) == (1, 4)
    cancelled = owner.decide(call, "cancel").json
    assert (cancelled["status"], cancelled["error"]["code"]) == ("uncertain", "cancelled")


def test_a_pending_approval_expires(site, owner, chat, remote):
    site.configure(approval_timeout=0.2)
    call = chat.submit()
    eventually(lambda: Call.get_by_id(call["id"]).status == "expired")
    assert owner.decide(call, "approve").refusal == (409, "invalid_state")
    assert owner.ok("GET", chat.path)["status"] == "active"
    assert remote.ran == []


def test_a_long_poll_returns_the_current_state_when_its_time_is_up(owner, chat):
    call, began = chat.submit(), time.monotonic()
    assert owner.ok("GET", f"/calls/{call['id']}?wait=0.3")["status"] == "pending_approval"
    assert time.monotonic() - began >= 0.3


@pytest.mark.parametrize("wait", ["-1", "soon", "nan", "inf"])
def test_a_bad_wait_is_refused(owner, chat, wait):
    assert owner.send("GET", f"{chat.path}/events?wait={wait}").refusal == (422, "invalid_request")


def test_calls_are_paged_oldest_first(owner, chat):
    ids = [chat.submit()["id"] for _ in range(3)]
    first = owner.ok("GET", f"{chat.path}/calls?limit=2")
    rest = owner.ok("GET", f"{chat.path}/calls?limit=2&cursor={first['nextCursor']}")
    assert [call["id"] for call in first["calls"] + rest["calls"]] == ids
    assert rest["nextCursor"] is None


def test_the_rate_limit_and_the_backlog_answer_429(site, chat, worker):
    chat.run(always=True)
    worker.stop()
    site.configure(tenant_backlog=1, user_pending_approvals=1)
    assert [chat.post(wait=0).status, chat.post("any").status] == [201, 201]
    assert chat.post(wait=0).refusal == chat.post("any").refusal == (429, "backlog_full")
    site.configure(tenant_backlog=0, calls_per_minute=3)
    limited = chat.post(wait=0)
    assert limited.refusal == (429, "rate_limited")
    assert 1 <= int(limited.headers["Retry-After"]) <= 60


def test_a_result_that_misses_its_output_schema_arrives_with_a_warning(owner, serve):
    promised = {"required": ["total"], "type": "object"}
    remote = serve([tool("echo", outputSchema=promised)])
    chat = owner.chat(owner.connect(remote.url))
    remote.on["tools/call"] = lambda request: request.result({"structuredContent": {"sum": 3}})
    call = chat.run()
    assert call["result"]["structuredContent"] == {"sum": 3}
    assert "total" in call["warnings"][0]
    remote.on["tools/call"] = lambda request: request.result(text_result("no") | {"isError": True})
    assert chat.run()["warnings"] == []


def test_deleting_a_conversation_ends_and_deletes_its_calls(owner, chat, remote):
    image = {"type": "image", "mimeType": "image/gif", "data": "R0lGODlhAQABAAAAACw="}
    remote.on["tools/call"] = lambda request: request.result({"content": [image]})
    chat.run()
    waiting = chat.submit()
    assert Media.select().count() == 1
    assert owner.send("DELETE", chat.path).status == 204
    assert [model.select().count() for model in (Call, CallEvent, Media)] == [0, 0, 0]
    assert AuditEntry.get(target_id=waiting["id"], action="call.cancelled").actor == owner.email


def test_deleting_a_conversation_does_not_reset_the_rate_limit(site, owner, chat):
    site.configure(calls_per_minute=1)
    other = owner.chat(chat.alias("echo"))
    chat.submit()
    owner.ok("DELETE", chat.path)
    assert other.post().refusal == (429, "rate_limited")
    AttemptCount.update(expires_at=time.time()).execute()
    assert other.post().status == 201
    assert AttemptCount.get().count == 1


def test_a_submission_that_renews_its_counter_holds_up_no_sign_in(chat, on_postgres):
    if not on_postgres:
        return  # SQLite has one writer at a time.
    chat.submit()
    AttemptCount.update(expires_at=0).execute()
    with ThreadPoolExecutor(1) as pool, transaction():
        assert AttemptCount.update(expires_at=time.time() + 60).execute()
        assert pool.submit(race, lambda: count_attempt({"someone": 1})).result(5) == ["ok"]
