from ipaddress import ip_network

import pytest

from portal.rules.network import NetworkPolicy
from tests.support.oauth_provider import ProtectedServer, Provider
from worker.net import Deadline, Outbound
from worker.oauth.http import Http


@pytest.fixture
def provider():
    with Provider() as provider:
        yield provider


@pytest.fixture
def server(provider):
    with ProtectedServer(provider) as server:
        yield server


@pytest.fixture
def http():
    outbound = Outbound(NetworkPolicy(True, None, (ip_network("127.0.0.1/32"),)))
    yield Http(outbound, Deadline(60))
    outbound.close()
