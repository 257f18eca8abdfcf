"""Lists and objects in the argument form."""

from copy import deepcopy

import pytest
from hypothesis import given
from hypothesis import strategies as st

from portal.base import jsontext
from portal.base.errors import PortalError
from portal.logic.approvals import argument_edits, argument_form
from portal.logic.approvals.argument_form import key_of, walk
from portal.logic.invisible_characters import to_markers
from tests.support.json_values import numbers, texts, values

LINE = {
    "type": "object",
    "properties": {
        "note": {"type": "string"},
        "price": {"type": "number"},
        "tags": {"type": "array", "items": {"type": "string"}},
        "part": {"$ref": "#/$defs/line"},
    },
}
SCHEMA = {
    "$defs": {"line": LINE},
    "properties": {"lines": {"type": "array", "items": {"$ref": "#/$defs/line"}}, "total": LINE},
}
words = texts.filter(bool)
lines = st.fixed_dictionaries(
    {"price": numbers}, optional={"note": words, "tags": st.lists(words, min_size=1, max_size=3)}
)
odd_lines = st.dictionaries(st.sampled_from(list(LINE["properties"])) | texts, values, max_size=4)
orders = st.fixed_dictionaries(
    {}, optional={"lines": st.lists(lines | odd_lines | values, max_size=4), "total": odd_lines}
)


def submit(arguments, typed=None):
    typed = typed or {}
    fields = argument_form.build(SCHEMA, arguments, typed)
    shown = {each.key: each.text for each in walk(fields) if not each.is_group}
    posted = {key: text.replace("\n", "\r\n") for key, text in (shown | typed).items()}
    return argument_edits.Edits(fields, arguments, posted, 64).arguments()


def typing(value, *path):
    """What a person enters to make `value` in an empty form."""
    if isinstance(value, str):
        return {key_of(*path): to_markers(value)}
    if not isinstance(value, dict | list):
        return {key_of(*path): jsontext.dumps(value)}
    typed = {f"{key_of(*path)}-added": str(len(value))} if isinstance(value, list) else {}
    for step, inner in enumerate(value) if isinstance(value, list) else value.items():
        typed |= typing(inner, *path, step)
    return typed


@given(orders)
def test_an_untouched_form_gives_exactly_the_proposal(order):
    assert jsontext.dumps(submit(order)) == jsontext.dumps(order)
    added = {f"{key_of('lines')}-added": "2"}
    assert jsontext.dumps(submit(order, added)) == jsontext.dumps(order)


@given(st.lists(lines, min_size=1, max_size=4))
def test_what_is_typed_into_an_empty_form_is_sent_exactly(wanted):
    in_form_order = [
        {name: line[name] for name in LINE["properties"] if name in line} for line in wanted
    ]
    sent = submit({}, typing(wanted, "lines"))
    assert jsontext.dumps(sent) == jsontext.dumps({"lines": in_form_order})


@given(st.lists(lines, min_size=2, max_size=4), numbers, st.data())
def test_an_edit_and_a_removal_change_nothing_else(proposed, price, data):
    edited, removed = data.draw(st.permutations(range(len(proposed))))[:2]
    expected = deepcopy(proposed)
    expected[edited]["price"] = price
    del expected[removed]
    typed = typing(price, "lines", edited, "price") | {f"{key_of('lines', removed)}-omit": "on"}
    assert jsontext.dumps(submit({"lines": proposed}, typed)) == jsontext.dumps({"lines": expected})


def test_an_empty_list_is_sent_only_when_asked_for():
    assert submit({}, {f"{key_of('lines')}-empty": "on"}) == {"lines": []}
    assert submit({"lines": [{}]}, {f"{key_of('lines', 0)}-omit": "on"}) == {"lines": []}


def test_an_error_finds_its_item_after_an_earlier_one_is_removed():
    order = {"lines": [{"price": 1}, {"price": 2}]}
    typed = {f"{key_of('lines', 0)}-omit": "on", key_of("lines", 1, "price"): "two"}
    with pytest.raises(PortalError) as refusal:
        submit(order, typed)
    keys = argument_edits.Edits(argument_form.build(SCHEMA, order), order, typed, 64).keys
    assert keys[refusal.value.details[0]["field"]] == key_of("lines", 1, "price")


def test_a_form_stays_small_whatever_the_schema_and_the_values():
    menu = {"enum": [f"{number}{'x' * 500}" for number in range(300)]}
    properties = {f"p{number}": {"$ref": "#"} for number in range(20)}
    schema = {"properties": properties | {"all": {"items": menu}, "many": {"items": menu}}}
    arguments = {"all": menu["enum"][:100], "many": ["x"] * 1000}
    fields = argument_form.build(schema, arguments, {f"{key_of('all')}-added": "9999"})
    assert fields[-1].kind == "json" and fields[-2].added == argument_form.MAX_ADDED
    assert len(list(walk(fields))) < 500
    assert sum(len(each.choices) for each in walk(fields)) < 2000
    assert argument_edits.Edits(fields, arguments, {}, 64).arguments() == arguments
