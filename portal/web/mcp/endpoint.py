"""The route `/mcp`: who may use it, which method answers each message, and the HTTP response."""

import secrets
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any
from urllib.parse import urlsplit

from flask import Flask, Response, request

from portal.access.actor import Scope
from portal.access.assistants.offered_tools import Caller
from portal.actions.assistants.callers import identify
from portal.base import jsontext
from portal.base.database import UNAVAILABLE, release
from portal.base.errors import Forbidden, PortalError, RateLimited
from portal.base.jsontext import JsonObject
from portal.base.settings import settings
from portal.logic.assistants import rpc
from portal.logic.assistants.rpc import RpcError
from portal.logic.mcp.messages import INVALID_REQUEST, METHOD_NOT_FOUND
from portal.logic.people.validation import split_list
from portal.web.api.routing import json_reply
from portal.web.mcp import calls, catalog, sockets, tasks, waiting
from portal.web.mcp.context import Messages, RequestContext
from portal.web.middleware.bounded_request import json_body
from portal.web.middleware.guards import bearer_credentials
from portal.web.middleware.request_shares import count_for_user, keep_slot
from portal.web.middleware.sessions import MCP_PATH
from portal.web.pages.assistants.oauth_server import url_suffix

MAX_BATCH = 20
INTERNAL_ERROR = -32603

#: A method returns its result. Only `tools/call`, which may also send progress, is not listed.
Method = Callable[[RequestContext], JsonObject]

_LEGACY_METHODS: dict[str, Method] = {
    "initialize": catalog.initialize,
    "ping": lambda _: {},
    # Some clients ask for these whatever the capabilities say, and give up on an error.
    "logging/setLevel": lambda _: {},
    "prompts/list": lambda _: {"prompts": []},
    "resources/list": lambda _: {"resources": []},
    "resources/templates/list": lambda _: {"resourceTemplates": []},
    "tools/list": catalog.list_tools,
}
_MODERN_METHODS: dict[str, Method] = {
    "tools/list": catalog.list_tools,
    "server/discover": catalog.describe,
    "tasks/get": tasks.get,
    "tasks/update": tasks.update,
    "tasks/cancel": tasks.cancel,
}


def install(app: Flask) -> None:
    # DELETE and most GETs are refused, but after the 401 from which a client learns to sign in.
    methods = ["GET", "POST", "DELETE"]
    app.add_url_rule(
        MCP_PATH,
        "mcp",
        serve,
        provide_automatic_options=False,
        methods=methods,
        strict_slashes=False,
    )


def serve() -> Response:
    body = None
    try:
        _check_origin()
        authenticate = partial(identify, *bearer_credentials())
        caller = authenticate()
        count_for_user(caller.actor.tenant.id, caller.actor.user_id)
        if request.method == "GET" and rpc.session_opens_links(request.headers.get):
            return _link_events(caller)
        if request.method != "POST":
            raise RpcError(INVALID_REQUEST, "Only POST is served: there is no open stream.", 405)
        body = _read_body()
        context_for = _contexts(caller, authenticate, may_stream=not isinstance(body, list))
        if isinstance(body, list):
            return _answer_batch(body, context_for)
        return _answer(context_for(body))
    except (RpcError, PortalError) as error:
        return _error_reply(error, rpc.as_id(body.get("id")) if isinstance(body, dict) else None)


serve.permission = (Scope.CHAT,)  # type: ignore[attr-defined]


def _check_origin() -> None:
    """Refuse the pages of other sites, which DNS rebinding would otherwise let in."""
    if (origin := request.environ.get("HTTP_ORIGIN")) is None:
        return
    own = urlsplit(settings().base_url)
    if origin.lower() != f"{own.scheme}://{own.netloc}".lower():
        raise Forbidden("Pages of other sites may not use this endpoint.", "bad_origin")


def _read_body() -> Any:
    if request.mimetype != "application/json":
        raise RpcError(INVALID_REQUEST, "The Content-Type must be application/json.", 415)
    try:
        # Arguments may use the whole depth, inside a batch, a message, its params and `call_tool`.
        return json_body(envelope=4)
    except PortalError as error:
        raise RpcError(rpc.PARSE_ERROR, error.message, error.status) from None


def _contexts(
    caller: Caller, authenticate: Callable[[], Caller], may_stream: bool
) -> Callable[[Any], RequestContext]:
    """A function that makes the `RequestContext` for each message of this HTTP request."""
    mode, listed = request.args.get("mode"), request.args.getlist("tools")
    if mode not in (None, "search"):
        raise RpcError(INVALID_REQUEST, "The only mode is ?mode=search.", 400)
    names = split_list(",".join(listed))
    narrowed_to = frozenset(catalog.aliases_of(caller, names)) if listed else None
    header = request.headers.get
    context = partial(
        RequestContext,
        caller=replace(caller, narrowed_to=narrowed_to),
        searching=mode == "search",
        header=header,
        began=time.monotonic(),
        may_stream=may_stream and "text/event-stream" in header("Accept", ""),
        has_disconnected=partial(sockets.has_disconnected, request.environ),
        authenticate=authenticate,
    )
    return lambda message: context(rpc.read_request(message, header))


def _dispatch(context: RequestContext) -> Messages:
    message = context.request
    if message.id is None:
        if message.method == "notifications/cancelled":
            calls.give_up(context)
    elif message.method == "tools/call":
        yield from calls.call_tool(context)
    elif method := (_MODERN_METHODS if message.modern else _LEGACY_METHODS).get(message.method):
        yield message.response(method(context))
    else:
        # To a legacy client, 404 would mean that its session has ended.
        raise RpcError(METHOD_NOT_FOUND, "Method not found.", 404 if message.modern else 200)


def _answer(context: RequestContext) -> Response:
    method = _dispatch(context)
    if (first := next(method, None)) is None:
        return Response(status=202)
    if "id" not in first:
        return _event_response(first, _with_errors_as_responses(method, context))
    response = _json_response(first, [method])
    if context.request.method == "initialize":
        session = rpc.session_id(secrets.token_hex(16), context.request)
        response.headers[rpc.SESSION_HEADER] = session
    return response


def _answer_batch(messages: list[Any], context_for: Callable[[Any], RequestContext]) -> Response:
    """The messages are handled in turn, and share one time limit."""
    if not 0 < len(messages) <= MAX_BATCH:
        raise RpcError(INVALID_REQUEST, f"A batch must have 1 to {MAX_BATCH} messages.", 400)
    contexts = [context_for(message) for message in messages]
    if any(each.request.version != rpc.OLDEST_VERSION for each in contexts):
        raise RpcError(INVALID_REQUEST, f"Only MCP {rpc.OLDEST_VERSION} has batches.", 400)
    methods = [_with_errors_as_responses(_dispatch(each), each) for each in contexts]
    responses = [response for method in methods if (response := next(method, None))]
    return _json_response(responses, methods) if responses else Response(status=202)


def _with_errors_as_responses(method: Messages, context: RequestContext) -> Messages:
    """For a stream or a batch, where an error cannot set the HTTP status."""
    try:
        yield from method
    except (RpcError, PortalError) as error:
        yield _as_rpc_error(error).response(context.request.id)
    except UNAVAILABLE:
        message = "The database is unavailable. Repeat the request shortly."
        yield RpcError(INTERNAL_ERROR, message).response(context.request.id)


def _as_rpc_error(error: RpcError | PortalError) -> RpcError:
    if isinstance(error, RpcError):
        return error
    # To a legacy client, 404 would mean that its session has ended.
    status = 200 if error.status == 404 else error.status
    return RpcError(INVALID_REQUEST, error.message, status, {"code": error.code})


def _error_reply(raised: RpcError | PortalError, request_id: str | int | None) -> Response:
    error = _as_rpc_error(raised)
    response = json_reply(error.response(request_id), error.status)
    if error.status == 401:
        metadata = f"{settings().base_url}/.well-known/oauth-protected-resource{MCP_PATH}"
        metadata += url_suffix()
        invalid = ', error="invalid_token"' if request.authorization else ""
        response.headers["WWW-Authenticate"] = f'Bearer resource_metadata="{metadata}"{invalid}'
    elif error.status == 405:
        response.headers["Allow"] = "POST"
    elif isinstance(raised, RateLimited):
        response.headers["Retry-After"] = str(raised.retry_after)
    return response


def _json_response(value: object, methods: list[Messages]) -> Response:
    """`methods` are those that yielded `value`. They are resumed once it has been written."""
    body = jsontext.dumps(value).encode()

    def write() -> Iterator[bytes]:
        yield body
        for method in methods:
            next(method, None)

    headers = {"Content-Length": str(len(body))}
    return _closing(Response(write(), 200, headers, content_type="application/json"), methods)


def _event(message: JsonObject) -> bytes:
    if message is waiting.KEEP_ALIVE:
        return b": waiting\n\n"
    return f"event: message\ndata: {jsontext.dumps(message)}\n\n".encode()


def _link_events(caller: Caller) -> Response:
    """A stream that ends at once and says when to reconnect, so that it holds no thread."""
    completed, seconds = waiting.completed_links(caller)
    events = [f"retry: {1000 * seconds}\n\n".encode(), *map(_event, completed)]
    return Response(b"".join(events), content_type="text/event-stream")


def _event_response(first: JsonObject, method: Messages) -> Response:
    def write() -> Iterator[bytes]:
        for message in chain([first], method):
            release()
            yield _event(message)

    # The header keeps nginx from holding the events back.
    response = Response(write(), 200, {"X-Accel-Buffering": "no"}, content_type="text/event-stream")
    response.call_on_close(keep_slot())
    return _closing(response, [method])


def _closing(response: Response, methods: list[Messages]) -> Response:
    sockets.write_as_client_reads(request.environ)

    @response.call_on_close
    def close() -> None:
        for method in methods:
            method.close()
        # Flask's teardown has already run.
        release()

    return response
