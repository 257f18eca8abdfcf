"""Reading the shared connections that a host defines in a tenant's file or `servers` hook."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from portal.access.connections.lookup import network_policy
from portal.access.sharing.governed_endpoints import stopped_personal
from portal.access.sharing.known_tools import offered_names, stored_rule_warnings
from portal.base import jsontext
from portal.base.database import schema_version, tuples
from portal.base.errors import Invalid
from portal.base.host_hooks import hooks
from portal.base.jsontext import JsonObject
from portal.base.settings import settings
from portal.logic.approvals.argument_rules.warnings import changed_by_upgrade, rule_warnings
from portal.logic.connections.spec import spec_of
from portal.logic.connections.tool_patterns import keep_inactive
from portal.logic.connections.warnings import likely_mistakes
from portal.logic.sharing.sources import MAX_BYTES, documents_in_file, documents_in_list
from portal.models.connections import Connection
from portal.models.people import Tenant

FILE_NAME = "config.json"
_LAST_MIGRATION_OF_0_1 = 20
_MENTION_UPGRADE_FOR = 30 * 86_400
_SOURCE_NAMES = {
    "admin": "the admin pages",
    "file": "the tenant's file",
    "code": "the servers hook",
}


@dataclass(frozen=True)
class SourceContents:
    """The result of reading a source. If `documents` is None, its stored connections are kept."""

    documents: list[JsonObject] | None = None
    problem: str | None = None
    #: The source is missing or its hook raised, so its connections are to be suspended.
    suspends: bool = False
    exception: Exception | None = field(default=None, compare=False)


MISSING = SourceContents(suspends=True)


def tenants_folder() -> Path:
    return settings().config_path / "tenants"


def origin(source: str, tenant_slug: str) -> str:
    """The source's name for administrators. It leaves out the host's configuration path."""
    return f"tenants/{tenant_slug}/{FILE_NAME}" if source == "file" else _SOURCE_NAMES[source]


def read_file(tenant_slug: str) -> SourceContents:
    return _read(tenants_folder() / tenant_slug / FILE_NAME, hooks().authorize is not None)


def _read(path: Path, has_authorize_hook: bool) -> SourceContents:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
        return SourceContents(documents_in_file(data, has_authorize_hook))
    except FileNotFoundError:
        return MISSING
    except OSError as error:
        return SourceContents(problem=f"The file cannot be read: {error.strerror}.")
    except Invalid as error:
        return SourceContents(problem=error.message)


def call_servers_hook(tenant_slug: str) -> str | SourceContents:
    """The hook's documents as JSON text, which is cheap to compare with its previous result."""
    if (servers := hooks().servers) is None:
        return MISSING
    try:
        return jsontext.dumps([dict(document) for document in servers(tenant_slug)])
    except Exception as error:
        # Report only the type, because the exception's message may hold a secret.
        message = f"It raised {type(error).__name__}, so its connections are suspended."
        return SourceContents(problem=message, suspends=True, exception=error)


def parse_hook_result(result: str | SourceContents) -> SourceContents:
    if isinstance(result, SourceContents):
        return result
    try:
        return SourceContents(
            documents_in_list(jsontext.loads(result), hooks().authorize is not None)
        )
    except Invalid as error:
        return SourceContents(problem=error.message)


def conflicting_ids(tenant_id: str, source: str, documents: list[JsonObject]) -> dict[str, str]:
    """Map each id in `documents` that another source already uses to that source."""
    shared = Connection.shared_in(tenant_id, Connection.slug, Connection.source)
    others = shared.where(Connection.source != source, ~Connection.suspended)
    wanted = {document["id"] for document in documents}
    return {slug: holder for slug, holder in tuples(others) if slug in wanted}


def describe_conflicts(conflicts: dict[str, str]) -> str:
    return " ".join(
        f"{slug} is left out, because a connection from {_SOURCE_NAMES[holder]} has that id."
        for slug, holder in sorted(conflicts.items())
    )


def policy_refusal(document: JsonObject) -> str | None:
    urls = (document[key] for key in ("endpoint", "oauthIssuer") if key in document)
    return next(filter(None, map(network_policy().url_refusal, urls)), None)


@dataclass(frozen=True)
class Finding:
    message: str
    #: False for a warning that does not stop the source from loading, such as a missing tenant.
    is_error: bool = True


def check_sources(with_database: bool = True) -> list[Finding]:
    """What is wrong with the files, the `servers` hook and stored connections. Writes nothing."""
    tenants = dict(tuples(Tenant.select(Tenant.slug, Tenant.id))) if with_database else {}
    slugs_with_file = {path.parent.name for path in tenants_folder().glob(f"*/{FILE_NAME}")}
    findings: list[Finding] = []
    for slug in sorted(slugs_with_file | tenants.keys()):
        path = str(tenants_folder() / slug / FILE_NAME)
        if with_database and slug not in tenants:
            findings.append(Finding(f"{path}: There is no tenant {slug} yet.", False))
        findings += _check(path, "file", tenants.get(slug), read_file(slug))
        if slug in tenants:
            from_hook = parse_hook_result(call_servers_hook(slug))
            findings += _check(f"The servers hook, for {slug}", "code", tenants[slug], from_hook)
            findings += (Finding(each, False) for each in _check_stored(slug, tenants[slug]))
    return findings


def check_file(path: Path) -> list[Finding]:
    """Without the database, and without running the hooks, which may contact other machines."""
    if (contents := _read(path, has_authorize_hook=bool(settings().hooks))) is MISSING:
        return [Finding(f"{path.parent}: It has no {FILE_NAME}, so nothing in it is read.", False)]
    return list(_check(str(path), "file", None, contents))


def _check(
    place: str, source: str, tenant_id: str | None, contents: SourceContents
) -> Iterator[Finding]:
    if contents.problem:
        yield Finding(f"{place}: {contents.problem}")
    documents = contents.documents or []
    if tenant_id and documents and (conflicts := conflicting_ids(tenant_id, source, documents)):
        yield Finding(f"{place}: {describe_conflicts(conflicts)}")
    slugs = {document["id"] for document in documents}
    for document in documents:
        if refused := policy_refusal(document):
            yield Finding(f"{place}: {document['id']}: {refused}", False)
        saved = tenant_id and Connection.shared_in(tenant_id).filter(slug=document["id"]).first()
        stored = saved.spec.document if saved else {}
        spec = spec_of(jsontext.dumps(keep_inactive(document, stored)))
        same_server = saved and saved.spec.identity == spec.identity
        offered = offered_names([saved.id])[saved.id] if saved and same_server else set()
        # A tenant's rules are checked once they are stored, against the tools that it knows.
        of_rules = () if tenant_id else rule_warnings(spec.rules, {}, slugs)
        for mistake in (*likely_mistakes(spec, offered), *of_rules):
            yield Finding(f"{place}: {spec.slug}: {mistake}", False)


def _check_stored(tenant_slug: str, tenant_id: str) -> Iterator[str]:
    """What no file or hook shows: mistakes in rules and on the pages, and stopped connections."""
    of_tenant = Connection.select().where(Connection.tenant == tenant_id)
    rows = list(of_tenant.order_by(Connection.slug))
    offered = offered_names([row.id for row in rows if row.source == "admin"])
    shared = [row for row in rows if row.shared]
    slugs = {row.slug for row in shared}
    upgraded_at = schema_version.upgraded_at(_LAST_MIGRATION_OF_0_1)
    for row in rows:
        found = list(stored_rule_warnings(row, slugs)) if row.shared else []
        if row.source in ("admin", "personal"):
            found += likely_mistakes(row.spec, offered[row.id] if row.shared else set())
        if upgraded_at > max(row.created_at, time.time() - _MENTION_UPGRADE_FOR):
            found += _upgrade_notices(row)
        for warning in found:
            owner = f" of {row.owner.email}" if row.owner else ""
            yield f"{tenant_slug}: {row.slug}{owner}: {warning}"
    for slug, stopped in stopped_personal(tenant_id, (row.spec for row in shared)).items():
        names = ", ".join(f"{spec.slug} of {email}" for email, spec in stopped)
        yield (
            f"{tenant_slug}: {slug} stops these personal connections: {names}. "
            'To let them run outside its restrictions, set "allowPersonal": true on it.'
        )


def _upgrade_notices(connection: Connection) -> Iterator[str]:
    if numbers := ", ".join(map(str, changed_by_upgrade(connection.spec.rules))):
        yield (
            f"The upgrade changed how these rules read a call: {numbers}. "
            "One that asks or denies now does so whenever it cannot tell. Try them."
        )
    denied = connection.spec.document["deniedTools"]
    if patterns := ", ".join(each for each in denied if "*" in each and each != "*"):
        yield f"Since the upgrade, these patterns deny the tools that they match: {patterns}."
