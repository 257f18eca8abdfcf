"""The deciding function, the builder's conditions and the warnings, without a database."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from portal.base import jsontext
from portal.base.errors import Invalid
from portal.logic.approvals.argument_rules import rule as rule_module
from portal.logic.approvals.argument_rules.conditions import Condition, build_when, conditions_of
from portal.logic.approvals.argument_rules.decision import decide, tighten
from portal.logic.approvals.argument_rules.evaluation import Evaluation
from portal.logic.approvals.argument_rules.rule import parse_rules
from portal.logic.approvals.argument_rules.warnings import rule_warnings
from tests.support.remote import tool

KINDS = {"amount": "number", "to": "string", "urgent": "boolean"}


def rule(then, roles=(), **schema):
    when = {"properties": {"x": schema}, "required": ["x"]}
    return {"tools": ["pay"], "when": when, "then": then, "approverRoles": list(roles)}


def decision(rules, x, default_roles=()):
    return decide(
        parse_rules(rules), "pay", Evaluation({"x": x}, None), {}, frozenset(default_roles)
    )


RULE_LISTS = st.lists(
    st.builds(rule, st.sampled_from(["allow", "deny"]), minimum=st.integers(0, 9))
    | st.builds(rule, st.just("ask"), st.sets(st.sampled_from("ABC")), minimum=st.integers(0, 9)),
    max_size=6,
)


@given(RULE_LISTS, st.integers(0, 9), st.randoms(use_true_random=False))
def test_the_strictest_match_wins_in_any_order(rules, x, random):
    matching = [each for each in rules if x >= each["when"]["properties"]["x"]["minimum"]]
    effects = {each["then"] for each in matching}
    first, shuffled = decision(rules, x), decision(random.sample(rules, len(rules)), x)
    assert first.then == next((each for each in ("deny", "ask", "allow") if each in effects), None)
    assert (first.then, first.approvers) == (shuffled.then, shuffled.approvers)
    needed = [set(each["approverRoles"]) for each in matching if each["approverRoles"]]
    for held in ({"A"}, {"B"}, {"A", "C"}):
        assert first.approvers.admit(held) == (bool(needed) and all(n & held for n in needed))


@given(RULE_LISTS, st.integers(0, 9), st.integers(0, 9), st.integers(0, 6))
def test_confirm_holds_whichever_rule_or_hook_decides(rules, x, minimum, place):
    rules = [*rules[:place], rule("ask", minimum=minimum) | {"confirm": True}, *rules[place:]]
    decided = decision(rules, x)
    assert decided.confirm == tighten(decided, "ask", "", ["Z"]).confirm == (x >= minimum)
    assert not decided.confirm or decided.then == "deny" or decided.stored["confirm"]


def test_a_rule_replaces_the_connections_approvers_but_never_removes_them():
    assert decision([rule("ask")], 1, ["Lead"]).approvers.roles == {"Lead"}
    assert decision([rule("ask", ["Finance"])], 1, ["Lead"]).approvers.roles == {"Finance"}


@pytest.mark.parametrize(
    ("schema", "x"),
    [
        ({"pattern": "^(?!evil)"}, "evil"),
        ({"not": {"pattern": "^(?=evil)"}}, "evil"),
        ({"pattern": "(a|b){900}c"}, "a" * 60_000),
        ({"$ref": "https://example.com/schema"}, 1),
    ],
    ids=["lookahead", "negated", "costly", "remote"],
)
def test_a_rule_that_cannot_be_evaluated_restricts_and_never_allows(schema, x):
    assert decision([rule("allow"), rule("deny", **schema)], x).then == "deny"
    assert decision([rule("allow", **schema)], x).then is None


@pytest.mark.parametrize(
    ("x", "then"), [("50", "allow"), ("50.00", "allow"), ("50.000000000000000001", None)]
)
def test_numbers_are_compared_exactly(x, then):
    assert decision([rule("allow", maximum=50)], jsontext.loads(x)).then == then


def test_conditions_are_compiled_once(monkeypatch):
    rules = [rule("allow", const=number) for number in range(100)]
    assert decision(rules, 7).number == 8
    monkeypatch.setattr(rule_module, "read_schema", None)
    assert decision(rules, 99).number == 100


def test_a_hook_only_tightens():
    denied, second = decision([rule("deny")], 1), decision([rule("ask", ["A"])], 1)
    assert tighten(denied, "ask", "", ["B"]) == denied
    assert tighten(second, "ask", "", []) == second
    assert not tighten(second, "ask", "", ["B"]).approvers.admit({"B"})
    assert tighten(decision([rule("allow")], 1), "ask", "Look.", []).then == "ask"


@pytest.mark.parametrize(
    ("condition", "fits", "misses"),
    [
        (("amount", "maximum", "12.5"), 12.5, [13, "13", None]),
        (("amount", "exclusiveMinimum", "10"), 11, [10]),
        (("amount", "oneOf", "1, 2"), 2, ["3", 3]),
        (("to", "is", "42"), "42", [42]),
        (("to", "isNot", "a"), "b", ["a"]),
        (("to", "endsWith", "@a.com"), "x@a.com", ["x@a-com", "x@a.com\n", "x@a.com.b", 1]),
        (("to", "notEndsWith", "@a.com"), "x@b.com", ["x@a.com"]),
        (("to", "startsWith", "(a)-[\\"), "(a)-[\\b", ["a"]),
        (("to", "contains", "a|b"), "xa|by", ["a"]),
        (("urgent", "is", "true"), True, [False, 1]),
        (("urgent", "given", ""), False, []),
    ],
)
def test_a_built_condition_means_what_it_says_and_is_read_back(condition, fits, misses):
    when = build_when([Condition(*condition)], KINDS)
    built = parse_rules([{"tools": ["*"], "when": when, "then": "allow"}])
    calls = [{condition[0]: each} for each in (fits, *misses)] + [{}]
    verdicts = [decide(built, "pay", Evaluation(each, None), {}, frozenset()) for each in calls]
    assert [each.then for each in verdicts] == ["allow"] + [None] * (len(misses) + 1)
    assert conditions_of(when) == [Condition(*condition)]


def test_two_conditions_on_one_argument_both_hold():
    both = [Condition("to", "startsWith", "a"), Condition("to", "endsWith", "z")]
    assert conditions_of(build_when(both, KINDS)) == both
    assert conditions_of({"properties": {"to": {"pattern": "a+"}}}) is None


@pytest.mark.parametrize("value", ["1,000", "true", "NaN", ""])
def test_an_ambiguous_number_is_refused(value):
    with pytest.raises(Invalid):
        build_when([Condition("amount", "minimum", value)], KINDS)


@pytest.mark.parametrize(
    ("changes", "warning"),
    [
        ({}, None),
        ({"tools": ["pya"]}, "never offered. Did you mean pay?"),
        ({"when": {"required": ["y"]}}, "names the argument y"),
        ({"after": ["mcp_wbe"]}, "Did you mean mcp_web?"),
        ({"tools": ["p*"]}, None),
        ({"tools": ["q*"]}, "never offered"),
        ({"tools": ["*"], "when": {"required": ["y"]}}, "which its tools do not have"),
        (rule("deny", minimum=5, exclusiveMaximum=5), "can never match"),
        (rule("deny", minimum=5, maximum=5), None),
        (rule("deny", const="a", allOf=[{"const": "b"}]), "can never match"),
        (rule("deny", enum=["a", "b"], pattern="^b"), None),
        (rule("deny", propertyNames={}), "which rules cannot check"),
        (rule("allow", maximun=1), "maximun, which checks nothing"),
        (rule("allow", pattern="(?!a)"), "pattern that cannot be run"),
    ],
)
def test_warnings(changes, warning):
    tools = {"pay": tool("pay", {"type": "object", "properties": {"x": {}}})}
    found = list(rule_warnings(parse_rules([rule("allow", maximum=1) | changes]), tools, {"web"}))
    assert [warning in each for each in found] == ([True] if warning else [])
