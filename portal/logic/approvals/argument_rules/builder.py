"""The fields of the form that builds one rule."""

from dataclasses import dataclass, field
from typing import Any
from urllib.parse import unquote

from portal.base import jsontext
from portal.base.jsontext import JsonObject
from portal.logic.approvals.argument_rules.conditions import (
    BadCondition,
    Condition,
    build_when,
    conditions_of,
    typed_value,
)
from portal.logic.approvals.argument_rules.rule import ASK
from portal.logic.approvals.argument_rules.totals import MAX_SECONDS, UNITS, in_units
from portal.logic.approvals.contents.known import entry_problems
from portal.logic.json_schemas import invalid_field
from portal.logic.sharing.form import Form

MAX_CONDITIONS = 50
#: The keys of a rule that the form holds as checkboxes, with their fields' names.
_TICKED = {key: key for key in ("after", "roles", "exceptRoles", "approverRoles")}
_TICKED["contains"] = "holds"  # A field named so would hide the form element's `contains` method.


@dataclass
class Period:
    """A length of time, as typed."""

    number: str = ""
    unit: str = "hour"

    @classmethod
    def from_form(cls, form: Form, name: str) -> "Period":
        return cls(form.get(name, "").strip(), form.get(f"{name}Unit", "hour"))

    @classmethod
    def from_seconds(cls, seconds: int | None) -> "Period":
        return cls(*map(str, in_units(int(seconds)))) if seconds else cls()

    def seconds(self, name: str) -> int:
        if not (self.number.isdecimal() and len(self.number) < 10 and self.unit in UNITS):
            raise invalid_field(name, "Give the time as a whole number.")
        seconds = int(self.number) * UNITS[self.unit]
        if not 0 < seconds <= MAX_SECONDS:
            raise invalid_field(name, "Give a time between 1 second and 366 days.")
        return seconds


@dataclass
class Builder:
    tool: str = ""
    conditions: list[Condition] = field(default_factory=lambda: [Condition()])
    ticked: dict[str, list[str]] = field(default_factory=dict)
    checks_destinations: bool = False
    #: Argument names, with commas between them.
    destinations: str = ""
    within: Period = field(default_factory=Period)
    over_sum: str = ""
    over_max: str = ""
    over_period: Period = field(default_factory=Period)
    over_per: str = "person"
    then: str = ASK
    confirm: bool = False
    reason: str = ""
    #: The number of the rule that this one replaces. Blank for a new one.
    replaces: str = ""

    @classmethod
    def from_form(cls, form: Form) -> "Builder":
        columns = (
            form.getlist(key)[:MAX_CONDITIONS] for key in ("argument", "comparison", "value")
        )
        rows = [Condition(*map(str.strip, row)) for row in zip(*columns, strict=False)]
        return cls(
            tool=form.get("toolPattern", "").strip() or unquote(form.get("tool", "")),
            conditions=rows or [Condition()],
            ticked={key: form.getlist(name) for key, name in _TICKED.items()},
            checks_destinations=bool(form.get("checksDestinations", "")),
            destinations=form.get("destinations", "").strip(),
            within=Period.from_form(form, "within"),
            over_sum=form.get("overSum", "").strip(),
            over_max=form.get("overMax", "").strip(),
            over_period=Period.from_form(form, "overPeriod"),
            over_per=form.get("overPer", "person"),
            then=form.get("then", ASK),
            confirm=bool(form.get("confirm", "")),
            reason=form.get("reason", "").strip(),
            replaces=form.get("replaces", ""),
        )

    @classmethod
    def from_rule(cls, rule: JsonObject, number: str) -> "Builder | None":
        """None for a rule that the form cannot hold."""
        conditions = conditions_of(rule["when"]) if rule.get("when") else []
        if conditions is None or len(conditions) > MAX_CONDITIONS or len(rule["tools"]) != 1:
            return None
        named, over = rule.get("destinations", []), rule.get("over", {})
        if _names(", ".join(named)) != named:
            return None
        return cls(
            tool=rule["tools"][0],
            conditions=conditions or [Condition()],
            ticked={key: rule.get(key, []) for key in _TICKED},
            checks_destinations="destinations" in rule,
            destinations=", ".join(named),
            within=Period.from_seconds(rule.get("within")),
            over_sum=over.get("sum", ""),
            over_max=jsontext.dumps(over["max"]) if over else "",
            over_period=Period.from_seconds(over.get("seconds")),
            over_per=over.get("per", "person"),
            then=rule["then"],
            confirm=rule.get("confirm", False),
            reason=rule.get("reason", ""),
            replaces=number,
        )

    @property
    def is_started(self) -> bool:
        typed = (self.tool, self.reason, self.destinations, self.within.number, self.has_total)
        ticked = (*self.ticked.values(), self.checks_destinations, self.confirm)
        return any((*typed, *ticked, self._filled))

    @property
    def has_total(self) -> bool:
        return bool(self.over_sum or self.over_max or self.over_period.number)

    @property
    def _filled(self) -> list[Condition]:
        return [each for each in self.conditions if each.argument or each.value]

    def added_to(self, rules: list[JsonObject], kinds: dict[str, str]) -> list[JsonObject]:
        """`kinds` are those of the tool's arguments."""
        rule = self._rule(kinds)
        numbered = {str(number): each for number, each in enumerate(rules, 1)}
        return list((numbered | {self.replaces: rule}).values())

    def _rule(self, kinds: dict[str, str]) -> JsonObject:
        if not self.tool:
            raise invalid_field("tool", "Choose the tool that the rule is for.")
        if not all(each.argument for each in self._filled):
            raise invalid_field("conditions", "Name the argument to compare.")
        try:
            when = build_when(self._filled, kinds) if self._filled else None
        except BadCondition as error:
            raise invalid_field("conditions", str(error)) from None
        rule = {
            "tools": [self.tool],
            "when": when,
            **self.ticked,
            "within": self.within.seconds("within") if self.within.number else None,
            "over": self._over() if self.has_total else None,
            "then": self.then,
            "approverRoles": self.ticked.get("approverRoles") if self.then == ASK else None,
            "confirm": self.confirm and self.then == ASK,
            "reason": self.reason,
        }
        given: JsonObject = {key: value for key, value in rule.items() if value}
        if self.checks_destinations or self.destinations:
            given["destinations"] = _names(self.destinations)
        return given

    def _over(self) -> JsonObject:
        if not self.over_max:
            raise invalid_field("overMax", "Give the most that the total may reach.")
        maximum = typed_number(self.over_max, "overMax")
        over = {"max": maximum, "seconds": self.over_period.seconds("overPeriod")}
        over |= {"sum": self.over_sum} if self.over_sum else {}
        return over | ({} if self.over_per == "person" else {"per": self.over_per})


def typed_number(typed: str, name: str) -> Any:
    try:
        return typed_value(typed, "number")
    except BadCondition as error:
        raise invalid_field(name, str(error)) from None


def _names(typed: str) -> list[str]:
    return [name for each in typed.split(",") if (name := each.strip())]


def pasted_destinations(typed: str) -> list[str]:
    """One on each line. Raises `Invalid` with the numbers of the lines that are none."""
    lines = {
        number: entry
        for number, line in enumerate(typed.removeprefix("\ufeff").splitlines(), 1)
        if (entry := line.strip())
    }
    numbers = list(lines)
    if problems := entry_problems(lines.values()):
        sentences = (f"Line {numbers[index]}: {message}" for index, message in problems)
        raise invalid_field("knownDestinations", " ".join(sentences))
    return list(dict.fromkeys(lines.values()))
