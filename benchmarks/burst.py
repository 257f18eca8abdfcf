"""What one user's burst of calls to `/mcp` does to another tenant's calls and pages."""

import json
import re
import socket
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from http.client import HTTPResponse

import requests

from benchmarks.harness import DEFAULT_QUOTAS, PASSWORD, Caller, benchmark_portal, timed
from tests.support.assistant import Assistant
from tests.support.programs import Postgres

CALLS, USUAL_ROUNDS = 500, 50


def burst():
    yield from _measure("SQLite")


def burst_on_postgres():
    with closing(Postgres(durable=True)) as server:
        yield from _measure("PostgreSQL", DATABASE_URL=server.url(server.new_database()))


def _measure(database, **variables):
    """With the default settings. The other tenant's connections are open before the burst."""
    with benchmark_portal(**DEFAULT_QUOTAS, **variables) as portal, ThreadPoolExecutor(1) as pool:
        installation = portal.installation
        installation.cli("tenant", "set", "acme", "--assistants")
        installation.up()
        requests_at_once = _tool_calls(Assistant(portal.api), portal.chat().alias("tool0"))
        other = installation.user("other@example.com", "rival", password=PASSWORD)
        chat = other.chat(other.connect(portal.server_url))
        chat.run("tool0", {"text": "first"}, always=True)
        caller, open_page = Caller(installation.port, other.token, chat), _page(installation.url)

        def one_round():
            time.sleep(0.02)
            return caller.call(), timed(open_page)

        usual = [one_round() for _ in range(USUAL_ROUNDS)]
        began, during = time.perf_counter(), []
        sending = pool.submit(_send, installation.port, requests_at_once)
        while not sending.done():
            during.append(one_round())
        outcome = f"{sending.result()} gave their result, in {time.perf_counter() - began:.1f} s"
        yield f"{database}: {CALLS} calls to /mcp at once", outcome
        for column, name in enumerate(("calls", "Tools page")):
            before = statistics.median(each[column] for each in usual)
            times = [each[column] / before for each in during]
            ratios = f"median {statistics.median(times):.1f}x, slowest {max(times):.1f}x"
            figures = f"usually {before * 1000:.1f} ms; {ratios} of {len(times)}"
            yield f"{database}: another tenant's {name} meanwhile", figures


def _page(url):
    browser = requests.Session()
    token = re.search(r'name="csrf_token" value="([^"]+)"', browser.get(f"{url}/sign-in").text)[1]
    form = {"email": "other@example.com", "password": PASSWORD, "csrf_token": token}
    browser.post(f"{url}/sign-in", form).raise_for_status()

    def open_page():
        assert browser.get(f"{url}/tools", allow_redirects=False).status_code == 200

    return open_page


def _tool_calls(assistant, alias):
    """Whole HTTP requests, by the text that each must give back."""
    encoded = {}
    for text in (f"call number {number}." for number in range(CALLS)):
        params = {"name": alias, "arguments": {"text": text}}
        message, headers = assistant.message("tools/call", params)
        body = json.dumps(message)
        headers |= {"Host": "portal", "Content-Length": len(body)}
        lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
        encoded[text] = f"POST /mcp HTTP/1.1\r\n{lines}\r\n{body}".encode()
    return encoded


def _send(port, encoded):
    """Gives how many came back. From one thread, so that it takes little from the timings."""
    with ExitStack() as stack:
        sockets, answered = {}, 0
        for text, request in encoded.items():
            sockets[text] = stack.enter_context(socket.create_connection(("127.0.0.1", port), 60))
            sockets[text].sendall(request)
        for text, connection in sockets.items():
            reply = HTTPResponse(connection)
            reply.begin()
            answered += text in reply.read().decode()
    return answered
