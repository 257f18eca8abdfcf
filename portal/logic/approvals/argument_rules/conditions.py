"""The builder's conditions (argument, comparison, value), to and from a rule's `when`."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from portal.base import jsontext
from portal.base.errors import Invalid
from portal.base.jsontext import JsonObject
from portal.logic.json_schemas import invalid_field

#: The words for each comparison, and the kind of argument that it suits (blank for any).
COMPARISONS = {
    "maximum": ("is at most", "number"),
    "exclusiveMaximum": ("is less than", "number"),
    "minimum": ("is at least", "number"),
    "exclusiveMinimum": ("is more than", "number"),
    "is": ("is", ""),
    "isNot": ("is not", ""),
    "oneOf": ("is one of", ""),
    "startsWith": ("starts with", "string"),
    "endsWith": ("ends with", "string"),
    "notEndsWith": ("does not end with", "string"),
    "contains": ("contains", "string"),
    "given": ("is given", ""),
}
_SPECIAL = re.compile(r"[\\^$.*+?()\[\]{}|]")
_TEXT_SCHEMAS: dict[str, Callable[[str], JsonObject]] = {
    "startsWith": lambda text: {"pattern": f"^{text}"},
    "endsWith": lambda text: {"pattern": f"{text}$"},
    "notEndsWith": lambda text: {"not": {"pattern": f"{text}$"}},
    "contains": lambda text: {"pattern": text},
}


@dataclass(frozen=True)
class Condition:
    argument: str = ""
    comparison: str = "is"
    #: As typed.
    value: str = ""

    @property
    def words(self) -> str:
        return COMPARISONS[self.comparison][0]


def argument_kinds(input_schema: Any) -> dict[str, str]:
    """A tool's arguments, each as "number", "string", "boolean", or blank for anything else."""
    properties = input_schema.get("properties") if isinstance(input_schema, dict) else None
    if not isinstance(properties, dict):
        return {}
    return {name: _kind(schema) for name, schema in properties.items()}


def _kind(schema: Any) -> str:
    if not isinstance(schema, dict):
        return ""
    branches = schema["anyOf"] if isinstance(schema.get("anyOf"), list) else [schema]
    declared = [each.get("type") for each in branches if isinstance(each, dict)]
    names = [name for each in declared for name in (each if isinstance(each, list) else [each])]
    kinds = {"number" if name == "integer" else str(name) for name in names} - {"null"}
    return kinds.pop() if len(kinds) == 1 and kinds <= {"number", "string", "boolean"} else ""


def build_when(conditions: list[Condition], kinds: dict[str, str]) -> JsonObject:
    """Adds `type` and `required`, so that the schema also says what is meant when read alone."""
    properties: JsonObject = {}
    for condition in conditions:
        schema = _schema(condition, kinds.get(condition.argument, ""))
        merged = properties.setdefault(condition.argument, {})
        if any(merged.get(key, value) != value for key, value in schema.items()):
            merged.setdefault("allOf", []).append(schema)
        else:
            merged |= schema
    return {"type": "object", "properties": properties, "required": list(properties)}


def _schema(condition: Condition, kind: str) -> JsonObject:
    comparison, typed = condition.comparison, condition.value
    if comparison not in COMPARISONS:
        raise invalid_field("conditions", "Choose one of the listed comparisons.")
    if comparison == "given":
        return {}
    needed = COMPARISONS[comparison][1]
    # Text that spells a number is judged as that number.
    if needed and kind and needed != kind and (needed, kind) != ("number", "string"):
        message = f"{condition.argument} is a {kind}, so “{condition.words}” never holds."
        raise invalid_field("conditions", message)
    if not typed:
        raise invalid_field("conditions", f"Give a value for {condition.argument}.")
    if needed == "number":
        return {"type": "number", comparison: typed_value(typed, "number")}
    if needed == "string":
        return {"type": "string"} | _TEXT_SCHEMAS[comparison](_SPECIAL.sub(r"\\\g<0>", typed))
    schema: JsonObject = {"type": kind} if kind else {}
    if comparison == "oneOf":
        return schema | {"enum": [typed_value(each.strip(), kind) for each in typed.split(",")]}
    constant = {"const": typed_value(typed, kind)}
    return schema | (constant if comparison == "is" else {"not": constant})


def typed_value(typed: str, kind: str, field: str = "conditions") -> Any:
    value: Any = typed
    if kind != "string":
        with suppress(ValueError, RecursionError):
            value = jsontext.loads(typed.lower() if kind == "boolean" else typed)
    if kind == "number" and type(value) not in (int, float, Decimal):
        message = f"{typed[:40]} is not a plain number. Write it like 1000 or 12.50."
        raise invalid_field(field, message)
    if kind == "boolean" and not isinstance(value, bool):
        raise invalid_field(field, f"{typed[:40]} is neither true nor false.")
    return value


def conditions_of(when: JsonObject | None) -> list[Condition] | None:
    """The conditions that build exactly this `when`, or None if only JSON can express it."""
    if not when:
        return []
    kinds = argument_kinds(when)
    with suppress(Invalid, AttributeError, TypeError):
        found = [
            Condition(name, comparison, value)
            for name, schema in when.get("properties", {}).items()
            for comparison, value in list(_comparisons(schema)) or [("given", "")]
        ]
        if jsontext.digest(build_when(found, kinds)) == jsontext.digest({"type": "object"} | when):
            return found
    return None


def _comparisons(schema: JsonObject) -> Iterator[tuple[str, str]]:
    """A guess, which `conditions_of` checks by building the schema again."""
    for key, value in schema.items():
        if key == "allOf":
            yield from (each for part in value for each in _comparisons(part))
        elif key == "not":
            for comparison, typed in _comparisons(value):
                yield "isNot" if comparison == "is" else "notEndsWith", typed
        elif key == "pattern":
            starts, ends = value.startswith("^"), value.endswith("$")
            text = value[1:] if starts else value[:-1] if ends else value
            comparison = "startsWith" if starts else "endsWith" if ends else "contains"
            yield comparison, re.sub(r"\\(.)", r"\1", text)
        elif key == "enum":
            yield "oneOf", ", ".join(map(_as_typed, value))
        elif key != "type":
            yield "is" if key == "const" else key, _as_typed(value)


def _as_typed(value: Any) -> str:
    return value if isinstance(value, str) else jsontext.dumps(value)
