import threading
from contextlib import ExitStack

import pytest

from tests.support.cluster import Cluster


@pytest.fixture
def new_cluster(tmp_path, new_database_url):
    """Makes a `Cluster` on the database under test, unless it is given another."""
    with ExitStack() as stack:

        def make(database_url=None, **settings):
            url = new_database_url() if database_url is None else database_url
            return stack.enter_context(Cluster(tmp_path / "cluster", url, **settings))

        yield make


@pytest.fixture
def gated(serve):
    """Starts a server that holds each call, once it has begun, until its `gate` is set."""
    gates = []

    def start(method="tools/call"):
        remote = serve()
        remote.gate = threading.Event()
        remote.on[method] = lambda request: (remote.gate.wait(), remote.answer(request))
        gates.append(remote.gate)
        return remote

    yield start
    for gate in gates:
        gate.set()


@pytest.fixture
def chat_on():
    """Starts a cluster, and gives a conversation in which `remote`'s tools need no approval."""

    def start(cluster, remote, webs=1, workers=1):
        [user] = cluster.add_users("acme/owner", tools=remote.url)
        cluster.run(webs, workers)
        chat = user.chat("mcp_tools")
        assert chat.tools()
        return chat

    return start
