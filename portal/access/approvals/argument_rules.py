"""Deciding a call: the connection's rules first, and then the host's `inspect_call` hook."""

import logging
from collections.abc import Mapping, Sequence
from copy import deepcopy
from fractions import Fraction

from portal.access.actor import Actor
from portal.access.approvals.destinations import known_on
from portal.access.approvals.tools_read import tools_read
from portal.access.approvals.totals import total_before
from portal.access.permission import context_of
from portal.access.tools.definitions import declared_arguments
from portal.access.tools.lookup import Target
from portal.base import jsontext
from portal.base.database import release
from portal.base.errors import PortalError
from portal.base.host_hooks import hooks
from portal.base.jsontext import JsonObject
from portal.hooks import Verdict
from portal.logic.approvals.argument_rules.decision import Caller, Decision, decide, tighten
from portal.logic.approvals.argument_rules.evaluation import Evaluation
from portal.logic.approvals.argument_rules.rule import MAX_REASON_LENGTH, Rule
from portal.logic.approvals.argument_rules.totals import Total
from portal.logic.approvals.contents.known import Known
from portal.logic.connections.spec import ConnectionSpec
from portal.models.calls import Call, Conversation

log = logging.getLogger(__name__)


class InspectionFailed(PortalError):
    status = 503
    code = "hook_failed"


def apply_rules(
    spec: ConnectionSpec | None,
    rules: Sequence[Rule],
    remote_name: str,
    definition_id: str | None,
    arguments: JsonObject,
    read: Mapping[str, str],
    caller: Caller,
    known: Known | None = None,
) -> Decision:
    """`decide`, without holding a database connection. Never call it in a transaction.

    Without `known`, only the connection's listed destinations are.
    """
    declared = declared_arguments(definition_id) if definition_id else None
    release()
    known = known or Known(spec.known_destinations if spec else frozenset())
    roles = spec.approver_roles if spec else frozenset()
    return decide(rules, remote_name, Evaluation(arguments, declared, known), read, roles, caller)


def rules_of(owner: Actor, target: Target) -> list[Rule]:
    """The connection's and the tenant's, for this tool."""
    return target.spec.rules_for(target.tool.remote_name, owner.tenant.parsed_rules)


def caller_of(owner: Actor, target: Target, call_id: str | None = None) -> Caller:
    def total(which: Total) -> Fraction:
        amount = total_before(which, call_id)
        release()
        return amount

    needs_roles = any(rule.roles or rule.except_roles for rule in rules_of(owner, target))
    roles = owner.roles if needs_roles else frozenset()
    return Caller(roles, total, owner.tenant.id, owner.user_id, target.connection.id)


def decide_call(
    owner: Actor,
    target: Target,
    arguments: JsonObject,
    read: Mapping[str, str],
    call_id: str | None = None,
    known: Known | None = None,
) -> Decision:
    """Raises `InspectionFailed` if the host's hook gives no usable answer."""
    spec, name = target.spec, target.tool.remote_name
    decision = spec.decision_without_rules
    if rules := rules_of(owner, target):
        caller, definition_id = caller_of(owner, target, call_id), target.tool.definition_id
        known = known or known_on(spec, target.user_connection.id)
        decision = apply_rules(spec, rules, name, definition_id, arguments, read, caller, known)
    if (inspect := hooks().inspect_call) is None:
        return decision
    context = context_of(owner, target.connection, name)
    try:
        # A copy, since what is sent must be what the rules and the approver saw.
        verdict = inspect(context, deepcopy(arguments))
        if verdict is None:
            return decision
        if not isinstance(verdict, Verdict):
            raise TypeError("inspect_call must return a Verdict or None.")
        reason = jsontext.clean_text(verdict.reason)[:MAX_REASON_LENGTH]
        return tighten(decision, verdict.then, reason, verdict.approver_roles)
    except Exception:
        log.exception("The inspect_call hook failed, so the call is blocked until it answers.")
        raise InspectionFailed("The host's inspect_call hook failed. Try again later.") from None


def _reads(rules: Sequence[Rule]) -> dict[str, tuple[str, int | None]]:
    return {key: wanted for rule in rules for key, wanted in rule.reads.items()}


def read_so_far(owner: Actor, conversation: Conversation, target: Target) -> dict[str, str]:
    """What `decide_call` needs as `read` for a new call."""
    wanted = _reads(rules_of(owner, target))
    return tools_read(conversation, wanted) if wanted else {}


def read_before(call: Call, rules: Sequence[Rule]) -> dict[str, str]:
    """Only results from before it was submitted count: a later one cannot have shaped it."""
    read: dict[str, str] = call.tools_read
    if wanted := {key: each for key, each in _reads(rules).items() if key not in read}:
        conversation = Conversation.get_or_none(Conversation.id == call.conversation_id)
        read |= tools_read(conversation, wanted, call.created_at) if conversation else {}
    return read


def decide_again(
    call: Call, owner: Actor, target: Target, edited: JsonObject | None = None
) -> Decision:
    """Decide a stored call by today's rules."""
    rules = rules_of(owner, target)
    if not (rules or hooks().inspect_call):
        return target.spec.decision_without_rules
    read = read_before(call, rules)
    release()
    arguments = call.arguments if edited is None else edited
    return decide_call(owner, target, arguments, read, call.id)
