"""Shared connections as their administrator sees them. Only one with rules adds queries."""

from collections import defaultdict
from collections.abc import Iterator, Set
from dataclasses import dataclass, field
from typing import NamedTuple

from peewee import fn

from portal.access.actor import Actor
from portal.access.approvals.standing_approvals import accepted_definitions
from portal.access.connections.failures import failing_shared
from portal.access.connections.status import health_of
from portal.access.people.groups import ids_by_name
from portal.access.sharing.access_changes import load_access_snapshot
from portal.access.sharing.known_tools import offered_names, stored_rule_warnings
from portal.access.sharing.sources import origin, policy_refusal
from portal.access.tools.definitions import definitions
from portal.base.database import tuples
from portal.base.errors import found
from portal.base.jsontext import JsonObject
from portal.base.settings import settings
from portal.logic.connections.spec import ConnectionSpec
from portal.logic.connections.states import ConnectionStatus
from portal.logic.connections.warnings import depends_on_tools, likely_mistakes
from portal.logic.name_matching import did_you_mean
from portal.logic.people.validation import abbreviate_list
from portal.models.connections import Connection, SeenDefinition, Tool, UserConnection
from portal.models.people import Audience, Role, Tenant, User
from portal.models.sharing import Discovery, SourceProblem

# A suggestion compares the address with every user's, which is too slow in a larger tenant.
_MAX_CANDIDATES = 2000


@dataclass(frozen=True)
class Failure:
    code: str
    people: int
    #: None if each user has their own credential, because the server's message is then private.
    message: str | None


@dataclass
class SharedSummary:
    """A shared connection with its warnings, its health, and the changed tools to review."""

    connection: Connection
    origin: str
    warnings: list[str]
    connected: int = 0
    failures: list[Failure] = field(default_factory=list)
    changed: list[SeenDefinition] = field(default_factory=list)

    @property
    def spec(self) -> ConnectionSpec:
        return self.connection.spec

    @property
    def editable(self) -> bool:
        return self.connection.source == "admin"

    def changed_tools(self) -> list["ChangedTool"]:
        offered = definitions(seen.definition_id for seen in self.changed)
        return changed_tools(self.connection, offered)


def find_shared(tenant_id: str, slug: str) -> Connection | None:
    row: Connection | None = Connection.get_or_none(tenant=tenant_id, slug=slug, owner=None)
    return row


def access_shared(actor: Actor, slug: str) -> Connection:
    return found(find_shared(actor.tenant.id, slug), "shared connection")


def all_shared(tenant_id: str) -> list[Connection]:
    return list(Connection.shared_in(tenant_id).order_by(Connection.slug))


def summarize_shared(actor: Actor, connections: list[Connection]) -> list[SharedSummary]:
    tenant = actor.tenant
    roles, audiences = ids_by_name(Role, tenant.id), ids_by_name(Audience, tenant.id)
    offered = offered_names([row.id for row in connections if depends_on_tools(row.spec)])
    has_rules = any(row.spec.rules for row in connections)
    slugs = {row.slug for row in all_shared(tenant.id)} if has_rules else set()
    summaries = {}
    for row in connections:
        addresses = {each for each in row.spec.allowed_users if "@" in each}
        warnings = [
            *_warnings(row.spec, roles.keys(), audiences.keys()),
            *likely_mistakes(row.spec, offered[row.id]),
            *stored_rule_warnings(row, slugs),
            *unknown_people_warnings(tenant.id, addresses),
        ]
        summaries[row.id] = SharedSummary(row, origin(row.source, tenant.slug), warnings)
    _count_connected(tenant, summaries)
    _add_failures(tenant, summaries)
    for seen in _awaiting_review(list(summaries)):
        if summaries[seen.connection_id].spec.may_skip_approval(seen.remote_name):
            summaries[seen.connection_id].changed.append(seen)
    return list(summaries.values())


def _warnings(spec: ConnectionSpec, roles: Set[str], audiences: Set[str]) -> Iterator[str]:
    if refused := policy_refusal(spec.document):
        yield refused
    if not spec.allowed_tools:
        yield "It exposes no tools."
    named = spec.required_roles.union(spec.approver_roles, *(r.named_roles for r in spec.rules))
    for name in sorted(named - roles):
        yield f"There is no role {name}."
    for name in sorted(spec.audiences - audiences):
        yield f"There is no audience {name}."
    for entry in sorted(each for each in spec.allowed_users if "@" not in each):
        yield f"{entry} is not an email address, so it admits nobody."
    if spec.document.get("callTimeout", 0) > (ceiling := settings().max_call_timeout):
        yield f"Its callTimeout is cut to the host's ceiling of {ceiling:g} seconds."


def _count_connected(tenant: Tenant, summaries: dict[str, SharedSummary]) -> None:
    """A user's state outlives their access, so only those who still have access are counted."""
    status, connection = UserConnection.status, UserConnection.connection
    connected = (status == ConnectionStatus.CONNECTED) & UserConnection.call_error_code.is_null()
    # An earlier sign-in may still work after a new one failed. Only these few rows are loaded.
    sign_in_failed = (
        connection.in_([key for key, each in summaries.items() if each.spec.mode == "user_oauth"])
        & (status == ConnectionStatus.NEEDS_SIGN_IN)
        & (UserConnection.error_code != "needs_sign_in")
    )
    rows = (
        UserConnection.select(UserConnection.id, connection, status, User.email)
        .join_from(UserConnection, User)
        .where(connection.in_(list(summaries)), ~User.disabled, connected | sign_in_failed)
    )
    working = defaultdict(set)
    for row_id, connection_id, shown, email in list(tuples(rows)):
        if shown != ConnectionStatus.CONNECTED and (row := UserConnection.get_or_none(id=row_id)):
            shown = health_of(row).status
        if shown == ConnectionStatus.CONNECTED:
            working[connection_id].add(email)
    if not working:
        return
    snapshot = load_access_snapshot(tenant.id)
    for connection_id, emails in working.items():
        summary = summaries[connection_id]
        summary.connected = len(emails.intersection(snapshot.users_of(summary.spec.slug)))


def _add_failures(tenant: Tenant, summaries: dict[str, SharedSummary]) -> None:
    by_slug = {each.spec.slug: each for each in summaries.values()}
    alike = defaultdict(list)
    for each in failing_shared(tenant, [each.connection for each in summaries.values()]):
        alike[each.connection, each.code].append(each)
    for (slug, code), failing in sorted(alike.items()):
        by_slug[slug].failures.append(Failure(code, len(failing), failing[0].message))


def _awaiting_review(connection_ids: list[str]) -> list[SeenDefinition]:
    """Definitions that are not accepted yet, apart from those that the server has dropped.

    A user's list that is older than an accepted definition does not show what the server offers.
    """
    accepted = SeenDefinition.alias()
    accepted_later = accepted.select(accepted.id).where(
        accepted.connection == SeenDefinition.connection,
        accepted.remote_name == SeenDefinition.remote_name,
        accepted.accepted,
        accepted.id > SeenDefinition.id,
        accepted.created_at > UserConnection.listed_at,
    )
    offered = (
        Tool.select(Tool.id)
        .join(UserConnection)
        .where(
            Tool.definition_id == SeenDefinition.definition_id,
            UserConnection.connection == SeenDefinition.connection,
            ~fn.EXISTS(accepted_later),
        )
    )
    return list(
        SeenDefinition.select()
        .where(SeenDefinition.connection.in_(connection_ids), ~SeenDefinition.accepted)
        .where(fn.EXISTS(offered))
        .order_by(SeenDefinition.remote_name, SeenDefinition.id)
    )


def source_problems(actor: Actor) -> list[tuple[str, SourceProblem]]:
    """The tenant's source problems, each with the name of the file or hook that has it."""
    rows = SourceProblem.select().where(SourceProblem.tenant == actor.tenant.id)
    return [(origin(r.source, actor.tenant.slug), r) for r in rows.order_by(SourceProblem.source)]


class ChangedTool(NamedTuple):
    definition_id: str
    accepted: JsonObject
    offered: JsonObject


def changed_tools(connection: Connection, offered: dict[str, JsonObject]) -> list[ChangedTool]:
    """Each of these definitions that is not accepted, beside its tool's last accepted one."""
    accepted = accepted_definitions(connection) if offered else {}
    last_accepted = {name: key for key, name in accepted.items()}
    replaced = {
        key: last_accepted.get(tool["name"], "")
        for key, tool in offered.items()
        if key not in accepted
    }
    bodies = definitions(replaced.values())
    return [ChangedTool(key, bodies.get(old, {}), offered[key]) for key, old in replaced.items()]


def find_discovery(actor: Actor, discovery_id: str | None) -> Discovery | None:
    """The actor's own. Another administrator's may have been made with their token."""
    row: Discovery | None = Discovery.get_or_none(id=discovery_id or "", user=actor.user.id)
    return row


def unknown_people_warnings(tenant_id: str, named: Set[str]) -> list[str]:
    """Only a warning, because a person may be named before they are invited."""
    if not named:
        return []
    in_tenant = User.select(User.email).where(User.tenant == tenant_id)
    unknown = named - {email for (email,) in tuples(in_tenant.where(User.email.in_(sorted(named))))}
    if not unknown:
        return []
    hint = ""
    if len(unknown) == 1:
        emails = [email for (email,) in tuples(in_tenant.limit(_MAX_CANDIDATES + 1))]
        hint = did_you_mean(min(unknown), emails) if len(emails) <= _MAX_CANDIDATES else ""
    return [f"Under Named people, no user has the address {abbreviate_list(unknown)}.{hint}"]
