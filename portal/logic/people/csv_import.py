"""Parsing a CSV file of users, as spreadsheets and directory exports write it."""

import csv
import io
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice, zip_longest

from portal.base.errors import Invalid, TooLarge
from portal.logic.people.validation import (
    SEPARATORS,
    guest_address,
    normalize_email,
    valid_email,
    valid_group_name,
    valid_name,
)

MAX_BYTES = 2 * 1024 * 1024
MAX_USERS = 20_000
MAX_NAMES_IN_ROW = 50
MAX_ROWS_TO_HEADER = 50
ERROR_CODE = "invalid_file"
# Headings are matched ignoring case, spaces, punctuation and Google's notes in brackets and Okta's
# "user." prefix.
_HEADINGS = {
    "email": "email emails emailaddress mail workemail workemailaddress primaryemail",
    "login": "userprincipalname upn login username oktausername",
    "status": "status accountstatus userstatus oktauserstatus",
    "enabled": "accountenabled enabled active",
    "blocked": "blockcredential suspended archived disabled",
    "name": "name fullname displayname userfullname",
    "first name": "firstname givenname",
    "last name": "lastname familyname surname",
    "roles": "role roles",
    "audiences": "audience audiences",
}
_COLUMNS = {word: column for column, words in _HEADINGS.items() for word in words.split()}
_YES, _NO = ("true", "yes", "1"), ("false", "no", "0")
# Okta's states for a password that is pending, expired or locked do not mean that someone left.
_ACTIVE = (
    "active", "enabled", "provisioned", "pendinguseraction", "recovery", "passwordreset",
    "passwordexpired", "lockedout",
)  # fmt: skip
_INACTIVE = (
    "suspended", "archived", "deprovisioned", "deactivated", "staged", "disabled", "inactive",
    "blocked", "deleted",
)  # fmt: skip
#: For each kind of status column, the words for an active person, and those for an inactive one.
_STATUS_WORDS = {"status": (_ACTIVE, _INACTIVE), "enabled": (_YES, _NO), "blocked": (_NO, _YES)}
_REPEATABLE = ("roles", "audiences", "login", *_STATUS_WORDS)


@dataclass
class UserRow:
    line: int
    email: str
    name: str
    roles: list[str]
    audiences: list[str]
    active: bool = True
    #: Their sign-in name at the directory, if that is an address. An account may be under it.
    login: str = ""


@dataclass(frozen=True)
class Problem:
    line: int
    message: str


@dataclass
class ParsedCsv:
    entries: dict[str, UserRow] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)
    ignored_columns: list[str] = field(default_factory=list)
    columns: list[str | None] = field(default_factory=list)


def parse_csv(data: bytes) -> ParsedCsv:
    """Parse the file. Raise if it is unreadable as a whole; report bad rows in `problems`."""
    text = _decode(data)
    delimiter, header_line, header = _find_header(text)
    columns = [_column(cell) for cell in header]
    if "User" in header and not {"email", "name"} & set(columns):  # Okta's Password Health report
        columns[header.index("User")] = "name"
    if repeated := [
        name for name in set(columns) - {None, *_REPEATABLE} if columns.count(name) > 1
    ]:
        raise Invalid(
            f"Line {header_line} has two columns for the {repeated[0]}. Keep one.", ERROR_CODE
        )
    ignored = [cell[:80] for cell, kind in zip(header, columns, strict=True) if cell and not kind]
    table = ParsedCsv(ignored_columns=ignored[:50], columns=columns)
    for line, cells in _rows(text, delimiter):
        # Printed reports repeat their header on each page.
        if line > header_line and cells != header:
            try:
                _check_quotes(cells, delimiter)
                _add_row(table, _parse_row(line, columns, cells))
            except Invalid as error:
                table.problems.append(Problem(line, error.message))
        if len(table.entries) + len(table.problems) > MAX_USERS:
            raise TooLarge(f"The file has more than {MAX_USERS:,} users. Split it.")
    if not (table.entries or table.problems):
        raise Invalid(f"The file has no users below its header, on line {header_line}.", ERROR_CODE)
    return table


def _decode(data: bytes) -> str:
    if len(data) > MAX_BYTES:
        raise TooLarge(f"The file is larger than {MAX_BYTES >> 20} MiB. Split it.")
    with suppress(UnicodeDecodeError):
        if "\0" not in (text := data.decode("utf-8-sig")):
            return text
    raise Invalid(
        "The file is not UTF-8 text. In the spreadsheet, save it as CSV UTF-8.", ERROR_CODE
    )


def _rows(text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Yield each non-empty row, without trailing empty cells, with the line where it starts."""
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    line = 1
    try:
        for row in reader:
            cells = [cell.strip() for cell in row]
            while cells and not cells[-1]:
                cells.pop()
            if cells:
                yield line, cells
            line = reader.line_num + 1
    except csv.Error:
        raise Invalid(
            f"A cell on line {line} does not end. Is a quote left open?", ERROR_CODE
        ) from None


def _word(text: str) -> str:
    return re.sub(r"^user\.|\[[^]]*]|[\W_]", "", text[:80].casefold())


def _column(heading: str) -> str | None:
    return _COLUMNS.get(_word(heading).removesuffix("required").removesuffix("readonly"))


def _find_header(text: str) -> tuple[str, int, list[str]]:
    """Return the delimiter, line number and cells of the header row.

    The header is the first row that has an email column and the most known headings. This skips any
    title rows above it.
    """
    best, best_count = None, 0
    for delimiter in ",;\t|":
        with suppress(Invalid):
            for line, cells in islice(_rows(text, delimiter), MAX_ROWS_TO_HEADER):
                known = set(map(_column, cells)) - {None}
                if known & {"email", "login"} and len(known) > best_count:
                    best, best_count = (delimiter, line, cells), len(known)
    if best is None:
        raise Invalid(
            "The file has no header row with an Email column. Add one, such as: "
            "Email, Name, Roles, Audiences.",
            ERROR_CODE,
        )
    return best


def _check_quotes(cells: list[str], delimiter: str) -> None:
    """Detect an unclosed quote: a multi-line cell with a line that looks like a user's row."""
    for line in (line for cell in cells for line in cell.splitlines()[1:]):
        if "@" in line and (delimiter in line or " " not in line):
            raise Invalid("A cell runs on into the rows below. Is a quote left open?")


def _parse_row(line: int, columns: list[str | None], cells: list[str]) -> UserRow:
    if len(cells) > len(columns):
        raise Invalid(
            "This row has more cells than the header. Put quotes around a cell that lists several "
            "roles or audiences, and give each column a heading."
        )
    pairs = list(zip_longest(columns, cells, fillvalue=""))
    by_column = dict(pairs)
    logins = [guest_address(cell) or cell for column, cell in pairs if column == "login"]
    login = next((normalize_email(each) for each in logins if "@" in each), "")
    given = by_column.get("email") or login
    try:
        email = valid_email(given)
    except Invalid:
        problem = f"{given[:80]} is not an email address." if given else "The email is missing."
        raise Invalid(problem) from None
    name = _full_name(
        by_column.get("first name", ""), by_column.get("name", ""), by_column.get("last name", "")
    )
    roles, audiences = _group_names("roles", pairs), _group_names("audiences", pairs)
    statuses = [_is_active(column, cell) for column, cell in pairs if column in _STATUS_WORDS]
    return UserRow(
        line, email, valid_name(name, blank=True), roles, audiences, all(statuses), login
    )


def _is_active(column: str, cell: str) -> bool:
    active, inactive = _STATUS_WORDS[column]
    if _word(cell) not in (*active, *inactive):
        problem = f"The status {cell[:80]} is not known." if cell else "The status is missing."
        raise Invalid(f"{problem} Write {active[0]} or {inactive[0]}, or remove the column.")
    return _word(cell) in active


def _full_name(first: str, name: str, last: str) -> str:
    """Combine the name columns.

    If the row has Name and only one of First name and Last name, Name is taken as the other part,
    unless it already contains the given one.
    """
    if not name:
        return f"{first} {last}"
    if (first and last) or _words(first or last) <= _words(name):
        return name
    return f"{first} {name} {last}"


def _words(name: str) -> set[str]:
    return set(name.casefold().replace(",", " ").split())


def _group_names(kind: str, pairs: list[tuple[str | None, str]]) -> list[str]:
    listed = SEPARATORS.split(",".join(cell for column, cell in pairs if column == kind))
    return _deduplicate(kind, [valid_group_name(name, kind) for name in listed if name.strip()])


def _deduplicate(kind: str, names: list[str]) -> list[str]:
    if len(distinct := list(dict.fromkeys(names))) > MAX_NAMES_IN_ROW:
        raise Invalid(f"List at most {MAX_NAMES_IN_ROW} {kind} for one user.")
    return distinct


def _add_row(table: ParsedCsv, entry: UserRow) -> None:
    """Add a row, merging it with an earlier one for the same email: exports often repeat users."""
    first = table.entries.setdefault(entry.email, entry)
    if entry.name and first.name and entry.name != first.name:
        raise Invalid(f"{entry.email} is on line {first.line} too, under another name.")
    first.active = first.active and entry.active
    first.name = first.name or entry.name
    first.roles = _deduplicate("roles", first.roles + entry.roles)
    first.audiences = _deduplicate("audiences", first.audiences + entry.audiences)
