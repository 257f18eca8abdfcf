"""Logs and metrics of real processes that share only the database and Redis."""

import json
import socket

import pytest
import requests

from tests.support.api import Api, over_http
from tests.support.observing import log_lines, samples
from tests.support.programs import eventually, free_port

PASSWORD = "the-metrics-token"
CALLS = "/api/v1/conversations/<conversation_id>/calls"


@pytest.fixture
def portal(installation, redis_server):
    redis_server.client.flushall()
    installation.env |= {"REDIS_URL": redis_server.url, "MCP_PORTAL_METRICS_TOKEN": PASSWORD}
    return installation


def scrape(url):
    bearer = {"Authorization": f"Bearer {PASSWORD}"}
    return samples(requests.get(f"{url}/metrics", headers=bearer, timeout=10).text)


def test_any_web_process_reports_for_all_also_those_that_ended(portal, serve):
    owner, port = portal.user(), free_port()
    other_url = f"http://127.0.0.1:{port}"
    portal.start("web", MCP_PORTAL_WEB_PROCESSES="2")
    leaving = [portal.start("web", PORT=str(port)), portal.start("worker"), portal.start("worker")]
    for url in (portal.url, other_url):
        eventually(lambda url=url: scrape(url)["workers",] == 2, 90, [requests.RequestException])
    connection = owner.connect(serve().url)
    for api in (owner, Api(over_http(other_url), owner.token)):
        chat = api.chat(connection)
        assert [chat.run(always=True)["status"] for _ in range(5)] == ["completed"] * 5
    assert [process.stop() for process in leaving] == [0, 0, 0]

    eventually(lambda: scrape(portal.url).get(("http_requests_total", "POST", CALLS, "201")) == 10)
    found = scrape(portal.url)
    assert found["call_changes_total", "completed"] == found["call_running_seconds_count",] == 10
    assert found["workers",] == 0


def test_logs_are_json_with_ids_and_nothing_private(portal, serve):
    owner, remote = portal.user(), serve(token="private-token")
    web, worker = (portal.start(name, MCP_PORTAL_LOG_LEVEL="debug") for name in ("web", "worker"))
    portal.wait_until_ready()
    connection = owner.connect(remote.url, auth={"mode": "bearer"}, bearerToken=remote.token)
    chat = owner.chat(connection)
    submitted = chat.post("echo", {"text": "private-argument"})
    call = submitted.json
    owner.decide(call, "approve")
    assert "private-argument" in str(owner.settled(call)["result"])
    for path in ("/oauth/callback?code=private-code", "/private-path", "/media/private-id"):
        requests.get(portal.url + path, timeout=10)
    with socket.create_connection(("127.0.0.1", portal.port), timeout=10) as client:
        client.sendall(b"GET /?private-query HTTP/1.1\r\nprivate header\r\n\r\n")
        assert client.recv(100).startswith(b"HTTP/1.1 400")
    assert (web.stop(), worker.stop()) == (0, 0)

    output = web.output + worker.output
    assert all(json.loads(line)["time"].endswith("Z") for line in output.splitlines())
    assert "private" not in output.replace(str(portal.folder), "")
    assert owner.token not in output
    assert log_lines(web.output, "Invalid request.")[0]["logger"] == "gunicorn.error"
    about_call = [line for line in log_lines(web.output) if line.get("callId") == call["id"]]
    assert [(line["method"], line["route"], line["status"]) for line in about_call] == [
        ("POST", CALLS, 201),
        ("POST", "/api/v1/calls/<call_id>/approve", 200),
        ("GET", "/api/v1/calls/<call_id>", 200),
    ]
    assert about_call[0]["requestId"] == submitted.headers["X-Request-Id"]
    (settled,) = log_lines(worker.output, "call")
    assert (settled["callId"], settled["status"], settled["level"]) == (
        call["id"],
        "completed",
        "info",
    )
