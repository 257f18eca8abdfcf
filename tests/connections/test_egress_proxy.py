"""The egress proxy, against a real tinyproxy on loopback."""

import shutil
import socket
from ipaddress import ip_network

import pytest

from portal.base import settings
from portal.base.errors import Misconfigured
from portal.base.settings.proxy import parse_proxy
from portal.cli.commands.check import InstallationCheck
from portal.logic.network import NetworkPolicy
from tests.support.programs import Process, eventually, free_port
from tests.support.protocol import LOOPBACK, failure
from tests.support.remote import LEGACY
from tests.support.tls import Authority
from worker.net import Deadline, Outbound, RemoteError
from worker.net.sockets import Resolver


@pytest.fixture
def proxy(tmp_path):
    if not (program := shutil.which("tinyproxy")):
        pytest.skip("needs tinyproxy")
    port, config = free_port(), tmp_path / "tinyproxy.conf"
    config.write_text(f"Port {port}\nListen 127.0.0.1\nBasicAuth portal s3cret\nLogLevel Connect\n")
    process = Process([program, "-d", "-c", config], tmp_path / "tinyproxy.log")
    process.url = f"http://portal:s3cr%65t@127.0.0.1:{port}"
    try:
        eventually(lambda: not socket.create_connection(("127.0.0.1", port)).close(), 30, [OSError])
        yield process
    finally:
        process.kill()


@pytest.fixture
def authority(tmp_path):
    return Authority(tmp_path)


def fetch(url, proxy_url, authority, policy=LOOPBACK, no_proxy=""):
    outbound = Outbound(policy, authority.bundle, parse_proxy(proxy_url, no_proxy))
    return outbound.fetch("GET", url, deadline=Deadline(30))


@pytest.mark.interop
@pytest.mark.parametrize("tls", [True, False])
def test_calls_go_through_it(site, owner, serve, worker, proxy, authority, tls):
    site.configure(proxy=proxy.url, ca_bundle=str(authority.bundle))
    remote = serve(version=LEGACY, tls=authority.server_context() if tls else None)
    assert owner.chat(owner.connect(remote.url)).run()["status"] == "completed"
    line = f"CONNECT 127.0.0.1:{remote.server_port}" if tls else f"POST {remote.url}"
    eventually(lambda: line in proxy.output)
    assert not any(each.headers["Proxy-Authorization"] for each in remote.received)


@pytest.mark.interop
@pytest.mark.parametrize("tls", [True, False])
def test_missing_credentials_are_named(serve, proxy, authority, tls):
    remote = serve(tls=authority.server_context() if tls else None)
    error = failure(fetch, remote.url, proxy.url.replace("portal:s3cr%65t@", ""), authority)
    assert "user name and password" in error.message and remote.received == []


@pytest.mark.interop
def test_the_certificate_is_still_checked(serve, proxy, authority):
    remote = serve(tls=authority.server_context("other.example"))
    assert failure(fetch, remote.url, proxy.url, authority).code == "tls_error"


@pytest.mark.interop
def test_the_policy_judges_what_the_portal_can_resolve(serve, proxy, authority, monkeypatch):
    remote = serve(tls=authority.server_context())
    url = remote.url.replace("127.0.0.1", "localhost")
    policy = NetworkPolicy(True, None, (ip_network("127.0.0.1/32"),))
    resolved = {"127.0.0.1": ["127.0.0.1"]}

    def addresses(_, host, deadline):
        if host not in resolved:
            raise RemoteError("unreachable", "Not found.")
        return resolved[host]

    monkeypatch.setattr(Resolver, "addresses", addresses)
    resolved["localhost"] = ["127.0.0.2"]
    assert failure(fetch, url, proxy.url, authority, policy).code == "network_policy"
    resolved["localhost"] = ["127.0.0.2", "127.0.0.1"]
    assert fetch(url, proxy.url, authority, policy).status == 405
    eventually(lambda: "CONNECT 127.0.0.1:" in proxy.output)
    assert "CONNECT localhost:" not in proxy.output
    del resolved["localhost"]
    assert fetch(url, proxy.url, authority, policy).status == 405
    eventually(lambda: "CONNECT localhost:" in proxy.output)


def test_a_listed_name_reaches_the_proxy_only_once_it_is_checked(serve, authority, monkeypatch):
    recorder, found = serve(), {"127.0.0.1": ["127.0.0.1"]}
    proxy_url = recorder.url.removesuffix("/mcp")

    def addresses(_, host, deadline):
        if host not in found:
            raise RemoteError("unreachable", "Not found.")
        return found[host]

    monkeypatch.setattr(Resolver, "addresses", addresses)
    policy = NetworkPolicy(allowed_servers=frozenset({("tools.test", 80)}))
    request = ("http://tools.test/mcp", proxy_url, authority, policy)
    assert failure(fetch, *request).code == "unreachable"
    found["tools.test"] = ["127.0.0.1"]
    assert failure(fetch, *request).code == "network_policy"
    assert recorder.received == []


def test_a_dead_proxy_is_not_bypassed_unless_the_host_is_listed(serve, authority):
    remote, stopped = serve(), serve()
    stopped.stop()
    dead = stopped.url.removesuffix("/mcp")
    assert "MCP_PORTAL_PROXY" in failure(fetch, remote.url, dead, authority).message
    assert remote.received == []
    assert fetch(remote.url, dead, authority, no_proxy="127.0.0.0/8").status == 405


@pytest.mark.parametrize(
    ("no_proxy", "host", "bypassed"),
    [
        ("*", "a.example", True),
        ("x.test, Corp.Example", "wiki.corp.example.", True),
        (".corp.example", "corp.example", True),
        ("*.corp.example", "a.corp.example", True),
        ("corp.example", "evilcorp.example", False),
        ("corp.example:443", "corp.example", True),
        ("corp.example:8443", "corp.example", False),
        ("10.0.0.0/8", "10.1.2.3", True),
        ("2.3", "10.1.2.3", False),
        ("[::1]:443", "::1", True),
        ("fd00::/8", "fd00::1", True),
    ],
)
def test_which_hosts_bypass_it(no_proxy, host, bypassed):
    assert parse_proxy("proxy:3128", no_proxy).is_used_for(host, 443) is not bypassed


@pytest.mark.parametrize(
    "url", ["socks5://u:s3cret@p:1", "http://u:s3cret/x@p", "http://u:s3cret@"]
)
def test_a_bad_url_is_refused_without_its_password(url):
    with pytest.raises(Misconfigured, match="MCP_PORTAL_PROXY") as caught:
        settings.load({"MCP_PORTAL_PROXY": url})
    assert "s3cret" not in str(caught.value)


def test_check_warns_of_an_ignored_https_proxy(site, monkeypatch):
    def warns():
        return any("HTTPS_PROXY" in each.message for each in InstallationCheck().run())

    monkeypatch.setenv("HTTPS_PROXY", "http://proxy.example:3128")
    assert warns()
    site.configure(proxy="http://proxy.example:3128")
    assert not warns()
