"""One call's arguments as texts, with their object keys and the tool's defaults."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from portal.base import jsontext
from portal.base.caching import lazy
from portal.base.jsontext import JsonObject
from portal.logic.approvals.argument_rules.schema import Declared, Schema, member_schemas
from portal.logic.approvals.contents.destinations import (
    Destination,
    in_named_argument,
    in_other_text,
)
from portal.logic.approvals.contents.sensitive import FINDERS

MAX_DESTINATIONS = 2000
# Values visited and destinations read, for all the rules of one decision: about a second.
MAX_STEPS = 400_000
_STEPS_FOR_A_DESTINATION, _CHARACTERS_IN_A_STEP = 5, 20


class TooMuch(Exception):
    """The arguments are past a limit, so what they hold is not known."""


class Contents:
    """It keeps what it has found, for the next rule. Any method may raise `TooMuch`."""

    def __init__(self, arguments: JsonObject, input_schema: Schema | None) -> None:
        self._arguments = arguments
        self._declared = [input_schema] if input_schema else []
        self._steps_left = MAX_STEPS
        self._named: dict[str, dict[str, list[Destination]]] = {}
        self._sensitive: dict[str, dict[str, str]] = {}
        #: A name that was read, and is passed in another letter case. Some servers accept that.
        self.miscased: str | None = None

    def declares(self, name: str) -> bool:
        """Whether the tool has the argument. A dot leads into an object, or a list of objects."""
        declared: Declared = self._declared
        for step in self._path(name):
            declared = [*declared, *_items(declared)]
            if not any(each.members for each in declared):
                # An inner object whose members are not listed may have any, as may an unseen tool.
                return not self._declared or declared[:1] != self._declared
            if not any(step in each.members for each in declared):
                return False
            declared = member_schemas(declared, step)
        return True

    def in_argument(self, name: str) -> list[Destination]:
        """The destinations of an argument that is said to hold them."""
        return [each for found in self._read_named(name).values() for each in found]

    def destinations(self, named: Iterable[str]) -> dict[Destination, str]:
        """All of the call's, each with its argument. Those of the `named` arguments come first."""
        found: dict[Destination, str] = {}
        read: set[str] = set()
        for name in sorted(named):
            read.update(self._read_named(name))
            for each in self.in_argument(name):
                found.setdefault(each, name)
        for text, destinations in self._elsewhere.items():
            for each in () if text in read else destinations:
                found.setdefault(each, self._texts[text])
        return found

    def sensitive(self, kind: str) -> dict[str, str]:
        """By argument, its first secret or card number, masked."""
        if kind not in self._sensitive:
            found = ((name, next(FINDERS[kind](text), "")) for name, text in self._joined.items())
            self._sensitive[kind] = {name: masked for name, masked in found if masked}
        return self._sensitive[kind]

    def _path(self, name: str) -> list[str]:
        is_whole = any(name in each.members for each in self._declared)
        return [name] if is_whole else name.split(".")

    def _read_named(self, name: str) -> dict[str, list[Destination]]:
        if name not in self._named:
            texts = self._walk(self._arguments, self._declared, self._path(name))
            self._named[name] = self._read(dict.fromkeys(texts), in_named_argument)
        return self._named[name]

    @lazy
    def _texts(self) -> dict[str, str]:
        """Every text, with the first argument that holds it."""
        texts: dict[str, str] = {}
        defaults = (name for each in self._declared for name in each.members)
        for name in dict.fromkeys([*self._arguments, *defaults]):
            given = {name: self._arguments[name]} if name in self._arguments else {}
            for text in (*given, *self._walk(given, self._declared, [name])):
                texts.setdefault(text, name)
        return texts

    @lazy
    def _joined(self) -> dict[str, str]:
        by_argument: dict[str, list[str]] = {}
        for text, name in self._texts.items():
            by_argument.setdefault(name, []).append(text)
        return {name: "\n".join(texts) for name, texts in by_argument.items()}

    @lazy
    def _elsewhere(self) -> dict[str, list[Destination]]:
        return self._read(self._texts, in_other_text)

    def _read(
        self, texts: Iterable[str], read: Callable[[str], Iterator[Destination]]
    ) -> dict[str, list[Destination]]:
        found: dict[str, dict[Destination, None]] = {}
        count = 0
        for text in texts:
            self._spend(len(text) // _CHARACTERS_IN_A_STEP)
            for each in read(text):
                self._spend(_STEPS_FOR_A_DESTINATION)
                count += each not in found.setdefault(text, {})
                found[text][each] = None
                if count > MAX_DESTINATIONS:
                    raise TooMuch
        return {text: list(each) for text, each in found.items()}

    def _walk(
        self, value: Any, declared: Declared, path: Sequence[str], in_default: bool = False
    ) -> Iterator[str]:
        """The texts at and below `path`. A key is one, unless the tool itself has named it."""
        self._spend(1)
        if isinstance(value, list):
            self._spend(sum(len(each.parts) for each in declared) // 4)
            items = _items(declared)
            for item in value:
                yield from self._walk(item, items, path, in_default)
        elif isinstance(value, dict):
            members = (name for each in declared for name in each.members)
            names = (
                self._spellings(path[0], value, declared)
                if path
                else dict.fromkeys([*value, *members])
            )
            for name in names:
                self._spend(1 + len(declared) // 4)
                inner = member_schemas(declared, name)
                if not (inner or path):
                    yield name
                if name in value:
                    yield from self._walk(value[name], inner, path[1:], in_default)
                elif not in_default:  # A schema that refers to itself could go on for ever.
                    for default in (each for schema in inner for each in schema.defaults):
                        yield from self._walk(default, inner, path[1:], in_default=True)
        elif value is not None:
            # Text in place of an object on the path counts too: the server may accept either.
            yield jsontext.dumps(value) if isinstance(value, bool) else str(value)

    def _spellings(self, name: str, value: JsonObject, declared: Declared) -> list[str]:
        self._spend(len(value) // 10)
        alike = (each for each in value if each != name and each.casefold() == name.casefold())
        if others := [each for each in alike if not member_schemas(declared, each)]:
            self.miscased = name
        return [name, *others]

    def _spend(self, steps: int) -> None:
        self._steps_left -= steps
        if self._steps_left < 0:
            raise TooMuch


def _items(declared: Declared) -> Declared:
    parts = dict.fromkeys(part for outer in declared for part in outer.parts)
    return [each for part in parts for each in part.children.get("items", ())]
