"""The methods that describe the endpoint and list its tools."""

from collections.abc import Sequence
from dataclasses import dataclass

from portal.access.actor import Actor
from portal.access.assistants.offered_tools import Caller, has_usable_output_schema, long_aliases
from portal.access.connections.status import health_of
from portal.access.tools.lookup import ListedTool, selected_tools
from portal.access.tools.views import server_instructions, tool_view
from portal.actions.connections.discovery_waits import discover_briefly
from portal.base import jsontext
from portal.base.jsontext import JsonObject
from portal.base.settings import settings
from portal.logic.assistants.results import text_block
from portal.logic.assistants.rpc import SUPPORTED_VERSIONS, TASKS, RpcError
from portal.logic.assistants.tools import (
    CALL_TOOL,
    SEARCH_RESULTS,
    SEARCH_TOOLS,
    WAITING_TOOLS,
    offered_tool,
)
from portal.logic.connections.states import ConnectionStatus
from portal.logic.mcp.messages import CLIENT_INFO, INVALID_PARAMS
from portal.logic.mcp.meta import with_meta
from portal.logic.tools.aliases import SHORT_LENGTH, alias_of, may_be_shortened, may_belong_to
from portal.logic.tools.search import search_tools
from portal.models.connections import UserConnection
from portal.web.mcp.context import RequestContext

# Large, because some clients read only the first page.
PAGE_SIZE = 1000
TTL_MS = 30_000
_CURSOR_PREFIX = "after:"
_OWN_INSTRUCTIONS = (
    "These are the user's tools, through MCP Portal. A call may have to wait for a person. "
    "Its result then has a link: show it to the user, and call portal_wait as the result says, "
    "until that returns the outcome. Waiting never runs the call a second time."
)


@dataclass(frozen=True)
class Catalog:
    tools: list[ListedTool]  # by alias
    #: Why a connection's tools are missing, by its id.
    missing: dict[str, str]


def load_catalog(caller: Caller, connections: list[UserConnection]) -> Catalog:
    selection = frozenset().union(*(caller.selection_on(each.spec) for each in connections))
    tools, unavailable = selected_tools(caller.actor, connections, selection)
    return Catalog(
        sorted(tools, key=lambda each: each.tool.name),
        {each.spec.slug: _why_missing(caller.actor, each) for each in unavailable},
    )


def _current_catalog(context: RequestContext) -> Catalog:
    caller, connections = context.caller, context.caller.connections()
    if discover_briefly(caller.actor, connections):
        context.check_after_wait()
        connections = caller.connections()
    return load_catalog(caller, connections)


def aliases_of(caller: Caller, names: Sequence[str]) -> list[str]:
    """A name that the endpoint has shortened becomes its alias again."""
    if not (shortened := list(filter(may_be_shortened, names))):
        return list(names)
    unlisted = [
        each
        for each in caller.connections()
        if not each.listed_at and any(may_belong_to(each.spec.slug, name) for name in shortened)
    ]
    discover_briefly(caller.actor, unlisted)
    known = long_aliases(caller.actor)
    return [known.get(name, name) for name in names]


def _why_missing(actor: Actor, user_connection: UserConnection) -> str:
    slug = user_connection.spec.slug
    # An error message may quote the server, so only the page shows it.
    health = health_of(user_connection, actor)
    if health.blocked:
        reason = health.message
    elif health.status == ConnectionStatus.NEEDS_SIGN_IN:
        reason = "The user has to sign in to it."
    elif health.status == ConnectionStatus.ERROR:
        reason = f"Connecting to it failed ({health.code})."
    else:
        reason = "Its server has not listed them yet."
    page = f"{settings().base_url}/tools/connections/{slug}"
    return f"The tools of the connection {slug} are unavailable. {reason} The user can open {page}"


def _instructions(catalog: Catalog) -> str:
    from_servers = [
        f"The server of the connection {each['connection']} says this about its own tools:\n"
        # Quoted, so that one server cannot pass its text off as the portal's or another's.
        + "\n".join(f"> {line}" for line in each["text"].splitlines())
        for each in server_instructions(catalog.tools)
    ]
    return "\n\n".join([_OWN_INSTRUCTIONS, *catalog.missing.values(), *from_servers])


def _cacheable(context: RequestContext, result: JsonObject, complete: bool = True) -> JsonObject:
    if context.request.modern:
        # A user who signs in to a missing connection should not wait for its tools.
        result |= {"ttlMs": TTL_MS if complete else TTL_MS // 10, "cacheScope": "private"}
    return result


def initialize(context: RequestContext) -> JsonObject:
    return {
        "protocolVersion": context.request.version,
        "capabilities": {"tools": {}},
        "serverInfo": CLIENT_INFO,
        "instructions": _instructions(_current_catalog(context)),
    }


def describe(context: RequestContext) -> JsonObject:
    catalog = _current_catalog(context)
    description = {
        "supportedVersions": list(SUPPORTED_VERSIONS),
        "capabilities": {"tools": {}, "extensions": {TASKS: {}}},
        "instructions": _instructions(catalog),
    }
    return _cacheable(context, description, complete=not catalog.missing)


def _offered(listed: ListedTool, modern: bool) -> JsonObject:
    schema = listed.definition["outputSchema"]
    with_output_schema = (
        schema is not None
        # The legacy versions allow only an object as structured content.
        and (modern or schema.get("type") == "object")
        and has_usable_output_schema(listed.tool.definition_id)
    )
    name = alias_of(listed.spec.slug, listed.tool.remote_name, SHORT_LENGTH)
    return with_meta(offered_tool(name, listed.definition, with_output_schema), listed.tool.meta)


def list_tools(context: RequestContext) -> JsonObject:
    """The cursor is the last alias, so a catalog that changes between pages repeats no tool."""
    request = context.request
    cursor = _CURSOR_PREFIX if request.params.get("cursor") is None else request.text("cursor")
    if not cursor.startswith(_CURSOR_PREFIX):
        raise RpcError(INVALID_PARAMS, "params.cursor must be the nextCursor of the page before.")
    if context.searching:
        return _cacheable(context, {"tools": [SEARCH_TOOLS, CALL_TOOL, *WAITING_TOOLS]})
    catalog, after = _current_catalog(context), cursor.removeprefix(_CURSOR_PREFIX)
    rest = [each for each in catalog.tools if each.tool.name > after]
    page: JsonObject = {"tools": [_offered(each, request.modern) for each in rest[:PAGE_SIZE]]}
    if not after:
        page["tools"] += WAITING_TOOLS
    if len(rest) > PAGE_SIZE:
        page["nextCursor"] = _CURSOR_PREFIX + rest[PAGE_SIZE - 1].tool.name
    if catalog.missing:
        page["_meta"] = {"mcp-portal/unavailable": catalog.missing}
    return _cacheable(context, page, complete=not catalog.missing)


def search(context: RequestContext, arguments: JsonObject) -> JsonObject:
    """The result of the tool `search_tools`."""
    catalog, query = _current_catalog(context), arguments["query"].strip()
    views = [tool_view(each) for each in catalog.tools]
    matches = search_tools(views, query) if query else views
    best = matches[: int(arguments.get("limit", SEARCH_RESULTS))]
    found = {
        "tools": [
            offered_tool(
                alias_of(each["connection"], each["remoteName"], SHORT_LENGTH),
                each,
                with_output_schema=False,
            )
            for each in best
        ],
        "total": len(matches),
        "unavailable": list(catalog.missing.values()),
    }
    content = [text_block(jsontext.dumps(found))]
    return {"content": content, "structuredContent": found, "isError": False}
