"""Shared connections, for their administrator."""

from portal.access.actor import Actor, Scope
from portal.access.connections.secret_headers import secret_headers_view
from portal.access.error_view import ERROR
from portal.access.sharing.access_changes import (
    ACCESS_CHANGES,
    changes_view,
    compare,
    load_access_snapshot,
)
from portal.access.sharing.known_tools import known_tools
from portal.access.sharing.shared_connections import (
    ChangedTool,
    SharedSummary,
    access_shared,
    all_shared,
    source_problems,
    summarize_shared,
)
from portal.actions.sharing import approval_exemptions, discoveries
from portal.actions.sharing.shared_connections import EXTRAS, Draft, remove
from portal.base.ids import rfc3339
from portal.base.jsontext import JsonObject
from portal.logic.connections.document import FIELDS, SECRET_HEADER_NAMES, WRITE_ONLY
from portal.logic.json_schemas import (
    BOOLEAN,
    INTEGER,
    OBJECT,
    STRING,
    TIME,
    choice,
    list_of,
    nullable,
    record,
    reply,
)
from portal.models.connections import Connection
from portal.models.sharing import Discovery
from portal.web.api.routing import WAIT, Section

api = Section("admin.connections", Scope.ADMIN)

ALL = "/admin/connections"
ONE = f"{ALL}/<slug>"
FAILURE = reply("ConnectionFailure", code=STRING, people=INTEGER, message=nullable(STRING))
_REPORTED: dict[str, JsonObject] = {
    "source": choice(["admin", "file", "code"]),
    "origin": STRING,
    "suspended": BOOLEAN,
    "warnings": list_of(STRING),
    "connected": INTEGER,
    "failures": list_of(FAILURE),
    "changedTools": list_of(STRING),
}
SHARED = reply("SharedConnection", **FIELDS, **_REPORTED, **SECRET_HEADER_NAMES) | {
    "required": ["id", "displayName", "endpoint", "auth", "revision", *_REPORTED]
}
DOCUMENT = record(
    ["endpoint"],
    **FIELDS,
    **WRITE_ONLY,
    **SECRET_HEADER_NAMES,
    **EXTRAS,
    **{key: shape | {"readOnly": True} for key, shape in _REPORTED.items()},
) | {"title": "SharedConnectionDocument"}
PROBLEM = reply("SourceProblem", origin=STRING, message=STRING, since=TIME)
CHANGED = reply(definitionId=STRING, remoteName=STRING, accepted=OBJECT, offered=OBJECT)
PREVIEW = reply(
    "ConnectionPreview",
    changes=ACCESS_CHANGES,
    dropsCredentials=BOOLEAN,
    replacesSecretOf=list_of(STRING),
    stopsPersonalOf=list_of(STRING),
    changed=list_of(CHANGED),
)
DISCOVERY = reply(
    "Discovery",
    id=STRING,
    status=choice(["connecting", "connected", "error"]),
    error=nullable(ERROR),
    tools=list_of(OBJECT),
)
_TAKES_DOCUMENT: JsonObject = {"body": DOCUMENT, "body_checked_by_action": True}


def shared_view(summary: SharedSummary) -> JsonObject:
    return summary.spec.masked_document | {
        **secret_headers_view(summary.connection),
        "revision": summary.connection.revision,
        "source": summary.connection.source,
        "origin": summary.origin,
        "suspended": summary.connection.suspended,
        "warnings": summary.warnings,
        "connected": summary.connected,
        "failures": [vars(failure) for failure in summary.failures],
        "changedTools": sorted({seen.remote_name for seen in summary.changed}),
    }


def problems_view(actor: Actor) -> list[JsonObject]:
    return [
        {"origin": place, "message": problem.message, "since": rfc3339(problem.since)}
        for place, problem in source_problems(actor)
    ]


def _view(actor: Actor, connection: Connection) -> JsonObject:
    return shared_view(summarize_shared(actor, [connection])[0])


def _access_preview(actor: Actor, slug: str | None, body: JsonObject) -> JsonObject:
    draft, before = Draft(actor, slug, body), load_access_snapshot(actor.tenant.id)
    return {
        "changes": changes_view(compare(before, before.with_connection(draft.spec))),
        "dropsCredentials": draft.drops_credentials,
        "replacesSecretOf": [each.slug for each in draft.secret_users()],
        "stopsPersonalOf": draft.stopped_owners(),
        "changed": _changed_view(draft.changed_tools()),
    }


def _changed_view(tools: list[ChangedTool]) -> list[JsonObject]:
    return [
        {"definitionId": key, "remoteName": new["name"], "accepted": old, "offered": new}
        for key, old, new in tools
    ]


def _discovery_view(found: Discovery) -> JsonObject:
    error = found.error_code and {"code": found.error_code, "message": found.error_message}
    return {"id": found.id, "status": found.status, "error": error, "tools": found.tools}


@api.route("GET", ALL, replies={200: reply(connections=list_of(SHARED), problems=list_of(PROBLEM))})
def list_shared_connections(actor: Actor) -> JsonObject:
    """List shared connections, and what is wrong with the tenant's file or `servers` hook."""
    found = summarize_shared(actor, all_shared(actor.tenant.id))
    return {"connections": [shared_view(each) for each in found], "problems": problems_view(actor)}


@api.route("POST", ALL, replies={201: SHARED}, **_TAKES_DOCUMENT)
def add_shared_connection(actor: Actor, body: JsonObject) -> JsonObject:
    """Share a connection.

    `hostSecret` goes into the tenant's store, for this endpoint alone. If that would change
    another connection's secret, it is 409 `secret_in_use` without `replaceSecret`. `discoveryId`
    makes the definitions that were found there the accepted ones.
    """
    return _view(actor, Draft(actor, None, body).save())


@api.route("POST", "/admin/connection-preview", replies={200: PREVIEW}, **_TAKES_DOCUMENT)
def preview_new_connection(actor: Actor, body: JsonObject) -> JsonObject:
    """See who would gain access from a new shared connection. Saves nothing."""
    return _access_preview(actor, None, body)


@api.route("GET", ONE, replies={200: SHARED})
def get_shared_connection(actor: Actor, slug: str) -> JsonObject:
    """Read a shared connection."""
    return _view(actor, access_shared(actor, slug))


@api.route("PUT", ONE, replies={200: SHARED}, **_TAKES_DOCUMENT)
def update_shared_connection(actor: Actor, slug: str, body: JsonObject) -> JsonObject:
    """Replace a shared connection's settings.

    Send the `revision` last read. One from a file or code is 403 `read_only`. A tool that this
    frees from approval is freed as `definitionIds` (from the connection's tools) or `discoveryId`
    gives it, or else as it was first met. A tool that was already free gets another definition only
    through `acceptDefinitions`, even at a new endpoint.
    """
    return _view(actor, Draft(actor, slug, body).save())


@api.route("POST", f"{ONE}/preview", replies={200: PREVIEW}, **_TAKES_DOCUMENT)
def preview_connection_change(actor: Actor, slug: str, body: JsonObject) -> JsonObject:
    """See who would gain and lose access from a change. Saves nothing."""
    return _access_preview(actor, slug, body)


@api.route("DELETE", ONE, replies={204: None})
def remove_shared_connection(actor: Actor, slug: str) -> None:
    """Remove a shared connection, with everyone's credentials and standing approvals for it."""
    remove(actor, slug)


@api.route(
    "GET",
    f"{ONE}/tools",
    replies={
        200: reply(tools=list_of(OBJECT), definitionIds=list_of(STRING), changed=list_of(CHANGED))
    },
)
def list_shared_tools(actor: Actor, slug: str) -> JsonObject:
    """List the tools met on a shared connection, and the changed ones that wait for review."""
    (summary,) = summarize_shared(actor, [access_shared(actor, slug)])
    changed = _changed_view(summary.changed_tools())
    known = known_tools(summary.connection)
    return {"tools": list(known.values()), "definitionIds": list(known), "changed": changed}


@api.route("POST", f"{ONE}/definitions/<definition_id>/accept", replies={204: None})
def accept_definition(actor: Actor, slug: str, definition_id: str) -> None:
    """Accept a tool's changed definition, so that it is free of approval again."""
    approval_exemptions.accept_definition(actor, slug, definition_id)


@api.route("POST", "/admin/discoveries", query=WAIT, replies={201: DISCOVERY}, **_TAKES_DOCUMENT)
def start_discovery(actor: Actor, wait: float, body: JsonObject) -> JsonObject:
    """List the tools behind a document without saving it.

    A `bearerToken` or `hostSecret` given here is used this once.
    """
    return _discovery_view(discoveries.wait(actor, discoveries.start(actor, body).id, wait))


@api.route("GET", "/admin/discoveries/<discovery_id>", query=WAIT, replies={200: DISCOVERY})
def get_discovery(actor: Actor, discovery_id: str, wait: float) -> JsonObject:
    """Read one of your discoveries. `wait` holds the answer while it is connecting."""
    return _discovery_view(discoveries.wait(actor, discovery_id, wait))
