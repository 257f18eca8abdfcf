"""JSON Schemas for the portal's own documents and requests, and readable errors from them."""

import difflib
import re
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import islice
from typing import Any

from jsonschema import Draft202012Validator, ValidationError, validators
from referencing import Registry

from portal.base.errors import Invalid
from portal.base.ids import rfc3339
from portal.base.jsontext import JsonObject

MAX_PROBLEMS = 20
STRING: JsonObject = {"type": "string"}
BOOLEAN: JsonObject = {"type": "boolean"}
INTEGER: JsonObject = {"type": "integer"}
OBJECT: JsonObject = {"type": "object"}
TIME: JsonObject = {"type": "string", "format": "date-time"}
_TYPE_NAMES = {
    "array": "a list",
    "boolean": "true or false",
    "integer": "a whole number",
    "number": "a number",
    "object": "an object",
    "string": "text",
    "null": "null",
}


def text(max_length: int, min_length: int = 0, **more: Any) -> JsonObject:
    return {"type": "string", "minLength": min_length, "maxLength": max_length, **more}


def matching(pattern: str, expected: str) -> JsonObject:
    """`expected` says in words what the whole-string pattern wants."""
    # Python's `$` alone would let a final newline through.
    return {"type": "string", "pattern": f"^(?:{pattern})$(?!\\n)", "description": expected}


def choice(values: Iterable[str]) -> JsonObject:
    return {"type": "string", "enum": [str(value) for value in values]}


def list_of(item: JsonObject, max_items: int | None = None) -> JsonObject:
    return {"type": "array", "items": item} | ({"maxItems": max_items} if max_items else {})


def nullable(schema: JsonObject) -> JsonObject:
    either = schema | {"type": [schema["type"], "null"]}
    return either | ({"enum": [*schema["enum"], None]} if "enum" in schema else {})


def record(required: Iterable[str] = (), /, **properties: JsonObject) -> JsonObject:
    """An object in a request or document. Unknown keys are refused, so that a typo is noticed."""
    schema = {"type": "object", "properties": properties, "additionalProperties": False}
    return schema | ({"required": list(required)} if required else {})


def reply(title: str | None = None, /, **properties: JsonObject) -> JsonObject:
    """An object in a response. It has all these keys, and a later release may add more."""
    schema = {"type": "object", "properties": properties, "required": list(properties)}
    return ({"title": title} if title else {}) | schema


@cache
def snake_case(key: str) -> str:
    return re.sub("[A-Z]", r"_\g<0>", key).lower()


def view_of(schema: JsonObject, row: object, /, **given: object) -> JsonObject:
    """Fill a `reply`. A key that is not given, such as `createdAt`, is the row's `created_at`."""
    view = {}
    for key, part in schema["properties"].items():
        value: Any = given[key] if key in given else getattr(row, snake_case(key))
        view[key] = rfc3339(value) if part.get("format") == TIME["format"] else value
    return view


def _check_items(validator: Any, items: Any, value: Any, schema: JsonObject) -> Iterator[Any]:
    """`items`, skipped for a list that `maxItems` refuses anyway: each item takes microseconds."""
    if not (isinstance(value, list) and len(value) > schema.get("maxItems", len(value))):
        yield from Draft202012Validator.VALIDATORS["items"](validator, items, value, schema)


_Validator = validators.extend(Draft202012Validator, {"items": _check_items})  # type: ignore[no-untyped-call]


class Checker:
    """Validates values against one schema, and reports each problem with its field."""

    def __init__(self, schema: JsonObject) -> None:
        # An empty registry keeps jsonschema from ever fetching a reference.
        self._validator = _Validator(schema, registry=Registry())

    def problems(self, value: Any) -> list[dict[str, str]]:
        found = (each for error in self._validator.iter_errors(value) for each in _explain(error))
        distinct = dict(islice(found, MAX_PROBLEMS))
        return [{"field": field, "message": message} for field, message in distinct.items()]

    def check(self, value: Any, code: str = "invalid_request") -> None:
        if problems := self.problems(value):
            raise invalid(problems, code)


def invalid(problems: list[dict[str, str]], code: str = "invalid_request") -> Invalid:
    sentences = [f"{p['field']}: {p['message']}" if p["field"] else p["message"] for p in problems]
    return Invalid(" ".join(sentences), code, problems)


def invalid_field(field: str, message: str, code: str = "invalid_request") -> Invalid:
    return invalid([{"field": field, "message": message}], code)


def _explain(error: ValidationError) -> Iterator[tuple[str, str]]:
    """Never quotes the value, as jsonschema's own messages do: it may be a secret."""
    path = [str(step) for step in error.absolute_path]
    instance: Any = error.instance
    schema: Any = error.schema
    if error.validator == "required":
        for name in schema["required"]:
            if name not in instance:
                yield ".".join([*path, name]), "This is required."
    elif error.validator == "additionalProperties":
        known = list(schema.get("properties", ()))
        for name in (name[:80] for name in instance if name not in known):
            close = difflib.get_close_matches(name, known, n=1)
            hint = f" Did you mean {close[0]}?" if close else ""
            yield ".".join([*path, name]), f"This is not a known key.{hint}"
    else:
        yield ".".join(path), _expectation(str(error.validator), error.validator_value, schema)


def _expectation(keyword: str, limit: Any, schema: JsonObject) -> str:
    match keyword:
        case "type":
            kinds = [limit] if isinstance(limit, str) else limit
            return f"Expected {' or '.join(_TYPE_NAMES[kind] for kind in kinds)}."
        case "enum":
            return f"Expected one of: {', '.join(str(each) for each in limit if each)}."
        case "minLength":
            return "This cannot be blank." if limit == 1 else f"Use at least {limit} characters."
        case "maxLength":
            return f"Use at most {limit} characters."
        case "minItems":
            return f"List at least {limit}."
        case "maxItems" | "maxProperties":
            return f"List at most {limit} items."
        case "minimum" | "maximum":
            return f"The {keyword} is {limit}."
        case _:
            return f"Expected {schema.get('description', 'another value')}."
