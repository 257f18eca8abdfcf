"""What lets a call run without asking: a host's rule, or a standing approval."""

import time
from dataclasses import dataclass

from peewee import fn

from portal.access.actor import Actor
from portal.access.approvals.destinations import known_on
from portal.access.paging import Page, paginate
from portal.access.tools.definitions import declared_arguments
from portal.base.database import tuples
from portal.base.database.prepared import Prepared, Read, Select, param
from portal.base.jsontext import JsonObject
from portal.logic.approvals.argument_rules.decision import Decision
from portal.logic.approvals.argument_rules.evaluation import Evaluation
from portal.logic.approvals.argument_rules.rule import ALLOW, ASK, DENY
from portal.logic.approvals.standing_approvals import covers
from portal.models.connections import (
    ApprovalUseCounter,
    Connection,
    SeenDefinition,
    StandingApproval,
    Tool,
    UserConnection,
)
from portal.models.people import User


@dataclass(frozen=True)
class AutoApproval:
    kind: str  # stored in `Call.allowed_by`
    id: str | None = None
    expires_at: float | None = None


# High, because a client need not follow the cursor of a list that is this short in practice.
PAGE_SIZE = 5000


def _unexpired(now: object) -> object:
    return StandingApproval.expires_at.is_null() | (StandingApproval.expires_at > now)


def _for_tool() -> object:
    user_connection = UserConnection.select(UserConnection.id).where(
        UserConnection.user == param("user"), UserConnection.connection == param("connection")
    )
    return (
        (StandingApproval.user_connection == user_connection)
        & (StandingApproval.remote_name == param("name"))
        & (StandingApproval.definition_id == param("definition"))
    )


_FOR_TOOL = Select(StandingApproval, _for_tool)
_IS_ACCEPTED = Prepared(
    lambda: SeenDefinition.select(SeenDefinition.accepted).where(
        SeenDefinition.connection == param("connection"),
        SeenDefinition.definition_id == param("definition"),
    )
)


def find_auto_approval(
    connection: Connection, tool: Tool, arguments: JsonObject, decision: Decision
) -> AutoApproval | None:
    """Return what approves this call, or None if a person must decide. Tool hints never count."""
    spec, definition = connection.spec, tool.definition_id
    if decision.then in (ASK, DENY):
        return None
    exempt = decision.then == ALLOW or spec.exempts_from_approval(tool.remote_name)
    if exempt and _IS_ACCEPTED.value(connection=connection.id, definition=definition):
        return AutoApproval("host_rule")
    if spec.allows_standing_approvals and (approvals := standing_approvals_for(connection, tool)):
        known = known_on(spec, tool.user_connection_id)
        call = Evaluation(arguments, declared_arguments(definition), known)
        for approval in approvals:
            if covers(approval.conditions, call):
                return AutoApproval("standing_approval", approval.id, approval.expires_at)
    return None


def approval_reads(
    user_id: str, connection_id: str, remote_name: str, definition_id: str, shared: bool
) -> list[Read]:
    """What `find_auto_approval` reads."""
    of_tool = {"connection": connection_id, "definition": definition_id}
    accepted = [_IS_ACCEPTED.read(**of_tool)] if shared else []
    return [*accepted, _FOR_TOOL.read(user=user_id, name=remote_name, **of_tool)]


def standing_approvals_for(connection: Connection, tool: Tool) -> list[StandingApproval]:
    """Its user's unexpired ones for its present definition."""
    of_tool = {"connection": connection.id, "definition": tool.definition_id}
    found, now = _FOR_TOOL.all(user=tool.user_id, name=tool.remote_name, **of_tool), time.time()
    return [each for each in found if each.expires_at is None or each.expires_at > now]


def accepted_definitions(connection: Connection) -> dict[str, str]:
    """Tool names by accepted definition id, oldest first."""
    if not connection.shared:
        return {}
    seen = SeenDefinition.select(SeenDefinition.definition_id, SeenDefinition.remote_name)
    accepted = seen.where(SeenDefinition.connection == connection.id, SeenDefinition.accepted)
    return dict(tuples(accepted.order_by(SeenDefinition.id)))


def unexpired_approvals(user_connection: UserConnection) -> list[StandingApproval]:
    found = StandingApproval.select().where(StandingApproval.user_connection == user_connection.id)
    return list(found.where(_unexpired(time.time())))


def standing_approvals_of(actor: Actor, cursor: str | None = None) -> Page[StandingApproval]:
    """The unexpired approvals of the user and their service accounts, newest first, with use."""
    counters = ApprovalUseCounter.select().where(ApprovalUseCounter.approval == StandingApproval.id)
    uses = counters.select(fn.COALESCE(fn.SUM(ApprovalUseCounter.uses), 0)).alias("uses")
    last_used_at = counters.select(fn.MAX(ApprovalUseCounter.last_used_at)).alias("last_used_at")
    owned = (
        StandingApproval.select(
            StandingApproval, UserConnection, Connection, User, uses, last_used_at
        )
        .join(UserConnection)
        .join(Connection)
        .join_from(UserConnection, User)
        .where(UserConnection.user.in_(actor.own_ids), _unexpired(time.time()))
    )
    large = (StandingApproval.conditions,)
    return paginate(owned, StandingApproval.id, cursor, PAGE_SIZE, True, large)
