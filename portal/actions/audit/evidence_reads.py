"""An auditor's reads. Each is committed to the audit log before its evidence is handed over."""

from portal.access.actor import Actor
from portal.access.audit import evidence
from portal.access.paging import Page
from portal.actions.audit import record_read
from portal.base.ids import rfc3339
from portal.base.jsontext import JsonObject
from portal.models.audit import Evidence

EXPORT_BATCH = 200


def _described(wanted: JsonObject) -> JsonObject | None:
    # Administrators read the log, and the text searched for is likely a part of some arguments.
    described = wanted | {
        "text": wanted.get("text") and "(not recorded)",
        "since": rfc3339(wanted["since"] and max(wanted["since"], 0)),
        "until": rfc3339(wanted["until"] and max(wanted["until"], 0)),
    }
    return {name: value for name, value in described.items() if value} or None


def view(auditor: Actor, call_id: str) -> JsonObject:
    row = evidence.access_evidence(auditor, call_id)
    shown = evidence.evidence_view(row)
    record_read(auditor, "evidence.viewed", row.tool_alias, row.id, requestedBy=row.requested_by)
    return shown


def search(auditor: Actor, wanted: JsonObject, cursor: str | None, limit: int) -> Page[Evidence]:
    page = evidence.search(auditor, wanted, cursor, limit)
    record_read(auditor, "evidence.searched", filters=_described(wanted), found=len(page.items))
    return page


def export_page(
    auditor: Actor, wanted: JsonObject, file_format: str, cursor: str | None
) -> Page[JsonObject]:
    """The log names the calls of each page."""
    page = evidence.search(auditor, wanted, cursor, EXPORT_BATCH)
    views = [evidence.evidence_view(row) for row in page.items]
    if views or cursor is None:
        ids = [row.id for row in page.items]
        record_read(
            auditor, "evidence.exported", file_format, filters=_described(wanted), callIds=ids
        )
    return Page(views, page.next_cursor)
