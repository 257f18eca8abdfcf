"""What the pages and the API share, for the audit log, evidence and usage: filters and exports."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from functools import partial

from flask import Response

from portal.access.actor import Actor, load_actor
from portal.access.audit.log import Search
from portal.access.audit.usage import GROUPS, USAGE_COLUMNS, Usage
from portal.access.paging import Page
from portal.actions import audit
from portal.actions.audit import evidence_reads
from portal.base.database import release
from portal.base.errors import Forbidden
from portal.base.jsontext import JsonObject
from portal.logic.audit.export import COLUMNS, EVIDENCE_COLUMNS, MEDIA_TYPES, export, parse_time
from portal.logic.json_schemas import Checker, choice, record, text

Params = Mapping[str, str | None]
ReadPage = Callable[[str | None], Page[JsonObject]]

EXPORT_BATCH = 1000
_PERIOD = {
    "since": text(40, description="A date or an RFC 3339 time. UTC unless it says otherwise."),
    "until": text(40, description="The same. A date alone includes that day."),
}
LOG_FILTERS = {
    "actor": text(
        320, description="Part of an address. A whole one matches only itself, and its calls."
    ),
    "action": text(100, description="Such as `call.failed`, or `call` for all of that kind."),
    "target": text(320, description="Part of a target's name or display name, or its whole id."),
    "outcome": text(100),
    **_PERIOD,
}
EVIDENCE_FILTERS = {
    "person": text(320, description="Who asked or decided: a whole address, or part of one."),
    "tool": text(320, description="Part of an alias or a connection's name, or a call's id."),
    "status": text(100),
    "text": text(500, description="Part of the arguments or the notes."),
    **_PERIOD,
}
USAGE_FILTERS = {
    "since": text(10, description="The first day, in UTC. By default the period has 30 days."),
    "until": text(10, description="The last day; by default today. At most 366 days."),
    "connection": text(100, description="A shared connection's id, or `(personal)`."),
    "tool": text(200, description="A tool's alias."),
    "person": text(320, description="An account's address, or `(deleted)`."),
    "by": choice(GROUPS) | {"default": "day"},
}
USAGE_EXPORT_FILTERS = USAGE_FILTERS | {"by": choice([*GROUPS, "all"]) | {"default": "day"}}


def typed_filters(params: Params, offered: JsonObject) -> dict[str, str]:
    return {name: value for name in offered if (value := (params.get(name) or "").strip())}


def read_filters(params: Params, offered: JsonObject) -> JsonObject:
    """The filters that are given. `since` and `until` are always there, in seconds or as None."""
    typed = typed_filters(params, offered)
    Checker(record(**offered)).check(typed)
    since = parse_time("since", typed.get("since"))
    until = parse_time("until", typed.get("until"), end_of_day=True)
    return {**typed, "since": since, "until": until}


def usage_filters(params: Params, offered: JsonObject = USAGE_FILTERS) -> dict[str, str]:
    filters = {"by": "day"} | typed_filters(params, offered)
    Checker(record(**offered)).check(filters)
    return filters


def export_log(actor: Actor, file_format: str, params: Params) -> Response:
    filters = read_filters(params, LOG_FILTERS)
    typed = typed_filters(params, LOG_FILTERS) or None
    audit.record_read(actor, "audit.exported", file_format, filters=typed)
    read_page = partial(Search(actor.tenant.id, filters).page, limit=EXPORT_BATCH)
    return _download(actor, "audit", file_format, COLUMNS, _while_admin(actor, read_page))


def export_evidence(actor: Actor, file_format: str, params: Params) -> Response:
    filters = read_filters(params, EVIDENCE_FILTERS)
    read_page = partial(evidence_reads.export_page, actor, filters, file_format)
    return _download(actor, "evidence", file_format, EVIDENCE_COLUMNS, read_page)


def export_usage(actor: Actor, params: Params) -> Response:
    filters = usage_filters(params, USAGE_EXPORT_FILTERS)
    usage = Usage(actor.tenant.id, filters)
    groups = GROUPS if filters["by"] == "all" else (filters["by"],)
    audit.record_read(actor, "audit.usage_exported", "csv", filters=filters)
    read_page = _while_admin(actor, partial(usage.page, groups))
    return _download(actor, "usage", "csv", (*groups, *USAGE_COLUMNS), read_page)


def _while_admin(actor: Actor, read_page: ReadPage) -> ReadPage:
    """An export can outlast the right to it, so the user is loaded again for each page."""

    def checked(cursor: str | None) -> Page[JsonObject]:
        current = load_actor(actor.user.id)
        if not (current and current.is_active and current.is_admin):
            raise Forbidden("This is for administrators.")
        return read_page(cursor)

    return checked


def _download(
    actor: Actor, stem: str, file_format: str, columns: Sequence[str], read_page: ReadPage
) -> Response:
    def batches(page: Page[JsonObject]) -> Iterator[list[JsonObject]]:
        yield page.items
        while page.next_cursor:
            try:
                page = read_page(page.next_cursor)
            finally:
                release()  # The client may read slowly.
            yield page.items

    # Read the first page here, where a missing key can still be answered with an error.
    lines = export(file_format, batches(read_page(None)), columns)
    name = f"{stem}-{actor.tenant.slug}-{datetime.now(UTC):%Y-%m-%d}.{file_format}"
    headers = {"Content-Disposition": f'attachment; filename="{name}"'}
    return Response(lines, mimetype=MEDIA_TYPES[file_format], headers=headers)
