"""One rule: its schema in a connection document, its parsed form, and reading it from a form."""

import math
from collections.abc import Iterator
from typing import Any

from portal.base import jsontext
from portal.base.caching import cached_by_text, lazy
from portal.base.errors import PortalError
from portal.base.jsontext import JsonObject
from portal.logic.approvals.argument_rules.answers import Answer, CannotTell
from portal.logic.approvals.argument_rules.conditions import Condition, conditions_of
from portal.logic.approvals.argument_rules.evaluation import Evaluation
from portal.logic.approvals.argument_rules.schema import Schema, compile_patterns, read_schema
from portal.logic.approvals.argument_rules.totals import OVER, SECONDS, Over, period_in_words
from portal.logic.approvals.contents.sensitive import FINDERS
from portal.logic.json_schemas import (
    BOOLEAN,
    OBJECT,
    Checker,
    choice,
    invalid,
    invalid_field,
    list_of,
    record,
    text,
)
from portal.logic.name_matching import MAX_WILDCARDS, ToolList
from portal.logic.tools.schemas import UnusableSchema, WorkBudget, check_schema, compile_schema

ALLOW, ASK, DENY = "allow", "ask", "deny"
#: Ends the key of a read for which only the present shared connection of its name counts.
TO_ALLOW = " to allow"
MAX_RULES = 200
MAX_REASON_LENGTH = 500
# For all the conditions of a connection, in the units of `WorkBudget`.
_COMPILE_WORK = 100_000

# Every request loads a tenant's rules.
_MAX_TENANT_RULES_BYTES = 64 * 1024

_ROLES = list_of(text(320, 1), 100)
ARGUMENT_NAMES = list_of(text(200, 1), 100)
RULES = list_of(
    record(
        ["tools", "then"],
        tools=list_of(text(512, 1), 500),
        when=OBJECT,
        destinations=ARGUMENT_NAMES,
        contains=list_of(choice(FINDERS), len(FINDERS)),
        after=list_of(text(64, 1), 100),
        within=SECONDS,
        over=OVER,
        roles=_ROLES,
        exceptRoles=_ROLES,
        then=choice([ALLOW, ASK, DENY]),
        approverRoles=_ROLES,
        confirm=BOOLEAN,
        reason=text(MAX_REASON_LENGTH),
    ),
    MAX_RULES,
)
_CHECKER = Checker(record(rules=RULES))
_MAX_TYPED_DEPTH = 64


class Rule:
    """Shared between threads, so do not change it."""

    def __init__(self, document: JsonObject, number: int, tenant_wide: bool = False) -> None:
        """`document` fits an item of `RULES`. `number` is its place in the list, from 1."""
        self.document, self.number, self.tenant_wide = document, number, tenant_wide
        self.tools = ToolList(document["tools"])
        self.when: JsonObject | None = document.get("when") or None
        named = document.get("destinations")
        #: None without the key. With no names, only addresses and links are destinations.
        self.destinations = None if named is None else frozenset(named)
        self.contains = frozenset(document.get("contains", ()))
        self.after = frozenset(document.get("after", ()))
        self.within = int(document["within"]) if "within" in document else None
        self.over = Over(document["over"]) if "over" in document else None
        self.roles = frozenset(document.get("roles", ()))
        self.except_roles = frozenset(document.get("exceptRoles", ()))
        self.then: str = document["then"]
        self.approver_roles = frozenset(document.get("approverRoles", ()))
        self.confirm: bool = document.get("confirm", False)
        self.reason: str = document.get("reason", "").strip()

    def applies_to(self, roles: frozenset[str]) -> bool:
        return bool(not self.roles or self.roles & roles) and not self.except_roles & roles

    def answers(self, remote_name: str, call: Evaluation) -> Iterator[Answer]:
        """Whether a call to one of its tools is inside `when`, `contains` and `destinations`."""
        names_tool = remote_name in self.tools
        if self.condition:
            yield call.matcher.fits(self.condition, names_tool, self.then != ALLOW)
        elif self.when:
            yield CannotTell("Its condition is not a valid schema.")
        if self.contains:
            yield call.contains(self.contains)
        if self.destinations is not None and self.then == ALLOW:
            yield call.goes_to_known(self.destinations, names_tool)
        elif self.destinations is not None:
            # Remembering cannot lift a denial, or the need for a second person or a confirmation.
            only_listed = self.then == DENY or bool(self.approver_roles) or self.confirm
            yield call.goes_to_unknown(self.destinations, names_tool, only_listed)

    @lazy
    def reads(self) -> dict[str, tuple[str, int | None]]:
        """Each entry of `after` with `within`, by the key under which a call records it."""
        suffix = f" within {self.within}" if self.within else ""
        suffix += TO_ALLOW if self.then == ALLOW else ""
        return {entry + suffix: (entry, self.within) for entry in self.after}

    @property
    def within_words(self) -> str:
        return period_in_words(self.within) if self.within else ""

    @property
    def named_roles(self) -> frozenset[str]:
        return self.roles | self.except_roles | self.approver_roles

    @property
    def summed(self) -> set[str]:
        """The argument that `over` adds up, if there is one."""
        return {self.over.argument} if self.over and self.over.argument else set()

    @property
    def tests_arguments(self) -> bool:
        return bool(self.when or self.contains or self.summed) or self.destinations is not None

    @lazy
    def condition(self) -> Schema | None:
        """`when`, read on first use. None if there is none, or it is not valid."""
        return _read_condition(jsontext.dumps(self.when)) if self.when else None

    @property
    def builder_conditions(self) -> list[Condition] | None:
        """`when` as a page says it. None if only JSON can express it."""
        return conditions_of(self.when)

    @property
    def has_unusable_pattern(self) -> bool:
        parts = self.condition.everything() if self.condition else ()
        return any("pattern" in each.keywords and each.matches is None for each in parts)


@cached_by_text
def _read_condition(when: str) -> Schema | None:
    source = jsontext.clean(jsontext.loads(when))
    try:
        check_schema(source, WorkBudget(math.inf))
    except UnusableSchema:
        return None
    condition = read_schema(source)
    compile_patterns(condition)
    return condition


def parse_rules(rules: list[JsonObject], tenant_wide: bool = False) -> tuple[Rule, ...]:
    """`rules` fits `RULES`."""
    return tuple(Rule(rule, number, tenant_wide) for number, rule in enumerate(rules, 1))


@cached_by_text
def read_tenant_rules(stored: str) -> tuple[Rule, ...]:
    return parse_rules(jsontext.loads(stored), tenant_wide=True)


def rule_problems(rules: list[dict[str, Any]]) -> Iterator[tuple[str, str]]:
    """What is wrong with rules that fit `RULES`, as pairs of field and message."""
    budget = WorkBudget(_COMPILE_WORK, "The conditions of these rules are too large together.")
    for index, rule in enumerate(rules):
        if not rule["tools"]:
            yield f"rules.{index}.tools", "Name a tool, or * for every tool."
        if rule.get("after") == []:
            yield f"rules.{index}.after", "Name a group or a tool, or leave this key out."
        if rule.get("destinations") == [] and rule["then"] == ALLOW:
            yield f"rules.{index}.destinations", "Name the arguments that say where a call goes."
        if rule.get("contains") == []:
            yield f"rules.{index}.contains", "Name secret or card, or leave this key out."
        for key in ("contains", "over"):
            if key in rule and rule["then"] == ALLOW:
                yield f"rules.{index}.{key}", "Only a rule that asks or denies can have this."
        for key in ("roles", "exceptRoles"):
            if rule.get(key) == []:
                yield f"rules.{index}.{key}", "Name a role, or leave this key out."
        if "within" in rule and "after" not in rule:
            yield f"rules.{index}.within", "Also say, with after, whose results count."
        if rule.get("approverRoles") and rule["then"] != ASK:
            yield f"rules.{index}.approverRoles", "Only a rule that asks has approvers."
        if rule.get("confirm") and rule["then"] != ASK:
            yield f"rules.{index}.confirm", "Only a rule that asks can have this."
        try:
            if "when" in rule:
                compile_schema(rule["when"], budget)
        except UnusableSchema as error:
            yield f"rules.{index}.when", str(error)
            return


def new_rule_problems(rules: list[JsonObject], stored: list[JsonObject]) -> list[dict[str, str]]:
    """What only a stored condition may have, so that it goes on restricting until it is fixed."""
    kept = {jsontext.digest(rule.get("when")) for rule in stored}
    return [
        {
            "field": f"rules.{rule.number - 1}.when",
            "message": f"Rule {rule.number} has a pattern that cannot be run. Write it without "
            "lookahead, lookbehind, backreferences or very large repeats.",
        }
        for rule in parse_rules(rules)
        if jsontext.digest(rule.when) not in kept and rule.has_unusable_pattern
    ]


def _parse(typed: str, field: str) -> Any:
    try:
        return jsontext.parse(typed, _MAX_TYPED_DEPTH)
    except PortalError as error:
        raise invalid_field(field, error.message) from None


def typed_rules(typed: str) -> list[JsonObject]:
    """The valid list of rules in the text. Raises `Invalid`."""
    rules: list[JsonObject] = _parse(typed.strip() or "[]", "rules")
    check_rules(rules)
    return rules


def check_rules(rules: list[JsonObject]) -> None:
    _CHECKER.check({"rules": rules})
    if problems := [{"field": field, "message": text} for field, text in rule_problems(rules)]:
        raise invalid(problems)


def check_tenant_rules(rules: list[JsonObject]) -> None:
    check_rules(rules)
    if len(jsontext.dumps(rules)) > _MAX_TENANT_RULES_BYTES:
        raise invalid_field("rules", "Tenant-wide rules can take at most 64 KiB together.")
    for index, rule in enumerate(rules):
        if rule["then"] == ALLOW:
            raise invalid_field(f"rules.{index}.then", "A tenant-wide rule can only ask or deny.")
    if problems := new_rule_problems(rules, []):
        raise invalid(problems)
    if sum(name.count("*") for rule in rules for name in rule["tools"]) > MAX_WILDCARDS:
        raise invalid_field("rules", f"Use at most {MAX_WILDCARDS} wildcards in all the rules.")


def typed_arguments(typed: str) -> JsonObject:
    arguments = _parse(typed.strip() or "{}", "arguments")
    if not isinstance(arguments, dict):
        raise invalid_field("arguments", 'Expected a JSON object, such as {"amount": 50}.')
    return arguments
