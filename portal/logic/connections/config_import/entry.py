"""One server of a configuration file: its loosely spelled keys, and what became of it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from portal.base.jsontext import JsonObject

PLACEHOLDER = re.compile(
    r"\$\{|\{\{|\{(env|file):|^\$[A-Za-z_]|^%\w+%$|^<.*>$|^YOUR[_ -]", re.IGNORECASE
)
# Stands for a value that the other tool would read from the environment.
FROM_ENVIRONMENT = "${ENV}"
_MAX_NAMED = 40


class SkipEntry(Exception):
    """An entry cannot be imported. The message tells the user why."""


@dataclass
class Entry:
    name: str
    #: As the API takes it, secrets included, and not yet validated.
    document: JsonObject = field(default_factory=dict, repr=False)
    skipped: str | None = None
    #: Why it is disabled. Each completes a sentence after "because".
    reasons: list[str] = field(default_factory=list)
    #: The headers that the file names, but gives no value for.
    missing_headers: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def disable(self, because: str) -> None:
        self.reasons.append(because)
        self.warnings.append(f"It is disabled, because {because}")

    def lack_header(self, name: str) -> None:
        """The header may be what limits the connection, as X-MCP-Readonly does."""
        self.missing_headers.append(name)
        self.disable(f"its header {name[:60]} needs a value. Enter it in its settings.")


def is_placeholder(value: str) -> bool:
    """Also after a scheme, as in `Basic $LOGIN`."""
    return bool(PLACEHOLDER.search(value) or PLACEHOLDER.search(value.partition(" ")[2].strip()))


def normalize_key(word: str) -> str:
    """Make serverUrl, serverURL and server_url the same key."""
    return re.sub(r"[-_\s]", "", word).lower()


class Fields:
    """The members of an object, by normalized key. Null counts as absent."""

    def __init__(self, value: Any, path: str = "") -> None:
        self._members: dict[str, list[tuple[str, Any]]] = {}
        self._read: set[str] = set()
        self._children: list[Fields] = []
        self.add(value, path)

    def add(self, value: Any, path: str = "") -> None:
        """Also offer the members of `value`. `path` leads their names in warnings."""
        for key, each in value.items() if isinstance(value, dict) else ():
            if each is not None:
                self._members.setdefault(normalize_key(key), []).append((path + key, each))

    def peek(self, *keys: str) -> Any:
        """The value of the first of `keys` that is present. It does not count as read."""
        return next((self._members[key][0][1] for key in keys if key in self._members), None)

    def take(self, *keys: str) -> Any:
        """Like `peek`. The key that gave the value counts as read, and the others do not."""
        for key in keys:
            if key in self._members:
                name, value = self._members[key][0]
                self._read.add(name)
                return value
        return None

    def take_all(self, *keys: str) -> list[Any]:
        found = [member for key in keys for member in self._members.get(key, ())]
        self._read.update(name for name, _ in found)
        return [value for _, value in found]

    def child(self, key: str) -> "Fields":
        """The object under `key`. Anything else there is left unread."""
        if not isinstance(self.peek(key), dict):
            return Fields(None)
        self._children.append(Fields(self.take(key), f"{self._members[key][0][0]}."))
        return self._children[-1]

    def unread(self) -> Iterator[str]:
        for members in self._members.values():
            yield from (name for name, _ in members if name not in self._read)
        for child in self._children:
            yield from child.unread()


def not_understood(names: list[str]) -> list[str]:
    """A warning, if there are any names. It never quotes a value, which may be secret."""
    if not names:
        return []
    listed = ", ".join(name[:60] for name in names[:_MAX_NAMED])
    more = f" and {len(names) - _MAX_NAMED} more" if len(names) > _MAX_NAMED else ""
    return [f"Not understood, and left out: {listed}{more}. Check that none of it limits access."]
