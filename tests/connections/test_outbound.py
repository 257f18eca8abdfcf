import datetime
import gzip
import socket
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import pytest
from urllib3.util import SKIP_HEADER

from portal.logic.network import NetworkPolicy
from tests.support.protocol import LOOPBACK, drip, failure
from tests.support.remote import Remote
from tests.support.tls import Authority
from worker.net import ByteLimit, Cancellation, Deadline, Outbound, Transfer, adapter
from worker.oauth.http import Http


@pytest.fixture(scope="module")
def authority(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("tls"))


@pytest.fixture(scope="module")
def outbound(authority):
    return Outbound(LOOPBACK, authority.bundle)


def greeting(tls=None):
    remote = Remote(tls=tls)
    remote.route = lambda request: request.reply(200, b"hello")
    return remote


@pytest.fixture
def plain():
    with greeting() as remote:
        yield remote


@pytest.fixture(params=["http", "https"])
def server(request, authority):
    with greeting(authority.server_context() if request.param == "https" else None) as remote:
        yield remote


@pytest.fixture
def get(outbound):
    def get(url, seconds=30, **options):
        return outbound.fetch("GET", url, deadline=Deadline(seconds), **options)

    return get


@pytest.fixture
def patient(monkeypatch):
    """On a busy machine, a second may pass between two requests."""
    monkeypatch.setattr(adapter, "MAX_IDLE_SECONDS", 60)


def resolve_to(monkeypatch, look_up):
    def getaddrinfo(host, *_, **__):
        return [(0, 0, 0, "", (address, 0)) for address in look_up(host)]

    monkeypatch.setattr(socket, "getaddrinfo", getaddrinfo)


def connections_used(remote):
    return len({each.client_port for each in remote.received})


def test_a_fresh_connection_is_reused(get, server, patient):
    assert [get(server.url).body for _ in range(3)] == [b"hello"] * 3
    assert connections_used(server) == 1


def test_an_idle_connection_is_not_reused(get, server, monkeypatch):
    get(server.url)
    monkeypatch.setattr(adapter, "MAX_IDLE_SECONDS", 0)
    get(server.url)
    assert connections_used(server) == 2


def test_a_connection_that_closes_during_the_hook_is_replaced(outbound, get, server, patient):
    get(server.url)
    transfer = Transfer(Deadline(30), ByteLimit(100), before_send=server.cut_connections)
    with outbound.open("POST", server.url, {}, b"once", transfer) as stream:
        assert stream.read() == b"hello"
    assert [each.body for each in server.received] == [b"", b"once"]


def test_hundreds_of_requests_are_held_at_once(get, plain):
    everyone = threading.Barrier(200, timeout=30)
    plain.route = lambda request: (everyone.wait(), request.reply(200, request.path.encode()))
    with ThreadPoolExecutor(200) as pool:
        bodies = list(pool.map(lambda n: get(f"{plain.url}/{n}").body, range(200)))
    assert bodies == [f"/mcp/{n}".encode() for n in range(200)]


def test_no_cookies_proxy_or_netrc(get, plain, monkeypatch, tmp_path):
    (tmp_path / "netrc").write_text("default login someone password hunter2")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    plain.route = lambda request: request.reply(200, b"", {"Set-Cookie": "a=b"})
    with Remote() as proxy:
        monkeypatch.setenv("http_proxy", proxy.url)
        monkeypatch.setenv("no_proxy", "")
        for _ in range(2):
            get(plain.url)
    assert proxy.received == []
    for each in plain.received:
        assert (each.headers["Cookie"], each.headers["Authorization"]) == (None, None)
        assert each.headers["User-Agent"] == "mcp-portal"


def test_a_token_request_never_posts_its_secret_to_a_redirect(outbound, plain):
    with Remote() as elsewhere:
        plain.route = lambda request: request.reply(307, b"", {"Location": elsewhere.url})
        error = failure(Http(outbound, Deadline(30)).post_form, plain.url, "client_secret=s", {})
    assert (error.code, elsewhere.received) == ("redirect", [])


def test_a_redirect_names_a_secure_url_without_its_query(get, authority):
    with Remote(tls=authority.server_context()) as remote:
        insecure = remote.url.replace("https:", "http:")
        remote.route = lambda request: request.reply(307, b"", {"Location": f"{insecure}/?k=hush"})
        message = failure(get, remote.url).message
    assert f"{remote.url}/ " in message
    assert "hush" not in message


def test_the_policy_judges_a_name_by_its_addresses(plain, monkeypatch):
    resolve_to(monkeypatch, lambda host: ["127.0.0.1"])
    url = plain.url.replace("127.0.0.1", "public.test")
    error = failure(Outbound(NetworkPolicy(True, None)).fetch, "GET", url, deadline=Deadline(30))
    assert (error.code, plain.received) == ("network_policy", [])
    assert "MCP_PORTAL_ALLOWED_NETWORKS" in error.message


def test_an_allowed_server_is_reached(plain):
    policy = NetworkPolicy(allowed_servers=frozenset({plain.server_address}))
    assert Outbound(policy).fetch("GET", plain.url, deadline=Deadline(30)).body == b"hello"


def test_a_listed_name_is_judged_by_its_address_as_the_socket_opens(plain, monkeypatch):
    resolve_to(monkeypatch, lambda host: ["127.0.0.1"])
    names = ("tools.localhost", "tools.test")
    listed = frozenset((name, plain.server_port) for name in names)
    fetch = Outbound(NetworkPolicy(allowed_servers=listed)).fetch
    local, other = (plain.url.replace("127.0.0.1", name) for name in names)
    assert "loopback" in failure(fetch, "GET", other, deadline=Deadline(30)).message
    assert plain.received == []
    assert fetch("GET", local, deadline=Deadline(30)).body == b"hello"


def test_a_name_is_looked_up_once_and_kept_for_tls(get, authority, monkeypatch):
    answers = [["127.0.0.1"]]
    resolve_to(monkeypatch, lambda host: answers.pop())
    with greeting(authority.server_context("tools.test")) as remote:
        assert get(remote.url.replace("127.0.0.1", "tools.test")).body == b"hello"
    assert remote.received[0].headers["Host"] == f"tools.test:{remote.server_port}"


def test_a_hung_lookup_ends_at_the_deadline_and_costs_one_thread(get, monkeypatch):
    released, asked = threading.Event(), []
    resolve_to(monkeypatch, lambda host: (asked.append(host), released.wait(30), [])[-1])
    codes = [failure(get, "https://slow.test/", seconds=0.2).code for _ in range(2)]
    released.set()
    assert (codes, asked) == (["timeout"] * 2, ["slow.test"])


def test_an_unknown_name_is_named(get, monkeypatch):
    def not_found(host):
        raise socket.gaierror

    resolve_to(monkeypatch, not_found)
    assert "missing.test was not found" in failure(get, "https://missing.test/").message


def test_the_hook_does_not_run_when_nothing_listens(outbound):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}/"
        transfer = Transfer(Deadline(30), ByteLimit(1), before_send=pytest.fail)
        assert failure(outbound.open, "POST", url, {}, b"", transfer).code == "unreachable"
    assert not transfer.sent


@pytest.mark.parametrize("fault", ["unknown authority", "other name", "expired"])
def test_a_bad_certificate_is_refused(get, authority, tmp_path, fault):
    context = {
        "unknown authority": lambda: Authority(tmp_path).server_context(),
        "other name": lambda: authority.server_context("other.test"),
        "expired": lambda: authority.server_context(not_after=datetime.datetime(2001, 1, 1)),
    }[fault]()
    with greeting(context) as remote:
        error = failure(get, remote.url)
    assert (error.code, remote.received) == ("tls_error", [])
    assert "MCP_PORTAL_CA_BUNDLE" in error.message


def test_a_slow_tls_handshake_ends_at_the_deadline(get, plain):
    def endless_record(connection, _):
        connection.sendall(b"\x16\x03\x03\x40\x00")
        while not plain.stopped.wait(0.02):
            connection.sendall(b"\x02")

    plain.finish_request, plain.handle_error = endless_record, lambda *_: None
    assert failure(get, plain.url.replace("http:", "https:"), seconds=0.3).code == "timeout"


@pytest.mark.parametrize(
    "start",
    [
        b"HTTP/1.1 200 ",
        b"HTTP/1.1 200 OK\r\nLong: ",
        b"HTTP/1.1 200 OK\r\nContent-Length: 99999\r\n\r\n",
        b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1;",
    ],
    ids=["status", "header", "body", "chunk size"],
)
def test_a_slow_response_ends_at_the_deadline(get, server, start):
    server.route = lambda request: (request.write(start), drip(request, b"a"))
    assert failure(get, server.url, seconds=0.3).code == "timeout"


def test_a_server_that_never_reads_cannot_hold_a_write(outbound):
    with socket.create_server(("127.0.0.1", 0)) as deaf:
        url = f"http://127.0.0.1:{deaf.getsockname()[1]}/"
        error = failure(outbound.fetch, "POST", url, body=bytes(2**24), deadline=Deadline(0.3))
    assert error.code == "timeout"


def test_a_compression_bomb_is_refused_in_little_memory(get, plain):
    bomb = gzip.compress(gzip.compress(bytes(2**24), 1) * 64)
    plain.route = lambda request: request.reply(200, bomb, {"Content-Encoding": "gzip, gzip"})
    tracemalloc.start()
    try:
        error = failure(get, plain.url, max_bytes=2**20)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert error.code == "too_large"
    assert peak < 2**23


def test_a_flood_of_interim_responses_is_refused(get, plain):
    def flood(request):
        for _ in range(1000):
            request.write(b"HTTP/1.1 100 Continue\r\nPadding: " + b"a" * 8000 + b"\r\n\r\n")

    plain.route = flood
    assert failure(get, plain.url, max_bytes=1000).code == "too_large"


def test_early_hints_are_not_taken_for_the_answer(get, plain):
    plain.route = lambda request: (request.write_head(103, {}), request.reply(200, b"real"))
    assert get(plain.url).body == b"real"


@pytest.mark.parametrize(
    "answer", [b"", b"not http\r\n", b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nshort"]
)
def test_a_broken_answer_is_lost_and_never_asked_for_again(get, server, answer):
    server.route = lambda request: (request.write(answer), request.hang_up())
    assert (failure(get, server.url).code, len(server.received)) == ("answer_lost", 1)


@pytest.mark.parametrize("value", ["hunter2\n", "hunter2\r\nX: y", "hunter2\u2026", SKIP_HEADER])
def test_a_bad_header_is_refused_without_quoting_it(get, plain, value):
    error = failure(get, plain.url, headers={"Authorization": value})
    assert (error.code, plain.received) == ("invalid_header", [])
    assert "hunter2" not in error.message


@pytest.mark.parametrize(
    "headers",
    [
        {"Content-Type": "text/plain; charset"},
        {"Set-Cookie": "a=b; Max-Age=x; Expires=never; Port=; Version=y"},
        {"Set-Cookie2": '="; ,'},
    ],
)
def test_a_malformed_response_header_does_not_lose_the_body(get, plain, headers):
    plain.route = lambda request: request.reply(200, b"hello", headers)
    assert get(plain.url).body == b"hello"


def test_headers_cannot_reroute_or_reframe_a_request(get, plain):
    get(plain.url, headers={"host": "other.test", "Transfer-Encoding": "chunked"})
    headers = plain.received[0].headers
    assert headers["Host"] == f"127.0.0.1:{plain.server_port}"
    assert headers["Transfer-Encoding"] is None


def test_cancelling_interrupts_a_blocked_read(outbound, server):
    cancellation = Cancellation()
    server.route = lambda request: (cancellation.cancel(), request.hold())
    transfer = Transfer(Deadline(600), ByteLimit(100), cancellation)
    assert failure(outbound.open, "GET", server.url, {}, None, transfer).code == "cancelled"


def test_a_late_cancellation_does_not_affect_the_next_request(outbound, get, server, patient):
    cancellation = Cancellation()
    transfer = Transfer(Deadline(30), ByteLimit(100), cancellation)
    with outbound.open("GET", server.url, {}, None, transfer) as stream:
        stream.read()
    server.route = lambda request: (cancellation.cancel(), request.reply(200, b"spared"))
    assert (get(server.url).body, connections_used(server)) == (b"spared", 1)
