"""The one function that decides what rules say about a call."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import chain

from portal.base.jsontext import JsonObject
from portal.logic.approvals.approvers import NO_SECOND_PERSON, Approvers
from portal.logic.approvals.argument_rules.answers import Answer, CannotTell, all_of
from portal.logic.approvals.argument_rules.evaluation import Evaluation
from portal.logic.approvals.argument_rules.rule import ALLOW, ASK, DENY, Rule
from portal.logic.approvals.argument_rules.totals import NEGATIVE, Count, Total

DENIED = "denied_by_rule"
UNCONFIRMED = "confirmation_required"
_DEFAULT_REASONS = {
    ALLOW: "An administrator's rule allows this call.",
    ASK: "An administrator's rule requires approval of this call.",
    DENY: "An administrator's rule does not allow this call.",
}


@dataclass(frozen=True)
class Caller:
    """What rules know of who calls, and where."""

    roles: frozenset[str] = frozenset()
    #: Gives a running total, without this call.
    total: Callable[[Total], Fraction] = lambda _: Fraction(0)
    tenant_id: str = ""
    user_id: str = ""
    connection_id: str = ""


NOBODY = Caller()


@dataclass(frozen=True)
class Decision:
    #: `ALLOW`, `ASK` or `DENY`. None leaves it to the connection's other settings.
    then: str | None = None
    #: Who decides if the call needs approval. Empty for its owner.
    approvers: Approvers = NO_SECOND_PERSON
    #: The deciding rule's. None if there is none, or the host's hook decided.
    number: int | None = None
    reason: str = ""
    #: Whether `number` is that of a tenant-wide rule.
    tenant_wide: bool = False
    #: What the call adds to running totals, whichever rule decided.
    counts: tuple[Count, ...] = ()
    #: Whether the approver must prove who they are, whichever rule decided.
    confirm: bool = False

    @property
    def stored(self) -> JsonObject | None:
        """The record on a call, which the API gives as `rule`."""
        if self.then is None:
            return None
        stored: JsonObject = {"number": self.number, "then": self.then, "reason": self.reason}
        flags = {"tenantWide": self.tenant_wide, "confirm": self.confirm and self.then == ASK}
        return stored | {name: True for name, is_set in flags.items() if is_set}

    @property
    def rule_name(self) -> str:
        return f"{'Tenant-wide rule' if self.tenant_wide else 'Rule'} {self.number}"


def decide(
    rules: Sequence[Rule],
    remote_name: str,
    call: Evaluation,
    read: Mapping[str, str],
    default_roles: frozenset[str],
    caller: Caller = NOBODY,
) -> Decision:
    """The strictest matching rule wins, whatever the order.

    A rule that restricts matches unless the call is surely outside it. One that allows matches only
    if the call is surely inside it.

    `read` maps each of the rules' `reads` that has happened to the tool whose result it was.
    `default_roles` are the connection's approvers. Its own rules can replace but never remove
    them, and a tenant-wide rule only adds its own.
    """
    covering = [rule for rule in rules if rule.tools.covers(remote_name)]
    is_over, counts = _count(covering, remote_name, call, caller)
    matches: dict[Rule, Answer] = {}
    # Restrictions go first, so that a costly `allow` cannot use up the work that they need.
    for rule in sorted(covering, key=lambda rule: rule.then == ALLOW):
        if rule.applies_to(caller.roles) and (not rule.after or rule.reads.keys() & read.keys()):
            answer = all_of(chain(rule.answers(remote_name, call), [is_over.get(rule, True)]))
            if answer is True or (answer is not False and rule.then != ALLOW):
                matches[rule] = answer
    own = [rule.approver_roles for rule in matches if rule.approver_roles and not rule.tenant_wide]
    added = [rule.approver_roles for rule in matches if rule.tenant_wide]
    approvers = Approvers.of([*(own or [default_roles]), *added])
    if not matches:
        return Decision(approvers=approvers, counts=counts)

    def rank(rule: Rule) -> tuple[int, ...]:
        strictness = (ALLOW, ASK, DENY).index(rule.then), bool(rule.approver_roles)
        # Among equals, prefer a rule whose roles are the ones that count, and then a sure match,
        # which has the better reason. Otherwise the first wins.
        has_the_roles = approvers.role_sets == {rule.approver_roles}
        return *strictness, has_the_roles, rule.confirm, matches[rule] is True

    rule, confirm = max(matches, key=rank), any(each.confirm for each in matches)
    reason = _reason(rule, matches[rule], read)
    return Decision(rule.then, approvers, rule.number, reason, rule.tenant_wide, counts, confirm)


def _count(
    rules: Sequence[Rule], remote_name: str, call: Evaluation, caller: Caller
) -> tuple[dict[Rule, Answer], tuple[Count, ...]]:
    """By rule, whether the call takes its total past the limit; and what it adds to each total.

    A call counts even where the rule's other keys do not hold.
    """
    is_over: dict[Rule, Answer] = {}
    counts: dict[Total, Count] = {}
    # Each total is read once, so that the rules that share it agree.
    before: dict[Total, Fraction] = {}
    for rule, over in ((rule, rule.over) for rule in rules if rule.over):
        who = None if over.per_tenant else caller.user_id
        where = None if rule.tenant_wide else caller.connection_id
        total = Total(caller.tenant_id, who, where, rule.tools, over.argument, over.seconds)
        amount, maximum = total.amount(remote_name, call), Fraction(over.maximum)
        if isinstance(amount, Fraction):
            if total not in before:
                before[total] = caller.total(total)
            is_over[rule] = before[total] + amount > maximum
            count = Count(total, amount, None if is_over[rule] else maximum)
        else:
            is_over[rule] = amount
            if amount is False or amount is NEGATIVE or rule.then != ASK:
                continue
            # Once a person approves it, the total is not known, so later calls must ask too.
            count = Count(total, maximum)
        counts[total] = counts[total].merged(count) if total in counts else count
    return is_over, tuple(counts.values())


def _reason(rule: Rule, answer: Answer, read: Mapping[str, str]) -> str:
    reason = rule.reason or _DEFAULT_REASONS[rule.then]
    if isinstance(answer, CannotTell):
        reason += f" The rule applies because the call could not be cleared. {answer.why}"
    elif rule.over:
        reason += f" The limit is {rule.over.words}."
    if rule.after:
        reason += f" It follows a result from {read[min(rule.reads.keys() & read.keys())]}."
    return reason


def tighten(decision: Decision, then: str, reason: str, roles: Iterable[str]) -> Decision:
    """Add the verdict of the host's hook, `ASK` or `DENY`. It never loosens the decision."""
    approvers = Approvers.of([*decision.approvers.role_sets, roles])
    adds_nothing = decision.then == then and approvers == decision.approvers
    if decision.then == DENY or adds_nothing:
        return decision
    reason = reason or _DEFAULT_REASONS[then]
    return Decision(then, approvers, None, reason, counts=decision.counts, confirm=decision.confirm)
