"""Convert the posted fields of an argument form back to arguments.

A field that is posted unchanged keeps its original value. That way, a browser's or a parser's
normalization of text cannot alter an argument that the user did not edit.
"""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from portal.base import jsontext
from portal.base.errors import Invalid, PortalError
from portal.base.jsontext import JsonObject
from portal.logic import invisible_characters
from portal.logic.approvals.argument_form import ABSENT, Field, Path, is_number


def read_json(text: str, max_depth: int) -> JsonObject:
    """The arguments typed into the JSON view."""
    arguments = jsontext.parse(text, max_depth)
    if not isinstance(arguments, dict):
        raise Invalid('Arguments are a JSON object, such as {"name": 1}.', "invalid_arguments")
    return arguments


class Edits:
    """The posted edits, applied to the `old` arguments from which `fields` were built."""

    def __init__(
        self, fields: Iterable[Field], old: JsonObject, posted: Mapping[str, str], max_depth: int
    ) -> None:
        self._posted, self._max_depth = posted, max_depth
        self._problems: list[dict[str, str]] = []
        #: Each field's key by the path that an error gives for it, such as `lines.0.price`.
        #: An item's index is not its position in the form if an earlier item was removed.
        self.keys: dict[str, str] = {}
        self._edited = self._properties(fields, old, ())

    def arguments(self) -> JsonObject:
        if self._problems:
            raise Invalid("Some arguments could not be read.", "invalid_arguments", self._problems)
        return self._edited

    def _properties(self, fields: Iterable[Field], old: JsonObject, path: Path) -> JsonObject:
        edited = dict(old)
        for field in fields:
            edited[field.name] = self._value(
                field, old.get(field.name, ABSENT), (*path, field.name)
            )
        return {name: value for name, value in edited.items() if value is not ABSENT}

    def _items(self, fields: Iterable[Field], old: list[Any], path: Path) -> list[Any]:
        edited: list[Any] = []
        for index, field in enumerate(fields):
            value = self._value(
                field, old[index] if field.present else ABSENT, (*path, len(edited))
            )
            if value is not ABSENT:
                edited.append(value)
        return edited

    def _value(self, field: Field, old: Any, path: Path) -> Any:
        place = ".".join(map(str, path))
        self.keys[place] = field.key
        if field.omit_key in self._posted:
            return ABSENT
        text = re.sub(r"\r\n?", "\n", self._posted.get(field.key, field.text))
        # A group has text only if the form was drawn for an earlier schema, with a box for JSON.
        if field.is_group and not text:
            return self._group(field, old, path)
        if text == field.text:
            return old
        if field.kind != "text" and not text.strip():
            return ABSENT
        try:
            return _parse(field, text, self._max_depth - len(path))
        except PortalError as error:
            self._problems.append({"field": place, "message": error.message})
            return None

    def _group(self, field: Field, old: Any, path: Path) -> Any:
        edited: JsonObject | list[Any]
        if field.kind == "object":
            edited = self._properties(field.children, old if field.present else {}, path)
        else:
            edited = self._items(field.children, old, path)
        return edited if edited or field.present or field.empty_key in self._posted else ABSENT


def _parse(field: Field, text: str, max_depth: int) -> Any:
    if field.kind == "text":
        return invisible_characters.from_markers(text)
    if field.kind == "switch":
        return text == "true"
    if field.kind == "choice":
        offered = {
            key: choice for (key, _), choice in zip(field.options, field.choices, strict=True)
        }
        if text not in offered:
            raise Invalid("Choose one of the listed values.")
        return offered[text]
    if field.kind != "number":
        return jsontext.parse(text, max_depth)
    try:
        if is_number(number := jsontext.parse(text.strip(), max_depth)):
            return number
    except PortalError:
        pass
    raise Invalid("Enter a number such as 1200 or 0.5, with no commas, spaces or units.")
