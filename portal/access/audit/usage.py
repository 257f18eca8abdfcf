"""Reading a tenant's usage figures."""

import time
from collections.abc import Mapping, Sequence
from datetime import date, timedelta
from typing import Any

from peewee import JOIN, fn

from portal.access.paging import Page
from portal.base.database import tuples
from portal.base.jsontext import JsonObject
from portal.base.settings import DAY
from portal.logic.json_schemas import invalid_field
from portal.models.calls import UNCOUNTED, Call
from portal.models.people import User
from portal.models.usage import COUNTS, EVERYONE, FIGURES, DailyUsage

GROUPS = ("day", "connection", "tool", "person")
USAGE_COLUMNS = (*COUNTS, "averageDecisionSeconds")
#: The `person` of all deleted accounts.
DELETED = "(deleted)"
DEFAULT_DAYS, MAX_DAYS = 30, 366
_EPOCH = date(1970, 1, 1)


def date_of(day: int) -> str:
    return (_EPOCH + timedelta(day)).isoformat()


def _day(filters: Mapping[str, str], field: str, default: int) -> int:
    try:
        day = (date.fromisoformat(filters[field]) - _EPOCH).days if field in filters else default
    except ValueError:
        day = -1
    if day < 0:
        raise invalid_field(field, "Expected a date from 1970 on, such as 2026-03-31.")
    return day


def uncounted_calls(tenant_id: str) -> int:
    """How many calls have ended and are not in the figures yet."""
    return int(Call.select().where(Call.tenant_id == tenant_id, UNCOUNTED).count())


class Usage:
    """The figures for a period and, if the filters name them, a connection, tool and person."""

    def __init__(self, tenant_id: str, filters: Mapping[str, str]) -> None:
        last = _day(filters, "until", int(time.time() // DAY))
        first = _day(filters, "since", max(last - DEFAULT_DAYS + 1, 0))
        self.days = range(first, last + 1)
        if not 0 < len(self.days) <= MAX_DAYS:
            message = f"The period must end after it starts, and have at most {MAX_DAYS} days."
            raise invalid_field("since", message)
        self.since, self.until = date_of(first), date_of(last)
        self._conditions = [DailyUsage.tenant == tenant_id]
        if connection := filters.get("connection"):
            self._conditions.append(DailyUsage.connection == connection.lower())
        if tool := filters.get("tool"):
            self._conditions.append(DailyUsage.tool == tool)
        person = filters.get("person", "").lower()
        self._person = _is_person(tenant_id, person) if person else None

    def rows(self, groups: Sequence[str], days: Sequence[int] | None = None) -> list[JsonObject]:
        """A row for each value of `groups` that has calls: by day, and then the busiest first."""
        keys = [getattr(DailyUsage, "user_id" if name == "person" else name) for name in groups]
        sums = [fn.SUM(getattr(DailyUsage, name)).alias(name) for name in FIGURES]
        per_user = DailyUsage.user_id != EVERYONE
        users = self._person or (per_user if "person" in groups else DailyUsage.user_id == EVERYONE)
        # A list, and not a range, so that the primary key also finds the user within each day.
        in_period = DailyUsage.day.in_(list(days or self.days))
        query = DailyUsage.select(*keys, *sums).where(*self._conditions, in_period, users)
        query = query.group_by(*keys)
        if "person" in groups:
            query = _with_addresses(query.alias("sums"), groups)
        rows = [_view(groups, row) for row in tuples(query)]
        return sorted(rows, key=lambda row: (row.get("day"), -row["calls"], *map(row.get, groups)))

    def page(self, groups: Sequence[str], cursor: str | None) -> Page[JsonObject]:
        """For an export. With all of `GROUPS`, the rows are so many that a page is one day."""
        if groups != GROUPS:
            return Page(self.rows(groups), None)
        day = int(cursor or self.days[0])
        return Page(self.rows(groups, [day]), str(day + 1) if day + 1 in self.days else None)

    def totals(self) -> JsonObject:
        return self.rows(())[0]


def _is_person(tenant_id: str, address: str) -> Any:
    accounts = User.select(User.id).where(User.tenant == tenant_id)
    if address == DELETED:
        return (DailyUsage.user_id != EVERYONE) & DailyUsage.user_id.not_in(accounts)
    if not (user := accounts.where(User.email == address).first()):
        raise invalid_field("person", "No account has this address.")
    return DailyUsage.user_id == user.id


def _with_addresses(sums: Any, groups: Sequence[str]) -> Any:
    """Grouping by the address makes one row of all deleted accounts."""
    keys = [User.email if name == "person" else sums.c[name] for name in groups]
    figures = [fn.SUM(sums.c[name]) for name in FIGURES]
    joined = sums.select_from(*keys, *figures).join(
        User, JOIN.LEFT_OUTER, User.id == sums.c.user_id
    )
    return joined.group_by(*keys)


def _view(groups: Sequence[str], row: Sequence[Any]) -> JsonObject:
    view = dict(zip(groups, row, strict=False))
    if "day" in view:
        view["day"] = date_of(view["day"])
    if "person" in view:
        view["person"] = view["person"] or DELETED
    *counts, seconds = row[len(groups) :]
    view |= {name: int(count or 0) for name, count in zip(COUNTS, counts, strict=True)}
    # The clocks of two machines can put a quick decision before its call.
    average = round(max(seconds, 0) / view["decisions"], 1) if view["decisions"] else None
    return view | {"averageDecisionSeconds": average}
