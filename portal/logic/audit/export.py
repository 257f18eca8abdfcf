"""Audit entries and evidence as CSV and as JSON Lines, and parsing the times in a filter."""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime

from portal.base import jsontext
from portal.base.jsontext import JsonObject
from portal.logic.json_schemas import invalid_field

COLUMNS = (
    "id", "at", "actor", "user", "action", "target", "targetId", "outcome", "details", "seal",
    "sealedAt",
)  # fmt: skip
EVIDENCE_COLUMNS = (
    "callId",
    "createdAt",
    "updatedAt",
    "keptUntil",
    "status",
    "errorCode",
    "connection",
    "connectionName",
    "server",
    "tool",
    "requestedBy",
    "through",
    "decidedBy",
    "allowedBy",
    "approverRoles",
    "rule",
    "note",
    "reason",
    "finding",
    "acknowledgmentNote",
    "arguments",
    "proposedArguments",
    "definition",
)
MEDIA_TYPES = {"csv": "text/csv", "jsonl": "application/x-ndjson"}
# Some spreadsheets also take the full-width forms for the start of a formula.
_FORMULA_STARTS = tuple("=+-@\uff1d\uff0b\uff0d\uff20")
# The latest time that fits in an id's timestamp.
_LATEST = 7e10


def escape_formula(cell: str) -> str:
    """Prefix an apostrophe to a cell that a spreadsheet would run as a formula (CSV injection)."""
    risky = cell.lstrip().startswith(_FORMULA_STARTS) or cell.startswith(("\t", "\r", "\n"))
    return f"'{cell}" if risky else cell


def _csv(rows: Iterable[Iterable[str]]) -> str:
    buffer = io.StringIO()
    csv.writer(buffer, quoting=csv.QUOTE_ALL).writerows(map(escape_formula, row) for row in rows)
    return buffer.getvalue()


def _cell(value: object) -> str:
    return "" if value is None else value if isinstance(value, str) else jsontext.dumps(value)


def export(
    file_format: str, batches: Iterable[list[JsonObject]], columns: Sequence[str]
) -> Iterator[str]:
    if file_format == "csv":
        # Without the byte order mark, Excel reads UTF-8 as the local code page.
        yield "\ufeff" + _csv([columns])
    for batch in filter(None, batches):
        if file_format == "csv":
            yield _csv([_cell(entry[name]) for name in columns] for entry in batch)
        else:
            yield "".join(f"{jsontext.dumps(entry)}\n" for entry in batch)


def parse_time(field: str, given: str | None, end_of_day: bool = False) -> float | None:
    """Parse a date or time, in UTC by default. A date alone means the day's start, or its end."""
    if not given:
        return None
    try:
        moment = datetime.fromisoformat(given)
    except ValueError:
        message = "Expected a date or a time, such as 2026-03-31 or 2026-03-31T09:00:00Z."
        raise invalid_field(field, message) from None
    whole_day = 86_400 if end_of_day and len(given) <= len("2026-03-31") else 0
    return min(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() + whole_day, _LATEST)
