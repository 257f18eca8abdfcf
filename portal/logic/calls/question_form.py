"""A question's form: the argument form's fields, with the titles and lists that questions have."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from portal.base import jsontext
from portal.base.jsontext import JsonObject
from portal.logic import invisible_characters
from portal.logic.approvals import argument_edits, argument_form
from portal.logic.calls.questions import defaults
from portal.logic.tools import schema_outline


@dataclass(frozen=True)
class QuestionField(argument_form.Field):
    labels: tuple[str, ...] = ()
    #: Whether several of the choices can be ticked.
    multiple: bool = False

    @property
    def title(self) -> str:
        title = self.schema.get("title")
        return title if isinstance(title, str) and title.strip() else self.name

    @property
    def limits(self) -> list[str]:
        return schema_outline.limits(self.schema)

    @property
    def options(self) -> list[tuple[str, str]]:
        return [(str(index), label) for index, label in enumerate(self.labels)]

    @property
    def ticked_by_default(self) -> list[str]:
        default = self.schema.get("default")
        ticked = default if isinstance(default, list) else []
        return [str(index) for index, each in enumerate(self.choices) if each in ticked]


def build(schema: JsonObject, prefix: str) -> list[QuestionField]:
    """`prefix` keeps the controls of several questions on one page apart."""
    fields = []
    for field in argument_form.build(schema, defaults(schema), nested=False):
        changes: dict[str, Any] = {"key": f"{prefix}-{field.key}"}
        multiple = field.schema.get("type") == "array"
        outline = field.schema
        if multiple:
            outline = schema_outline.resolve(field.schema.get("items"), schema)
        if choices := schema_outline.choices(outline) or field.choices:
            changes |= {"choices": choices, "labels": _labels(outline, choices)}
            if multiple:
                changes |= {"kind": "json", "multiple": True}
            else:
                default = field.schema.get("default")
                present = field.present and default in choices
                text = str(choices.index(default)) if present else ""
                changes |= {"kind": "choice", "text": text, "present": present}
        fields.append(QuestionField(**vars(field) | changes))
    return fields


def read(
    fields: list[QuestionField], posted: Mapping[str, Sequence[str]], max_depth: int
) -> JsonObject:
    """The values that differ from the defaults. `posted` has all the values of each control."""
    texts = {key: values[0] for key, values in posted.items() if values}
    for field in fields:
        if field.multiple:
            ticked = set(posted.get(field.key, ()))
            chosen = [each for index, each in enumerate(field.choices) if str(index) in ticked]
            sent = chosen or field.required or field.present
            texts[field.key] = jsontext.dumps(chosen) if sent else ""
    return argument_edits.Edits(fields, {}, texts, max_depth).arguments()


def _labels(outline: JsonObject, choices: tuple[Any, ...]) -> tuple[str, ...]:
    branches = outline.get("oneOf") or outline.get("anyOf")
    titles = outline.get("enumNames")
    if isinstance(branches, list):
        titles = [each.get("title") if isinstance(each, dict) else None for each in branches]
    if not isinstance(titles, list) or len(titles) != len(choices):
        titles = [None] * len(choices)
    return tuple(_label(title, choice) for title, choice in zip(titles, choices, strict=True))


def _label(title: Any, choice: Any) -> str:
    for text in (title, choice):
        if isinstance(text, str) and text.strip():
            return invisible_characters.mark_deceptive(text)
    if isinstance(choice, bool):
        return "Yes" if choice else "No"
    return argument_form.json_text(choice)
