"""Where the portal may connect: public HTTPS on port 443, unless the host allows more."""

import re
import unicodedata
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network
from urllib.parse import urlsplit

Address = IPv4Address | IPv6Address

DEFAULT_PORTS = {"http": 80, "https": 443}

# Spelled out because `is_global` answers differently from one Python release to the next.
_SPECIAL_RANGES = {
    "a loopback": "127.0.0.0/8 ::1/128",
    "a private": "10.0.0.0/8 172.16.0.0/12 192.168.0.0/16 100.64.0.0/10 fc00::/7 fec0::/10",
    "a link-local": "169.254.0.0/16 fe80::/10",
    "a multicast": "224.0.0.0/4 ff00::/8",
    # 168.63.129.16 looks public, but is Azure's channel to the machine's own host.
    "a reserved": """0.0.0.0/8 168.63.129.16/32 192.0.0.0/24 192.0.2.0/24 192.88.99.0/24
        198.18.0.0/15 198.51.100.0/24 203.0.113.0/24 240.0.0.0/4
        ::/3 4000::/2 8000::/1 2001::/23 2001:db8::/32 3fff::/20""",
}
_SPECIAL = [
    (ip_network(network), kind)
    for kind, networks in _SPECIAL_RANGES.items()
    for network in networks.split()
]
# Link-local addresses, and the metadata services outside them, which give out a machine's
# credentials: those of Alibaba, Azure, Oracle, AWS, Google, Linode and Scaleway.
_METADATA_RANGES = """169.254.0.0/16 fe80::/10 100.100.100.200 168.63.129.16 192.0.0.192
    fd00:c1::/32 fd00:ec2::/32 fd20:ce::254 fd00:a9fe:a9fe::1 fd00:42::42"""
_METADATA = [ip_network(network) for network in _METADATA_RANGES.split()]
_NAT64 = IPv6Network("64:ff9b::/96")
_ISATAP_MARKS = (0x0000_5EFE, 0x0200_5EFE)
_LOOPBACK = (IPv4Address("127.0.0.1"), IPv6Address("::1"))

_NEVER_IN_A_URL = re.compile(r"[\s\x00-\x1f\x7f\\\ud800-\udfff]")
_LABEL = re.compile(r"[a-z0-9_\x80-\U0010ffff-]{1,63}")
# Resolvers read 2130706433, 0x7f.1 and 0177.0.0.1 as addresses, and not all alike.
_ENDS_IN_A_NUMBER = re.compile(r"(?:^|\.)(?:\d+|0x[0-9a-f]*)$")
_MALFORMED = "This is not a valid URL. It should look like https://example.com/mcp."


@dataclass(frozen=True)
class NetworkPolicy:
    allow_http: bool = False
    allowed_ports: frozenset[int] | None = frozenset({443})  # None allows any
    allowed_networks: tuple[IPv4Network | IPv6Network, ...] = ()
    # An IP address or a name, and a port, that may be reached even by plain HTTP.
    allowed_servers: frozenset[tuple[str, int]] = frozenset()

    def url_refusal(self, url: str) -> str | None:
        """What the URL alone shows. A name is judged again by its addresses, on connecting."""
        try:
            parts = urlsplit(url)
            host, port = parts.hostname, parts.port
        except ValueError:
            return _MALFORMED
        if not host or port == 0 or _NEVER_IN_A_URL.search(url):
            return _MALFORMED
        if parts.scheme not in DEFAULT_PORTS:
            return "The URL must begin with https://."
        if "@" in parts.netloc:
            return "The URL holds a user name or password. Remove it, and use Authentication."
        port = port or DEFAULT_PORTS[parts.scheme]
        if self.lists(host, port):
            return None
        if parts.scheme == "http" and not self.allow_http:
            return "Use an https:// URL. The host can allow plain HTTP with MCP_PORTAL_ALLOW_HTTP."
        if self.allowed_ports is not None and port not in self.allowed_ports:
            return f"Port {port} is not allowed. The host can add it to MCP_PORTAL_ALLOWED_PORTS."
        return self._host_refusal(host)

    def lists(self, host: str, port: int | None) -> bool:
        """A name must match exactly: with a final dot, it may resolve to another machine."""
        return (str(literal_address(host) or host), port) in self.allowed_servers

    def address_refusal(
        self, ip: Address | str, port: int | None = None, name: str = ""
    ) -> str | None:
        """`name` is what resolved to the address. If it is listed, the address may be private.

        Whoever controls its DNS record must gain neither a metadata service nor this machine.
        """
        if self.lists(str(ip), port):
            return None
        is_listed = self.lists(name, port)
        opened = ("a private", "a loopback") if _is_localhost(name) else ("a private",)
        for address in _destinations(ip_address(ip)):
            if is_listed and any(address in network for network in _METADATA):
                return "The name leads to a link-local or cloud metadata address, which is refused."
            if any(address in network for network in self.allowed_networks):
                continue
            kind = next((kind for network, kind in _SPECIAL if address in network), None)
            if kind and not (is_listed and kind in opened):
                # The address is left out: it would tell any user what internal names resolve to.
                return (
                    f"The server is at {kind} address, and only public ones are allowed. "
                    "The host can add its network to MCP_PORTAL_ALLOWED_NETWORKS."
                )
        return None

    def _host_refusal(self, host: str) -> str | None:
        host = unicodedata.normalize("NFKC", host).lower().replace("\u3002", ".")
        if (address := literal_address(host)) is not None:
            return self.address_refusal(address)
        host = host.removesuffix(".")
        if len(host) > 253 or not all(map(_LABEL.fullmatch, host.split("."))):
            return _MALFORMED
        if _ENDS_IN_A_NUMBER.search(host):
            return "Write the IP address as four decimal numbers without leading zeros."
        if _is_localhost(host):
            refusals = [self.address_refusal(address) for address in _LOOPBACK]
            return refusals[0] if all(refusals) else None
        return None


def _is_localhost(name: str) -> bool:
    return name == "localhost" or name.endswith(".localhost")


def literal_address(host: str) -> Address | None:
    try:
        return ip_address(host)
    except ValueError:
        return None


def _destinations(address: Address) -> list[Address]:
    """Every address that a packet sent to this one may reach."""
    if isinstance(address, IPv4Address):
        return [address]
    last_four_bytes = IPv4Address(address.packed[12:])
    if address.ipv4_mapped is not None or address in _NAT64:
        return [last_four_bytes]
    if address.sixtofour is not None:
        return [address.sixtofour]
    if int.from_bytes(address.packed[8:12]) in _ISATAP_MARKS:
        return [address, last_four_bytes]
    return [address]
