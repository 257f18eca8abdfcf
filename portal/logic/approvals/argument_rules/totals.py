"""A rule's `over`: what a call adds to a running total. Fractions keep the sums exact."""

from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction

from portal.base import jsontext
from portal.base.caching import lazy
from portal.base.jsontext import MAX_DIGITS, JsonObject
from portal.logic.approvals.argument_rules.answers import Answer, CannotTell, miscased, no_argument
from portal.logic.approvals.argument_rules.evaluation import Evaluation
from portal.logic.approvals.argument_rules.readings import Value, exact
from portal.logic.json_schemas import choice, record, text
from portal.logic.name_matching import ToolList

UNITS = {"day": 86400, "hour": 3600, "minute": 60, "second": 1}
MAX_SECONDS = 366 * UNITS["day"]
SECONDS = {"type": "integer", "minimum": 1, "maximum": MAX_SECONDS}
OVER = record(
    ["max", "seconds"],
    sum=text(200, 1),
    max={"type": "number", "minimum": 0},
    seconds=SECONDS,
    per=choice(["person", "tenant"]),
)
NEGATIVE = CannotTell("It needs the amount to be a number that is not negative.")


def in_units(seconds: int) -> tuple[int, str]:
    """In the largest unit that gives a whole number."""
    return next((seconds // size, unit) for unit, size in UNITS.items() if seconds % size == 0)


def period_in_words(seconds: int) -> str:
    number, unit = in_units(seconds)
    return f"{number:,} {unit}{'' if number == 1 else 's'}"


class Over:
    def __init__(self, over: JsonObject) -> None:
        #: None counts calls.
        self.argument: str | None = over.get("sum")
        self.maximum: int | Decimal = exact(over["max"])
        self.seconds = int(over["seconds"])
        self.per_tenant = over.get("per") == "tenant"

    @property
    def words(self) -> str:
        what = f"as the sum of {self.argument}" if self.argument else "calls"
        who = "everyone together" if self.per_tenant else "each person"
        return f"{self.maximum:,} {what} in {period_in_words(self.seconds)}, for {who}"


@dataclass(frozen=True)
class Total:
    """What is added up, and for whom. Rules that differ only in other keys share one."""

    tenant_id: str
    #: None for everyone together.
    user_id: str | None
    #: None for all connections.
    connection_id: str | None
    tools: ToolList
    argument: str | None
    seconds: int

    @lazy
    def id(self) -> str:
        whose = [self.tenant_id, self.user_id, self.connection_id]
        return jsontext.digest([*whose, sorted(self.tools), self.argument, self.seconds])

    def amount(self, remote_name: str, call: Evaluation) -> Fraction | Answer:
        """False if only a wildcard covers the tool, and it has no such argument."""
        if (name := self.argument) is None:
            return Fraction(1)
        schema, given = call.input_schema, call.arguments.names_like(name)
        is_declared = schema is None or name in schema.members
        names_tool = remote_name in self.tools
        if not is_declared and (names_tool or not given):
            return no_argument(name) if names_tool else False
        if any(each != name for each in given):
            return miscased(name)
        declared = schema.members.get(name, ()) if schema else ()
        defaults = [default for each in declared for default in each.defaults]
        amounts = {_amount(each) for each in ([call.arguments.raw[name]] if given else defaults)}
        if len(amounts) != 1 or (amount := amounts.pop()) is None:
            return CannotTell(f"It needs {name} to be a number that is not negative.")
        return NEGATIVE if amount < 0 else amount


def _amount(raw: object) -> Fraction | None:
    value = Value(raw)
    if value.kind == "string" and value.spelled:
        value = value.spelled
    if value.kind != "number":
        return None
    return Fraction(value.raw) if abs(Decimal(value.raw).adjusted()) < MAX_DIGITS else None


@dataclass(frozen=True)
class Count:
    """What a call adds to one total if it runs."""

    total: Total
    amount: Fraction
    #: The lowest `max` that the call was found to stay within. Its decision holds while it does.
    limit: Fraction | None = None

    def merged(self, other: "Count") -> "Count":
        """For two rules that share the total."""
        limit = min((each for each in (self.limit, other.limit) if each is not None), default=None)
        return Count(self.total, max(self.amount, other.amount), limit)
