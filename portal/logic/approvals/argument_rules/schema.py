"""A JSON Schema as a tree that can be asked what it tests: a rule's `when`, or a tool's input."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence, Set
from itertools import chain
from typing import Any

from portal.base.caching import lazy
from portal.base.jsontext import JsonObject
from portal.logic.approvals.argument_rules.readings import Value, exact, kind_of
from portal.logic.tools.schemas.graph import reference_targets
from portal.logic.tools.schemas.patterns import COMPILE_BUDGET, compile_cost, matcher

BOUNDS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum")
#: The keywords that test a value of each kind.
KEYWORDS_FOR = {
    "number": {*BOUNDS, "multipleOf"},
    "string": {"pattern", "minLength", "maxLength"},
    "array": {"items", "contains", "minItems", "maxItems", "uniqueItems"},
    "object": {"properties", "required", "additionalProperties", "minProperties", "maxProperties"},
}
#: Valid keywords that rules do not evaluate. Their answer is "cannot tell".
NOT_EVALUATED = {
    *("patternProperties", "propertyNames", "unevaluatedProperties"),
    *("dependencies", "dependentRequired", "dependentSchemas", "$dynamicRef", "$recursiveRef"),
    *("prefixItems", "additionalItems", "unevaluatedItems", "minContains", "maxContains"),
}
_SAME_VALUE = ("allOf", "anyOf", "oneOf", "not", "if", "then", "else", "$ref")
_HOLDS_SCHEMAS = {*_SAME_VALUE, "items", "contains", "additionalProperties"} - {"$ref"}
_TESTS = {"type", "const", "enum", *NOT_EVALUATED}.union(*KEYWORDS_FOR.values())


class Schema:
    """Safe to share between threads."""

    def __init__(self, source: Any, built: dict[int, "Schema"]) -> None:
        built[id(source)] = self
        self.accepts_nothing = source is False
        self.keywords: JsonObject = dict(source) if isinstance(source, dict) else {}
        self.children: dict[str, list[Schema]] = {
            key: [Schema(each, built) for each in (value if isinstance(value, list) else [value])]
            for key, value in self.keywords.items()
            if key in _HOLDS_SCHEMAS
        }
        #: Its own `pattern`, after `compile_patterns`. None if that cannot be run.
        self.matches: Callable[[str], bool] | None = None
        named = self.keywords.get("properties")
        named = named if isinstance(named, dict) else {}
        self.properties = {name: Schema(each, built) for name, each in named.items()}
        required = self.keywords.get("required")
        required = required if isinstance(required, list) else []
        self.required = [name for name in required if isinstance(name, str)]

    @lazy
    def parts(self) -> list["Schema"]:
        """This schema, and its subschemas that apply to the same value."""
        return self._reachable(lambda part: (part.children.get(key, ()) for key in _SAME_VALUE))

    def everything(self) -> list["Schema"]:
        """This schema and every subschema, at any depth."""
        return self._reachable(lambda part: (*part.children.values(), part.properties.values()))

    def _reachable(
        self, edges: Callable[["Schema"], Iterable[Iterable["Schema"]]]
    ) -> list["Schema"]:
        found, seen = [self], {self}
        for part in found:
            for child in chain.from_iterable(edges(part)):
                if child not in seen:
                    seen.add(child)
                    found.append(child)
        return found

    @lazy
    def used(self) -> Set[str]:
        """The keywords of all its parts."""
        return {key for part in self.parts for key in part.keywords}

    @lazy
    def tests_value(self) -> bool:
        """False if it only says whether an argument may be there."""
        return bool(self.used & _TESTS)

    @lazy
    def is_negative(self) -> bool:
        """Whether it says what a value, or an item of it, must not be."""
        return any("not" in each.keywords for each in self.everything())

    @lazy
    def members(self) -> dict[str, list["Schema"]]:
        """Each member of an object that it names, with the schemas for that member."""
        found: dict[str, list[Schema]] = {}
        for part in self.parts:
            for name in part.required:
                found.setdefault(name, [])
            for name, schema in part.properties.items():
                found.setdefault(name, []).append(schema)
        return found

    @lazy
    def defaults(self) -> list[Any]:
        """Null is left out, since generators write it for any argument that is optional."""
        stated = (part.keywords.get("default") for part in self.parts)
        return [each for each in stated if each is not None]

    @lazy
    def types(self) -> list[str]:
        stated = self.keywords.get("type", [])
        return stated if isinstance(stated, list) else [stated]

    @lazy
    def listed(self) -> dict[str, list[Any]]:
        """The values of its own `const` and `enum`."""
        found = {"const": [self.keywords.get("const")], "enum": self.keywords.get("enum", [])}
        return {key: values for key, values in found.items() if key in self.keywords}

    @lazy
    def listed_scalars(self) -> dict[str, Set[tuple[str, Any]]]:
        """Each with its kind, since 1 equals True in Python."""
        return {key: _scalars(values) for key, values in self.listed.items()}

    @lazy
    def listed_containers(self) -> dict[str, list["Schema"]]:
        """Each listed object as the condition that a value is that object, and lists alike."""
        return {
            key: [_equal_to(each) for each in values if isinstance(each, dict | list)]
            for key, values in self.listed.items()
        }

    @lazy
    def _all_listed(self) -> list[Any]:
        return [each for part in self.parts for values in part.listed.values() for each in values]

    @lazy
    def compared_kinds(self) -> Set[str]:
        """The kinds of value of which it tests more than the type."""
        tested = {kind for kind, keywords in KEYWORDS_FOR.items() if keywords & self.used}
        return tested | set(map(kind_of, self._all_listed))

    @lazy
    def kinds(self) -> Set[str]:
        """The kinds of value that it is about. Empty for any."""
        stated = {name for part in self.parts for name in part.types}
        return {"number" if name == "integer" else name for name in stated} | self.compared_kinds

    @lazy
    def constants(self) -> Set[tuple[str, Any]] | None:
        """What it compares a scalar with. None if it does more with one than compare it."""
        if self.used & {"multipleOf", *KEYWORDS_FOR["string"]}:
            return None
        bounds = [part.keywords.get(key) for part in self.parts for key in BOUNDS]
        return _scalars(self._all_listed + bounds)

    @lazy
    def _texts(self) -> str:
        patterns = [part.keywords.get("pattern", "") for part in self.parts]
        return "".join(each for each in patterns + self._all_listed if isinstance(each, str))

    @lazy
    def may_test_path(self) -> bool:
        return "pattern" in self.used or "/" in self._texts

    @lazy
    def _is_about_addresses(self) -> bool:
        return "@" in self._texts

    @lazy
    def _describes_one_address(self) -> bool:
        """Whether it would be wrong to test a text of several addresses as a whole too.

        It is not for a limit on length, or a pattern that may look for a second address.
        """
        patterns = [part.keywords["pattern"] for part in self.parts if "pattern" in part.keywords]
        is_anchored = all(each.startswith("^") and each.endswith("$") for each in patterns)
        has_separator = re.search(r"[,;\s]|@[^|$]{0,100}@", "".join(patterns))
        return is_anchored and not has_separator and not self.used & {"minLength", "maxLength"}

    @lazy
    def _is_lower_case(self) -> bool:
        return self._texts == self._texts.lower()

    def readings_of(self, value: Value) -> Iterator[Value]:
        """What a server may take a text to mean, as far as this condition could tell."""
        if value.spelled and value.spelled.kind in self.kinds:
            yield value.spelled
            if "string" not in self.compared_kinds:
                return
        if not (value.is_address_list and self._describes_one_address):
            for each in value.spellings:
                yield value if each is value.raw else value.child(each)
        if value.is_address_list or value.may_be_address_list or self._is_about_addresses:
            for address in value.addresses:
                yield value.child(address)
                if self._is_lower_case and address != address.lower():
                    yield value.child(address.lower())


#: The tool's schemas for one value.
Declared = Sequence[Schema]


def member_schemas(declared: Declared, name: str) -> Declared:
    return [each for outer in declared for each in outer.members.get(name, ())]


def read_schema(source: JsonObject) -> Schema:
    """A reference that leads nowhere is left without a child. May change `source`."""
    built: dict[int, Schema] = {}
    root = Schema(source, built)
    has_references = any("$ref" in each.keywords for each in built.values())
    targets = reference_targets(source) if has_references else {}
    for target in targets.values():
        if id(target) not in built:
            Schema(target, built)
    for key, target in targets.items():
        if key in built:
            built[key].children["$ref"] = [built[id(target)]]
    return root


def compile_patterns(root: Schema) -> None:
    """Those that one limit on work does not cover cannot be run."""
    budget = COMPILE_BUDGET
    for part in root.everything():
        pattern = part.keywords.get("pattern")
        if pattern is not None and (cost := compile_cost(pattern)) <= budget:
            budget -= cost
            part.matches = matcher(pattern)


def _scalars(values: list[Any]) -> Set[tuple[str, Any]]:
    return {(kind_of(each), exact(each)) for each in values if not isinstance(each, dict | list)}


def _equal_to(value: JsonObject | list[Any]) -> Schema:
    """Built from tests of the members, so that each of those is read in every way too."""
    if isinstance(value, dict):
        members = {name: {"const": each} for name, each in value.items()}
        closed = {"required": list(value), "additionalProperties": False}
        return Schema({"type": "object", "properties": members} | closed, {})
    size = {"minItems": len(value), "maxItems": len(value)}
    # A server may not care about the order, so with the same items the answer is "cannot tell".
    items = {"allOf": [{"contains": {"const": each}} for each in value], "prefixItems": []}
    return Schema({"type": "array"} | size | items, {})
