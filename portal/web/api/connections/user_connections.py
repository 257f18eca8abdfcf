"""Connections as their user sees them."""

from portal.access.actor import Actor, Scope
from portal.access.connections.lookup import access_connection, visible_connections
from portal.access.connections.secret_headers import secret_headers_view
from portal.access.connections.status import health_of
from portal.access.tools.lookup import connection_tools, tool_counts
from portal.access.tools.views import TOOL, tool_view
from portal.actions.connections import oauth, personal_connections, user_connections
from portal.actions.connections.discovery_waits import await_connection, await_connections
from portal.base.jsontext import JsonObject
from portal.logic.connections.document import FIELDS, READ_ONLY, SECRET_HEADER_NAMES, WRITE_ONLY
from portal.logic.json_schemas import STRING, list_of, record, reply, text
from portal.logic.tools.aliases import group_of
from portal.models.connections import UserConnection
from portal.web.api.routing import WAIT, Section

api = Section("connections", Scope.CONNECTIONS)
oauth_api = Section("oauth", Scope.CONNECTIONS)

READ = (Scope.CHAT, Scope.CONNECTIONS)
CONNECTION = reply("Connection", **FIELDS, **READ_ONLY, **SECRET_HEADER_NAMES) | {
    "required": ["id", "displayName", "endpoint", "auth", "revision", *READ_ONLY]
}
CONNECTIONS = reply(connections=list_of(CONNECTION))
DOCUMENT: JsonObject = record(["endpoint"], **FIELDS, **WRITE_ONLY, **SECRET_HEADER_NAMES) | {
    "title": "ConnectionDocument"
}
DOCUMENT["properties"] |= {key: shape | {"readOnly": True} for key, shape in READ_ONLY.items()}
WITHHELD = reply(remoteName=STRING, reason=STRING)


def _connection_view(actor: Actor, user_connection: UserConnection, tool_count: int) -> JsonObject:
    connection = user_connection.connection
    document = user_connection.spec.masked_document
    document.pop("knownDestinations", None)  # Such as all of a company's payees.
    return document | {
        **secret_headers_view(connection),
        "revision": connection.revision,
        "shared": connection.shared,
        "source": connection.source,
        "group": group_of(connection.slug),
        **health_of(user_connection, actor).view,
        "toolCount": tool_count,
        "authorizationUrl": user_connection.sign_in_url,
        "oauthProviders": user_connection.providers,
    }


def views(actor: Actor, connections: list[UserConnection]) -> list[JsonObject]:
    counts = tool_counts(connections)
    return [_connection_view(actor, each, counts[each.id]) for each in connections]


def view(actor: Actor, user_connection: UserConnection) -> JsonObject:
    return views(actor, [user_connection])[0]


@api.route("GET", "/connections", *READ, replies={200: CONNECTIONS})
def list_connections(actor: Actor) -> JsonObject:
    """List personal and shared connections."""
    return {"connections": views(actor, visible_connections(actor))}


@api.route(
    "POST",
    "/connections",
    body=DOCUMENT,
    body_checked_by_action=True,
    replies={201: CONNECTION},
)
def add_connection(actor: Actor, body: JsonObject) -> JsonObject:
    """Add a personal connection. This contacts no one."""
    return view(actor, personal_connections.add_connection(actor, body))


@api.route("GET", "/connections/<slug>", *READ, query=WAIT, replies={200: CONNECTION})
def get_connection(actor: Actor, slug: str, wait: float) -> JsonObject:
    """Read a connection. `wait` holds the answer while it is connecting."""
    return view(actor, await_connection(actor, slug, wait))


@api.route(
    "PUT",
    "/connections/<slug>",
    body=DOCUMENT,
    body_checked_by_action=True,
    replies={200: CONNECTION},
)
def update_connection(actor: Actor, slug: str, body: JsonObject) -> JsonObject:
    """Replace a personal connection's settings. Send the `revision` last read."""
    return view(actor, personal_connections.update_connection(actor, slug, body))


@api.route("DELETE", "/connections/<slug>", replies={204: None})
def remove_connection(actor: Actor, slug: str) -> None:
    """Remove a personal connection, with its credentials and standing approvals."""
    personal_connections.remove_connection(actor, slug)


@api.route("POST", "/connections/<slug>/connect", query=WAIT, replies={200: CONNECTION})
def connect(actor: Actor, slug: str, wait: float) -> JsonObject:
    """Enable a connection and refresh its tools."""
    user_connections.connect(actor, slug)
    return view(actor, await_connection(actor, slug, wait))


@api.route("POST", "/connections/connect-all", query=WAIT, replies={200: CONNECTIONS})
def connect_all(actor: Actor, wait: float) -> JsonObject:
    """Refresh the tools of every enabled connection."""
    user_connections.connect_all(actor)
    return {"connections": views(actor, await_connections(actor, None, wait))}


@api.route("POST", "/connections/<slug>/disable", replies={200: CONNECTION})
def disable(actor: Actor, slug: str) -> JsonObject:
    """Stop using a connection. Its credentials are kept."""
    return view(actor, user_connections.disable(actor, slug))


@api.route(
    "PUT",
    "/connections/<slug>/credentials",
    body=record(bearerToken=WRITE_ONLY["bearerToken"]),
    replies={200: CONNECTION},
)
def save_credentials(actor: Actor, slug: str, body: JsonObject) -> JsonObject:
    """Save your own token for a connection. Blank keeps the saved one."""
    return view(actor, user_connections.save_token(actor, slug, body.get("bearerToken")))


@api.route("DELETE", "/connections/<slug>/credentials", replies={200: CONNECTION})
def clear_credentials(actor: Actor, slug: str) -> JsonObject:
    """Delete your saved tokens for a connection. An OAuth client secret is kept."""
    return view(actor, user_connections.clear_credentials(actor, slug))


@api.route(
    "GET",
    "/connections/<slug>/tools",
    *READ,
    query={"q": text(200, description="Words to find in a tool's name or description.")},
    replies={200: reply(tools=list_of(TOOL), withheld=list_of(WITHHELD))},
)
def list_tools(actor: Actor, slug: str, q: str | None) -> JsonObject:
    """List the tools last discovered on a connection, and those withheld with the reason."""
    usable, withheld = connection_tools(actor, access_connection(actor, slug))
    words = (q or "").casefold().split()

    def matches(*texts: str | None) -> bool:
        searchable = " ".join(filter(None, texts)).casefold()
        return all(word in searchable for word in words)

    tools = map(tool_view, usable)
    return {
        "tools": [
            t for t in tools if matches(t["name"], t["remoteName"], t["title"], t["description"])
        ],
        "withheld": [
            {"remoteName": tool.remote_name, "reason": tool.withheld}
            for tool in withheld
            if matches(tool.remote_name)
        ],
    }


@oauth_api.route(
    "POST",
    "/connections/<slug>/reauthorize",
    query=WAIT,
    body=record(issuer=text(2000, description="One of the connection's `oauthProviders`.")),
    replies={200: CONNECTION},
)
def reauthorize(actor: Actor, slug: str, wait: float, body: JsonObject) -> JsonObject:
    """Begin a new OAuth sign-in. Send the user's browser to the reply's `authorizationUrl`."""
    oauth.reauthorize(actor, slug, body.get("issuer"))
    return view(actor, await_connection(actor, slug, wait))
