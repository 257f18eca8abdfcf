"""The fields of the form that builds one rule."""

from collections.abc import Iterable, Mapping
from urllib.parse import unquote

from portal.base import jsontext
from portal.base.jsontext import JsonObject
from portal.logic.approvals.argument_rules.conditions import (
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
#: The form's other fields, each with its value in a blank form.
_BLANK = {
    "tool": "",
    "checksDestinations": "",
    "destinations": "",  # argument names, with commas between them
    "within": "",
    "withinUnit": "hour",
    "overSum": "",
    "overMax": "",
    "overPeriod": "",
    "overPeriodUnit": "hour",
    "overPer": "person",
    "then": ASK,
    "confirm": "",
    "reason": "",
    "replaces": "",  # the number of the rule that is being changed
}


class Builder:
    def __init__(
        self,
        typed: Mapping[str, str] = _BLANK,
        conditions: Iterable[Condition] = (),
        ticked: Mapping[str, list[str]] | None = None,
    ) -> None:
        self.typed = {**_BLANK, **typed}
        self.conditions = list(conditions) or [Condition()]
        self.ticked = ticked or {}

    @classmethod
    def from_form(cls, form: Form) -> "Builder":
        typed = {name: form.get(name, blank).strip() for name, blank in _BLANK.items()}
        typed["tool"] = form.get("toolPattern", "").strip() or unquote(form.get("tool", ""))
        columns = (
            form.getlist(key)[:MAX_CONDITIONS] for key in ("argument", "comparison", "value")
        )
        rows = [Condition(*map(str.strip, row)) for row in zip(*columns, strict=False)]
        return cls(typed, rows, {key: form.getlist(name) for key, name in _TICKED.items()})

    @classmethod
    def from_rule(cls, rule: JsonObject, number: str) -> "Builder | None":
        """None for a rule that the form cannot hold."""
        conditions = conditions_of(rule.get("when"))
        if conditions is None or len(conditions) > MAX_CONDITIONS or len(rule["tools"]) != 1:
            return None
        named, over = rule.get("destinations", []), rule.get("over", {})
        if _names(", ".join(named)) != named:
            return None
        typed = {
            "tool": rule["tools"][0],
            "checksDestinations": "on" if "destinations" in rule else "",
            "destinations": ", ".join(named),
            "overSum": over.get("sum", ""),
            "overMax": jsontext.dumps(over["max"]) if over else "",
            "overPer": over.get("per", "person"),
            "then": rule["then"],
            "confirm": "on" if rule.get("confirm") else "",
            "reason": rule.get("reason", ""),
            "replaces": number,
        }
        for name, seconds in (("within", rule.get("within")), ("overPeriod", over.get("seconds"))):
            if seconds:
                typed[name], typed[f"{name}Unit"] = map(str, in_units(int(seconds)))
        return cls(typed, conditions, {key: rule.get(key, []) for key in _TICKED})

    @property
    def is_started(self) -> bool:
        names = "tool", "checksDestinations", "destinations", "within", "confirm", "reason"
        is_typed = any(map(self.typed.get, names)) or self.has_total
        return is_typed or any(self.ticked.values()) or bool(self._filled)

    @property
    def has_total(self) -> bool:
        return any(map(self.typed.get, ("overSum", "overMax", "overPeriod")))

    @property
    def _filled(self) -> list[Condition]:
        return [each for each in self.conditions if each.argument or each.value]

    def added_to(self, rules: list[JsonObject], kinds: dict[str, str]) -> list[JsonObject]:
        """`kinds` are those of the tool's arguments."""
        numbered = {str(number): each for number, each in enumerate(rules, 1)}
        return list((numbered | {self.typed["replaces"]: self._rule(kinds)}).values())

    def _rule(self, kinds: dict[str, str]) -> JsonObject:
        typed, asks = self.typed, self.typed["then"] == ASK
        if not typed["tool"]:
            raise invalid_field("tool", "Choose the tool that the rule is for.")
        if not all(each.argument for each in self._filled):
            raise invalid_field("conditions", "Name the argument to compare.")
        rule = {
            "tools": [typed["tool"]],
            "when": self._filled and build_when(self._filled, kinds),
            **self.ticked,
            "within": typed["within"] and self._seconds("within"),
            "over": self.has_total and self._over(),
            "then": typed["then"],
            "approverRoles": asks and self.ticked.get("approverRoles"),
            "confirm": asks and bool(typed["confirm"]),
            "reason": typed["reason"],
        }
        given: JsonObject = {key: value for key, value in rule.items() if value}
        if typed["checksDestinations"] or typed["destinations"]:
            given["destinations"] = _names(typed["destinations"])
        return given

    def _over(self) -> JsonObject:
        typed = self.typed
        if not typed["overMax"]:
            raise invalid_field("overMax", "Give the most that the total may reach.")
        maximum = typed_value(typed["overMax"], "number", "overMax")
        over = {"max": maximum, "seconds": self._seconds("overPeriod")}
        over |= {"sum": typed["overSum"]} if typed["overSum"] else {}
        return over | ({} if typed["overPer"] == "person" else {"per": typed["overPer"]})

    def _seconds(self, name: str) -> int:
        number, unit = self.typed[name], self.typed[f"{name}Unit"]
        if not (number.isdecimal() and len(number) < 10 and unit in UNITS):
            raise invalid_field(name, "Give the time as a whole number.")
        seconds = int(number) * UNITS[unit]
        if not 0 < seconds <= MAX_SECONDS:
            raise invalid_field(name, "Give a time between 1 second and 366 days.")
        return seconds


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
