"""Pausing a shared connection or the whole tenant."""

from portal.access.actor import Actor, Scope
from portal.access.calls.pauses import Pausable, access_pausable, pauses_in_force
from portal.actions.calls import pauses
from portal.base.ids import rfc3339
from portal.base.jsontext import JsonObject
from portal.logic.json_schemas import (
    BOOLEAN,
    INTEGER,
    STRING,
    TIME,
    list_of,
    nullable,
    record,
    reply,
)
from portal.web.api.routing import Section

api = Section("admin.pauses", Scope.ADMIN)

HELD = reply(
    connection=STRING, remoteName=STRING, requestedBy=nullable(STRING), status=STRING, calls=INTEGER
)
PAUSE = reply(
    "Pause",
    connection=nullable(STRING),
    reason=STRING,
    tools=list_of(STRING),
    unknownTools=list_of(STRING),
    by=STRING,
    since=TIME,
    held=list_of(HELD),
)
_PAUSES: JsonObject = {"body": pauses.PAUSE, "replies": {200: PAUSE}}
_RESUMES: JsonObject = {
    "body": record(cancelHeld=BOOLEAN),
    "replies": {200: reply(cancelled=INTEGER)},
}


def _view(scope: Pausable) -> JsonObject:
    return scope.pause | {
        "connection": scope.connection.slug if scope.connection else None,
        "unknownTools": scope.unknown_tools,
        "since": rfc3339(scope.pause["since"]),
        "held": [
            {
                "connection": each.connection_slug,
                "remoteName": each.remote_name,
                "requestedBy": each.requested_by,
                "status": each.status,
                "calls": each.calls,
            }
            for each in scope.held
        ],
    }


def _resume(actor: Actor, slug: str | None, body: JsonObject) -> JsonObject:
    scope = access_pausable(actor, slug)
    return {"cancelled": pauses.resume(actor, scope, body.get("cancelHeld", False))}


@api.route("GET", "/admin/pauses", replies={200: reply(pauses=list_of(PAUSE))})
def list_pauses(actor: Actor) -> JsonObject:
    """List the pauses in force, and count what each holds. The tenant's has no `connection`."""
    return {"pauses": [_view(each) for each in pauses_in_force(actor)]}


@api.route("POST", "/admin/connections/<slug>/pause", **_PAUSES)
def pause_connection(actor: Actor, slug: str, body: JsonObject) -> JsonObject:
    """Pause a shared connection. New calls get 409 `paused`, and waiting ones are held.

    `tools` limits it to these of the server's names, with `*` as a wildcard. Pausing again adds
    tools and replaces the reason. `unknownTools` are those that match no tool seen so far.
    """
    return _view(pauses.pause(actor, slug, body))


@api.route("POST", "/admin/connections/<slug>/resume", **_RESUMES)
def resume_connection(actor: Actor, slug: str, body: JsonObject) -> JsonObject:
    """End a shared connection's pause. Its held calls go on, or `cancelHeld` cancels them."""
    return _resume(actor, slug, body)


@api.route("POST", "/admin/pause", **_PAUSES)
def pause_tenant(actor: Actor, body: JsonObject) -> JsonObject:
    """Pause all the tenant's connections, personal ones included, as for one connection."""
    return _view(pauses.pause(actor, None, body))


@api.route("POST", "/admin/resume", **_RESUMES)
def resume_tenant(actor: Actor, body: JsonObject) -> JsonObject:
    """End the tenant's pause, as for one connection. A connection's own pause stays."""
    return _resume(actor, None, body)
