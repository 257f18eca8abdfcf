"""Stored MCP sessions. `other_worker` forgets what this process has cached, as a new one would."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from portal.access.connections.lookup import access_connection
from portal.actions.calls.restore_detection import mark_open_calls_uncertain
from portal.actions.connections import mcp_sessions
from portal.actions.key_rotation import rotate_keys
from portal.base.crypto import keys
from portal.base.database import release, transaction
from portal.models.connections import Secret
from portal.models.mcp_sessions import McpSession
from tests.support.programs import eventually
from tests.support.remote import LEGACY, MODERN
from worker.jobs.calls.sender import SESSION_REPLACED
from worker.jobs.connections import clients, stored_sessions
from worker.jobs.connections.credentials import Credential
from worker.mcp.cookies import updated_cookies
from worker.net import Deadline


@pytest.fixture
def remote(serve, worker):
    return serve(version=LEGACY)


def other_worker():
    clients._clients.clear()


def sent(remote, method):
    return [each for each in remote.received if each.method == method]


def sessions_called(remote):
    return [each.headers["Mcp-Session-Id"] for each in sent(remote, "tools/call")]


def all_ended(remote):
    eventually(lambda: not remote.sessions and not McpSession.select().exists())
    return not Secret.select().where(Secret.name == "mcp_session").exists()


def idle_for_half_an_hour():
    with transaction():
        McpSession.update(end_at=time.time()).execute()


def test_any_worker_continues_the_session_in_one_request(owner, remote, monkeypatch):
    monkeypatch.setattr(stored_sessions, "REQUEST_ID_BLOCK", 2)
    chat = owner.chat(owner.connect(remote.url))
    chat.tools()
    before = len(remote.received)
    for calls in (3, 1, 3):
        assert [chat.run()["warnings"] for _ in range(calls)] == [[]] * calls
        other_worker()
    assert remote.methods[before:] == ["tools/call"] * 7
    assert len(set(sessions_called(remote))) == 1
    ids = [each.message["id"] for each in remote.received if "id" in each.message]
    assert len(set(ids)) == len(ids)


def test_it_is_encrypted_and_survives_key_rotation(owner, remote):
    chat = owner.chat(owner.connect(remote.url))
    (session,) = remote.sessions
    assert session not in str([*McpSession.select().tuples(), *Secret.select().tuples()])
    keys.add_to_file()
    assert rotate_keys() == {"rotated": 2}  # with the audit chain
    other_worker()
    chat.run()
    assert sessions_called(remote) == [session]


def test_a_restored_portal_neither_continues_nor_ends_a_session(owner, remote):
    chat = owner.chat(owner.connect(remote.url))
    chat.run()
    mark_open_calls_uncertain()
    assert not McpSession.select().exists()
    assert not Secret.select().where(Secret.name == "mcp_session").exists()
    other_worker()
    assert chat.run()["warnings"] == [SESSION_REPLACED]
    assert len(set(sessions_called(remote))) == len(remote.sessions) == 2


def test_two_workers_that_open_at_once_end_up_on_one_session(owner, serve):
    remote, both_asked = serve(version=LEGACY), threading.Barrier(2)
    remote.on["initialize"] = lambda request: (both_asked.wait(20), remote.answer(request))
    owner.ok("POST", "/connections", {"id": "one", "endpoint": remote.url})
    user_connection, workers = access_connection(owner.actor, "one"), []
    for _ in range(2):
        workers.append(clients.client_for(user_connection, ""))
        other_worker()

    def open_session(client):
        client.open(Credential(), Deadline(30))
        release()
        return client.session_id

    with ThreadPoolExecutor() as pool:
        assert set(pool.map(open_session, workers)) == remote.sessions
    assert (len(remote.sessions), len(sent(remote, "DELETE"))) == (1, 1)


def test_users_never_share_one(site, owner, teammate, remote):
    site.share(remote.url)
    for person in (owner, teammate, owner):
        person.chat("mcp_shared").run()
    first, second, third = sessions_called(remote)
    assert first == third != second


def test_a_conversation_can_have_its_own_which_ends_with_it(owner, remote):
    connection = owner.connect(remote.url, session="conversation")
    first, second = owner.chat(connection), owner.chat(connection)
    assert [chat.run()["warnings"] for chat in (first, second, first)] == [[]] * 3
    one, two, again = sessions_called(remote)
    assert one == again != two
    owner.ok("DELETE", first.path)
    eventually(lambda: one not in remote.sessions)
    assert two in remote.sessions


def test_each_conversation_that_used_a_lost_session_is_told_once(owner, remote):
    connection = owner.connect(remote.url)
    first, second, new = (owner.chat(connection) for _ in range(3))
    first.run(), second.run()
    remote.sessions.clear()
    warnings = [chat.run()["warnings"] for chat in (first, first, second, second, new)]
    assert warnings == [[SESSION_REPLACED], [], [SESSION_REPLACED], [], []]
    assert (len(remote.sessions), len(remote.ran)) == (1, 7)


def test_a_session_that_a_listing_replaced_is_told_too(owner, remote):
    connection = owner.connect(remote.url)
    chat = owner.chat(connection)
    chat.run()
    remote.sessions.clear()
    owner.ok("POST", f"/connections/{connection['id']}/connect?wait=30")
    assert chat.run()["warnings"] == [SESSION_REPLACED]


def test_an_idle_session_is_ended_and_its_conversation_told(owner, remote):
    chat = owner.chat(owner.connect(remote.url))
    chat.run()
    assert McpSession.get().end_at - time.time() == pytest.approx(30.5 * 60, abs=31)
    idle_for_half_an_hour()
    assert all_ended(remote)
    assert chat.run()["warnings"] == [SESSION_REPLACED]


def test_a_session_is_not_ended_under_a_running_call(owner, remote):
    chat, finish = owner.chat(owner.connect(remote.url)), threading.Event()
    remote.on["tools/call"] = lambda request: (finish.wait(30), remote.answer(request))
    call = chat.submit()
    owner.decide(call, "approve")
    eventually(lambda: remote.ran)
    idle_for_half_an_hour()
    assert mcp_sessions.begin_ending(McpSession.get().id) is None
    assert McpSession.get().slot
    finish.set()
    assert owner.settled(call)["status"] == "completed"


@pytest.mark.parametrize(
    ("method", "path", "body"),
    [
        ("DELETE", "", None),
        ("POST", "/disable", None),
        ("DELETE", "/credentials", None),
        ("PUT", "/credentials", {"bearerToken": "another"}),
        ("PUT", "", {"endpoint": "https://elsewhere.example/mcp", "revision": 1}),
    ],
)
def test_a_dropped_session_is_ended_with_its_own_token(owner, remote, method, path, body):
    remote.token = "first"
    owner.connect(remote.url, id="one", auth={"mode": "bearer"}, bearerToken="first")
    owner.ok(method, f"/connections/one{path}", body)
    assert all_ended(remote)


def test_a_hosts_secret_is_not_copied_to_end_a_session(site, owner, admin, remote, monkeypatch):
    remote.token = "from-the-host"
    monkeypatch.setenv("MCP_PORTAL_SECRET_ACME__KEY", remote.token)
    monkeypatch.setenv("MCP_PORTAL_ENDPOINTS_ACME__KEY", remote.url)
    auth = {"mode": "host_secret", "secretReference": "key"}
    site.share(remote.url, auth=auth, allowedUsers=[owner.email])
    owner.chat("mcp_shared").run()
    assert remote.token not in str([keys.unseal(row.sealed, row.id) for row in Secret.select()])
    admin.ok("DELETE", "/admin/connections/shared")
    assert all_ended(remote)


def test_cookies_follow_their_session_alone(site, owner, teammate, remote):
    def answer_with_cookie(request):
        request.result({"content": []}, {"Set-Cookie": f"node={len(remote.ran)}; Path=/"})

    remote.on["tools/call"] = answer_with_cookie
    site.share(remote.url)
    for person in (owner, teammate, owner, owner):
        person.chat("mcp_shared").run()
        other_worker()
    cookies = [each.headers["Cookie"] for each in sent(remote, "tools/call")]
    assert cookies == [None, None, "node=1", "node=3"]


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("b=2; Secure; HttpOnly; Partitioned; SameSite=None", {"a": "1", "b": "2"}),
        ("a=x/y+z==; Expires=Wed, 21 Oct 2099 07:28:00 GMT", {"a": "x/y+z=="}),
        ("a=; Max-Age=0", {}),
        ("a=1; Expires=Thu, 01 Jan 1970 00:00:00 GMT", {}),
        ("a=2; Path=/other", {"a": "1"}),
        ("b=2; Domain=other.example", {"a": "1"}),
        ("b=\x01", {"a": "1"}),
        pytest.param("b=" + "x" * 9000, {"a": "1"}, id="too long"),
    ],
)
def test_set_cookie_lines(line, expected):
    assert updated_cookies({"a": "1"}, "https://wiki.example/mcp", [line]) == expected


def test_a_stateless_server_costs_no_look_up(owner, serve, worker, monkeypatch):
    chat = owner.chat(owner.connect(serve(version=MODERN).url))
    monkeypatch.delattr(mcp_sessions, "find_session")
    assert chat.run()["status"] == "completed"


def test_instructions_are_listed_with_the_tools_and_refreshed(owner, serve, worker):
    remote, about = serve(), {"supportedVersions": [MODERN], "instructions": "Use cents.\0"}
    remote.on["server/discover"] = lambda request: request.result(about)
    chat = owner.chat(owner.connect(remote.url, id="pay"), owner.connect(serve().url))

    def instructions():
        return owner.ok("GET", f"{chat.path}/tools?wait=30")["instructions"]

    assert instructions() == [{"connection": "pay", "text": "Use cents.\ufffd"}]
    about["instructions"] = "Use euros."
    other_worker()
    owner.ok("POST", "/connections/pay/connect?wait=30")
    assert instructions() == [{"connection": "pay", "text": "Use euros."}]
    owner.ok("POST", "/connections/pay/disable")
    assert instructions() == []
