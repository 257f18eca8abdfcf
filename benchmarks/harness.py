"""A running portal in front of the fast server, and ways to time it."""

import json
import secrets
import socket
import statistics
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection
from pathlib import Path

import psutil

from tests.support.installation import Installation
from tests.support.programs import eventually, free_port

PASSWORD = "benchmark password"
CONCURRENCY = ("MCP_PORTAL_USER_CONCURRENCY", "MCP_PORTAL_SERVER_CONCURRENCY")
# Out of reach, but not off: each call pays for their checks, as it does for users.
HIGH_QUOTAS = dict.fromkeys(("MCP_PORTAL_CALLS_PER_MINUTE", *CONCURRENCY), "1000000")
# The portal ignores a blank variable.
DEFAULT_QUOTAS = dict.fromkeys(HIGH_QUOTAS, "")
DEFAULT_CONCURRENCY = dict.fromkeys(CONCURRENCY, "")


class BenchmarkPortal:
    def __init__(self, installation):
        self.installation, port = installation, free_port()
        self.server_url = f"http://127.0.0.1:{port}/mcp"
        installation.start(command=[sys.executable, "-m", "benchmarks.fast_server", port])
        eventually(
            lambda: socket.create_connection(("127.0.0.1", port)), ignoring=[OSError]
        ).close()
        self.api = installation.user(password=PASSWORD)

    def chat(self, query="", api=None):
        """A conversation whose first tool is always approved."""
        api = api or self.api
        chat = api.chat(api.connect(self.server_url + query))
        assert chat.run("tool0", {"text": "first"}, always=True)["status"] == "completed"
        return chat

    def caller(self, chat):
        return Caller(self.installation.port, chat.api.token, chat)


@contextmanager
def benchmark_portal(**variables):
    with (
        tempfile.TemporaryDirectory() as folder,
        Installation(Path(folder), **HIGH_QUOTAS | variables) as installation,
    ):
        yield BenchmarkPortal(installation)


class Caller:
    """One chat client on one kept-alive connection."""

    def __init__(self, port, token, chat):
        self._http, self._chat = HTTPConnection("127.0.0.1", port, timeout=60), chat
        self._headers = {"Authorization": f"Bearer {token}"}
        self.close = self._http.close

    def request(self, method, path, body=None):
        self._http.request(
            method, f"/api/v1{path}", body and json.dumps(body).encode(), self._headers
        )
        return json.loads(self._http.getresponse().read())

    def call(self, poll=False, **more):
        """Seconds until the result is back. Only a call that returns its own random text counts."""
        text, path = secrets.token_hex(8), f"{self._chat.path}/calls"
        body = {"tool": self._chat.alias("tool0"), "arguments": {"text": text, **more}}
        began = time.perf_counter()
        call = self.request("POST", path if poll else f"{path}?wait=30", body)
        if poll:
            call = self.request("GET", f"/calls/{call['id']}?wait=30")
        seconds = time.perf_counter() - began
        assert call["result"]["content"][0]["text"] == text * more.get("repeat", 1), call["status"]
        return seconds


def call_concurrently(portal, chats, duration, **arguments):
    """Each chat calls for `duration` s, at least once. Gives the latencies and the elapsed time."""

    def keep_calling(chat):
        with closing(portal.caller(chat)) as caller:
            times = [caller.call(**arguments)]
            while time.perf_counter() < began + duration:
                times.append(caller.call(**arguments))
        return times

    began = time.perf_counter()
    with ThreadPoolExecutor(len(chats)) as pool:
        times = [each for batch in pool.map(keep_calling, chats) for each in batch]
    return times, time.perf_counter() - began


def interleaved_medians(first, second, rounds):
    """The median milliseconds of two timings, measured alternately so that noise falls on both."""
    pairs = [(first(), second()) for _ in range(rounds + 1)][1:]
    return [statistics.median(times) * 1000 for times in zip(*pairs, strict=True)]


def timed(action):
    began = time.perf_counter()
    action()
    return time.perf_counter() - began


def process_tree(process):
    return [psutil.Process(process.pid), *psutil.Process(process.pid).children(recursive=True)]


def _read_each(process, read):
    """Skips a child that ends meanwhile, as PostgreSQL's autovacuum workers do."""
    readings = []
    for each in process_tree(process):
        with suppress(psutil.NoSuchProcess):
            readings.append(read(each))
    return readings


def memory_megabytes(process):
    """Proportional set size where the system has it, of a process and its children."""
    sizes = _read_each(process, psutil.Process.memory_full_info)
    return sum(getattr(size, "pss", size.uss) for size in sizes) / 2**20


def cpu_seconds(process):
    """By the last word of each command line: up, web, worker; or redis."""
    spent = {}
    for each in process_tree(process):
        name = "redis" if "-server" in each.name() else each.cmdline()[-1]
        spent[name] = spent.get(name, 0) + sum(each.cpu_times()[:2])
    return spent


def total_cpu_seconds(process):
    """Of a process and its children, including those that have ended."""
    return sum(sum(times[:4]) for times in _read_each(process, psutil.Process.cpu_times))
