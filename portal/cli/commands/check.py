"""The checks that `mcp-portal check` runs. None of them creates a folder, a key or a table."""

import difflib
import os
import ssl
from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields
from pathlib import Path
from urllib.parse import urlsplit

import click
import peewee
import redis

from portal.access.sharing.sources import FILE_NAME, check_file, check_sources
from portal.actions.key_rotation import missing_keys
from portal.base.crypto import keys
from portal.base.database import attach, schema_version, sqlite_file
from portal.base.errors import PortalError
from portal.base.host_hooks import hooks
from portal.base.settings import Settings, load, settings, use, variable, variables
from portal.base.settings.secret_files import SUFFIX, read_secret_file
from portal.base.settings.smtp import PLAIN
from portal.cli import store_checks
from portal.cli.store_checks import Level, Messages
from portal.logic.invisible_characters import HIDDEN
from portal.logic.sharing.host_secrets import ENDPOINTS_PREFIX, VALUE_PREFIX
from portal.models.assistants import AssistantClient
from portal.models.connections import Secret
from worker.net import smtp

_NOT_SETTINGS = (VALUE_PREFIX, ENDPOINTS_PREFIX)
_LOOPBACK = ("127.0.0.1", "::1", "localhost")
#: The others may name files and secrets that only the portal's own machines have.
_FILE_SETTINGS = ("allow_http", "allowed_ports", "allowed_networks", "allowed_servers", "hooks")


@click.command()
@click.argument("path", required=False, type=click.Path(exists=True, path_type=Path))
@click.option("--strict", is_flag=True, help="Fail on warnings too.")
def check(path: Path | None, strict: bool) -> None:
    """Validate settings, hooks, connection files, keys, database and Redis. Changes nothing.

    With PATH, a configuration folder or a folder or file under it, check only the connection
    files there. That needs no portal, and contacts nothing.
    """
    failed = []
    results = _run_check("files", lambda: _check_files(path)) if path else InstallationCheck().run()
    for result in results:
        is_error = result.level == "error" or (strict and result.level == "warning")
        click.echo(f"{result.level:<8}{result.part}: {result.message}", err=is_error)
        if is_error:
            failed.append(result.part)
    if failed:
        raise click.ClickException(f"The check failed: {', '.join(dict.fromkeys(failed))}.")


@dataclass(frozen=True)
class CheckResult:
    part: str
    level: Level
    message: str


class InstallationCheck:
    """Runs the checks in order. Later ones skip what depends on an earlier one that failed."""

    def __init__(self) -> None:
        self._tables_ready = False
        self._hooks_loaded = False

    def run(self) -> Iterator[CheckResult]:
        try:
            settings()
        except PortalError as error:
            # Every other check depends on the settings.
            yield CheckResult("settings", "error", error.message)
            return
        yield from _run_check("settings", _check_settings)
        yield from _run_check("hooks", self._check_hooks)
        yield from _run_check("database", self._check_database)
        yield from _run_check("keys", self._check_keys)
        yield from _run_check("connections", self._check_connections)
        yield from _run_check("redis", store_checks.check_redis)
        if self._tables_ready and settings().assistant_metadata_documents:
            yield from _run_check("assistants", _check_metadata_documents)
        if settings().smtp_url or settings().mail_from:
            yield from _run_check("mail", _check_mail)

    def _check_hooks(self) -> Messages:
        loaded = hooks()
        self._hooks_loaded = True
        by_name = {hook.name: getattr(loaded, hook.name) for hook in fields(loaded)}
        defined = [name for name, hook in by_name.items() if hook is not None]
        if not_callable := [name for name in defined if not callable(by_name[name])]:
            yield "error", f"In {settings().hooks}, {not_callable[0]} is not a function."
        elif settings().hooks and not defined:
            yield "error", f"{settings().hooks} defines none of {', '.join(by_name)}."
        else:
            yield "ok", f"{', '.join(defined) or 'None are set'}."

    def _check_database(self) -> Messages:
        if path := sqlite_file.sqlite_path(settings().database_url):
            sqlite_file.refuse_if_moved(path)
            folder = path.parent
            while not settings().database_url and not folder.exists():
                folder = folder.parent
            if not (folder.is_dir() and os.access(folder, os.W_OK | os.X_OK)):
                yield "error", f"{folder} is not a folder that this user can write in."
                return
            if not path.exists():
                yield "ok", f"SQLite. The first start makes {path}."
                return
        attach()
        if not path:
            yield from store_checks.check_postgres()
        if pending := ", ".join(schema_version.pending()):
            yield "warning", f"`mcp-portal migrate`, or the next start, applies {pending}."
            return
        self._tables_ready = True
        kind = f"SQLite at {path}" if path else store_checks.describe_postgres()
        yield "ok", f"{kind}, up to date."

    def _check_keys(self) -> Messages:
        file = keys.key_file()
        if not settings().keys and not sqlite_file.sqlite_path(settings().database_url):
            yield "warning", "MCP_PORTAL_KEYS is not set, and every machine needs the same keys."
        if not settings().keys and not file.exists():
            if self._tables_ready and Secret.select().exists():
                yield (
                    "error",
                    f"Secrets are saved, but {file} is gone and MCP_PORTAL_KEYS is blank.",
                )
            else:
                yield "ok", f"The first start makes {file}."
            return
        if not settings().keys and file.stat().st_mode & 0o077:
            yield "warning", f"Other users can open {file}. Give it mode 600."
        ids = ", ".join(map(keys.key_id, keys.ring()))
        if self._tables_ready and (missing := ", ".join(sorted(missing_keys()))):
            yield "error", f"Saved secrets need key {missing}, and the ring has only {ids}."
        else:
            yield "ok", f"{ids} (newest first)."

    def _check_connections(self) -> Messages:
        if not self._hooks_loaded:
            yield "warning", "Not checked, since they depend on the hooks."
            return
        findings = check_sources(with_database=self._tables_ready)
        for finding in findings:
            yield "error" if finding.is_error else "warning", finding.message
        if not findings:
            yield "ok", f"No fault in {settings().config_path / 'tenants'} or in code."


def _run_check(name: str, check: Callable[[], Messages]) -> Iterator[CheckResult]:
    """Run one check. An exception becomes an error result, so that the other checks still run."""
    try:
        for level, message in check():
            yield CheckResult(name, level, message)
    except PortalError as error:
        yield CheckResult(name, "error", error.message)
    except peewee.ProgrammingError:
        # The driver's message would quote the URL, including its password.
        yield CheckResult(
            name, "error", "DATABASE_URL is malformed, or its user may not read tables."
        )
    except (OSError, ValueError, peewee.PeeweeException, redis.RedisError) as error:
        yield CheckResult(name, "error", str(error).strip().partition("\n")[0])


def _check_files(path: Path) -> Messages:
    folders = [
        each for each in (path, *path.resolve().parents[:3]) if (each / "portal.toml").exists()
    ]
    config_dir = {variable("config_dir"): str(folders[0])} if folders else {}
    use(load(os.environ | config_dir, only=_FILE_SETTINGS))
    files = [path / FILE_NAME if path.is_dir() else path]
    tenants = path / "tenants"
    if tenants.is_dir() or not files[0].exists():
        found = sorted((tenants if tenants.is_dir() else path).glob("[!.]*/"))
        files = [folder / FILE_NAME for folder in found]
    if not (present := sum(file.exists() for file in files)):
        yield "error", f"{path} has no connection file, such as tenants/acme/{FILE_NAME}."
    findings = [finding for file in files for finding in check_file(file)]
    for finding in findings:
        yield "error" if finding.is_error else "warning", finding.message
    if present and not findings:
        yield "ok", f"No fault in {path}. Files read: {present}."


def _check_settings() -> Messages:
    config = settings()
    known = [name for field in Settings.__struct_fields__ for name in variables(field)]
    for name in sorted(os.environ):
        if name.startswith("MCP_PORTAL_") and not name.startswith(_NOT_SETTINGS):
            yield from _warn_if_unknown(name, known)
        elif name.startswith(VALUE_PREFIX) and name.endswith(SUFFIX):
            yield from _check_host_secret_file(name.removesuffix(SUFFIX))
    url = urlsplit(config.base_url)
    if url.scheme == "http" and url.hostname not in _LOOPBACK:
        yield "warning", "MCP_PORTAL_PUBLIC_URL is not https, so passwords travel in the clear."
    if url.scheme == "https" and not config.trusted_proxies:
        yield (
            "warning",
            "MCP_PORTAL_TRUSTED_PROXIES is 0, so all clients share the proxy's address.",
        )
    if not config.proxy and (os.environ.get("HTTPS_PROXY") or os.environ.get("https_proxy")):
        yield "warning", "HTTPS_PROXY is set, and the portal ignores it. Set MCP_PORTAL_PROXY."
    if config.ca_bundle:
        try:
            ssl.create_default_context(cafile=config.ca_bundle)
        except ssl.SSLError:
            yield "error", f"MCP_PORTAL_CA_BUNDLE: {config.ca_bundle} holds no PEM certificate."
            return
    file = config.config_path / "portal.toml"
    yield "ok", f"{'Read' if file.exists() else 'There is no'} {file}. Links use {config.base_url}."


def _check_host_secret_file(name: str) -> Messages:
    """Only warnings, since the variable may be the value of a reference that ends in `-file`."""
    if os.environ.get(name):
        yield "warning", f"{name} is set, so no file is read for it."
        return
    try:
        read_secret_file(name, os.environ)
    except PortalError as error:
        yield "warning", error.message


def _warn_if_unknown(name: str, known: list[str]) -> Messages:
    if name not in known:
        unprefixed = name.removeprefix("MCP_PORTAL_")
        matches = (
            [unprefixed] if unprefixed in known else difflib.get_close_matches(name, known, 1, 0.8)
        )
        hint = f" Did you mean {matches[0]}?" if matches else ""
        yield "warning", f"{name} is not a setting.{hint}"


def _check_metadata_documents() -> Messages:
    """Report what workers last found. This machine's own way out may differ from theirs."""
    failed = AssistantClient.select().where(AssistantClient.fetch_error.is_null(False))
    for client in failed.order_by(AssistantClient.fresh_until.desc()).limit(5):
        reason = HIDDEN.sub(" ", " ".join(str(client.fetch_error).split()))
        yield (
            "warning",
            f"An assistant could not sign in, because {client.client_id} cannot be used. {reason} "
            "If workers cannot reach it, set MCP_PORTAL_ASSISTANT_METADATA_DOCUMENTS=false.",
        )


def _check_mail() -> Messages:
    """Connect and sign in, without sending anything."""
    config = settings()
    if (server := config.smtp_server) is None:
        yield "warning", "MCP_PORTAL_MAIL_FROM is set without MCP_PORTAL_SMTP_URL: no mail is sent."
        return
    if server.scheme == PLAIN and server.host not in _LOOPBACK:
        yield (
            "warning",
            "smtp:// sends passwords and reset links in the clear. Use smtp+starttls://.",
        )
    try:
        with smtp.session(server, config.ca_bundle):
            yield "ok", f"{server.host}:{server.port} answers. Mail is from {config.mail_sender}."
    except smtp.MailError as error:
        yield "error", f"MCP_PORTAL_SMTP_URL: {error.message}"
