"""The audit log."""

from flask import Response

from portal.access.actor import Actor, Scope
from portal.access.audit.chain import read_feed
from portal.access.audit.log import Search
from portal.base.jsontext import JsonObject
from portal.logic.audit.export import MEDIA_TYPES
from portal.logic.json_schemas import (
    BOOLEAN,
    INTEGER,
    OBJECT,
    STRING,
    TIME,
    list_of,
    nullable,
    reply,
)
from portal.web.api.audit.searches import LOG_FILTERS, export_log, read_filters
from portal.web.api.routing import NEXT_CURSOR, PAGING, Section

api = Section("admin.audit", Scope.ADMIN)

ENTRY = reply(
    "AuditEntry",
    id=STRING,
    at=TIME,
    actor=STRING,
    user=nullable(STRING),
    action=STRING,
    target=STRING,
    targetId=nullable(STRING),
    outcome=STRING,
    details=OBJECT,
    seal=nullable(STRING),
    sealedAt=nullable(TIME),
)


@api.route(
    "GET",
    "/admin/audit",
    query=LOG_FILTERS | PAGING,
    replies={200: reply(entries=list_of(ENTRY), nextCursor=NEXT_CURSOR)},
)
def list_audit_entries(
    actor: Actor, /, limit: int, cursor: str | None, **filters: str | None
) -> JsonObject:
    """List audit entries, newest first.

    One request searches a bounded stretch of the log, so a page may be short or empty: follow
    `nextCursor` until it is null.
    """
    page = Search(actor.tenant.id, read_filters(filters, LOG_FILTERS)).page(cursor, limit)
    return {"entries": page.items, "nextCursor": page.next_cursor}


@api.route(
    "GET",
    "/admin/audit/feed",
    Scope.ADMIN,
    Scope.AUDIT_LOG,
    query={
        "after": INTEGER | {"minimum": 0, "maximum": 2**53, "default": 0},
        "limit": PAGING["limit"],
        "skipMissing": BOOLEAN | {"default": False},
    },
    replies={200: reply(entries=list_of(ENTRY), next=INTEGER)},
)
def read_audit_feed(actor: Actor, /, after: int, limit: int, **options: bool) -> JsonObject:
    """Follow the sealed entries, oldest first. `after` is 0, or the `next` of the page before.

    409 `unknown_cursor` if the log was restored or resealed. 409 `entries_missing` if entries were
    deleted before they were read: `skipMissing` goes on past them.
    """
    return read_feed(actor.tenant.id, after, limit, options["skipMissing"])


@api.route("GET", "/admin/audit.csv", query=LOG_FILTERS, replies={200: MEDIA_TYPES["csv"]})
def export_audit_csv(actor: Actor, /, **filters: str | None) -> Response:
    """Export every matching audit entry as CSV."""
    return export_log(actor, "csv", filters)


@api.route("GET", "/admin/audit.jsonl", query=LOG_FILTERS, replies={200: MEDIA_TYPES["jsonl"]})
def export_audit_lines(actor: Actor, /, **filters: str | None) -> Response:
    """Export every matching audit entry as JSON Lines."""
    return export_log(actor, "jsonl", filters)
