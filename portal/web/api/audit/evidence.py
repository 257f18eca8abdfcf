"""Evidence, for auditors. Every read is written to the audit log."""

from flask import Response

from portal.access.actor import Actor, Scope
from portal.access.audit.evidence import summary_view
from portal.access.calls.views import ALLOWED_BY
from portal.actions.audit import evidence_reads
from portal.base.jsontext import JsonObject
from portal.logic.audit.export import MEDIA_TYPES
from portal.logic.calls.states import Status
from portal.logic.json_schemas import OBJECT, STRING, TIME, choice, list_of, nullable, reply
from portal.web.api.audit.searches import EVIDENCE_FILTERS, export_evidence, read_filters
from portal.web.api.routing import NEXT_CURSOR, PAGING, Section

api = Section("admin.evidence", Scope.AUDIT)

PATH = "/admin/evidence"
SUMMARY = reply(
    "EvidenceSummary",
    callId=STRING,
    tool=STRING,
    connection=STRING,
    connectionName=STRING,
    requestedBy=STRING,
    decidedBy=nullable(STRING),
    status=choice(Status),
    errorCode=nullable(STRING),
    createdAt=TIME,
    updatedAt=TIME,
    keptUntil=TIME,
)
EVIDENCE = reply(
    "Evidence",
    **SUMMARY["properties"],
    arguments=OBJECT,
    proposedArguments=OBJECT,
    definition=OBJECT,
    server=STRING,
    through=nullable(STRING) | {"description": "The assistant or application that submitted it."},
    allowedBy=nullable(ALLOWED_BY),
    approverRoles=list_of(STRING),
    rule=nullable(OBJECT),
    note=nullable(STRING) | {"description": "The approver's."},
    reason=nullable(STRING) | {"description": "Why it was rejected."},
    finding=nullable(STRING),
    acknowledgmentNote=nullable(STRING),
)


@api.route(
    "GET",
    PATH,
    query=EVIDENCE_FILTERS | PAGING,
    replies={200: reply(evidence=list_of(SUMMARY), nextCursor=NEXT_CURSOR)},
)
def search_evidence(
    actor: Actor, /, limit: int, cursor: str | None, **filters: str | None
) -> JsonObject:
    """Search the evidence, newest first.

    With `text`, a page may be short or empty: follow `nextCursor` until it is null.
    """
    page = evidence_reads.search(actor, read_filters(filters, EVIDENCE_FILTERS), cursor, limit)
    return {"evidence": [summary_view(row) for row in page.items], "nextCursor": page.next_cursor}


@api.route("GET", f"{PATH}/<call_id>", replies={200: EVIDENCE})
def get_evidence(actor: Actor, call_id: str) -> JsonObject:
    """Get what a call asked for and who allowed it. 404 once its `evidenceDays` are over."""
    return evidence_reads.view(actor, call_id)


@api.route("GET", f"{PATH}.csv", query=EVIDENCE_FILTERS, replies={200: MEDIA_TYPES["csv"]})
def export_evidence_csv(actor: Actor, /, **filters: str | None) -> Response:
    """Export all matching evidence as CSV."""
    return export_evidence(actor, "csv", filters)


@api.route("GET", f"{PATH}.jsonl", query=EVIDENCE_FILTERS, replies={200: MEDIA_TYPES["jsonl"]})
def export_evidence_lines(actor: Actor, /, **filters: str | None) -> Response:
    """Export all matching evidence as JSON Lines."""
    return export_evidence(actor, "jsonl", filters)
