"""Explaining why a user may or may not use a tool, by running every check that enforces it."""

from contextlib import suppress
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import chain

from portal.access.actor import Actor, actor_by_email
from portal.access.approvals.approvers import admitted_users
from portal.access.approvals.argument_rules import apply_rules, caller_of, rules_of
from portal.access.approvals.standing_approvals import find_auto_approval, unexpired_approvals
from portal.access.connections.status import health_of
from portal.access.people.ownerships import never_second_to
from portal.access.permission import (
    connection_checks,
    enabled_check,
    reauthorize_checks,
    refusal,
    tool_checks,
)
from portal.access.sharing.host_secrets import CredentialStoreFailed, look_up_secret
from portal.access.sharing.known_tools import latest_definition_ids, offered_names, withheld_reasons
from portal.access.sharing.shared_connections import access_shared, all_shared
from portal.access.tools.definitions import as_submitted, why_invalid
from portal.access.tools.lookup import Target, find_target
from portal.base.database import tuples
from portal.base.errors import Invalid, Misconfigured, NotFound
from portal.base.jsontext import JsonObject
from portal.logic.approvals.approvers import NO_SECOND_PERSON, Approvers
from portal.logic.approvals.argument_rules.decision import Decision
from portal.logic.approvals.argument_rules.rule import ALLOW, ASK, DENY
from portal.logic.calls import pauses
from portal.logic.connections.spec import USER_MODES
from portal.logic.connections.states import FAILING, ConnectionStatus
from portal.logic.name_matching import did_you_mean
from portal.logic.people.access_checks import Check
from portal.logic.sharing.host_secrets import named_secrets
from portal.logic.tools.aliases import alias_of, may_belong_to
from portal.models.connections import Connection, Tool, UserConnection
from portal.models.people import User

APPROVALS = ("not_required", "granted", "required", "second_person")
_CHANGED = "The tool has changed, and no administrator has accepted the change."


@dataclass(frozen=True)
class Explanation:
    connection: Connection
    tool: str | None
    checks: list[Check]
    #: One of `APPROVALS` and the reason, when a tool was named.
    approval: tuple[str, str] | None = None
    #: What is still needed apart from permission, such as signing in to the server.
    note: str | None = None
    #: What keeps every call from running. `note` is then its reason.
    obstacle: Check | None = None
    #: Whether it asks only because nobody has accepted the server's change.
    has_changed: bool = False

    @property
    def stopped_by(self) -> Check | None:
        return refusal(self.checks)


def explain(
    admin: Actor,
    email: str,
    slug: str | None = None,
    tool: str | None = None,
    arguments: JsonObject | None = None,
) -> list[Explanation]:
    """Explain all shared connections, one (`slug`), or one tool.

    With `slug`, `tool` may be the server's name for it. Without, it must be an alias. With
    `arguments`, the connection's rules decide as for the first call of a conversation.
    """
    person = actor_by_email(admin.tenant.id, email, or_service=True)
    if person is None:
        raise _not_found("email", "Nobody in this tenant has that email address.")
    if tool:
        return [_explain_tool(person, _find_tool(person, slug, tool), arguments)]
    chosen = [access_shared(admin, slug)] if slug else all_shared(admin.tenant.id)
    of_person = UserConnection.select().where(UserConnection.user == person.user.id)
    stored = {each.connection_id: each for each in of_person}
    return [_explain_connection(person, each, stored.get(each.id)) for each in chosen]


def _explain_connection(
    person: Actor, connection: Connection, stored: UserConnection | None
) -> Explanation:
    user_connection = stored or UserConnection()
    user_connection.connection = connection
    spec, checks = connection.spec, list(connection_checks(person, connection, "list"))
    if not (enabled := enabled_check(user_connection)).passed:
        checks.append(enabled)
    # Whether a call needs the second person may depend on its tool.
    always_asks = not (spec.exempt_tools or spec.rule_allowed or spec.approval == "never")
    approvers = spec.decision_without_rules.approvers if always_asks else NO_SECOND_PERSON
    obstacle = _obstacle(person, user_connection, approvers, pauses.ALL_TOOLS)
    note = obstacle.reason if obstacle else None
    return Explanation(connection, None, checks, None, note, obstacle)


def suggested_emails(tenant_id: str, limit: int = 10_000) -> list[str]:
    users = User.select(User.email).where(User.tenant == tenant_id)
    return [email for (email,) in tuples(users.order_by(User.email).limit(limit))]


def _not_found(field: str, message: str) -> NotFound:
    return NotFound(message, details=[{"field": field, "message": message}])


def _find_tool(person: Actor, slug: str | None, name: str) -> Target:
    aliased = find_target(person.user.id, name)
    if aliased and slug in (None, aliased.connection.slug):
        return aliased
    connection, name = _resolve_shared_tool(person, slug, name)
    stored = UserConnection.get_or_none(user=person.user.id, connection=connection.id)
    user_connection = stored or UserConnection()
    user_connection.connection = connection
    if not (tool := Tool.get_or_none(user_connection=user_connection.id, remote_name=name)):
        # It is not listed for them yet, so an unsaved row takes its latest known definition.
        tool = Tool(user_connection=user_connection.id, remote_name=name)
        if definition_id := latest_definition_ids(connection).get(name):
            tool.definition_id = definition_id
            tool.withheld = withheld_reasons(connection).get(definition_id)
    return Target(user_connection, tool)


def _resolve_shared_tool(person: Actor, slug: str | None, name: str) -> tuple[Connection, str]:
    """The connection, and the server's name, of a tool that may never have been listed for them."""
    chosen = [access_shared(person, slug)] if slug else all_shared(person.tenant.id)
    candidates = [each for each in chosen if may_belong_to(each.slug, name)]
    offered = offered_names([each.id for each in candidates])
    for connection in candidates:
        spec = connection.spec
        known = offered[connection.id] | spec.allowed_tools | spec.denied_tools
        by_alias = {alias_of(connection.slug, each): each for each in known}
        if name in by_alias and not (slug and name in known):
            return connection, by_alias[name]
    if not slug:
        raise _not_found("tool", "This person has no tool with that alias. Choose its connection.")
    return chosen[0], name


def _unknown_tool_check(connection: Connection, name: str) -> Check | None:
    """A failed check, if the server's tools are known and none has this name."""
    offered = offered_names([connection.id])[connection.id]
    if not offered:
        return None
    hint = did_you_mean(name, offered | {alias_of(connection.slug, each) for each in offered})
    return Check("exists", False, f"The server has offered nobody a tool of this name.{hint}")


def _explain_tool(person: Actor, target: Target, arguments: JsonObject | None) -> Explanation:
    connection, tool = target.connection, target.tool
    if connection.shared and not target.user_connection.fresh_until:
        # Their list is outdated, so their next call meets what someone else saw last.
        latest = latest_definition_ids(connection)
        tool.definition_id = latest.get(tool.remote_name, tool.definition_id)
    reauthorization = reauthorize_checks(person, connection, tool.remote_name)
    if not tool.definition_id and (unknown := _unknown_tool_check(connection, tool.remote_name)):
        checks = [*reauthorization, *connection_checks(person, connection, "list"), unknown]
        return Explanation(connection, tool.remote_name, checks)
    usable = None
    if not connection.shared and tool.withheld:
        # The real reason quotes the user's personal server, which administrators may not see.
        usable = "Its definition is not usable."
    elif not (tool.name or tool.withheld):
        usable = "Its definition is checked once it is listed for them."
    checks = [
        replace(each, reason=usable) if usable and each.rule == "usable" else each
        for each in chain(reauthorization, tool_checks(person, target.user_connection, tool))
    ]
    name = tool.remote_name if connection.shared else tool.name
    if arguments is not None and tool.definition_id and not tool.withheld:
        try:
            arguments = as_submitted(tool.definition_id, arguments)
        except Invalid as error:
            # The problems quote the tool's schema, which is private on a personal connection.
            reason = why_invalid(error) if connection.shared else error.message
            return Explanation(connection, name, [*checks, Check("arguments", False, reason)])
    listing = [rule for rule in rules_of(person, target) if rule.applies_to(person.roles)]
    applicable = [rule for rule in listing if arguments is not None or not rule.tests_arguments]
    # What they have remembered is private. So is a tenant-wide total, with its personal calls.
    own = caller_of(person, target)
    caller = replace(own, total=lambda each: own.total(each) if each.connection_id else Fraction(0))
    decision = apply_rules(
        target.spec, applicable, tool.remote_name, tool.definition_id, arguments or {}, {}, caller
    )
    kind, reason = _explain_approval(target, decision)
    if decision.then:
        verdict = f"{decision.rule_name} says {decision.then}. {decision.reason}"
        source = "tenant_rules" if decision.tenant_wide else "rules"
        checks.append(Check(source, decision.then != DENY, verdict))
    if others := [rule for rule in listing if rule.after or rule.over or rule not in applicable]:
        numbers = ", ".join(f"{'tenant-wide ' * rule.tenant_wide}{rule.number}" for rule in others)
        reason += f" Arguments or earlier results can change that, by these rules: {numbers}."
    approval = None if decision.then == DENY else (kind, reason)
    approvers = decision.approvers if kind == "second_person" else NO_SECOND_PERSON
    obstacle = _obstacle(person, target.user_connection, approvers, tool.remote_name)
    note = obstacle.reason if obstacle else _remaining_step(target)
    return Explanation(connection, name, checks, approval, note, obstacle, _CHANGED in reason)


def _explain_approval(target: Target, decision: Decision) -> tuple[str, str]:
    spec, tool = target.spec, target.tool
    exempt = (
        decision.then == ALLOW if decision.then else spec.exempts_from_approval(tool.remote_name)
    )
    allowed = find_auto_approval(target.connection, tool, {}, decision)
    if (allowed and allowed.kind == "host_rule") or (exempt and not tool.definition_id):
        return "not_required", "The connection frees this tool from approval."
    kind, reason = _who_approves(target, decision)
    if decision.confirm:
        reason += " That needs a passkey, a code or a fresh single sign-on."
    if exempt:
        reason = f"{_CHANGED} {reason}"
    return kind, reason


def _who_approves(target: Target, decision: Decision) -> tuple[str, str]:
    if len(decision.approvers.role_sets) > 1:
        return "second_person", f"Someone else with the role {decision.approvers} approves."
    if decision.approvers:
        roles = ", ".join(sorted(decision.approvers.roles))
        return "second_person", f"Someone else with one of these roles approves: {roles}."
    if decision.then == ASK:
        return "required", "They approve each such call, whatever their standing approvals."
    if not target.spec.allows_standing_approvals:
        return "required", "They approve every call; standing approvals are not allowed."
    approvals = unexpired_approvals(target.user_connection)
    standing = [each for each in approvals if each.definition_id == target.tool.definition_id]
    if any(each.covers_any_arguments for each in standing):
        return "granted", "They have a standing approval for any arguments."
    if standing:
        return "required", "They approve each call that their standing approvals leave out."
    return "required", "They approve each call, and have no standing approval."


def _remaining_step(target: Target) -> str | None:
    if not target.tool.definition_id:
        return "Nobody has seen a tool of this name on the server yet. Check its spelling."
    if not target.tool.name:
        return "The server has not listed this tool for them yet."
    return None


def _obstacle(
    person: Actor, user_connection: UserConnection, approvers: Approvers, remote_name: str
) -> Check | None:
    """What keeps a permitted call from running.

    It quotes no server: a user's own may say what administrators must not see.
    """
    connection = user_connection.connection
    if why := pauses.reason_for(remote_name, connection.pause, person.tenant.pause):
        return Check(pauses.PAUSED, False, f"An administrator has paused it: {why}")
    for reference, destination in named_secrets(connection.spec.document):
        with suppress(CredentialStoreFailed, Misconfigured):
            if look_up_secret(person.tenant, connection, reference, destination):
                continue
        return Check("secret", False, f"The secret {reference} is missing, or cannot be read.")
    admitted = admitted_users(person.tenant.id, approvers) if approvers else {}
    if approvers and admitted.keys() <= never_second_to(person.user.id):
        reason = f"Nobody else has the role {approvers}, so nobody can approve their calls."
        return Check("approvers", False, reason)
    health = health_of(user_connection)
    if health.status == ConnectionStatus.NEEDS_SIGN_IN and connection.spec.mode in USER_MODES:
        reason = "They must first sign in to the server, or save a token for it."
        return Check("sign_in", False, reason)
    if health.status in FAILING:
        failure = "The connection is failing for them"
        if health.call_failed:
            failure = "Their last call on this connection failed"
        return Check("server", False, f"{failure} ({health.code}).")
    return None
