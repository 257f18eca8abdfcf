"""`tools/call`: join an equal call or submit a new one, wait for it, and deliver its outcome."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

from portal.access.assistants.calls import undelivered_read
from portal.access.assistants.offered_tools import Caller, schema_with_headers
from portal.access.tools.definitions import input_schema, mend_nulls
from portal.access.tools.lookup import Target, tool_reads
from portal.actions.approvals.decisions import try_cancel
from portal.actions.assistants import held_requests, undelivered
from portal.actions.assistants.held_requests import HeldRequest
from portal.actions.assistants.submit import submit_for_assistant
from portal.actions.calls.submit import up_to_date_target
from portal.actions.connections.discovery_waits import discover_briefly
from portal.base import jsontext
from portal.base.database.prepared import read_ahead
from portal.base.errors import NotFound, PortalError, RateLimited
from portal.base.ids import new_id
from portal.base.jsontext import JsonObject
from portal.base.queue.long_polls import listening_ahead
from portal.base.settings import settings
from portal.logic.assistants.repeats import listed_arguments, normalized, request_key
from portal.logic.assistants.results import error_result, other_arguments_remark, text_block
from portal.logic.assistants.rpc import RpcError, as_id, header_mismatch
from portal.logic.assistants.tools import (
    CALL_TOOL,
    CANCEL_TOOL,
    SEARCH_TOOLS,
    WAIT_TOOL,
    as_meant,
    from_json_text,
)
from portal.logic.calls.states import IN_FLIGHT, WAITING, Status
from portal.logic.json_schemas import Checker, invalid
from portal.logic.mcp.headers import mismatched_parameter_header
from portal.logic.mcp.messages import INVALID_PARAMS
from portal.logic.mcp.tracing import valid_traceparent
from portal.models.calls import Call
from portal.web.mcp import catalog, waiting
from portal.web.mcp.context import Messages, RequestContext
from portal.web.mcp.waiting import Wait

_SEARCH_MODE = {each["name"]: Checker(each["inputSchema"]) for each in (SEARCH_TOOLS, CALL_TOOL)}


def call_tool(context: RequestContext) -> Messages:
    request = context.request
    name, depth = request.text("name"), settings().max_json_depth
    arguments = from_json_text(request.params.get("arguments"), depth)
    arguments = {} if arguments is None else arguments
    if not isinstance(arguments, dict):
        raise RpcError(INVALID_PARAMS, "params.arguments must be an object.")
    if name == WAIT_TOOL["name"]:
        yield from _hold(context, "", partial(_begin_wait, context, arguments))
    elif name == CANCEL_TOOL["name"]:
        yield request.response(_cancel(context, arguments))
    elif not context.searching:
        yield from _call(context, name, arguments)
    elif name not in _SEARCH_MODE:
        yield request.response(
            error_result("Find tools with search_tools, and run them with call_tool.")
        )
    else:
        tool = SEARCH_TOOLS if name == SEARCH_TOOLS["name"] else CALL_TOOL
        yield from _in_search_mode(context, name, as_meant(tool, arguments, depth))


def _in_search_mode(context: RequestContext, name: str, arguments: JsonObject) -> Messages:
    if problems := _SEARCH_MODE[name].problems(arguments):
        yield context.request.response(_refusal(invalid(problems)))
    elif name == SEARCH_TOOLS["name"]:
        yield context.request.response(catalog.search(context, arguments))
    else:
        yield from _call(context, arguments["name"], arguments.get("arguments", {}))


def give_up(context: RequestContext) -> None:
    """`notifications/cancelled`, which legacy clients send when a request times out.

    It ends the request and not the call, which a repeat then joins.
    """
    held_requests.abandon(_cancel_key(context, as_id(context.request.params.get("requestId"))))


def _cancel_key(context: RequestContext, request_id: str | int | None) -> str:
    return jsontext.digest([context.caller.assistant.id, context.request.session, request_id])


def _call(context: RequestContext, name: str, arguments: JsonObject) -> Messages:
    (alias,) = catalog.aliases_of(context.caller, [name])
    key = request_key(context.caller.assistant.id, alias, arguments)
    return _hold(context, key, partial(_begin_call, context, alias, arguments))


def _hold(context: RequestContext, key: str, begin: Callable[[HeldRequest], Wait]) -> Messages:
    request = context.request
    cancel_key = None if request.modern else _cancel_key(context, request.id)
    held, delivered = HeldRequest(key, context.has_disconnected, cancel_key), False
    try:
        try:
            wait = begin(held)
        except PortalError as error:
            yield request.response(_refusal(error))
            return
        delivered = yield from wait.answer()
    finally:
        if delivered:
            undelivered.record_delivery(held)
        else:
            undelivered.leave(held)


def _begin_wait(context: RequestContext, arguments: JsonObject, held: HeldRequest) -> Wait:
    """`portal_wait`. The round only varies the request, so one that is unusable starts again."""
    given = str(arguments.get("round"))
    number = int(given) if given.isdecimal() and len(given) < 10 else 1
    call = _resume(context) or context.access_call(str(arguments.get("call")))
    return Wait(context, held, call, joined=True, round=max(number, 1))


def _cancel(context: RequestContext, arguments: JsonObject) -> JsonObject:
    """`portal_cancel`. It leaves a running call alone, whose outcome would become uncertain."""
    try:
        while (call := context.access_call(str(arguments.get("call")))).status in WAITING:
            try_cancel(call, context.caller.actor)
    except NotFound as error:
        return error_result(error.message)
    if call.status != Status.CANCELLED:
        return error_result(f"Nothing was cancelled: the call is already {call.status}.")
    undelivered.forget(call.id)
    return {"content": [text_block("The call is cancelled, and will not run.")], "isError": False}


def _begin_call(
    context: RequestContext, alias: str, arguments: JsonObject, held: HeldRequest
) -> Wait:
    call = _resume(context)
    while call is None:
        with suppress(undelivered.MissedEqualCall):
            call, joined = _join_or_submit(context, alias, arguments, held)
            if not joined:
                return Wait(context, held, call, joined=False)
    wait = Wait(context, held, call, joined=True)
    if _differs_in_unlisted(call, arguments):
        wait.remarks = [other_arguments_remark(wait.view)]
    return wait


def _differs_in_unlisted(call: Call, arguments: JsonObject) -> bool:
    arguments, proposed = normalized(arguments), normalized(call.proposed_arguments)
    given = arguments | proposed
    unlisted = given.keys() - listed_arguments(input_schema(call.definition_id), given).keys()
    return any(arguments.get(name) != proposed.get(name) for name in unlisted)


def _join_or_submit(
    context: RequestContext, alias: str, arguments: JsonObject, held: HeldRequest
) -> tuple[Call, bool]:
    """The call, and whether it was joined. An exact repeat joins even if its tool is gone."""
    request, caller = context.request, context.caller
    with read_ahead(undelivered_read(held.key), *tool_reads(caller.actor, alias)):
        if joined_id := undelivered.join(held):
            return context.access_call(joined_id), True
        target = up_to_date_target(caller.actor, partial(_access_tool, caller, alias))
    _check_parameter_headers(context, target, arguments)
    essential = _essential_arguments(target.tool.definition_id, arguments)
    if essential != arguments:
        held.key = request_key(caller.assistant.id, alias, essential)
        if joined_id := undelivered.join(held):
            return context.access_call(joined_id), True
    call_id = new_id()
    trace = valid_traceparent(request.meta.get("traceparent") or context.header("traceparent"))
    with listening_ahead(call_id, caller.actor.user) as pause:
        call = submit_for_assistant(caller, target, arguments, call_id, held, trace)
        if call.status in IN_FLIGHT:
            pause(waiting.SHORT_SECONDS)
    return call, False


def _essential_arguments(definition_id: str, arguments: JsonObject) -> JsonObject:
    """Without the nulls that the portal leaves out, and what the tool does not describe."""
    mended = mend_nulls(definition_id, arguments)
    return listed_arguments(input_schema(definition_id), mended[0] if mended else arguments)


def _resume(context: RequestContext) -> Call | None:
    """The call that the request's `requestState` names. Such a request never makes a new one."""
    request = context.request
    declined = waiting.link_answer(request) == "decline"
    if not request.modern or request.params.get("requestState") is None:
        return None
    call_id, _, first_key = request.text("requestState").partition(".")
    if first_key == waiting.state_key(context):
        with suppress(NotFound):
            call = context.access_call(call_id)
            if call.status == Status.PENDING_APPROVAL and declined:
                try_cancel(call, context.caller.actor)
                return context.access_call(call_id)
            return call
    raise RpcError(INVALID_PARAMS, "params.requestState belongs to no call like this one.")


def _access_tool(caller: Caller, alias: str) -> Target:
    with suppress(NotFound):
        return caller.access_tool(alias)
    # A change to the connection may have dropped the catalog that the alias came from.
    discover_briefly(caller.actor, caller.connections(alias))
    with suppress(NotFound):
        return caller.access_tool(alias)
    reason = " ".join(catalog.load_catalog(caller, caller.connections(alias)).missing.values())
    raise NotFound(reason or "There is no such tool. List the tools to see what can be called.")


def _check_parameter_headers(
    context: RequestContext, target: Target, arguments: JsonObject
) -> None:
    if not context.request.modern or context.searching:
        return
    schema = schema_with_headers(target.tool.definition_id)
    if schema and (name := mismatched_parameter_header(schema, arguments, context.header)):
        raise header_mismatch(name)


def _refusal(error: PortalError) -> JsonObject:
    later = [f"Try again in {error.retry_after} s."] if isinstance(error, RateLimited) else []
    return error_result(f"No call was made. {error.message}", *later)
