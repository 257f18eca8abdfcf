"""A repeat joins the first call, and nothing else does."""

import runpy
import socket
import threading
import time
from decimal import Decimal
from types import SimpleNamespace

import pytest

from portal.actions.assistants import held_requests, undelivered
from portal.actions.assistants import submit as assistant_submit
from portal.logic.assistants.repeats import listed_arguments
from portal.models.assistants import UndeliveredCall
from portal.models.calls import Call
from portal.web.mcp import calls, sockets, waiting
from tests.support.assistant import Assistant, about, result_from, text_of
from tests.support.programs import eventually
from tests.support.remote import LEGACY, text_result
from tests.support.retention import expire

HELLO = {"text": "hello"}


@pytest.fixture(params=["one process", "several processes"])
def anywhere(request, monkeypatch):
    """Requests that cannot see each other have to ask through Redis."""

    class Hidden(dict):
        def get(self, _):
            return None

    if request.param == "several processes":
        monkeypatch.setattr(held_requests, "_in_this_process", Hidden())
    # Only an answer, and never this limit, may end a ping.
    monkeypatch.setattr(undelivered, "PING_SECONDS", 100)


def holders():
    return [row.holder for row in UndeliveredCall.select()]


def test_a_repeat_joins_until_the_outcome_is_delivered(assistant, owner, wiki, anywhere):
    call = about(assistant.call("wiki__echo", {"text": "hello", "n": [50, Decimal("1.10")]}))
    owner.decide(call, "approve")
    equal = {"n": [50.0, 1.1], "text": "hello"}
    joined = assistant.call("wiki__echo", equal)
    assert (text_of(joined), about(joined)["id"]) == ("hello", call["id"])
    assert about(assistant.call("wiki__echo", equal))["id"] != call["id"]
    assert len(wiki.ran) == 1


def test_other_arguments_or_another_assistant_join_nothing(assistant, owner, wiki):
    wiki.tools[0]["inputSchema"]["properties"]["n"] = {}
    owner.ok("POST", "/connections/wiki/connect?wait=30")
    other = Assistant(owner.with_scopes("chat"))
    requests = [(assistant, {"n": 1}), (assistant, {"n": True}), (assistant, {"n": "1"})]
    results = [each.call("wiki__echo", given) for each, given in [*requests, (other, {"n": 1})]]
    assert len({about(result)["id"] for result in results}) == 4


@pytest.mark.parametrize(
    ("first", "second", "told"),
    [
        (HELLO | {"toolCallId": "1"}, HELLO | {"toolCallId": "2"}, True),
        (HELLO | {"attempt": 1}, HELLO, True),
        ({"text": None}, {}, False),
        ({}, {"text": None}, False),
        ({"text": "caf\u00e9"}, {"text": "cafe\u0301"}, False),
    ],
)
def test_a_difference_that_means_nothing_to_the_tool_joins(
    assistant, owner, wiki, first, second, told
):
    call = about(assistant.call("wiki__echo", first))
    owner.settled(owner.decide(call, "approve").json)
    joined = assistant.call("wiki__echo", second)
    assert about(joined)["id"] == call["id"] and len(wiki.ran) == 1
    assert ("No new call was made" in text_of(joined)) == told


@pytest.mark.parametrize(
    "more", [{"additionalProperties": True}, {"anyOf": [{}]}, {"required": ["n"]}]
)
def test_an_argument_that_the_schema_provides_for_is_a_difference(more):
    assert listed_arguments({"properties": {}} | more, {"n": 1}) == {"n": 1}


def test_a_person_is_asked_once_for_requests_that_are_all_held(
    live, assistant, owner, wiki, anywhere, monkeypatch
):
    monkeypatch.setattr(waiting, "SHORT_SECONDS", 30)
    held = [assistant.begin_call(live, "wiki__echo", HELLO) for _ in range(4)]
    eventually(lambda: len(holders()) == 1)
    time.sleep(1)
    (call,) = owner.ok("GET", "/approvals")["calls"]
    owner.decide(call, "approve")
    assert {about(result_from(each))["id"] for each in held} == {call["id"]}
    eventually(lambda: not holders())


def test_a_result_that_was_read_in_part_is_not_delivered(
    live, assistant, allowed, anywhere, monkeypatch
):
    large, leave = "x" * 1_500_000, undelivered.leave
    # The repeat comes before the first request has noticed that its write failed.
    monkeypatch.setattr(undelivered, "leave", lambda held: time.sleep(0.5) or leave(held))
    allowed.on["tools/call"] = lambda request: request.result(text_result(large))
    first = assistant.begin_call(live, "wiki__echo", HELLO)
    with first.getresponse() as response:
        response.read(1000)
        time.sleep(0.3)  # Long enough for a write that does not wait for the client to end.
    first.close()
    assert text_of(assistant.call("wiki__echo", HELLO)) == large and len(allowed.ran) == 1


def test_a_client_that_read_all_and_hung_up_gets_a_new_call(
    live, assistant, allowed, anywhere, monkeypatch
):
    record = undelivered.record_delivery
    # The next request comes before the first has noticed that its write succeeded.
    monkeypatch.setattr(
        undelivered, "record_delivery", lambda held: time.sleep(0.5) or record(held)
    )
    first = assistant.begin_call(live, "wiki__echo", HELLO)
    result_from(first)
    first.close()
    assert not about(assistant.call("wiki__echo", HELLO))["joined"] and len(allowed.ran) == 2


def test_a_tool_that_is_allowed_again_gets_a_new_call(assistant, owner, wiki):
    refused = about(assistant.call("wiki__echo", HELLO))
    for action in ("disable", "connect?wait=30"):
        owner.ok("POST", f"/connections/wiki/{action}")
    assert owner.ok("GET", f"/calls/{refused['id']}")["error"]["code"] == "access_denied"
    assert about(assistant.call("wiki__echo", HELLO))["status"] == "pending_approval"


def test_equal_calls_in_a_row_each_run(assistant, allowed, anywhere):
    assert not any(about(assistant.call("wiki__echo"))["joined"] for _ in range(10))
    assert len(allowed.ran) == 10
    eventually(lambda: not holders())


def test_equal_calls_that_are_both_held_are_two_calls(live, assistant, allowed, finish, anywhere):
    first = assistant.begin_call(live, "wiki__echo", HELLO)
    eventually(lambda: allowed.ran)
    second = assistant.begin_call(live, "wiki__echo", HELLO)
    eventually(lambda: len(allowed.ran) == 2)
    finish.set()
    assert about(result_from(first))["id"] != about(result_from(second))["id"]


@pytest.mark.parametrize("settled", [False, True])
def test_a_repeat_joins_a_request_that_broke_off(
    live, assistant, allowed, finish, anywhere, settled
):
    first = assistant.begin_call(live, "wiki__echo", HELLO)
    eventually(lambda: allowed.ran)
    before = holders()
    first.close()
    if settled:
        finish.set()
        eventually(lambda: holders() == [None])
    second = assistant.begin_call(live, "wiki__echo", HELLO)
    eventually(lambda: holders() not in (before, [None]) or settled)
    finish.set()
    assert about(result_from(second))["joined"] and len(allowed.ran) == 1


@pytest.fixture
def stalled(monkeypatch):
    """Stalls the next request between its look for an equal call and its insert."""
    stall = SimpleNamespace(reached=threading.Event(), go=threading.Event(), over=threading.Event())
    submit = calls.submit_for_assistant

    def submit_late(*arguments):
        if stall.reached.is_set():
            return submit(*arguments)
        stall.reached.set()
        stall.go.wait(30)
        try:
            return submit(*arguments)
        finally:
            stall.over.set()

    monkeypatch.setattr(calls, "submit_for_assistant", submit_late)
    return stall


def test_a_request_that_its_repeat_overtook_makes_no_call(live, assistant, allowed, stalled):
    before = Call.select().count()
    first = assistant.begin_call(live, "wiki__echo", HELLO)
    assert stalled.reached.wait(30)
    first.close()
    assert text_of(assistant.call("wiki__echo", HELLO)) == "hello"
    stalled.go.set()
    assert stalled.over.wait(30) and Call.select().count() == before + 1


def test_a_request_that_is_overtaken_just_before_its_commit_makes_no_call(
    live, assistant, allowed, stalled, on_postgres, monkeypatch
):
    """It has seen its client, and its repeat's outcome is delivered before it takes any lock."""
    if not on_postgres:
        return  # On SQLite it has the lock by then.
    reached, go, insert = threading.Event(), threading.Event(), undelivered._insert

    def insert_late(**row):
        if not reached.is_set():
            reached.set()
            go.wait(30)
        insert(**row)

    monkeypatch.setattr(undelivered, "_insert", insert_late)
    stalled.go.set()
    before = Call.select().count()
    first = assistant.begin_call(live, "wiki__echo", HELLO)
    assert reached.wait(30)
    first.close()
    assert text_of(assistant.call("wiki__echo", HELLO)) == "hello"
    eventually(lambda: not holders())
    go.set()
    assert stalled.over.wait(30) and Call.select().count() == before + 1


def test_another_call_to_the_tool_costs_no_second_try_on_sqlite(
    live, assistant, allowed, on_postgres, monkeypatch
):
    tries, create = [], assistant_submit.create_call

    def create_after_another(actor, conversation, target, arguments, **more):
        tries.append(arguments["text"])
        if len(tries) == 1:
            assistant.call("wiki__echo", {"text": "other"})
        return create(actor, conversation, target, arguments, **more)

    monkeypatch.setattr(assistant_submit, "create_call", create_after_another)
    assert text_of(result_from(assistant.begin_call(live, "wiki__echo", HELLO))) == "hello"
    assert tries.count("hello") == (2 if on_postgres else 1) and len(allowed.ran) == 2


def test_a_repeat_joins_a_call_that_was_stored_after_it_looked(
    live, assistant, allowed, finish, stalled
):
    repeat = assistant.begin_call(live, "wiki__echo", HELLO)
    assert stalled.reached.wait(30)
    first = assistant.begin_call(live, "wiki__echo", HELLO)
    eventually(lambda: allowed.ran)
    first.close()
    stalled.go.set()
    assert stalled.over.wait(30)
    finish.set()
    assert about(result_from(repeat))["joined"] and len(allowed.ran) == 1


def test_a_repeat_joins_a_request_that_a_legacy_client_gave_up(live, owner, allowed, finish):
    assistant = Assistant(owner, LEGACY)
    first = assistant.begin_call(live, "wiki__echo", HELLO)
    eventually(lambda: allowed.ran)
    cancelled = {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 2}}
    assert assistant.post(cancelled, assistant.headers).status == 202
    finish.set()
    result_from(first)
    assert about(assistant.call("wiki__echo", HELLO))["joined"] and len(allowed.ran) == 1


def test_an_outcome_can_be_joined_for_an_hour_and_an_open_call_for_ever(assistant, owner, wiki):
    waits, ended = (about(assistant.call("wiki__echo", {"text": text})) for text in "ab")
    owner.decide(ended, "reject")
    Call.update(updated_at=time.time() - 3601).execute()
    again = about(assistant.call("wiki__echo", {"text": "b"}))
    assert again["status"] == "pending_approval"
    expire(UndeliveredCall)
    assert {row.call_id for row in UndeliveredCall.select()} == {waits["id"], again["id"]}


def test_a_repeat_joins_after_the_web_process_was_killed(installation, redis_server, serve):
    installation.env |= {"REDIS_URL": redis_server.url, "MCP_PORTAL_WEB_PROCESSES": "1"}
    user, remote, finish = installation.user(), serve(), threading.Event()
    installation.cli("tenant", "set", "acme", "--assistants")
    web = installation.start("web")
    installation.start("worker")
    installation.wait_until_ready()
    user.chat(user.connect(remote.url, id="wiki")).run("echo", always=True)
    remote.on["tools/call"] = lambda request: finish.wait(60) and remote.answer(request)
    assistant = Assistant(user)
    first = assistant.begin_call(installation.url, "wiki__echo", HELLO)
    eventually(lambda: len(remote.ran) == 2)
    web.kill()
    first.close()
    finish.set()
    installation.start("web")
    installation.wait_until_ready()
    joined = assistant.call("wiki__echo", HELLO)
    assert (text_of(joined), about(joined)["joined"], len(remote.ran)) == ("hello", True, 2)


def test_a_python_without_the_name_of_the_socket_option_sets_it_too(monkeypatch):
    option = sockets._TCP_NOTSENT_LOWAT
    monkeypatch.delattr(socket, "TCP_NOTSENT_LOWAT", raising=False)
    with socket.socket() as connection:
        runpy.run_path(sockets.__file__)["write_as_client_reads"]({"gunicorn.socket": connection})
        assert connection.getsockopt(socket.IPPROTO_TCP, option) == sockets.MAX_UNSENT_BYTES
