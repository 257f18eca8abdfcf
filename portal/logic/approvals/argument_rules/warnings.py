"""Warnings about rules that are valid, but probably do not do what their author meant."""

from collections.abc import Iterator, Mapping, Sequence, Set
from itertools import islice
from typing import Any

from jsonschema import Draft202012Validator

from portal.base import jsontext
from portal.base.jsontext import JsonObject
from portal.logic.approvals.argument_rules.evaluation import Evaluation
from portal.logic.approvals.argument_rules.readings import kind_of
from portal.logic.approvals.argument_rules.rule import ALLOW, Rule
from portal.logic.approvals.argument_rules.schema import NOT_EVALUATED, Schema, read_schema
from portal.logic.approvals.contents.walk import Contents
from portal.logic.name_matching import did_you_mean, matches_wildcard
from portal.logic.tools.aliases import group_of, may_belong_to
from portal.logic.tools.selection import ALL

# `format` is left out, because it is not checked.
_KEYWORDS = {*Draft202012Validator.VALIDATORS, "then", "else", "minContains", "maxContains"}
_KEYWORDS |= {"$schema", "$id", "$defs", "definitions", "$comment", "title", "description"}
_KEYWORDS -= {"format"}
_MAX_NAMED = 5


def rule_warnings(
    rules: Sequence[Rule], tools: Mapping[str, JsonObject], slugs: Set[str]
) -> Iterator[str]:
    """`tools` are the known definitions by name, and `slugs` the shared connections' ids."""
    declared = {
        name: read_schema(jsontext.clean(tool.get("inputSchema") or {}))
        for name, tool in tools.items()
        if any(rule.tests_arguments and rule.tools.covers(name) for rule in rules)
    }
    for rule in rules:
        found = (
            *_unknown_tools(rule, tools.keys()),
            *_unknown_arguments(rule, declared),
            *_unknown_after(rule, slugs),
            *_weak_condition(rule),
        )
        yield from (f"Rule {rule.number} {warning}" for warning in found)


def changed_by_upgrade(rules: Sequence[Rule]) -> list[int]:
    """The numbers of the rules that version 0.1.0 read in another way."""
    return [
        rule.number
        for rule in rules
        if rule.when or (rule.then != ALLOW and any("*" in name for name in rule.tools - {"*"}))
    ]


def _unknown_tools(rule: Rule, offered: Set[str]) -> Iterator[str]:
    unknown = (
        name
        for name in sorted(rule.tools - offered - {"*"})
        if offered and not any(matches_wildcard(name, each) for each in offered)
    )
    for name in islice(unknown, _MAX_NAMED):
        hint = did_you_mean(name, offered)
        yield f"names the tool {name}, which the server has never offered.{hint}"


def _unknown_arguments(rule: Rule, declared: Mapping[str, Schema]) -> Iterator[str]:
    named = {*(rule.condition.members if rule.condition else ()), *(rule.destinations or ())}
    named |= rule.summed
    listed = {
        tool: {*schema.members, *filter(Contents({}, schema).declares, rule.destinations or ())}
        for tool, schema in declared.items()
        if rule.tools.covers(tool)
    }
    lacking = [
        (tool, name) for tool in sorted(rule.tools & listed.keys()) for name in named - listed[tool]
    ]
    effect = "does not allow its calls" if rule.then == ALLOW else "applies whatever the value"
    for tool, name in sorted(lacking)[:_MAX_NAMED]:
        hint = did_you_mean(name, listed[tool])
        yield f"names the argument {name}, which {tool} does not have, so it {effect}.{hint}"
    known = {name for names in listed.values() for name in names}
    if listed and not lacking:
        for name in sorted(named - known)[:_MAX_NAMED]:
            hint = did_you_mean(name, known)
            yield f"names the argument {name}, which its tools do not have.{hint}"


def _unknown_after(rule: Rule, slugs: Set[str]) -> Iterator[str]:
    groups = {group_of(slug) for slug in slugs}
    for name in sorted(rule.after - groups - {ALL})[:_MAX_NAMED]:
        if not any(may_belong_to(slug, name) for slug in slugs):
            hint = did_you_mean(name, groups)
            yield f"follows {name}, which is not a shared connection's group or tool.{hint}"


def _weak_condition(rule: Rule) -> Iterator[str]:
    if rule.condition is None:
        return
    outcome = "is not allowed by it" if rule.then == ALLOW else "counts as a match"
    effect = f"A call that depends on that {outcome}."
    if rule.has_unusable_pattern:
        yield f"has a pattern that cannot be run, such as a lookahead. {effect}"
    used = {key for part in rule.condition.everything() for key in part.keywords}
    for keyword in sorted(used & (NOT_EVALUATED | {"uniqueItems"}))[:_MAX_NAMED]:
        yield f"has the keyword {keyword}, which rules cannot check. {effect}"
    for keyword in sorted(used - _KEYWORDS - NOT_EVALUATED)[:_MAX_NAMED]:
        yield f"has the keyword {keyword}, which checks nothing.{did_you_mean(keyword, _KEYWORDS)}"
    for name in rule.condition.required:
        if name in rule.condition.properties and _is_impossible(rule.condition.properties[name]):
            yield f"can never match: no value of {name} meets all of its conditions."


def _is_impossible(condition: Schema) -> bool:
    """Finds what the builder can say: bounds that leave no room, and values that disagree."""
    parts = [condition, *condition.children.get("allOf", ())]

    def stated(*keys: str) -> list[tuple[Any, bool]]:
        found = ((part.keywords.get(key), key) for part in parts for key in keys)
        return [(each, "exclusive" in key) for each, key in found if kind_of(each) == "number"]

    low = max(stated("minimum", "exclusiveMinimum"), default=None)
    highs = stated("maximum", "exclusiveMaximum")
    if low and any(
        low[0] > high or (low[0] == high and (low[1] or open_)) for high, open_ in highs
    ):
        return True
    choices = [values for part in parts for values in part.listed.values()]
    if not choices or "array" in condition.kinds:
        return condition.accepts_nothing
    when = Schema({"properties": {"value": {}}}, {})
    when.properties["value"] = condition
    return Evaluation({"value": choices[0]}, None).matcher.fits(when, True, True) is False
