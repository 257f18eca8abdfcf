"""Pure rules: nothing here opens a socket."""

from ipaddress import IPv4Address, IPv6Address, ip_network

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from portal.base.errors import Misconfigured
from portal.base.settings import load
from portal.logic.network import NetworkPolicy

DEFAULT = NetworkPolicy()
seeded = settings(derandomize=True, max_examples=200, deadline=None)
SPECIAL_V4 = ["0.0.0.0/8", "10.0.0.0/8", "100.64.0.0/10", "127.0.0.0/8", "169.254.0.0/16"]
SPECIAL_V4 += ["172.16.0.0/12", "192.168.0.0/16", "198.18.0.0/15", "224.0.0.0/3"]
special_v4 = st.one_of(st.ip_addresses(network=network) for network in SPECIAL_V4)


def wrapped_forms(address):
    high, low = address.packed[:2].hex(), address.packed[2:].hex()
    return [f"::ffff:{address}", f"64:ff9b::{address}", f"2002:{high}:{low}::1"]


@pytest.mark.parametrize(
    "url",
    [
        "https://example.com/mcp",
        "HTTPS://Example.COM.:443/mcp?key=a@b",
        "https://bücher.example/",
        "https://under_score.example/",
        "https://1password.example/",
        "https://8.8.8.8/",
        "https://[2606:4700::1111]/",
    ],
)
def test_public_https_is_allowed(url):
    assert DEFAULT.url_refusal(url) is None


@pytest.mark.parametrize(
    ("url", "named"),
    [
        ("http://example.com/", "MCP_PORTAL_ALLOW_HTTP"),
        ("https://example.com:8443/", "MCP_PORTAL_ALLOWED_PORTS"),
        ("https://127.0.0.1/", "MCP_PORTAL_ALLOWED_NETWORKS"),
        ("https://[::1]/", "loopback"),
        ("https://[::ffff:7f00:1]/", "loopback"),
        ("https://[fe80::1%25eth0]/", "link-local"),
        ("https://LocalHost./", "loopback"),
        ("https://app.localhost/", "loopback"),
        ("https://\uff11\uff12\uff17\u30020\u30020\u30021/", "loopback"),
        ("https://2130706433/", "four decimal numbers"),
        ("https://0x7f.1/", "four decimal numbers"),
        ("https://0177.0.0.1/", "four decimal numbers"),
        ("https://127.0.0.1./", "four decimal numbers"),
        ("https://user:hunter2@example.com/", "user name or password"),
        ("ftp://example.com/", "https://"),
        ("file:///etc/hosts", "not a valid URL"),
        ("example.com/mcp", "not a valid URL"),
        ("https://example.com\\@other.example/", "not a valid URL"),
        ("https://example.com/a\r\nb", "not a valid URL"),
        ("https://%31%32%37.0.0.1/", "not a valid URL"),
        ("https://example.com:99999/", "not a valid URL"),
        ("https://example.com:0/", "not a valid URL"),
        ("https://[::1/", "not a valid URL"),
        ("https://a..example/", "not a valid URL"),
        ("https://" + "é" * 60 + "!/", "not a valid URL"),
    ],
)
def test_a_refusal_names_its_cause(url, named):
    refusal = DEFAULT.url_refusal(url)
    assert named in refusal
    assert "hunter2" not in refusal


def test_the_host_allows_exactly_what_it_lists():
    policy = NetworkPolicy(True, frozenset({8080}), (ip_network("10.1.0.0/16"),))
    assert policy.url_refusal("http://10.1.2.3:8080/") is None
    assert policy.address_refusal("::ffff:10.1.2.3") is None
    assert "private" in policy.url_refusal("http://10.2.0.1:8080/")
    assert "Port 80 " in policy.url_refusal("http://10.1.2.3/")
    assert "loopback" in policy.url_refusal("http://localhost:8080/")


def test_an_allowed_server_opens_nothing_else():
    policy = NetworkPolicy(allowed_servers=frozenset({("127.0.0.1", 9000)}))
    assert policy.url_refusal("http://127.0.0.1:9000/mcp") is None
    assert policy.address_refusal("127.0.0.1", 9000) is None
    assert policy.address_refusal("127.0.0.1", 443)
    for url in "https://127.0.0.1/", "http://127.0.0.2:9000/", "http://example.com:9000/":
        assert policy.url_refusal(url)


@seeded
@given(special_v4)
def test_special_addresses_are_refused_when_embedded_in_ipv6(address):
    teredo = IPv6Address((0x2001_0000 << 96) | (int(address) ^ 0xFFFF_FFFF))
    others = [f"::{address}", f"64:ff9b:1::{address}", f"2606:4700::5efe:{address}", teredo]
    for form in [address, *wrapped_forms(address), *others]:
        assert DEFAULT.address_refusal(form)


@seeded
@given(st.ip_addresses(v=4))
def test_an_embedded_ipv4_address_is_checked_as_ipv4(address):
    all_of_ipv6 = NetworkPolicy(allowed_networks=(ip_network("::/0"),))
    for form in wrapped_forms(address):
        assert all_of_ipv6.address_refusal(form) == DEFAULT.address_refusal(address)


@seeded
@given(st.ip_addresses())
def test_whatever_is_allowed_is_global_to_python_too(address):
    if DEFAULT.address_refusal(address) is None:
        if isinstance(address, IPv6Address) and str(address).startswith(("::", "64:", "2002:")):
            address = address.sixtofour or IPv4Address(address.packed[12:])
        assert address.is_global
        assert not address.is_multicast


@seeded
@given(special_v4)
def test_no_other_spelling_of_a_special_address_passes(address):
    a, b, c, d = address.packed
    spellings = [int(address), hex(int(address)), f"0{a:o}.{b}.{c}.{d}", f"{a}.{b}.{c * 256 + d}"]
    assert all(DEFAULT.url_refusal(f"https://{each}/") for each in spellings)


@seeded
@given(st.text())
def test_no_input_raises(text):
    assert DEFAULT.url_refusal(f"http://{text}")


NAMES = frozenset({("wiki.corp", 8080), ("localhost", 8080)})
BY_NAME = NetworkPolicy(allowed_servers=NAMES)
METADATA = ["169.254.169.254", "169.254.170.2", "100.100.100.200", "168.63.129.16", "192.0.0.192"]


@pytest.mark.parametrize("address", ["10.1.2.3", "100.64.0.1", "fd12::1", "93.184.215.14"])
def test_a_listed_name_may_be_private_or_public(address):
    assert BY_NAME.url_refusal("http://Wiki.Corp:8080/mcp") is None
    assert BY_NAME.address_refusal(address, 8080, "wiki.corp") is None


@pytest.mark.parametrize(
    ("name", "port"),
    [("wiki.corp", 443), ("a.wiki.corp", 8080), ("wiki.corp.", 8080), ("10.1.2.3", 8080)],
)
def test_a_listed_name_opens_no_other_name_or_port(name, port):
    assert BY_NAME.url_refusal(f"http://{name}:{port}/")
    assert "private" in BY_NAME.address_refusal("10.1.2.3", port, name)


def test_only_localhost_may_lead_to_this_machine():
    for address in ("127.0.0.1", "::1", "::ffff:127.0.0.1"):
        assert BY_NAME.address_refusal(address, 8080, "localhost") is None
        assert "loopback" in BY_NAME.address_refusal(address, 8080, "wiki.corp")
    for address in ("0.0.0.0", "::", "224.0.0.1"):
        assert all(BY_NAME.address_refusal(address, port, name) for name, port in NAMES)


@pytest.mark.parametrize(
    "address",
    [
        *METADATA,
        *(form for each in METADATA for form in wrapped_forms(IPv4Address(each))),
        *("fd12::5efe:169.254.169.254", "fe80::1%eth0", "fd00:ec2::254", "fd20:ce::254%1"),
    ],
)
def test_a_listed_name_never_leads_to_metadata_whatever_networks_are_open(address):
    everything = (ip_network("0.0.0.0/0"), ip_network("::/0"))
    for policy in (BY_NAME, NetworkPolicy(allowed_networks=everything, allowed_servers=NAMES)):
        for name, port in NAMES:
            assert "metadata" in policy.address_refusal(address, port, name)


def test_the_setting_takes_names_and_addresses():
    listed = load({"MCP_PORTAL_ALLOWED_SERVERS": "Wiki.Corp:80, mcp_1:8080,[::0:1]:1,10.0.0.1:2"})
    assert listed.servers == {("wiki.corp", 80), ("mcp_1", 8080), ("::1", 1), ("10.0.0.1", 2)}


@pytest.mark.parametrize(
    "entry",
    [
        "wiki",
        ":80",
        "*.corp:80",
        "http://wiki:80",
        "wiki:80/mcp",
        "10.1:80",
        "0x7f:80",
        "é.corp:80",
    ],
)
def test_the_setting_refuses_what_is_no_host_and_port(entry):
    with pytest.raises(Misconfigured, match=r"ALLOWED_SERVERS.*wiki\.example\.com:8080"):
        load({"MCP_PORTAL_ALLOWED_SERVERS": entry})
