"""What the pages and the API share, for the audit log and for evidence: filters and exports."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from functools import partial

from flask import Response

from portal.access.actor import Actor
from portal.access.audit import log
from portal.access.paging import Page
from portal.actions import audit
from portal.actions.audit import evidence_reads
from portal.base.database import release, transaction
from portal.base.jsontext import JsonObject
from portal.logic.audit.export import COLUMNS, EVIDENCE_COLUMNS, MEDIA_TYPES, export, parse_time
from portal.logic.json_schemas import Checker, record, text

Params = Mapping[str, str | None]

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
_CHECKER = Checker(record(**LOG_FILTERS | EVIDENCE_FILTERS))


def typed_filters(params: Params, offered: JsonObject) -> dict[str, str]:
    return {name: value for name in offered if (value := (params.get(name) or "").strip())}


def read_filters(params: Params, offered: JsonObject) -> JsonObject:
    """The filters that are given. `since` and `until` are always there, in seconds or as None."""
    typed = typed_filters(params, offered)
    _CHECKER.check(typed)
    since = parse_time("since", typed.get("since"))
    until = parse_time("until", typed.get("until"), end_of_day=True)
    return {**typed, "since": since, "until": until}


def export_log(actor: Actor, file_format: str, params: Params) -> Response:
    read_page = partial(log.export_page, actor, read_filters(params, LOG_FILTERS))
    typed = typed_filters(params, LOG_FILTERS) or None
    with transaction():
        audit.record(actor.tenant.id, actor, "audit.exported", file_format, filters=typed)
    return download(f"audit-{actor.tenant.slug}", file_format, COLUMNS, read_page)


def export_evidence(actor: Actor, file_format: str, params: Params) -> Response:
    filters = read_filters(params, EVIDENCE_FILTERS)
    read_page = partial(evidence_reads.export_page, actor, filters, file_format)
    return download(f"evidence-{actor.tenant.slug}", file_format, EVIDENCE_COLUMNS, read_page)


def download(
    stem: str,
    file_format: str,
    columns: Sequence[str],
    read_page: Callable[[str | None], Page[JsonObject]],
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
    name = f"{stem}-{datetime.now(UTC):%Y-%m-%d}.{file_format}"
    headers = {"Content-Disposition": f'attachment; filename="{name}"'}
    return Response(lines, mimetype=MEDIA_TYPES[file_format], headers=headers)
