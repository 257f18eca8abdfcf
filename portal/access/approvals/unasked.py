"""What an administrator lets run without asking a person, and what they can approve ahead."""

from dataclasses import dataclass

from portal.access.actor import Actor
from portal.access.connections.lookup import visible_connections
from portal.access.tools.lookup import ListedTool, connection_tools
from portal.base import jsontext
from portal.base.database import release
from portal.logic.approvals.argument_rules.rule import ALLOW, Rule
from portal.logic.approvals.argument_rules.schema import read_schema
from portal.logic.approvals.contents import likely
from portal.logic.connections.spec import ConnectionSpec
from portal.logic.connections.states import ConnectionStatus
from portal.logic.name_matching import ToolList
from portal.models.connections import UserConnection


@dataclass(frozen=True)
class Allowance:
    """What one connection's settings let run. It names no tool that is hidden from its users."""

    spec: ConnectionSpec
    exempt: list[str]
    rules: list[Rule]


def allowances_for(actor: Actor) -> list[Allowance]:
    found = []
    for each in visible_connections(actor):
        spec = each.spec
        rules = [
            Rule(rule.document | {"tools": tools}, rule.number)
            for rule in spec.rules
            if rule.then == ALLOW
            and rule.applies_to(actor.roles)
            and (tools := _exposed(spec, rule.tools))
        ]
        exempt = _exposed(spec, spec.exempt_tools)
        allows_something = spec.approval == "never" or exempt or rules
        if allows_something and each.status != ConnectionStatus.DISABLED:
            found.append(Allowance(spec, exempt, rules))
    return found


def _exposed(spec: ConnectionSpec, tools: ToolList) -> list[str]:
    return sorted(name for name in tools if name in tools.patterns or spec.exposes(name))


@dataclass(frozen=True)
class Candidate:
    """A tool that can be approved ahead."""

    target: ListedTool
    claims_to_read: bool
    #: Its approval would cover only calls whose destinations in these arguments are known.
    destinations: list[str]
    #: Why it is not suggested, although it claims to read.
    doubt: str | None

    @property
    def is_suggested(self) -> bool:
        return self.claims_to_read and not self.doubt


def candidates_on(actor: Actor, user_connection: UserConnection) -> list[Candidate]:
    """The tools that ask this person about every call."""
    if not user_connection.spec.allows_standing_approvals:
        return []
    tools, _ = connection_tools(actor, user_connection)
    release()
    return [_candidate(each) for each in tools if each.approval == "required" and not each.standing]


def _candidate(target: ListedTool) -> Candidate:
    definition, doubt = target.definition, None
    hints = definition.get("annotations")
    hints = hints if isinstance(hints, dict) else {}
    reads = hints.get("readOnlyHint") is True and hints.get("destructiveHint") is not True
    schema = read_schema(jsontext.clean(definition["inputSchema"]))
    # Even a tool that only reads sends data when it fetches a link.
    destinations = likely.link_arguments(schema) if reads else likely.recipient_arguments(schema)
    if target.tool.previous_definition_id:
        doubt = "The server has changed this tool"
    elif reads and not destinations and likely.mentions_links(definition):
        doubt = "It may fetch links"
    return Candidate(target, reads, destinations, doubt)
