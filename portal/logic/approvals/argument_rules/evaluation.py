"""The questions that rules and standing approvals ask about one call."""

from collections.abc import Set

from portal.base.jsontext import JsonObject
from portal.logic.approvals.argument_rules.answers import Answer, CannotTell, miscased, no_argument
from portal.logic.approvals.argument_rules.matching import Matcher
from portal.logic.approvals.argument_rules.readings import Value
from portal.logic.approvals.argument_rules.schema import Schema
from portal.logic.approvals.contents.known import Known
from portal.logic.approvals.contents.walk import Contents, TooMuch

# For all the conditions of one decision: about a second. A step is about 50 ns.
MAX_STEPS = 20_000_000
_TOO_MUCH = CannotTell("The arguments hold too many values or destinations to check. Send less.")


class Evaluation:
    """One call under all of its rules, which share what is read and one limit on work."""

    def __init__(
        self, arguments: JsonObject, input_schema: Schema | None, known: Known | None = None
    ) -> None:
        """Without `input_schema`, as for a tool that nobody has listed, any argument may exist."""
        self.arguments = Value(arguments)
        self.input_schema = input_schema
        self.matcher = Matcher(self.arguments, input_schema, MAX_STEPS)
        self._contents = Contents(arguments, input_schema)
        self._known = known or Known()

    def goes_to_known(self, named: Set[str], names_tool: bool = True) -> Answer:
        """Whether the `named` arguments hold a destination, and all of the call's are known."""
        declared = set(filter(self._contents.declares, named))
        if names_tool and (lacking := named - declared):
            return no_argument(min(lacking))
        try:
            is_given = any(map(self._contents.in_argument, declared))
            is_known = is_given and not self._known.unknown(self._contents.destinations(named))
        except TooMuch:
            return _TOO_MUCH
        return miscased(self._contents.miscased) if self._contents.miscased else is_known

    def goes_to_unknown(self, named: Set[str], names_tool: bool, only_listed: bool) -> Answer:
        """Whether any destination is unknown. `only_listed` ignores what the caller remembers."""
        declared = set(filter(self._contents.declares, named))
        if names_tool and (lacking := named - declared):
            return no_argument(min(lacking))
        unknown = self._known.unlisted if only_listed else self._known.unknown
        try:
            if named and not declared and not any(map(self._contents.in_argument, named)):
                return False
            return bool(unknown(self._contents.destinations(named)))
        except TooMuch:
            return _TOO_MUCH

    def contains(self, kinds: Set[str]) -> Answer:
        """Whether some text holds a secret or a card number, of these kinds."""
        try:
            return any(map(self._contents.sensitive, kinds))
        except TooMuch:
            return _TOO_MUCH
