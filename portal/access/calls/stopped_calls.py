"""The waiting calls that a change stops, for its confirmation."""

from collections import Counter

from portal.access.actor import Actor
from portal.access.approvals.argument_rules import decide_again, rules_of
from portal.access.calls.lookup import load_call
from portal.access.calls.send_permission import PermissionUnknown, SendDenied
from portal.access.calls.waiting_batch import FEW, WaitingBatch, waiting_batches
from portal.access.effects import Scope
from portal.access.tools.lookup import Target
from portal.base.host_hooks import hooks_assumed
from portal.logic.approvals.argument_rules.rule import DENY
from portal.models.calls import Call


class StoppedCalls:
    """Make it after the change, in its transaction."""

    def __init__(self, scope: Scope) -> None:
        self.without_access: Counter[str] = Counter()
        self._under_deny_rules: list[tuple[str, WaitingBatch, Call, Actor, Target]] = []
        own = [Call.user_id == scope.user_id] if scope.user_id else []
        with hooks_assumed():
            for batch in waiting_batches(scope.tenant_id, *own):
                for call in batch.calls:
                    if owner := batch.owners.get(call.user_id):
                        whose = f" · {owner.email}" if scope.names_users else ""
                        self._check(call.tool_alias + whose, batch, call)

    def _check(self, label: str, batch: WaitingBatch, call: Call) -> None:
        try:
            owner, target = batch.current_target(call)
        except PermissionUnknown:
            return
        except SendDenied:
            self.without_access[label] += 1
            return
        if any(rule.then == DENY for rule in rules_of(owner, target)):
            self._under_deny_rules.append((label, batch, call, owner, target))

    def labels(self) -> list[str]:
        """Call it outside the transaction, because rules can take long."""
        stopped, undecided = self.without_access.copy(), []
        with hooks_assumed():
            for label, batch, call, owner, target in self._under_deny_rules:
                if decision := batch.decision(call, owner, target):
                    stopped[label] += decision.then == DENY
                else:
                    undecided.append((label, call.id, owner, target))
            unsure = Counter(label for label, *_ in undecided if len(undecided) > FEW)
            for label, call_id, owner, target in () if unsure else undecided:
                if whole := load_call(call_id):
                    stopped[label] += decide_again(whole, owner, target).then == DENY
        return sorted(
            f"{'Up to ' if label in unsure else ''}{count:,} to {label}"
            for label, count in (stopped + unsure).items()
        )
