import pytest
from hypothesis import given
from hypothesis import strategies as st

from portal.base import jsontext
from portal.base.errors import PortalError
from portal.logic import invisible_characters
from portal.logic.approvals import argument_edits, argument_form
from portal.logic.tools import schema_outline
from tests.support.json_values import texts, values

SCHEMA = {
    "type": "object",
    "required": ["title"],
    "$defs": {"a/b": {"enum": ["low", "high"], "description": "inner"}},
    "properties": {
        "title": {"type": "string"},
        "count": {"type": ["integer", "null"], "minimum": 1},
        "draft": {"type": "boolean"},
        "level": {"anyOf": [{"$ref": "#/$defs/a~1b"}, {"type": "null"}], "description": "outer"},
        "size": {"oneOf": [{"const": 1}, {"const": "1"}]},
        "labels": {"type": "array"},
        "loop": {"$ref": "#/properties/loop"},
        "anything": True,
    },
}
proposals = st.dictionaries(st.sampled_from(list(SCHEMA["properties"])) | texts, values, max_size=6)


def as_a_browser_posts(fields):
    return {field.key: field.text.replace("\n", "\r\n") for field in fields}


def edit(arguments, omit=(), **typed):
    fields = argument_form.build(SCHEMA, arguments)
    posted = as_a_browser_posts(fields)
    for field in fields:
        if (text := typed.get(field.name)) is not None:
            posted[field.key] = {label: key for key, label in field.options}.get(text, text)
    posted |= {field.omit_key: "on" for field in fields if field.name in omit}
    return argument_edits.Edits(fields, arguments, posted, 64).arguments()


def by_name(arguments):
    return {field.name: field for field in argument_form.build(SCHEMA, arguments)}


def test_each_property_gets_the_control_for_its_type():
    kinds = [field.kind for field in by_name({}).values()]
    assert kinds == ["text", "number", "choice", "choice", "choice", "json", "json", "json"]
    fields = by_name({"draft": False, "level": "high", "count": None, "extra": "x"})
    assert (fields["draft"].kind, fields["count"].kind) == ("switch", "json")
    assert (fields["level"].text, "high") in fields["level"].options
    assert fields["level"].schema["description"] == "outer"
    assert fields["title"].required and not fields["extra"].declared
    assert schema_outline.limits(fields["count"].schema) == ["at least 1"]


def test_choices_that_look_alike_are_told_apart():
    assert list(dict(by_name({})["size"].options).values()) == ["1", '"1"']
    assert by_name({"size": True})["size"].kind == "switch"


@given(proposals)
def test_an_untouched_form_gives_exactly_the_proposal(arguments):
    assert jsontext.dumps(edit(arguments)) == jsontext.dumps(arguments)


@given(proposals, texts)
def test_an_edit_changes_its_own_argument_alone(arguments, text):
    arguments = arguments | {"title": "old"}
    edited = edit(arguments, title=invisible_characters.to_markers(text).replace("\n", "\r\n"))
    assert jsontext.dumps(edited) == jsontext.dumps(arguments | {"title": text})


@given(proposals)
def test_no_control_hides_a_character_and_the_json_view_reads_back(arguments):
    shown = argument_form.json_text(arguments)
    assert not invisible_characters.found_in(
        [shown, *(field.text for field in by_name(arguments).values())]
    )
    posted = argument_edits.read_json(shown.replace("\n", "\r\n"), 64)
    assert jsontext.dumps(posted) == jsontext.dumps(arguments)


@given(
    st.dictionaries(st.sampled_from(["type", "enum", "$ref", "anyOf", "oneOf", "format"]), values)
)
def test_any_schema_gives_a_form(odd):
    (field,) = argument_form.build({"properties": {"a": odd}, "required": odd}, {})
    assert (field.text, field.present) == ("", False)


def test_typed_values_are_exact():
    edited = edit({}, count=" 9007199254740993 ", draft="false", size='"1"', labels="[1.10]")
    assert jsontext.dumps(edited) == (
        '{"count":9007199254740993,"draft":false,"size":"1","labels":[1.10]}'
    )


def test_clearing_text_sends_it_empty_and_clearing_anything_else_leaves_it_out():
    proposal = {"title": "a", "count": 1, "level": "low", "extra": "b"}
    assert edit(proposal, omit=["extra"], title="", count="", level="") == {"title": ""}


@pytest.mark.parametrize("number", ["1,200", "ten", "NaN", "true", '"1"', "1e99999999"])
def test_every_unreadable_field_is_named(number):
    with pytest.raises(PortalError) as refusal:
        edit({}, count=number, labels="[1,", level="9")
    assert [each["field"] for each in refusal.value.details] == ["count", "level", "labels"]


def test_the_json_view_takes_only_an_object():
    with pytest.raises(PortalError, match="JSON object"):
        argument_edits.read_json("[]", 64)


def test_a_long_choice_stays_in_the_menu_and_a_default_is_shown():
    long = "a very long value " * 5 + "end"
    schema = {"properties": {"level": {"enum": ["low", long], "default": "low"}}}
    (field,) = argument_form.build(schema, {})
    assert [label for _, label in field.options] == ["low", long]
    assert field.has_long_options and field.summary == 'default "low"'


def test_a_null_is_filled_in_as_its_type_and_otherwise_stays():
    nulls = {"title": None, "level": None}
    assert "null while empty" in by_name(nulls)["title"].summary
    assert edit(nulls) == nulls
    assert edit(nulls, title="Plan", level='"low"') == {"title": "Plan", "level": "low"}
