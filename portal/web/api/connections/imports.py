"""Importing and exporting personal connections."""

from flask import request

from portal.access.actor import Actor, Scope
from portal.access.connections.lookup import access_personal
from portal.actions.connections import imports
from portal.base.jsontext import JsonObject
from portal.logic.connections.document import FIELDS, SECRET_HEADER_NAMES
from portal.logic.json_schemas import BOOLEAN, STRING, choice, list_of, record, reply
from portal.web.api.connections.user_connections import CONNECTION, views
from portal.web.api.routing import Section

api = Section("imports", Scope.CONNECTIONS)

REPORT = reply(
    imported=list_of(CONNECTION),
    updated=list_of(STRING) | {"description": "The ids of those in `imported` that existed."},
    skipped=list_of(reply(name=STRING, reason=STRING)),
    warnings=list_of(reply(id=STRING, name=STRING, message=STRING)),
)
_ROW = reply(
    name=STRING,
    outcome=choice(imports.OUTCOMES),
    notes=list_of(STRING),
    id=STRING,
    endpoint=STRING,
    changed=list_of(STRING),
)


@api.route(
    "POST",
    "/connections/import",
    raw_body=("application/json", "application/octet-stream"),
    replies={200: REPORT},
)
def import_connections(actor: Actor) -> JsonObject:
    """Import the servers of an `mcp.json` as personal connections.

    The body is the file's bytes, comments and all. This contacts no one.
    """
    entries, file_warnings = imports.read_file(actor, request.get_data(cache=False))
    rows = imports.import_entries(actor, entries)
    saved = [row for row in rows if row.id]
    # A warning about the file as a whole has no name.
    warnings = [{"id": "", "name": "", "message": each} for each in file_warnings]
    for row in saved:
        warnings += [{"id": row.id, "name": row.name, "message": each} for each in row.notes]
    return {
        "imported": views(actor, [access_personal(actor, row.id) for row in saved]),
        "updated": [row.id for row in saved if row.outcome == "updated"],
        "skipped": [{"name": row.name, "reason": row.notes[0]} for row in rows if not row.id],
        "warnings": warnings,
    }


@api.route(
    "POST",
    "/connections/import/preview",
    raw_body=("application/json", "application/octet-stream"),
    replies={200: reply(entries=list_of(_ROW), warnings=list_of(STRING))},
)
def preview_import(actor: Actor) -> JsonObject:
    """Show what importing the file would add, update and skip."""
    entries, warnings = imports.read_file(actor, request.get_data(cache=False))
    rows = imports.preview_entries(actor, entries)
    return {"entries": [vars(row) for row in rows], "warnings": warnings}


# Not under /connections, where it would shadow a connection whose id is "export".
@api.route(
    "GET",
    "/export/connections",
    replies={
        200: reply(
            servers=list_of(
                record(["id", "endpoint"], **FIELDS, **SECRET_HEADER_NAMES, disabled=BOOLEAN)
            )
        )
    },
)
def export_connections(actor: Actor) -> JsonObject:
    """Export personal connections, without secrets, as a file that can be imported."""
    return imports.export_connections(actor)
