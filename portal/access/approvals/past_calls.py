"""What the last 30 days of calls say about rules. Only counts leave this module."""

import time
from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from fractions import Fraction
from functools import cache
from typing import Any

from peewee import SQL, chunked, fn

from portal.access.actor import load_actor
from portal.access.approvals.argument_rules import apply_rules, read_before
from portal.base.database import tuples
from portal.base.ids import first_id_at
from portal.base.jsontext import JsonObject
from portal.base.settings import DAY
from portal.logic.approvals.argument_rules.decision import Caller
from portal.logic.approvals.argument_rules.rule import ALLOW, ASK, DENY, Rule
from portal.logic.approvals.argument_rules.totals import Count, Total
from portal.logic.calls.states import Status
from portal.logic.connections.spec import ConnectionSpec
from portal.models.calls import Call
from portal.models.connections import Connection

MAX_REPLAYED = 20_000
MAX_REPLAY_SECONDS = 10
#: How often people must have approved a tool before freeing it is suggested.
MIN_APPROVALS = 20


def _recent(tenant_id: str, connection_ids: list[str]) -> Any:
    return (
        Call.status.in_(list(Status))  # lets the index find the tenant's calls
        & (Call.tenant_id == tenant_id)
        & Call.connection_id.in_(connection_ids)
        & (Call.id >= first_id_at(time.time() - 30 * DAY))
    )


class _Totals:
    """Running totals as the replayed calls build them up."""

    def __init__(self) -> None:
        self.now = 0.0
        self._amounts: defaultdict[Total, Fraction] = defaultdict(Fraction)
        self._counted: defaultdict[Total, deque[tuple[float, Fraction]]] = defaultdict(deque)

    def read(self, total: Total) -> Fraction:
        counted = self._counted[total]
        while counted and counted[0][0] <= self.now:
            self._amounts[total] -= counted.popleft()[1]
        return self._amounts[total]

    def add(self, count: Count) -> None:
        self._amounts[count.total] += count.amount
        self._counted[count.total].append((self.now + count.total.seconds, count.amount))


def _oldest_first(call_ids: list[str]) -> Iterator[Call]:
    columns = [each for each in Call._meta.sorted_fields if each is not Call.result]
    for batch in chunked(sorted(call_ids), 50):
        yield from list(Call.select(*columns).where(Call.id.in_(batch)).order_by(Call.id))


def replay(
    tenant_id: str, specs: Mapping[str, ConnectionSpec], tenant_rules: Sequence[Rule]
) -> JsonObject:
    """Decide the stored calls again, as if their connections, given by id, had had these specs.

    What people have remembered is private, so only listed destinations are known.
    """
    recent = Call.select(Call.id).where(_recent(tenant_id, list(specs)))
    call_ids = [key for (key,) in tuples(recent.order_by(Call.id.desc()).limit(MAX_REPLAYED))]
    verdicts, totals = Counter({ALLOW: 0, ASK: 0, DENY: 0}), _Totals()
    deadline, roles_of = time.monotonic() + MAX_REPLAY_SECONDS, cache(_roles_of)
    for call in _oldest_first(call_ids):
        if time.monotonic() > deadline:
            break
        spec, name, totals.now = specs[call.connection_id], call.remote_name, call.created_at
        rules = spec.rules_for(name, tenant_rules)
        ids = tenant_id, call.user_id, call.connection_id
        caller = Caller(roles_of(call.user_id), totals.read, *ids)
        arguments, read = call.proposed_arguments, read_before(call, rules)
        decision = apply_rules(spec, rules, name, call.definition_id, arguments, read, caller)
        is_free = spec.exempts_from_approval(name) or call.allowed_by == "standing_approval"
        verdict = decision.then or (ALLOW if is_free else ASK)
        verdicts[verdict] += 1
        if verdict == ALLOW or (verdict == ASK and call.allowed_by):
            for count in decision.counts:
                totals.add(count)
    return {**verdicts, "skipped": max(0, recent.count() - verdicts.total())}


def _roles_of(user_id: str) -> frozenset[str]:
    owner = load_actor(user_id)
    return owner.roles if owner else frozenset()


def suggestions(connection: Connection) -> list[JsonObject]:
    """The tools that ask for no reason of a rule's, and whose owners never edited or rejected."""
    spec, approved = connection.spec, Call.allowed_by == "owner"
    answered = Call.select(
        Call.remote_name,
        fn.COUNT(SQL("*")),
        fn.COUNT(SQL("*")).filter(approved & Call.edited_arguments.is_null() & Call.rule.is_null()),
    ).where(
        _recent(connection.tenant_id, [connection.id]),
        approved | (Call.status == Status.REJECTED),
    )
    return [
        {
            "tool": tool,
            "asked": asked,
            "approvedUnchanged": unchanged,
            "change": {"addRule": {"tools": [tool], "then": ALLOW}},
        }
        for tool, asked, unchanged in sorted(tuples(answered.group_by(Call.remote_name)))
        if unchanged == asked >= MIN_APPROVALS
        and spec.exposes(tool)
        and not (spec.may_skip_approval(tool) or spec.approver_roles)
        and "*" not in tool  # which a rule would read as a pattern
    ]
