"""A standing approval as the API returns it, and its schema."""

from portal.base.ids import rfc3339
from portal.base.jsontext import JsonObject
from portal.logic.json_schemas import (
    INTEGER,
    OBJECT,
    STRING,
    TIME,
    list_of,
    nullable,
    reply,
)
from portal.logic.tools.aliases import alias_of
from portal.models.connections import StandingApproval, UserConnection

SERVICE_ACCOUNT = nullable(STRING) | {"description": "Its address, if it is not your own."}
STANDING_APPROVAL = reply(
    "StandingApproval",
    id=STRING,
    connection=STRING,
    tool=STRING,
    remoteName=STRING,
    serviceAccount=SERVICE_ACCOUNT,
    match=list_of(STRING),
    values=OBJECT,
    onlyArguments=nullable(list_of(STRING))
    | {"description": "What a call may pass. Null: the `match` names or, with none, anything."},
    destinations=list_of(STRING)
    | {"description": "If any, it covers only calls to known destinations, as a rule would."},
    uses=INTEGER,
    createdAt=TIME,
    expiresAt=nullable(TIME),
    lastUsedAt=nullable(TIME),
)


def service_account_of(user_connection: UserConnection) -> str | None:
    return user_connection.user.email if user_connection.user.is_service else None


def standing_approval_view(approval: StandingApproval) -> JsonObject:
    slug, conditions = approval.user_connection.connection.slug, approval.conditions
    return {
        "id": approval.id,
        "connection": slug,
        "tool": alias_of(slug, approval.remote_name),
        "remoteName": approval.remote_name,
        "serviceAccount": service_account_of(approval.user_connection),
        **conditions,
        "onlyArguments": conditions.get("onlyArguments"),
        "destinations": conditions.get("destinations", []),
        "uses": approval.uses,
        "createdAt": rfc3339(approval.created_at),
        "expiresAt": rfc3339(approval.expires_at),
        "lastUsedAt": rfc3339(approval.last_used_at),
    }
