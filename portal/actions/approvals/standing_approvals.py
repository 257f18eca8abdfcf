"""Granting and revoking standing approvals."""

import time
from collections.abc import Sequence, Set
from dataclasses import dataclass

from portal.access.actor import Actor
from portal.access.approvals.unasked import candidates_on
from portal.access.tools.definitions import declared_arguments, definition
from portal.access.tools.lookup import Target
from portal.actions import audit
from portal.actions.access_versions import raise_access_version
from portal.base.database import lock, transaction
from portal.base.errors import Conflict, Forbidden, Invalid, NotFound
from portal.base.ids import rfc3339
from portal.base.jsontext import JsonObject
from portal.logic.approvals.contents.walk import Contents
from portal.logic.approvals.standing_approvals import conditions_for
from portal.logic.json_schemas import invalid_field
from portal.models.connections import Connection, StandingApproval, UserConnection
from portal.models.people import User


@dataclass(frozen=True)
class StandingApprovalLimits:
    """The limits of a standing approval: argument names that must match, and a lifetime."""

    match: Sequence[str] = ()
    expires_in: float | None = None
    #: Whether a later call asks again if it adds an argument. With `match` it always does.
    no_other_arguments: bool = False
    #: With these arguments, it covers what an `allow` rule with such `destinations` would.
    destinations: Sequence[str] = ()


def check_grant(target: Target, limits: StandingApprovalLimits, arguments: JsonObject) -> None:
    if not target.spec.allows_standing_approvals:
        message = "An administrator requires approval of each call on this connection."
        raise Forbidden(message, "standing_approval_forbidden")
    declared = definition(target.tool.definition_id)["inputSchema"].get("properties") or {}
    for name in limits.match:
        # A mistyped name is absent from every call, and so would match them all.
        if name not in arguments and name not in declared:
            raise invalid_field("always.match", f"This tool has no argument named {name}.")
    contents = Contents(arguments, declared_arguments(target.tool.definition_id))
    for name in limits.destinations:
        if not contents.declares(name):
            raise invalid_field("always.destinations", f"This tool has no argument named {name}.")


def grant(
    actor: Actor, target: Target, limits: StandingApprovalLimits, arguments: JsonObject
) -> None:
    """Call it in the transaction that approves a call. It replaces one with equal conditions."""
    tool = target.tool
    conditions = conditions_for(limits.match, arguments, limits.no_other_arguments)
    if limits.destinations:
        conditions["destinations"] = sorted(set(limits.destinations))
    current = Connection.generation == target.connection.generation
    if not Connection.select().where(Connection.id == target.connection.id, current).exists():
        raise Conflict("The connection has just changed. Submit the call again.", "invalid_state")
    # Or two calls approved at once would leave two approvals, and revoking one would not be enough.
    lock(f"standing approvals {tool.user_connection_id}")
    replaced = (
        StandingApproval.delete()
        .where(
            StandingApproval.user_connection == tool.user_connection_id,
            StandingApproval.remote_name == tool.remote_name,
            StandingApproval.conditions == conditions,
        )
        .execute()
    )
    if replaced:
        # The new approval may expire sooner.
        raise_access_version(actor.tenant.id, tool.user_id)
    approval = StandingApproval.create(
        tenant=actor.tenant.id,
        user_connection=tool.user_connection_id,
        remote_name=tool.remote_name,
        definition_id=tool.definition_id,
        conditions=conditions,
        expires_at=time.time() + limits.expires_in if limits.expires_in else None,
    )
    audit.record(
        actor.tenant.id,
        actor,
        "standing_approval.granted",
        tool.name,
        approval.id,
        owner=None if tool.user_id == actor.user.id else target.user_connection.user.email,
        # Only how many, since even their names are a part of the arguments.
        matchedArguments=len(limits.match) or None,
        noOtherArguments=bool(limits.match) or limits.no_other_arguments or None,
        onlyKnownDestinations=bool(limits.destinations) or None,
        expiresAt=rfc3339(approval.expires_at),
    )


def approve_ahead(
    actor: Actor,
    user_connection: UserConnection,
    generation: str,
    definition_ids: Set[str],
    expires_in: float | None,
) -> None:
    """Approve all of these or none. They and the connection's `generation` are as last shown."""
    if not definition_ids:
        raise Invalid("Tick the tools that may run without asking.")
    offered = candidates_on(actor, user_connection)
    chosen = [each for each in offered if each.target.tool.definition_id in definition_ids]
    has_changed = generation != str(user_connection.connection.generation)
    if has_changed or len(chosen) != len(definition_ids):
        message = "Nothing was approved, because the connection or a ticked tool has changed."
        raise Conflict(f"{message} Read the list again.", "definition_changed")
    with transaction():
        for each in chosen:
            limits = StandingApprovalLimits(expires_in=expires_in, destinations=each.destinations)
            grant(actor, each.target, limits, {})


def revoke(actor: Actor, approval_id: str, owner: User | None = None) -> StandingApproval:
    """The actor's own, or else `owner`'s. A queued call that relied on it fails before sending."""
    owner_ids = [owner.id] if owner else actor.own_ids
    with transaction():
        owned = (
            StandingApproval.select().join(UserConnection).where(UserConnection.user.in_(owner_ids))
        )
        approval: StandingApproval | None = owned.where(StandingApproval.id == approval_id).first()
        if approval is None:
            raise NotFound("There is no such standing approval.")
        approval.delete_instance()
        holder = approval.user_connection.user
        raise_access_version(actor.tenant.id, holder.id)
        action, email = "standing_approval.revoked", None if holder == actor.user else holder.email
        audit.record(actor.tenant.id, actor, action, approval.remote_name, approval.id, owner=email)
    return approval
