"""A blocking client for chat applications. It needs `requests` and `simplejson`, and no more."""

import hashlib
import logging
import math
import random
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, NotRequired, Self, TypedDict, cast
from urllib.parse import quote

import requests
import simplejson

log = logging.getLogger(__name__)

Provider = Literal["openai", "openai-responses", "anthropic", "gemini"]
Media = Literal["link", "inline"]
JsonObject = dict[str, Any]

_OPEN_STATUSES = ("pending_approval", "queued", "running")
_LONG_POLL_SECONDS = 25
_RETRYABLE_STATUSES = (429, 502, 503, 504)
# Errors that the model can correct or explain, and so are returned to it as a tool result.
_ERRORS_FOR_THE_MODEL = (
    "unknown_tool",
    "invalid_request",
    "invalid_arguments",
    "too_large",
    "conversation_paused",
    "paused",
)


class Call(TypedDict):
    id: str
    conversationId: str
    tool: str
    status: str
    arguments: JsonObject
    proposedArguments: JsonObject
    approvalUrl: str | None
    progress: JsonObject | None
    result: JsonObject | None
    error: JsonObject | None
    warnings: list[str]
    concerns: NotRequired[list[JsonObject]]
    questions: NotRequired[list[JsonObject]]
    approvalNote: NotRequired[str | None]
    createdAt: str
    updatedAt: str


class Event(TypedDict):
    seq: int
    callId: str
    status: str


class PortalError(Exception):
    """An error response. If there was no response, `status` is 0 and `code` is "unreachable"."""

    def __init__(self, status: int, code: str, message: str, details: Sequence[Any] = ()) -> None:
        super().__init__(message)
        self.status, self.code, self.message, self.details = status, code, message, list(details)


def print_link(call: Call) -> None:
    actions = {"pending_approval": "Approve or reject", "running": "Answer a question from"}
    action = actions.get(call["status"], "Check the outcome of")
    print(f"{action} {call['tool']}: {call['approvalUrl']}", flush=True)


def tool_result(
    provider: Provider, tool: str, tool_call_id: str | None, text: str, is_error: bool = False
) -> Any:
    """A provider's tool-result message, for a local tool that you ran yourself."""
    if provider == "openai":
        return {"role": "tool", "tool_call_id": tool_call_id, "content": text}
    if provider == "openai-responses":
        return {"type": "function_call_output", "call_id": tool_call_id, "output": text}
    if provider == "anthropic":
        block = {"type": "tool_result", "tool_use_id": tool_call_id, "content": text}
        return {"role": "user", "content": [{**block, "is_error": is_error}]}
    part: JsonObject = {"name": tool, "response": {"error" if is_error else "output": text}}
    if tool_call_id:
        part["id"] = tool_call_id
    return {"role": "user", "parts": [{"functionResponse": part}]}


class Portal:
    """`user` is the email that an application token acts for. Use one client for each thread."""

    def __init__(
        self, url: str, token: str, user: str | None = None, *, retry_for: float = 60
    ) -> None:
        self._base, self._retry_for = f"{url.rstrip('/')}/api/v1", retry_for
        if not token.strip().isprintable():  # `requests` would quote it in its error.
            raise ValueError("A token is one line of text.")
        self.session = requests.Session()
        # Set through `auth`: a plain header would be overridden by a ~/.netrc entry.
        self.session.auth = lambda request: _add_bearer_token(request, token.strip())
        if user:
            # The portal reads it as UTF-8, and `requests` writes a header as Latin-1.
            self.session.headers["X-Portal-User"] = user.encode().decode("latin-1")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.session.close()

    def start_conversation(
        self,
        selection: Sequence[str] = ("all",),
        title: str | None = None,
        local_tools: Sequence[JsonObject] = (),
    ) -> "Conversation":
        body: JsonObject = {"selection": list(selection), "localTools": list(local_tools)}
        if title:
            body["title"] = title
        created = self.request("POST", "/conversations", body)
        return Conversation(self, created["id"])

    def conversation(self, conversation_id: str) -> "Conversation":
        return Conversation(self, conversation_id)

    def connections(self) -> list[JsonObject]:
        return list(self.request("GET", "/connections")["connections"])

    def call(self, call_id: str, wait: int = 0, seen_question: str | None = None) -> Call:
        query = {"wait": wait, "seenQuestion": seen_question}
        return cast(Call, self.request("GET", _call_path(call_id), **query))

    def wait(
        self,
        call_id: str,
        timeout: float = math.inf,
        *,
        on_question: Callable[[Call], object] | None = None,
    ) -> Call:
        """Wait until the call has finished. A `TimeoutError` does not cancel the call.

        `on_question` gets the call whenever its server asks the user something new.
        """
        deadline, seen = time.monotonic() + timeout, list[str]()
        while True:
            started = time.monotonic()
            seconds = math.ceil(max(0, min(_LONG_POLL_SECONDS, deadline - started)))
            call = self.call(call_id, seconds, seen[-1] if seen else None)
            if call["status"] not in _OPEN_STATUSES:
                return call
            asked = [question["id"] for question in call.get("questions", ())]
            if on_question and set(asked) - set(seen):
                on_question(call)
            seen = asked
            if time.monotonic() >= deadline:
                raise TimeoutError(f"The call is still {call['status']}.")
            _throttle_polling(started)

    def outcome(
        self,
        call_id: str,
        provider: Provider,
        tool_call_id: str | None,
        max_characters: int | None = None,
        *,
        media: Media | None = None,
    ) -> Any:
        """A settled call as the provider's tool-result message. `inline` includes its images."""
        query = {"format": provider, "toolCallId": tool_call_id, "maxCharacters": max_characters}
        return self.request("GET", f"{_call_path(call_id)}/outcome", media=media, **query)[
            "message"
        ]

    def approve(
        self,
        call_id: str,
        arguments: JsonObject | None = None,
        note: str | None = None,
        *,
        remember: bool | None = None,
        always: bool | JsonObject | None = None,
    ) -> Call:
        """Pass on a person's approval. The token needs the scope `approve`.

        `remember` makes the call's destinations known. `always` gives a standing approval, perhaps
        with limits such as `{"destinations": ["to"]}`.
        """
        given = {"arguments": arguments, "note": note, "remember": remember, "always": always}
        body = {key: value for key, value in given.items() if value is not None}
        return cast(Call, self.request("POST", f"{_call_path(call_id)}/approve", body))

    def known_destinations(self) -> list[JsonObject]:
        """Those that the user has remembered. The token needs the scope `approve`."""
        return list(self.pages("/known-destinations", "destinations"))

    def forget_destination(self, destination_id: str) -> None:
        self.request("DELETE", f"/known-destinations/{quote(destination_id, safe='')}")

    def answer(
        self,
        call_id: str,
        question_id: str,
        action: Literal["accept", "decline", "cancel"],
        content: JsonObject | None = None,
    ) -> Call:
        """Pass on the user's answer to a question. The token needs the scope `approve`."""
        body = {"questionId": question_id, "action": action, "content": content}
        return cast(Call, self.request("POST", f"{_call_path(call_id)}/answer", body))

    def cancel(self, call_id: str) -> Call:
        return cast(Call, self.request("POST", f"{_call_path(call_id)}/cancel"))

    def pages(self, path: str, name: str, /, **query: Any) -> Iterator[Any]:
        """The items under `name` in every page of a list. Large items make pages shorter."""
        while True:
            page = self.request("GET", path, **query)
            yield from page[name]
            if not page.get("nextCursor"):
                return
            query["cursor"] = page["nextCursor"]

    def request(
        self, method: str, path: str, body: Any = None, key: str | None = None, /, **query: Any
    ) -> Any:
        """Call any route under /api/v1. Retries with backoff, but only where a retry is safe."""
        idempotent = method == "GET" or key is not None
        deadline, backoff = time.monotonic() + self._retry_for, 0.25
        while True:
            try:
                reply = self._send(method, path, body, key, query)
            except requests.RequestException as error:
                failure, retry_after = PortalError(0, "unreachable", f"No answer: {error}"), ""
                retryable = idempotent and not isinstance(error, ValueError)  # such as a bad URL
            else:
                if reply.status_code < 300:
                    return reply.json() if reply.content else None
                failure, retry_after = _error_from(reply), reply.headers.get("Retry-After", "")
                retryable = failure.status == 429 or (
                    idempotent and failure.status in _RETRYABLE_STATUSES
                )
            delay = (
                int(retry_after) if retry_after.isdecimal() else backoff * random.uniform(0.5, 1)
            )
            if not retryable or time.monotonic() + delay > deadline:
                raise failure
            time.sleep(delay)
            backoff = min(backoff * 2, 5)

    def _send(
        self, method: str, path: str, body: Any, key: str | None, query: JsonObject
    ) -> requests.Response:
        headers = {"Content-Type": "application/json"}
        if key:
            headers["Idempotency-Key"] = key
        return self.session.request(
            method,
            self._base + path,
            params=query,
            data=None if body is None else simplejson.dumps(body),
            headers=headers,
            timeout=(10, 60),
            allow_redirects=False,
        )


@dataclass(frozen=True)
class Conversation:
    portal: Portal
    id: str

    @property
    def _path(self) -> str:
        return f"/conversations/{quote(self.id, safe='')}"

    def tools(
        self,
        provider: Provider | Literal["mcp"] = "mcp",
        search: str | None = None,
        limit: int | None = None,
    ) -> list[Any]:
        query = {"format": provider, "q": search, "limit": limit, "wait": _LONG_POLL_SECONDS}
        listed = self.portal.request("GET", f"{self._path}/tools", **query)
        for each in listed["unavailable"]:
            log.warning("The connection %(connection)s gave no tools: %(status)s.", each)
        for name in listed["unmatched"]:
            log.warning("%r is selected, and names no connection or tool.", name)
        for warning in listed.get("warnings", ()):
            log.warning("%s", warning)
        return list(listed["tools"])

    def instructions(self) -> list[JsonObject]:
        """What each `connection` says about its tools, as `text`. These are the servers' words."""
        listed = self.portal.request("GET", f"{self._path}/tools", limit=1, wait=_LONG_POLL_SECONDS)
        return list(listed["instructions"])

    def submit(self, tool: str, arguments: JsonObject | str, key: str | None = None) -> Call:
        """`arguments` may be the model's JSON text. A repeated `key` gives the first call."""
        body = {"tool": tool, "arguments": _parse_arguments(arguments)}
        header = hashlib.sha256(key.encode()).hexdigest() if key else uuid.uuid4().hex
        send = partial(self.portal.request, "POST", f"{self._path}/calls", body, header)
        try:
            return cast(Call, send())
        except PortalError as error:
            if error.code != "unknown_tool":
                raise
        # A change to its connection drops the catalog. With `wait`, the portal lists it anew.
        return cast(Call, send(wait=_LONG_POLL_SECONDS))

    def run(
        self,
        tool: str,
        arguments: JsonObject | str,
        tool_call_id: str | None,
        provider: Provider = "openai",
        *,
        key: str | None = None,
        notify: Callable[[Call], object] = print_link,
        media: Media | None = None,
    ) -> Any:
        """Submit a model's tool call, wait for it, and return the message to append.

        `notify` gets the call when it needs a person. Running the same `key` (by default
        `tool_call_id`) again, as after a restart, picks the first call up where it is.
        """
        try:
            call = self.submit(tool, arguments, key or tool_call_id)
        except PortalError as error:
            if error.code not in _ERRORS_FOR_THE_MODEL:
                raise
            text = f"The call was refused, so it did not run. {error.message}"
            return tool_result(provider, tool, tool_call_id, text, is_error=True)
        if call["status"] == "pending_approval":
            notify(call)
        if (call := self.portal.wait(call["id"], on_question=notify))["status"] == "uncertain":
            notify(call)
        return self.portal.outcome(call["id"], provider, tool_call_id, media=media)

    def calls(self) -> Iterator[Call]:
        """Every call so far, oldest first. Pages are fetched as they are needed."""
        return self.portal.pages(f"{self._path}/calls", "calls")

    def events(self, after: int = 0) -> Iterator[Event]:
        """Every change of a call's status, without end. Store `seq` to resume from it."""
        while True:
            started = time.monotonic()
            page = self.portal.request(
                "GET", f"{self._path}/events", after=after, wait=_LONG_POLL_SECONDS
            )
            for event in page["events"]:
                after = event["seq"]
                yield event
            if not page["events"]:
                _throttle_polling(started)


def _add_bearer_token(request: requests.PreparedRequest, token: str) -> requests.PreparedRequest:
    request.headers["Authorization"] = f"Bearer {token}"
    return request


def _call_path(call_id: str) -> str:
    return f"/calls/{quote(call_id, safe='')}"


def _parse_arguments(given: JsonObject | str) -> JsonObject:
    try:
        # Decimals keep numbers exactly as the model wrote them.
        value = simplejson.loads(given or "{}", use_decimal=True) if type(given) is str else given
    except (ValueError, RecursionError):
        value = None
    if not isinstance(value, dict):
        raise PortalError(422, "invalid_arguments", "The arguments are not a valid JSON object.")
    return value


def _error_from(reply: requests.Response) -> PortalError:
    try:
        error = reply.json()["error"]
        return PortalError(reply.status_code, error["code"], error["message"], error["details"])
    except (ValueError, KeyError, TypeError):
        message = f"HTTP {reply.status_code}, from a proxy or something other than the portal."
        return PortalError(reply.status_code, "unexpected_reply", message)


def _throttle_polling(started: float) -> None:
    """A busy portal answers a long poll at once, which must not become a tight loop."""
    time.sleep(max(0, started + 0.5 - time.monotonic()))
