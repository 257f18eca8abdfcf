"""The tools that a person may use, on a connection or in a conversation."""

from collections import defaultdict
from dataclasses import dataclass

from peewee import chunked

from portal.access.actor import Actor, group_reads
from portal.access.approvals.standing_approvals import accepted_definitions, unexpired_approvals
from portal.access.connections.lookup import read_joined, visible_connections
from portal.access.connections.oauth_records import is_still_signed_in
from portal.access.permission import connection_checks, refusal, tool_checks
from portal.access.sharing.governed_endpoints import GOVERNED
from portal.access.tools.definitions import definitions
from portal.base.database import tuples
from portal.base.database.prepared import Prepared, Read, Reader, param
from portal.base.errors import Invalid, NotFound
from portal.base.jsontext import JsonObject
from portal.logic.approvals.argument_rules.rule import ALLOW
from portal.logic.connections.spec import ConnectionSpec
from portal.logic.connections.states import ConnectionStatus
from portal.logic.connections.warnings import likely_mistakes
from portal.logic.tools.selection import needs, selects
from portal.models.calls import Conversation
from portal.models.connections import Connection, StandingApproval, Tool, UserConnection


@dataclass
class Target:
    """A tool on one user's connection."""

    user_connection: UserConnection
    tool: Tool

    @property
    def connection(self) -> Connection:
        return self.user_connection.connection

    @property
    def spec(self) -> ConnectionSpec:
        return self.user_connection.spec


@dataclass
class ListedTool(Target):
    definition: JsonObject
    approval: str  # required, granted or not_required
    #: Includes approvals limited to certain arguments, for which `approval` stays "required".
    standing: list[StandingApproval]


_BY_ALIAS = Prepared(
    lambda: (
        Tool.select(Tool, UserConnection, Connection)
        .join(UserConnection)
        .join(Connection)
        .where(Tool.user_id == param("user"), Tool.name == param("alias"))
    )
)
_read_tool = Reader(Tool)
_TOOLS = Prepared(
    lambda: Tool.select().where(Tool.user_connection == param("id")).order_by(Tool.position)
)


def target_read(user_id: str, alias: str) -> Read:
    return _BY_ALIAS.read(user=user_id, alias=alias)


def tool_reads(actor: Actor, alias: str) -> list[Read]:
    """What `access_tool` reads, if the tool turns out to be shared with a role or an audience."""
    user_id = actor.user.id
    return [target_read(user_id, alias), *group_reads(actor.tenant.id, user_id, actor.email)]


def find_target(user_id: str, alias: str) -> Target | None:
    """Look up an alias in the user's catalogs. This does not check permission."""
    for row in _BY_ALIAS.rows(user=user_id, alias=alias):
        return Target(read_joined(row[_read_tool.width :]), _read_tool(row))
    return None


def access_tool(actor: Actor, conversation: Conversation, alias: str) -> Target:
    return access_selected_tool(actor, conversation.selected, alias)


def access_selected_tool(actor: Actor, selection: frozenset[str], alias: str) -> Target:
    target = find_target(actor.user.id, alias)
    if target and selects(selection, target.spec, alias):
        denial = refusal(tool_checks(actor, target.user_connection, target.tool))
        if denial is None:
            return target
        if denial.code == GOVERNED:
            raise Invalid(denial.reason, GOVERNED)
    message = "This conversation has no such tool. List its tools to see what can be called."
    raise NotFound(message, "unknown_tool")


def _tools_of(user_connection: UserConnection) -> list[Tool]:
    return [_read_tool(row) for row in _TOOLS.rows(id=user_connection.id)]


def _exposed_tools(actor: Actor, user_connection: UserConnection) -> list[Tool] | None:
    """None if they were never listed, or the user may not have them now."""
    if user_connection.listed_at is None or user_connection.status == ConnectionStatus.DISABLED:
        return None
    if refusal(connection_checks(actor, user_connection.connection, "list")):
        return None
    spec = user_connection.spec
    return [
        tool
        for tool in _tools_of(user_connection)
        if spec.exposes(tool.remote_name)
        and (actor.tools is None or selects(actor.tools, spec, tool.name))
    ]


def connection_tools(
    actor: Actor, user_connection: UserConnection
) -> tuple[list[ListedTool], list[Tool]]:
    """The usable tools and the withheld ones. Tools that are not exposed are in neither list."""
    exposed = _exposed_tools(actor, user_connection) or []
    withheld = [tool for tool in exposed if tool.withheld]
    return _usable(actor, user_connection, exposed), withheld


def tool_counts(connections: list[UserConnection]) -> dict[str, int]:
    """Usable tools by user connection id, without a query for each connection."""
    specs = {each.id: each.spec for each in connections if each.status != ConnectionStatus.DISABLED}
    counts = dict.fromkeys((each.id for each in connections), 0)
    for batch in chunked(specs, 500):
        rows = Tool.select(Tool.user_connection, Tool.remote_name)
        usable = rows.where(Tool.user_connection.in_(batch), Tool.withheld.is_null())
        for key, name in tuples(usable):
            counts[key] += specs[key].exposes(name)
    return counts


def selected_connections(actor: Actor, conversation: Conversation) -> list[UserConnection]:
    selection = conversation.selected
    return [each for each in visible_connections(actor) if needs(selection, each.spec)]


def selected_tools(
    actor: Actor, connections: list[UserConnection], selection: frozenset[str]
) -> tuple[list[ListedTool], list[UserConnection]]:
    """The selected tools of these connections, and the connections whose tools are unavailable."""
    tools, unavailable = [], []
    for each in connections:
        active = each.status in (ConnectionStatus.CONNECTED, ConnectionStatus.CONNECTING)
        exposed = _exposed_tools(actor, each) if active or is_still_signed_in(each) else None
        if exposed is None:
            unavailable.append(each)
            continue
        tools += _usable(actor, each, [t for t in exposed if selects(selection, each.spec, t.name)])
    return tools, unavailable


def _usable(actor: Actor, user_connection: UserConnection, exposed: list[Tool]) -> list[ListedTool]:
    """Those that are not withheld, each with its definition and what approves its calls."""
    if not (tools := [tool for tool in exposed if not tool.withheld]):
        return []
    bodies, spec = definitions(tool.definition_id for tool in tools), user_connection.spec
    accepted = accepted_definitions(user_connection.connection)
    standing = defaultdict(list)
    for approval in unexpired_approvals(user_connection) if spec.allows_standing_approvals else ():
        standing[approval.definition_id].append(approval)

    def approval_of(tool: Tool) -> str:
        listing = spec.rules_for(tool.remote_name, actor.tenant.parsed_rules)
        rules = [rule for rule in listing if rule.applies_to(actor.roles)]
        if any(rule.then != ALLOW for rule in rules):
            return "required"
        always_allowed = any(not (rule.tests_arguments or rule.after) for rule in rules)
        exempt = always_allowed or spec.exempts_from_approval(tool.remote_name)
        if exempt and tool.definition_id in accepted:
            return "not_required"
        unlimited = any(each.covers_any_arguments for each in standing[tool.definition_id])
        return "granted" if unlimited else "required"

    return [
        ListedTool(
            user_connection,
            tool,
            bodies[tool.definition_id],
            approval_of(tool),
            standing[tool.definition_id],
        )
        for tool in tools
    ]


def filter_report(user_connection: UserConnection) -> dict[str, list[str]]:
    """The names that the filter hides, and warnings about its entries that match nothing."""
    names, spec = [tool.remote_name for tool in _tools_of(user_connection)], user_connection.spec
    return {
        "filtered": [name for name in names if not spec.exposes(name)],
        "filter_warnings": list(likely_mistakes(spec, set(names))),
    }
