"""Whether a call's arguments are inside a rule's `when`: yes, no, or cannot tell.

A JSON Schema validator says "no" to a number in quotes, which would take the call past a denial.
So this follows the schema itself, and answers only where every reading of a value agrees.
"""

import operator
from collections.abc import Iterator
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import chain

from portal.base import jsontext
from portal.logic.approvals.argument_rules.answers import (
    Answer,
    CannotTell,
    all_of,
    any_of,
    miscased,
    no_argument,
    opposite,
    unanimous,
)
from portal.logic.approvals.argument_rules.readings import Value, exact, is_whole
from portal.logic.approvals.argument_rules.schema import (
    KEYWORDS_FOR,
    NOT_EVALUATED,
    Declared,
    Schema,
    member_schemas,
)
from portal.logic.approvals.contents.walk import TooMuch
from portal.logic.tools.schemas.patterns import steps_to_match

_STEPS_FOR_A_TEST = 100
_COMPARISONS = {
    "minimum": operator.ge,
    "maximum": operator.le,
    "exclusiveMinimum": operator.gt,
    "exclusiveMaximum": operator.lt,
}
_SIZES = {f"min{each}": operator.ge for each in ("Length", "Items", "Properties")}
_SIZES |= {f"max{each}": operator.le for each in ("Length", "Items", "Properties")}
_KIND_TESTED_BY = {key: kind for kind, keys in KEYWORDS_FOR.items() for key in keys}


@dataclass(slots=True)
class _Place:
    """Where in the arguments a value is, and how the rule came to test it."""

    #: Dotted, and made only of names that the rule has. Blank for the arguments as a whole.
    path: str
    #: The rule's whole condition for this value, and the tool's schemas for it.
    condition: Schema
    declared: Declared
    names_tool: bool
    restricts: bool
    #: Under `not`, `if` or `oneOf`, where a "no" can make the rule match.
    negated: bool = False

    @property
    def name(self) -> str:
        return self.path[:200] or "the arguments"

    def can_judge(self, name: str, is_passed: bool) -> bool:
        """A server may ignore an argument that it does not declare, so passing one clears nothing.

        It can only bring the call under a restriction that names no tool.
        """
        if self.lists(name) or (is_passed and self.restricts and not self.names_tool):
            return True
        # An inner object whose members the tool does not list may have any.
        return bool(self.path) and not any(each.members for each in self.declared)

    def lists(self, name: str) -> bool:
        return any(name in each.members for each in self.declared)

    def member(self, name: str, condition: Schema) -> "_Place":
        declared = member_schemas(self.declared, name)
        path = f"{self.path}.{name}" if self.path else name
        return _Place(path, condition, declared, self.names_tool, self.restricts, self.negated)

    def item(self, condition: Schema) -> "_Place":
        parts = (part for outer in self.declared for part in outer.parts)
        declared = tuple(each for part in parts for each in part.children.get("items", ()))
        return replace(self, condition=condition, declared=declared)


class Matcher:
    """Tests one call against any number of conditions, within one limit on work."""

    def __init__(self, arguments: Value, input_schema: Schema | None, steps: int) -> None:
        self._arguments, self._input_schema, self._steps_left = arguments, input_schema, steps

    def fits(self, when: Schema, names_tool: bool, restricts: bool) -> Answer:
        """`names_tool` is false if only a wildcard covers the tool."""
        place = _Place("", when, (self._input_schema or when,), names_tool, restricts)
        is_known = (name in self._arguments.raw or place.lists(name) for name in when.members)
        if when.members and not names_tool and not any(is_known):
            return False
        try:
            return self._test(when, self._arguments, place)
        except (TooMuch, RecursionError):
            names = ", ".join(when.members)[:200] or place.name
            return CannotTell(f"There is too much to check in {names}. Send less.")

    def _spend(self, steps: int) -> None:
        """A refused amount is not spent, so that cheaper rules still get their answer."""
        if steps > self._steps_left:
            raise TooMuch
        self._steps_left -= steps

    def _judge(self, value: Value, place: _Place) -> Answer:
        """Test each reading of a value against the whole condition for its place."""
        condition = place.condition
        self._spend(_STEPS_FOR_A_TEST // 2)
        if not condition.kinds:
            return self._test(condition, value, place)
        if value.kind == "array" and "array" not in (condition.compared_kinds or condition.kinds):
            if not value.raw:
                return self._absent(place)
            whole = [self._test(condition, value, place)] if "array" in condition.kinds else []
            items = self._judge_items(value, place.item(condition))
            return unanimous(chain(whole, items), _mixed(place))
        if value.kind != "string":
            return self._test_reading(value, place)
        if condition.may_test_path and value.may_climb:
            return CannotTell(f"{place.name} has a .. segment. Write the path without it.")
        answers = (self._test_reading(each, place) for each in condition.readings_of(value))
        why_not = f"A part or another spelling of {place.name} meets its condition."
        return unanimous(answers, why_not)

    def _test_reading(self, value: Value, place: _Place) -> Answer:
        if value.kind not in place.condition.kinds:
            return _mistyped(place)
        return self._test(place.condition, value, place)

    def _judge_items(self, value: Value, place: _Place) -> Iterator[Answer]:
        constants = place.condition.constants
        self._spend(len(constants or ()) * _STEPS_FOR_A_TEST // 2)
        for item in value.items if constants is None else value.items_around(constants):
            yield self._judge(value.child(item), place)

    def _test(self, schema: Schema, value: Value, place: _Place) -> Answer:
        """Test one reading against one part of the condition."""
        self._spend(_STEPS_FOR_A_TEST + 10 * (len(schema.keywords) + len(place.declared)))
        if schema.accepts_nothing:
            return False
        return all_of(self._keyword(key, schema, value, place) for key in schema.keywords)

    def _keyword(self, key: str, schema: Schema, value: Value, place: _Place) -> Answer:
        if key in NOT_EVALUATED or (key == "$ref" and key not in schema.children):
            return _not_evaluated(key)
        if key == "type":
            is_integer = value.kind == "number" and "integer" in schema.types
            return value.kind in schema.types or (is_integer and is_whole(value.raw))
        if key in schema.listed:
            if value.kind not in ("array", "object"):
                return (value.kind, value.raw) in schema.listed_scalars[key]
            return self._is_listed(key, schema, value, place)
        if key not in _KIND_TESTED_BY:
            return self._combine(key, schema, value, place)
        if _KIND_TESTED_BY[key] != value.kind:
            is_tested_otherwise = schema.keywords.keys() & KEYWORDS_FOR.get(value.kind, ())
            return True if is_tested_otherwise else _mistyped(place)
        if key in _SIZES:
            return bool(_SIZES[key](len(value.raw), schema.keywords[key]))
        if value.kind == "object":
            return all_of(self._test_members(key, schema, value, place))
        if value.kind == "array":
            return self._test_items(key, schema, value, place)
        return self._test_scalar(key, schema, value)

    def _is_listed(self, key: str, schema: Schema, value: Value, place: _Place) -> Answer:
        size = 20 * len(value.raw)
        self._spend(size * len(schema.listed_containers[key]))
        alike = (each for each in schema.listed[key] if each == value.raw)
        if any(jsontext.digest(each) == jsontext.digest(value.raw) for each in alike):
            return True
        return any_of(
            self._test(each, value, replace(place, condition=each))
            for each in schema.listed_containers[key]
        )

    def _combine(self, key: str, schema: Schema, value: Value, place: _Place) -> Answer:
        """Any keyword that is not named here tests nothing."""
        if key not in schema.children or key in ("then", "else"):
            return True
        inner = replace(place, negated=True) if key in ("not", "if", "oneOf") else place
        answers = (self._test(each, value, inner) for each in schema.children[key])
        if key == "not":
            return opposite(all_of(answers))
        if key == "anyOf":
            return any_of(answers)
        if key == "oneOf":
            possible = [each for each in answers if each is not False]
            if possible.count(True) > 1 or not possible:
                return False
            return all_of(possible)
        if key == "if":
            holds = all_of(answers)
            then, otherwise = (
                all_of(self._test(each, value, place) for each in schema.children.get(branch, ()))
                for branch in ("then", "else")
            )
            if isinstance(holds, CannotTell):
                return unanimous((then, otherwise), holds.why)
            return then if holds else otherwise
        return all_of(answers)

    def _test_scalar(self, key: str, schema: Schema, value: Value) -> Answer:
        if key == "pattern":
            if schema.matches is None:
                return CannotTell("It has a pattern that cannot be run.")
            self._spend(steps_to_match(schema.keywords[key], len(value.raw)))
            return schema.matches(value.raw)
        operand = exact(schema.keywords[key])
        if key == "multipleOf":
            self._spend(10 * _STEPS_FOR_A_TEST)
            return Fraction(value.raw) % Fraction(operand) == 0
        if isinstance(operand, bool):  # Draft 4, where it makes the bound beside it exclusive.
            bound = schema.keywords.get(key.removeprefix("exclusive").lower())
            return not operand or value.raw != exact(bound)
        return bool(_COMPARISONS[key](value.raw, operand))

    def _test_items(self, key: str, schema: Schema, value: Value, place: _Place) -> Answer:
        operand = schema.keywords[key]
        if key == "uniqueItems":
            return _not_evaluated(key) if operand and len(value.raw) > 1 else True
        by_position = isinstance(operand, list) or "prefixItems" in schema.keywords
        if (key == "items" and by_position) or schema.keywords.get("minContains") == 0:
            return _not_evaluated(key)
        answers = self._judge_items(value, place.item(schema.children[key][0]))
        # An added item must neither take a call out of a restriction nor ride on an allowance.
        if value.raw and not place.negated and place.restricts == (key == "items"):
            return unanimous(answers, _mixed(place))
        return all_of(answers) if key == "items" else any_of(answers)

    def _test_members(
        self, key: str, schema: Schema, value: Value, place: _Place
    ) -> Iterator[Answer]:
        if key in ("required", "properties"):
            for name in schema.required if key == "required" else schema.properties:
                self._spend(_STEPS_FOR_A_TEST)
                # Some servers, such as those written in Go, ignore the letter case of names.
                if any(each != name and not place.lists(each) for each in value.names_like(name)):
                    yield miscased(name)
                elif key == "required":
                    yield self._is_given(name, value, place)
                else:
                    yield self._test_member(name, schema.properties[name], value, place)
        elif "patternProperties" not in schema.keywords:
            inner = replace(place, condition=schema.children[key][0], declared=())
            for name, member in value.raw.items():
                if name not in schema.properties:
                    yield self._judge(value.child(member), inner)

    def _is_given(self, name: str, value: Value, place: _Place) -> Answer:
        inner = place.member(name, place.condition)
        if not place.can_judge(name, name in value.raw):
            return _undeclared(inner, otherwise=False)
        if name in value.raw:
            return True
        if not any(each.tests_value for each in place.condition.members[name]):
            return False
        # The test of its value says what a missing argument means.
        return True if any(each.defaults for each in inner.declared) else _missing(inner)

    def _test_member(self, name: str, condition: Schema, value: Value, place: _Place) -> Answer:
        inner = place.member(name, condition)
        if not place.can_judge(name, name in value.raw):
            return _undeclared(inner, otherwise=place.negated or not condition.tests_value)
        if name in value.raw:
            return self._judge(value.child(value.raw[name]), inner)
        if not condition.tests_value:
            return True
        if defaults := [default for each in inner.declared for default in each.defaults]:
            answers = (self._judge(value.child(each), inner) for each in defaults)
            return unanimous(answers, _missing(inner).why)
        return self._absent(inner)

    def _absent(self, place: _Place) -> Answer:
        """No, unless the condition says what the value must not be: the server may choose that."""
        condition = place.condition
        if place.negated:
            return _missing(place)
        if condition.members:
            return all_of([self._test(condition, Value({}), place), _missing(place)])
        return _missing(place) if condition.is_negative else False


def _undeclared(place: _Place, otherwise: bool) -> Answer:
    """A restriction that names no tool is not about the tools that lack its argument."""
    return otherwise if place.restricts and not place.names_tool else no_argument(place.name)


def _missing(place: _Place) -> CannotTell:
    return CannotTell(f"No value is given for {place.name}.")


def _mixed(place: _Place) -> str:
    return f"Some items of {place.name} meet its condition."


def _mistyped(place: _Place) -> CannotTell:
    kinds = " or ".join(sorted(place.condition.compared_kinds or place.condition.kinds))
    return CannotTell(f"It needs {place.name} to be of the type {kinds}.")


def _not_evaluated(keyword: str) -> CannotTell:
    return CannotTell(f"It uses {keyword} in a way that rules cannot check.")
