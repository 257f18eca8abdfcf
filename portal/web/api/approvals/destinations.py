"""A person's remembered destinations."""

from portal.access.actor import Actor, Scope
from portal.access.approvals.destinations import remembered_by
from portal.access.approvals.views import SERVICE_ACCOUNT, service_account_of
from portal.actions.approvals import destinations
from portal.base.ids import rfc3339
from portal.base.jsontext import JsonObject
from portal.logic.json_schemas import STRING, TIME, list_of, reply
from portal.web.api.routing import NEXT_CURSOR, PAGING, Section

api = Section("destinations", Scope.APPROVE)

DESTINATION = reply(
    "KnownDestination",
    id=STRING,
    connection=STRING,
    value=STRING,
    serviceAccount=SERVICE_ACCOUNT,
    createdAt=TIME,
)


@api.route(
    "GET",
    "/known-destinations",
    query={"cursor": PAGING["cursor"]},
    replies={200: reply(destinations=list_of(DESTINATION), nextCursor=NEXT_CURSOR)},
)
def list_known_destinations(actor: Actor, cursor: str | None) -> JsonObject:
    """List the destinations remembered for you and your service accounts, newest first."""
    page = remembered_by(actor, cursor)
    views = [
        {
            "id": each.id,
            "connection": each.user_connection.connection.slug,
            "value": each.value,
            "serviceAccount": service_account_of(each.user_connection),
            "createdAt": rfc3339(each.created_at),
        }
        for each in page.items
    ]
    return {"destinations": views, "nextCursor": page.next_cursor}


@api.route("DELETE", "/known-destinations/<destination_id>", replies={204: None})
def forget_destination(actor: Actor, destination_id: str) -> None:
    """Forget a destination, so that calls to it ask again."""
    destinations.forget(actor, destination_id)
