"""What a user has handed out: tokens, grants, standing approvals and remembered destinations."""

from typing import Any

from portal.access.actor import Actor, Scope
from portal.access.people.accounts import access_user
from portal.access.people.handed_out import handed_out
from portal.actions.people.handed_out import end_all, end_one
from portal.base.jsontext import JsonObject
from portal.logic.json_schemas import (
    BOOLEAN,
    INTEGER,
    STRING,
    TIME,
    list_of,
    nullable,
    reply,
    text,
    view_of,
)
from portal.models.people import User
from portal.web.api.assistants.grants import GRANT, grant_view
from portal.web.api.routing import NEXT_CURSOR, Section

api = Section("admin.users", Scope.ADMIN)

PATH = "/admin/users/<user_id>/access"
_ITEM = {"id": STRING, "createdAt": TIME, "lastUsedAt": nullable(TIME)}
_EXPIRING = _ITEM | {"expiresAt": nullable(TIME)}
_TOKEN = reply(**_EXPIRING, name=STRING, hint=STRING, scopes=list_of(STRING))
_APPROVAL = reply(
    **_EXPIRING, connection=STRING, remoteName=STRING, anyArguments=BOOLEAN, uses=INTEGER
)
_DESTINATION = reply(**_ITEM, connection=STRING)
ACCESS = reply(
    "UserAccess",
    tokens=list_of(_TOKEN),
    grants=list_of(GRANT),
    standingApprovals=list_of(_APPROVAL),
    knownDestinations=list_of(_DESTINATION),
    nextApprovalsCursor=NEXT_CURSOR,
    nextDestinationsCursor=NEXT_CURSOR,
)


def _on_connection(schema: JsonObject, row: Any, **given: object) -> JsonObject:
    return view_of(schema, row, connection=row.user_connection.connection.slug, **given)


def _account(actor: Actor, user_id: str) -> User:
    return access_user(actor.tenant.id, user_id, or_service=True)


@api.route(
    "GET",
    PATH,
    query={"approvalsCursor": text(400), "destinationsCursor": text(400)},
    replies={200: ACCESS},
)
def get_access(actor: Actor, user_id: str, **cursors: str | None) -> JsonObject:
    """What a user has handed out, newest first, without secrets or arguments.

    A destination's value is an argument, so it is left out. Approvals and destinations come up to
    5,000 at a time.
    """
    found = handed_out(actor, user_id, cursors["approvalsCursor"], cursors["destinationsCursor"])
    return {
        "tokens": [view_of(_TOKEN, each, scopes=each.scopes.split()) for each in found.tokens],
        "grants": [grant_view(each) for each in found.grants],
        "standingApprovals": [
            _on_connection(_APPROVAL, each, anyArguments=each.covers_any_arguments)
            for each in found.approvals.items
        ],
        "knownDestinations": [
            _on_connection(_DESTINATION, each) for each in found.destinations.items
        ],
        "nextApprovalsCursor": found.approvals.next_cursor,
        "nextDestinationsCursor": found.destinations.next_cursor,
    }


@api.route("DELETE", PATH, replies={204: None})
def end_access(actor: Actor, user_id: str) -> None:
    """End all of it. Unsent calls that relied on it fail. The user's browser sessions go on."""
    end_all(actor, _account(actor, user_id))


@api.route("DELETE", f"{PATH}/tokens/<token_id>", replies={204: None})
def end_token(actor: Actor, user_id: str, token_id: str) -> None:
    """Revoke one of a user's API tokens."""
    end_one(actor, _account(actor, user_id), "token", token_id)


@api.route("DELETE", f"{PATH}/grants/<assistant_id>", replies={204: None})
def end_grant(actor: Actor, user_id: str, assistant_id: str) -> None:
    """Revoke one of a user's grants to an assistant."""
    end_one(actor, _account(actor, user_id), "grant", assistant_id)


@api.route("DELETE", f"{PATH}/standing-approvals/<approval_id>", replies={204: None})
def end_standing_approval(actor: Actor, user_id: str, approval_id: str) -> None:
    """Revoke one of a user's standing approvals."""
    end_one(actor, _account(actor, user_id), "approval", approval_id)


@api.route("DELETE", f"{PATH}/known-destinations/<destination_id>", replies={204: None})
def end_known_destination(actor: Actor, user_id: str, destination_id: str) -> None:
    """Forget one of a user's remembered destinations."""
    end_one(actor, _account(actor, user_id), "destination", destination_id)
