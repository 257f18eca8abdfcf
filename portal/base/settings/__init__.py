"""Settings. An environment variable overrides `portal.toml`, which overrides the default."""

import difflib
import hashlib
import ipaddress
import os
import re
import tempfile
import tomllib
from collections.abc import Collection, Mapping
from email.headerregistry import Address
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

import msgspec
import platformdirs

from portal.base.errors import Misconfigured
from portal.base.settings.proxy import Proxy, parse_proxy
from portal.base.settings.secret_files import SUFFIX, read_secret_file
from portal.base.settings.smtp import SmtpServer, parse_sender, parse_smtp_url

Seconds = Annotated[float, msgspec.Meta(gt=0, le=10**9)]
Positive = Annotated[int, msgspec.Meta(gt=0)]
ZeroForNoLimit = Annotated[int, msgspec.Meta(ge=0)]
Network = ipaddress.IPv4Network | ipaddress.IPv6Network

MIB = 1024 * 1024
DAY = 24 * 3600
MAX_SOCKET_PATH = 100
UNPREFIXED = ("port", "database_url", "redis_url")
#: The settings that can hold a secret. Each may come from a file that `<variable>_FILE` names.
SECRET_FIELDS = ("database_url", "redis_url", "keys", "metrics_token", "proxy", "smtp_url")
# The last label begins with a letter, since resolvers read 10.1 and 0x7f as addresses.
_HOST_NAME = re.compile(r"(?:[a-z0-9_-]+\.)*[a-z_][a-z0-9_-]*\.?")


class Settings(msgspec.Struct, frozen=True, kw_only=True, dict=True):
    """Each field is a key of `portal.toml` and, through `variable`, an environment variable."""

    port: Annotated[int, msgspec.Meta(gt=0, lt=65536)] = 8000
    bind: str = "127.0.0.1"
    database_url: str = ""
    redis_url: str = ""
    data_dir: str = ""
    config_dir: str = "config"
    public_url: str = ""
    keys: str = ""
    hooks: str = ""
    client_metadata_url: str = ""
    assistant_metadata_documents: bool = True
    trusted_proxies: ZeroForNoLimit = 0
    metrics_token: str = ""
    log_level: Literal["debug", "info", "warning", "error"] = "info"

    allow_http: bool = False
    allowed_ports: str = "443"
    allowed_networks: str = ""
    allowed_servers: str = ""
    ca_bundle: str = ""
    proxy: str = ""
    no_proxy: str = ""

    smtp_url: str = ""
    mail_from: str = ""

    hook_timeout: Seconds = 10
    discovery_timeout: Seconds = 15
    call_timeout: Seconds = 60
    max_call_timeout: Seconds = 600
    approval_timeout: Seconds = 7 * DAY
    question_timeout: Seconds = DAY
    task_timeout: Seconds = DAY
    lease_timeout: Seconds = 20

    max_tools: Positive = 2000
    max_catalog_bytes: Positive = 8 * MIB
    max_response_bytes: Positive = 8 * MIB
    max_response_values: Positive = 1_000_000
    max_catalog_schema_parts: Positive = 250_000
    max_argument_bytes: Positive = MIB
    max_json_depth: Annotated[int, msgspec.Meta(gt=0, le=200)] = 64
    max_personal_connections: Positive = 100

    calls_per_minute: ZeroForNoLimit = 600
    user_concurrency: ZeroForNoLimit = 16
    server_concurrency: ZeroForNoLimit = 64
    tenant_backlog: ZeroForNoLimit = 10_000
    user_pending_approvals: ZeroForNoLimit = 1000
    user_unapproved_bytes: ZeroForNoLimit = 64 * MIB
    tenant_pending_bytes: ZeroForNoLimit = 512 * MIB
    discoveries_per_minute: ZeroForNoLimit = 600
    user_definition_bytes: ZeroForNoLimit = 256 * MIB
    tenant_definition_bytes: ZeroForNoLimit = 2048 * MIB

    web_processes: Positive = 1
    max_held_polls: Positive = 1024
    worker_threads: Positive = 512
    worker_memory_bytes: Positive = 512 * MIB
    divide_cores: bool = True
    database_connections: Positive | None = None

    call_retention_days: ZeroForNoLimit = 0
    media_retention_days: ZeroForNoLimit = 0
    audit_retention_days: ZeroForNoLimit = 0
    usage_retention_days: ZeroForNoLimit = 0

    @cached_property
    def data_path(self) -> Path:
        return (
            Path(self.data_dir or platformdirs.user_data_dir("mcp-portal")).expanduser().resolve()
        )

    @cached_property
    def config_path(self) -> Path:
        return Path(self.config_dir).expanduser().resolve()

    @cached_property
    def base_url(self) -> str:
        """What every link starts with. Never taken from a request's Host header."""
        return self.public_url.rstrip("/").lower() or f"http://127.0.0.1:{self.port}"

    @cached_property
    def ports(self) -> frozenset[int] | None:
        """The ports that the portal may connect to. None allows any."""
        listed = comma_list(self.allowed_ports)
        return None if "*" in listed else frozenset(map(int, listed))

    @cached_property
    def networks(self) -> tuple[Network, ...]:
        return tuple(map(ipaddress.ip_network, comma_list(self.allowed_networks)))

    @cached_property
    def servers(self) -> frozenset[tuple[str, int]]:
        """The addresses and names, with their ports, that are exceptions to the other rules."""
        return frozenset(map(_server, comma_list(self.allowed_servers)))

    @cached_property
    def egress_proxy(self) -> Proxy | None:
        return parse_proxy(self.proxy, self.no_proxy)

    @cached_property
    def smtp_server(self) -> SmtpServer | None:
        return parse_smtp_url(self.smtp_url)

    @cached_property
    def mail_sender(self) -> Address | None:
        return parse_sender(self.mail_from)

    @cached_property
    def private_redis_socket(self) -> Path:
        """Derived from the data folder, so that every command finds the Redis that `up` runs."""
        in_data_dir = self.data_path / "run/redis.sock"
        if len(bytes(in_data_dir)) < MAX_SOCKET_PATH:
            return in_data_dir
        name = hashlib.sha256(bytes(self.data_path)).hexdigest()[:16]
        return Path(tempfile.gettempdir(), f"mcp-portal-{name}", "redis.sock")

    def make_data_dir(self) -> Path:
        self.data_path.mkdir(mode=0o700, parents=True, exist_ok=True)
        return self.data_path


def variable(field: str) -> str:
    """The name of a setting's environment variable."""
    return field.upper() if field in UNPREFIXED else f"MCP_PORTAL_{field.upper()}"


def variables(field: str) -> list[str]:
    """Every environment variable that can give a setting."""
    name = variable(field)
    return [name, name + SUFFIX] if field in SECRET_FIELDS else [name]


def comma_list(text: str) -> list[str]:
    return [item.strip() for item in text.split(",") if item.strip()]


def _server(entry: str) -> tuple[str, int]:
    host, _, port = entry.lower().rpartition(":")
    try:
        if not _HOST_NAME.fullmatch(host):
            host = str(ipaddress.ip_address(host.strip("[]")))
        return host, int(port)
    except ValueError:
        example = "10.0.0.5:8080 or wiki.example.com:8080, in ASCII and without wildcards"
        raise ValueError(f"expected a host and a port, such as {example}") from None


def load(
    environ: Mapping[str, str] = os.environ, only: Collection[str] = Settings.__struct_fields__
) -> Settings:
    """The fields that are not in `only` keep their defaults."""
    from_environment = {
        field: value
        for field in Settings.__struct_fields__
        if (value := environ.get(variable(field), "").strip())
    }
    sources = {field: variable(field) for field in from_environment}
    for field in (each for each in SECRET_FIELDS if each in only):
        name = variable(field)
        if value := read_secret_file(name, environ):
            if field in from_environment:
                raise Misconfigured(f"{name} and {name}{SUFFIX} are both set. Remove one.")
            from_environment[field], sources[field] = value, f"The text in {name}{SUFFIX}"
    path = Path(from_environment.get("config_dir", "config")).expanduser() / "portal.toml"
    given = _read_file(path) | from_environment
    values = {field: value for field, value in given.items() if field in only}
    for field, value in values.items():
        try:
            _check(field, value)
        except ValueError as error:
            source = sources.get(field, f"{path}: {field}")
            cause = str(error).partition(" - at `")[0]
            raise Misconfigured(f"{source} is not valid: {cause}.") from None
    if values.get("smtp_url") and not values.get("mail_from"):
        raise Misconfigured(f"{variable('smtp_url')} is set, so set {variable('mail_from')} too.")
    return msgspec.convert(values, Settings, strict=False)


def _check(field: str, value: Any) -> None:
    """Validate one value among defaults, so that an error can name its setting."""
    candidate = msgspec.convert({field: value}, Settings, strict=False)
    _ = candidate.networks, candidate.egress_proxy  # Parsing raises for a malformed one.
    _ = candidate.smtp_server, candidate.mail_sender
    ports = [*(candidate.ports or ()), *(port for _, port in candidate.servers)]
    if not all(0 < port < 65536 for port in ports):
        raise ValueError("a port is a number from 1 to 65535")
    url = urlsplit(candidate.base_url)
    extras = (url.username, url.port == 0, url.path, url.query, url.fragment)
    if url.scheme not in ("http", "https") or not url.hostname or any(extras):
        raise ValueError("expected an origin without a path, such as https://portal.example.com")
    if candidate.ca_bundle and not Path(candidate.ca_bundle).is_file():
        raise ValueError(f"there is no file {candidate.ca_bundle}")
    if candidate.redis_url and not candidate.redis_url.startswith(
        ("redis://", "rediss://", "unix://")
    ):
        raise ValueError("expected redis://, rediss:// or unix://")


def _read_file(path: Path) -> dict[str, Any]:
    if not path.exists():
        return {}
    try:
        values = tomllib.loads(path.read_text("utf-8-sig"))
    except (OSError, ValueError) as error:
        raise Misconfigured(f"{path} cannot be read: {error}") from None
    if unknown := values.keys() - Settings.__struct_fields__:
        key = min(unknown)
        normalized = key.lower().removeprefix("mcp_portal_")
        close = difflib.get_close_matches(normalized, Settings.__struct_fields__, n=1)
        hint = f" Did you mean {close[0]}?" if close else ""
        raise Misconfigured(f"{path}: {key} is not a setting.{hint}")
    if "config_dir" in values:
        raise Misconfigured(
            f"{path}: config_dir says where this file is, so set {variable('config_dir')}."
        )
    for key, value in values.items():
        if isinstance(value, dict):
            raise Misconfigured(f"{path}: {key} takes a value, not a table. Write {key} = ...")
    return {key: _as_environment_value(value) for key, value in values.items()}


def _as_environment_value(value: Any) -> str:
    return ",".join(map(str, value)) if isinstance(value, list) else str(value).strip()


_current: Settings | None = None


def settings() -> Settings:
    return _current or use(load())


def use(new_settings: Settings) -> Settings:
    global _current
    _current = new_settings
    return new_settings
