"""The one function that decides what rules say about a call."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache

from portal.base.jsontext import JsonObject
from portal.logic.approvals.approvers import NO_SECOND_PERSON, Approvers
from portal.logic.approvals.argument_rules.answers import Answer, CannotTell
from portal.logic.approvals.argument_rules.evaluation import Evaluation
from portal.logic.approvals.argument_rules.rule import ALLOW, ASK, DENY, NOBODY, Caller, Rule
from portal.logic.approvals.argument_rules.totals import Count

DENIED = "denied_by_rule"
UNCONFIRMED = "confirmation_required"
_DEFAULT_REASONS = {
    ALLOW: "An administrator's rule allows this call.",
    ASK: "An administrator's rule requires approval of this call.",
    DENY: "An administrator's rule does not allow this call.",
}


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
    # Each total is read once, so that a rule's answer and its count agree.
    caller = replace(caller, total=cache(caller.total))
    covering = [rule for rule in rules if rule.tools.covers(remote_name)]
    candidates = [rule for rule in covering if not rule.after or rule.reads.keys() & read.keys()]
    # Restrictions go first, so that a costly `allow` cannot use up the work that they need.
    candidates.sort(key=lambda rule: rule.then == ALLOW)
    answers = [(rule, rule.answer(remote_name, call, caller)) for rule in candidates]
    # Among equals the first wins, and a sure match has the better reason.
    answers.sort(key=lambda pair: pair[1] is not True)
    matches = [found for rule, answer in answers if (found := _match(rule, answer, read))]
    own = [roles for each in matches if not each.tenant_wide for roles in each.approvers.role_sets]
    added = [roles for each in matches if each.tenant_wide for roles in each.approvers.role_sets]
    approvers = Approvers.of([*(own or [default_roles]), *added])
    # Among equals, prefer a rule whose roles are the ones that count.
    winner = max(
        matches,
        key=lambda match: (_strictness(match), match.approvers == approvers, match.confirm),
        default=Decision(),
    )
    counts, confirm = _counts(covering, remote_name, call, caller), any(m.confirm for m in matches)
    return replace(winner, approvers=approvers, counts=counts, confirm=confirm)


def _counts(
    rules: Sequence[Rule], remote_name: str, call: Evaluation, caller: Caller
) -> tuple[Count, ...]:
    """One for each total. A call counts even where the rule's other keys do not hold."""
    counts: dict[str, Count] = {}
    for rule in rules:
        if rule.over and (count := rule.count(rule.over, remote_name, call, caller)[1]):
            both = counts.get(count.total.id, count), count
            limit = min((each.limit for each in both if each.limit is not None), default=None)
            counts[count.total.id] = Count(count.total, max(each.amount for each in both), limit)
    return tuple(counts.values())


def _match(rule: Rule, answer: Answer, read: Mapping[str, str]) -> Decision | None:
    if answer is False or (rule.then == ALLOW and answer is not True):
        return None
    approvers = Approvers.of([rule.approver_roles])
    reason = rule.reason or _DEFAULT_REASONS[rule.then]
    if isinstance(answer, CannotTell):
        reason += f" The rule applies because the call could not be cleared. {answer.why}"
    elif rule.over:
        reason += f" The limit is {rule.over.words}."
    if rule.after:
        reason += f" It follows a result from {read[min(rule.reads.keys() & read.keys())]}."
    return Decision(
        rule.then, approvers, rule.number, reason, rule.tenant_wide, confirm=rule.confirm
    )


def _strictness(decision: Decision) -> tuple[int, bool]:
    return (None, ALLOW, ASK, DENY).index(decision.then), bool(decision.approvers)


def tighten(decision: Decision, then: str, reason: str, roles: Iterable[str]) -> Decision:
    """Add the verdict of the host's hook, `ASK` or `DENY`. It never loosens the decision."""
    approvers = Approvers.of([*decision.approvers.role_sets, roles])
    adds_nothing = decision.then == then and approvers == decision.approvers
    if decision.then == DENY or adds_nothing:
        return decision
    reason = reason or _DEFAULT_REASONS[then]
    return Decision(then, approvers, None, reason, counts=decision.counts, confirm=decision.confirm)
