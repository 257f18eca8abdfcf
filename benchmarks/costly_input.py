"""What costly input within the limits takes from the portal, and from another tenant's calls.

Run `python -m benchmarks.costly_input [NAME...]` on Linux. Each input gets a new portal on SQLite.
"""

import itertools
import json
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil

from portal.base.settings import MIB
from tests.support.cluster import Cluster
from tests.support.programs import eventually
from tests.support.remote import Remote, text_result, tool


def answer_with(remote, method, result):
    """Encoded once, to spare the machine. Each reply has another number in place of `@@@@`."""
    body, numbers = json.dumps(result, separators=(",", ":")).encode(), itertools.count(1000)
    varies = b"@@@@" in body

    def answer(request):
        head = b'{"jsonrpc":"2.0","id":%d,"result":' % request.message["id"]
        length = len(head) + len(body) + 1
        request.write_head(
            200, {"Content-Type": "application/json", "Content-Length": length}, head
        )
        request.write(body.replace(b"@@@@", b"%d" % next(numbers)) if varies else body)
        request.write(b"}")

    remote.on[method] = answer


def with_properties(count, describe):
    return {"type": "object", "properties": {f"p{k}": describe(k) for k in range(count)}}


def costly_schema(n):
    return with_properties(8, lambda k: {"type": "string", "pattern": rf"^\p{{L}}{{1,60}}{n}x{k}$"})


def discover(user, remote, tools, connections):
    def statuses():
        time.sleep(0.5)
        found = user.ok("GET", "/connections")["connections"]
        return Counter(each["status"] for each in found if each["id"].startswith("own"))

    answer_with(remote, "tools/list", {"tools": tools})
    for number in range(connections):
        user.ok("POST", "/connections", {"id": f"own{number}", "endpoint": remote.url})
    user.ok("POST", "/connections/connect-all")
    eventually(lambda: "connecting" not in statuses(), 600)
    return statuses()


def call(user, remote, result, count=1):
    def finished(submitted):
        while submitted["status"] in ("queued", "running"):
            submitted = user.settled(submitted)
        return submitted["status"]

    chat = user.chat(user.connect(remote.url))
    chat.run(always=True)
    answer_with(remote, "tools/call", result)
    answer, all_sent = remote.on["tools/call"], threading.Barrier(count)
    remote.on["tools/call"] = lambda request: (all_sent.wait(), answer(request))
    return Counter(map(finished, [chat.submit(wait=0) for _ in range(count)]))


def pattern_catalogs(user, remote):
    return discover(user, remote, [tool(f"t{n}", costly_schema(n)) for n in range(2000)], 10)


def large_catalogs(user, remote):
    schema = with_properties(64, lambda _: {"type": "string", "description": "x" * 20})
    tools = [tool(f"t{n}", schema, description="@@@@") for n in range(2000)]
    return discover(user, remote, tools, 40)


def local_tools(user, _):
    tools = [{"name": f"t{n}", "inputSchema": costly_schema(n)} for n in range(32)]
    return Counter([user.send("POST", "/conversations", {"localTools": tools}).status])


def tiny_blocks(user, remote):
    return call(user, remote, {"content": text_result("")["content"] * 322_000})


def tiny_images(user, remote):
    return call(user, remote, {"content": [{"type": "image", "data": "AA"}] * 289_000})


def most_objects(user, remote):
    rows = [{f"{n:x}": {"": 0}} for n in range(333_000)]
    return call(user, remote, {"structuredContent": {"rows": rows}})


def too_many_values(user, remote):
    return call(user, remote, {"content": [0] * 4_000_000})


def large_results(user, remote):
    return call(user, remote, text_result("x" * 8_000_000), 200)


INPUTS = (pattern_catalogs, large_catalogs, local_tools, tiny_blocks, tiny_images)
INPUTS += (most_objects, too_many_values, large_results)


def cpu_seconds(process):
    return sum(process.cpu_times()[:2])


def peak_mib(process):
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) // 1024


def measure(send_input):
    quotas = dict.fromkeys(("calls_per_minute", "user_concurrency", "server_concurrency"), 10**6)
    with (
        tempfile.TemporaryDirectory() as folder,
        Remote() as remote,
        Remote() as ordinary,
        Cluster(Path(folder, "portal"), **quotas) as cluster,
        ThreadPoolExecutor(1) as pool,
    ):
        user, other = cluster.add_users("acme/user", "rival/other", tools=ordinary.url)
        cluster.run()
        chat = other.chat("mcp_tools")
        chat.submit()
        [web] = psutil.Process(cluster.webs[0].pid).children()
        processes = {"web": web, "worker": psutil.Process(cluster.workers[0].pid)}
        before = {name: cpu_seconds(each) for name, each in processes.items()}
        sending, waits = pool.submit(send_input, user, remote), []
        while not (waits and sending.done()):
            began = time.monotonic()
            assert chat.submit()["status"] == "completed"
            waits.append(time.monotonic() - began)
            time.sleep(0.2)
        stored = sum(path.stat().st_size for path in Path(folder).rglob("portal.db*"))
        print(f"{send_input.__name__}: {dict(sending.result())}, {stored // MIB} MiB on disk")
        for name, each in processes.items():
            print(f"  {name}: {cpu_seconds(each) - before[name]:.1f} s CPU, {peak_mib(each)} MiB")
        median = sorted(waits)[len(waits) // 2]
        print(f"  other tenant: {len(waits)} calls, median {median:.2f} s, max {max(waits):.2f} s")


if __name__ == "__main__":
    for each in INPUTS:
        if each.__name__ in sys.argv[1:] or not sys.argv[1:]:
            measure(each)
