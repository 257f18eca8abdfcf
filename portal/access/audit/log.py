"""Reading the audit log, newest first. No query looks at more than `WINDOW` entries."""

import operator
from collections import defaultdict
from collections.abc import Iterator
from functools import reduce
from typing import Any

from portal.access.audit.names import (
    addresses_of,
    has_display_name,
    is_person,
    is_whole_address,
    matches,
    user_ids_of,
)
from portal.access.paging import Page, count_that_fit
from portal.base import jsontext
from portal.base.database import database, tuples
from portal.base.ids import first_id_at, rfc3339
from portal.base.jsontext import JsonObject
from portal.logic.audit.chain import published
from portal.models.audit import AuditEntry

WINDOW = 50_000
#: After this many windows, a page is returned even if it is short, with a cursor to continue.
WINDOWS_PER_PAGE = 10
#: The kinds of action that are the steps of a call.
CALL_KINDS = ("call", "question", "task")
_PROBE_STEPS = ("connection.probe_started", "connection.probed")
_ENTRIES_PER_ROW = 5
_AFTER_EVERY_ID = "f" * 40
_COLUMNS = (
    "id", "at", "actor", "action", "target", "target_id", "outcome", "seq", "seal", "sealed_at",
)  # fmt: skip
FIELDS = [getattr(AuditEntry, name) for name in _COLUMNS]


def actions_in_log(tenant_id: str) -> list[str]:
    """The distinct actions, by a loose index scan: DISTINCT would read the whole index."""
    placeholder = database.param
    of_tenant = f"SELECT action FROM audit_entry WHERE tenant_id = {placeholder}"
    first_action = f"{of_tenant} ORDER BY action LIMIT 1"
    next_action = f"{of_tenant} AND action > name ORDER BY action LIMIT 1"
    sql = (
        f"WITH RECURSIVE found(name) AS (SELECT ({first_action}) UNION ALL "
        f"SELECT ({next_action}) FROM found WHERE name IS NOT NULL) "
        "SELECT name FROM found WHERE name IS NOT NULL"
    )
    return [name for (name,) in database.execute_sql(sql, [tenant_id] * 2).fetchall()]


def _is_step(entry: JsonObject) -> bool:
    action = entry["action"]
    has_steps = action.partition(".")[0] in CALL_KINDS or action in _PROBE_STEPS
    return has_steps and entry["targetId"] is not None


class Search:
    """A filtered search of the log. It scans `WINDOW` entries at a time, so its cost is bounded."""

    def __init__(self, tenant_id: str, filters: JsonObject) -> None:
        self._tenant_id = tenant_id
        self._oldest = first_id_at(filters["since"] or 0)
        self._newest = (
            _AFTER_EVERY_ID if filters["until"] is None else first_id_at(filters["until"])
        )
        self._conditions = list(self._unindexed_conditions(filters))
        # Each of these conditions selects one range of an index, which is already sorted by id.
        of_tenant = AuditEntry.tenant == tenant_id
        self._index_ranges = [of_tenant]
        if wanted := filters.get("action", "").lower():
            known = actions_in_log(tenant_id)
            named = [a for a in known if wanted in (a, a.partition(".")[0])]
            self._index_ranges = [of_tenant & (AuditEntry.action == action) for action in named]

    def _unindexed_conditions(self, filters: JsonObject) -> Iterator[Any]:
        if actor := filters.get("actor"):
            acted = is_person(self._tenant_id, actor, AuditEntry.actor_id, AuditEntry.actor)
            # A whole address also finds what was done with that person's calls.
            for user_id in user_ids_of(self._tenant_id, actor.lower()):
                acted |= AuditEntry.details.contains(f'"userId":"{user_id}"')
            yield acted
        if target := filters.get("target"):
            named = matches(AuditEntry.target, target) | (AuditEntry.target_id == target.lower())
            yield (
                named
                if is_whole_address(target)
                else named | has_display_name(self._tenant_id, target)
            )
        if outcome := filters.get("outcome"):
            yield AuditEntry.outcome == outcome.lower()

    def page(self, cursor: str | None, limit: int) -> Page[JsonObject]:
        """The next page. It may be short, or even empty, and still have a cursor."""
        before = min(cursor or self._newest, self._newest)
        rows: list[Any] = []
        windows_per_range = WINDOWS_PER_PAGE // max(len(self._index_ranges), 1)
        for _ in range(max(windows_per_range, 1)):
            window_start = self._window_start(before)
            for index_range in self._index_ranges:
                found = AuditEntry.select(*FIELDS)
                within = (index_range, AuditEntry.id >= window_start, AuditEntry.id < before)
                found = found.where(*within, *self._conditions).order_by(AuditEntry.id.desc())
                rows += tuples(found.limit(limit + 1))
            rows.sort(reverse=True)
            if len(rows) > limit or window_start == self._oldest:
                return self._page_of(rows, limit, None)
            before = window_start
        return self._page_of(rows, limit, before)

    def rows(self, cursor: str | None, limit: int) -> Page[list[JsonObject]]:
        """Like `page`, but a call is one item: all its steps, oldest first.

        It stands at the newest of them that matches, and on no later page.
        """
        found = self.page(cursor, limit * _ENTRIES_PER_ROW)
        if not found.items:
            return Page([], found.next_cursor)
        steps, shown = self._steps({e["targetId"] for e in found.items if _is_step(e)}, cursor)
        rows: list[list[JsonObject]] = []
        for index, entry in enumerate(found.items):
            if _is_step(entry) and entry["targetId"] in shown:
                continue
            if len(rows) == limit:
                return Page(rows, found.items[index - 1]["id"])
            if _is_step(entry):
                shown.add(entry["targetId"])
            rows.append((_is_step(entry) and steps[entry["targetId"]]) or [entry])
        return Page(rows, found.next_cursor)

    def _steps(
        self, target_ids: set[str], cursor: str | None
    ) -> tuple[dict[str, list[JsonObject]], set[str]]:
        """The steps of each target, and the targets that a page before `cursor` has shown."""
        earlier = (AuditEntry.id >= (cursor or self._newest)) & (AuditEntry.id < self._newest)
        matched = reduce(operator.or_, self._index_ranges)
        was_shown = reduce(operator.and_, self._conditions, earlier & matched)
        # The only condition, so that no database prefers another index.
        query = AuditEntry.select(AuditEntry.tenant, was_shown, *FIELDS).where(
            AuditEntry.target_id.in_(list(target_ids))
        )
        own = sorted((row, hit) for tenant, hit, *row in tuples(query) if tenant == self._tenant_id)
        steps, shown = defaultdict(list), set()
        for entry, (_, hit) in zip(
            views(self._tenant_id, [row for row, _ in own]), own, strict=True
        ):
            if _is_step(entry):
                steps[entry["targetId"]].append(entry)
                if hit:
                    shown.add(entry["targetId"])
        return steps, shown

    def _page_of(self, rows: list[Any], limit: int, scanned_to: str | None) -> Page[JsonObject]:
        # Details hold no arguments or results, so a whole page is measured in one query.
        count = count_that_fit([row[0] for row in rows[:limit]], [AuditEntry.details], limit)
        cursor = rows[count - 1][0] if count < len(rows) else scanned_to
        return Page(views(self._tenant_id, rows[:count]), cursor)

    def _window_start(self, before: str) -> str:
        """The oldest id of the next window. Without conditions, the page's limit bounds it."""
        if not self._conditions:
            return self._oldest
        starts = [self._oldest]
        for index_range in self._index_ranges:
            ids = AuditEntry.select(AuditEntry.id).where(index_range, AuditEntry.id < before)
            edge = ids.order_by(AuditEntry.id.desc()).offset(WINDOW - 1).limit(1)
            starts += [key for (key,) in tuples(edge)]
        return max(starts)


def views(tenant_id: str, rows: list[Any]) -> list[JsonObject]:
    """Entries as the API gives them, from rows of `FIELDS`."""
    listed = AuditEntry.id.in_([row[0] for row in rows])
    stored = dict(tuples(AuditEntry.select(AuditEntry.id, AuditEntry.details).where(listed)))
    details = {row[0]: jsontext.loads(stored.get(row[0]) or "{}") for row in rows}
    user_ids = {each["userId"] for each in details.values() if "userId" in each}
    emails = addresses_of(tenant_id, user_ids)
    return [
        {
            "id": key,
            "at": rfc3339(at),
            "actor": actor,
            "user": emails.get(details[key].get("userId")),
            "action": action,
            "target": target,
            "targetId": target_id,
            "outcome": outcome,
            "details": details[key],
            "seal": seal and published(seq, seal),
            "sealedAt": rfc3339(sealed_at),
        }
        for key, at, actor, action, target, target_id, outcome, seq, seal, sealed_at in rows
    ]
