"""Tools as an assistant is offered them: the portal's own, and those of the user's connections.

The SDKs refuse a whole list for one malformed tool, so each is made to fit the protocol's schema.
"""

from contextlib import suppress
from typing import Any

from portal.base import jsontext
from portal.base.errors import PortalError
from portal.base.jsontext import JsonObject
from portal.logic.json_schemas import OBJECT, record, text
from portal.logic.mcp.headers import has_portable_annotations, without_annotations
from portal.logic.tools.schemas.graph import BY_NAME, HOLDS_SCHEMAS

SEARCH_RESULTS = 10
SEARCH_TOOLS: JsonObject = {
    "name": "search_tools",
    "description": (
        "Finds the user's tools by keywords, best first, each with its input schema. "
        "Run one with call_tool."
    ),
    "inputSchema": record(
        ["query"],
        query=text(500, description="Words for what the tool does. Blank matches every tool."),
        limit={"type": "integer", "minimum": 1, "maximum": 50, "default": SEARCH_RESULTS},
    ),
    "annotations": {"readOnlyHint": True, "openWorldHint": False},
}
CALL_TOOL: JsonObject = {
    "name": "call_tool",
    "description": "Runs a tool that search_tools found. It may have to wait for an approval.",
    "inputSchema": record(
        ["name"],
        name=text(512, 1, description="The tool's name, exactly as search_tools gave it."),
        arguments=OBJECT | {"description": "They must fit the tool's input schema."},
    ),
}
_CALL = text(100, 1, description="The call's id, from the result that said to wait.")
WAIT_TOOL: JsonObject = {
    "name": "portal_wait",
    "description": (
        "Waits for a call that needs approval or is still running, and returns its outcome or "
        "says to wait again. It never makes a call, so it is always safe to repeat."
    ),
    "inputSchema": {
        "type": "object",
        "properties": {
            "call": _CALL,
            # Some clients stop a model that sends the same arguments several times.
            "round": {"type": "integer", "description": "As given in that result."},
        },
        "required": ["call"],
    },
    "annotations": {"readOnlyHint": True, "openWorldHint": False},
}
CANCEL_TOOL: JsonObject = {
    "name": "portal_cancel",
    "description": "Cancels a call that has not been sent yet, if the user no longer wants it.",
    "inputSchema": {"type": "object", "properties": {"call": _CALL}, "required": ["call"]},
    "annotations": {"destructiveHint": False, "idempotentHint": True, "openWorldHint": False},
}
WAITING_TOOLS = [WAIT_TOOL, CANCEL_TOOL]

#: Some clients show the model only `structuredContent`, so the portal's remarks go there too.
NOTE = "mcp_portal_note"
_HINT_TYPES = {
    "title": str,
    **dict.fromkeys(("readOnlyHint", "destructiveHint", "idempotentHint", "openWorldHint"), bool),
}


def from_json_text(value: Any, max_depth: int) -> Any:
    """Some clients and models write an object or a number as JSON text."""
    if isinstance(value, str):
        with suppress(PortalError):
            return jsontext.parse(value, max_depth)
    return value


def as_meant(tool: JsonObject, given: JsonObject, max_depth: int) -> JsonObject:
    """The arguments of `search_tools` or `call_tool`, without nulls or a client's own keys."""
    listed = tool["inputSchema"]["properties"]
    if tool is CALL_TOOL and "arguments" not in given:
        # Other keys are then likely the tool's arguments, and it must not run without them.
        return given
    return {
        name: value if listed[name]["type"] == "string" else from_json_text(value, max_depth)
        for name, value in given.items()
        if name in listed and value is not None
    }


def offered_tool(name: str, definition: JsonObject, with_output_schema: bool) -> JsonObject:
    tool = {
        "name": name,
        "description": definition["description"],
        "inputSchema": offered_input_schema(definition["inputSchema"]),
    }
    if definition["title"]:
        tool["title"] = definition["title"]
    if hints := definition["annotations"]:
        tool["annotations"] = {
            key: value
            for key, value in hints.items()
            if isinstance(value, _HINT_TYPES.get(key, object))
        }
    if with_output_schema:
        tool["outputSchema"] = _with_object_properties(allowing_note(definition["outputSchema"]))
    return tool


def allowing_note(schema: JsonObject) -> JsonObject:
    """An output schema that restricts unlisted properties, with the note as an optional one."""
    if {"additionalProperties", "unevaluatedProperties"}.isdisjoint(schema):
        return schema
    note = {"type": "string", "description": "What MCP Portal has to say about this result."}
    return schema | {"properties": schema.get("properties", {}) | {NOTE: note}}


def offered_input_schema(schema: JsonObject) -> JsonObject:
    if not has_portable_annotations(schema):
        schema = without_annotations(schema)
    return _with_object_properties(_with_items(schema)) | {"type": "object"}


def _with_items(schema: Any) -> Any:
    """VS Code and OpenAI refuse a whole request if one array in any tool lacks `items`."""
    if isinstance(schema, list):
        return [_with_items(each) for each in schema]
    if not isinstance(schema, dict):
        return schema
    copy = dict(schema)
    for keyword in schema.keys() & HOLDS_SCHEMAS:
        if keyword in BY_NAME and isinstance(named := schema[keyword], dict):
            copy[keyword] = {name: _with_items(each) for name, each in named.items()}
        else:
            copy[keyword] = _with_items(schema[keyword])
    kind = schema.get("type")
    if "array" in (kind if isinstance(kind, list) else [kind]):
        copy.setdefault("items", {})
    return copy


def _with_object_properties(schema: JsonObject) -> JsonObject:
    """Write the schemas `true` and `false` as the objects that mean the same."""
    properties = schema.get("properties")
    if not isinstance(properties, dict):
        return schema
    return schema | {"properties": {key: _as_object(each) for key, each in properties.items()}}


def _as_object(schema: Any) -> Any:
    if isinstance(schema, bool):
        return {} if schema else {"not": {}}
    return schema
