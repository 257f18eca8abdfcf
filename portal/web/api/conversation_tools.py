"""The tools that a conversation offers to its model."""

from portal.access.actor import Actor, Scope
from portal.access.connections import Linked
from portal.access.conversations import access_conversation
from portal.access.permission import connection_checks, refusal
from portal.access.tools import conversation_tools
from portal.access.views import ERROR, TOOL, tool_view
from portal.actions.discovery_waits import discover_selected
from portal.base.jsontext import JsonObject
from portal.rules.shapes import STRING, list_of, nullable, reply
from portal.web.api.routing import WAIT, route

UNAVAILABLE = reply(connection=STRING, status=STRING, error=nullable(ERROR))


@route(
    "GET",
    "/conversations/<conversation_id>/tools",
    Scope.CHAT,
    query=WAIT,
    replies={200: reply(tools=list_of(TOOL), unavailable=list_of(UNAVAILABLE))},
)
def list_conversation_tools(actor: Actor, conversation_id: str, wait: float) -> JsonObject:
    """List the selected tools, discovering those that are missing or stale."""
    conversation = access_conversation(actor, conversation_id)
    discover_selected(actor, conversation, wait)
    tools, unavailable = conversation_tools(actor, conversation)
    return {
        "tools": [tool_view(each) for each in tools],
        "unavailable": [_unavailable(actor, each) for each in unavailable],
    }


def _unavailable(actor: Actor, linked: Linked) -> JsonObject:
    link = linked.link
    status, error = link.status, {"code": link.error_code, "message": link.error_message}
    if stopped := refusal(connection_checks(actor, linked.connection, "list")):
        status, error = "error", {"code": "access_denied", "message": stopped.reason}
    return {
        "connection": linked.spec.slug,
        "status": status,
        "error": error if error["code"] else None,
    }
