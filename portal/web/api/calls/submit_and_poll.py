"""Submitting calls, following them to their outcomes, and answering their questions."""

import time
from collections.abc import Collection
from functools import partial
from typing import Any

from flask import request

from portal.access.actor import Actor, Scope
from portal.access.calls.conversations import access_conversation
from portal.access.calls.lookup import (
    access_call,
    access_own_call,
    awaiting_answer,
    calls_of,
    images_of,
    is_within_token,
)
from portal.access.calls.views import CALL, call_view
from portal.access.paging import Page
from portal.actions.approvals import decisions
from portal.actions.calls import questions
from portal.actions.calls.submit import submission_reads, submit_call
from portal.actions.calls.waiting_calls import recheck_call
from portal.actions.connections.discovery_waits import discover_selected
from portal.base.database.prepared import read_ahead
from portal.base.errors import Conflict, NotFound
from portal.base.ids import new_id
from portal.base.jsontext import JsonObject
from portal.base.queue.long_polls import listening_ahead, wait_for
from portal.logic.calls.states import IN_FLIGHT, OPEN, Status
from portal.logic.json_schemas import (
    OBJECT,
    choice,
    invalid_field,
    list_of,
    matching,
    record,
    reply,
    text,
)
from portal.logic.mcp.tracing import valid_traceparent
from portal.logic.tools.providers import PROVIDERS
from portal.logic.tools.providers.outcomes import DEFAULT_MAX_CHARACTERS, outcome_message
from portal.models.calls import Call
from portal.web.api.routing import NEXT_CURSOR, PAGING, WAIT, Section

api = Section("calls", Scope.CHAT)

CALLS = reply(calls=list_of(CALL), nextCursor=NEXT_CURSOR)
KEY_HEADER = "Idempotency-Key"
outcomes_api = Section("outcomes", Scope.CHAT)

OUTCOME_QUERY = WAIT | {
    "format": choice(PROVIDERS) | {"default": "openai"},
    "toolCallId": text(1000, description="The model's id for its call. Optional only for Gemini."),
    "media": choice(["link", "inline"])
    | {
        "default": "link",
        "description": "`inline` gives images as the provider's blocks, if its format has them.",
    },
    "maxCharacters": {
        "type": "integer",
        "minimum": 100,
        "maximum": 10_000_000,
        "default": DEFAULT_MAX_CHARACTERS,
        "description": "A longer result is cut here, with a marker.",
    },
}
questions_api = Section("questions", Scope.APPROVE)


def _list(actor: Actor, page: Page[Call]) -> JsonObject:
    views = [call_view(call) for call in page.items if is_within_token(actor, call)]
    return {"calls": views, "nextCursor": page.next_cursor}


def wait_for_call(
    actor: Actor,
    call_id: str,
    seconds: float,
    while_in: Collection[str],
    seen_question: str | None = None,
) -> Call:
    """Long-poll for up to `seconds`, until the call's status is not in `while_in`.

    It also returns for an open question that is newer than `seen_question`.
    """

    def read() -> Call:
        call = access_call(actor, call_id)
        pending = Status.PENDING_APPROVAL
        if call.status == pending and recheck_call(call).status != pending:
            return access_call(actor, call_id)
        return call

    def is_done(call: Call) -> bool:
        has_new_question = call.questions and call.questions[-1]["id"] != seen_question
        return call.status not in while_in or bool(has_new_question)

    return wait_for(call_id, seconds, read, is_done, actor.user)


@api.route(
    "POST",
    "/conversations/<conversation_id>/calls",
    query=WAIT,
    headers={KEY_HEADER: text(255, description="A repeat with this key gives the first call.")},
    body=record(["tool"], tool=text(512, 1), arguments=OBJECT),
    replies={201: CALL, 200: CALL},
)
def submit(
    actor: Actor, conversation_id: str, wait: float, body: JsonObject
) -> tuple[JsonObject, int]:
    """Submit a call. `wait` holds the answer only while the call is queued or running."""
    deadline = time.monotonic() + wait
    key, call_id = request.headers.get(KEY_HEADER) or None, new_id()
    traceparent = valid_traceparent(request.headers.get("traceparent"))
    alias, arguments = body["tool"], body.get("arguments", {})
    reads = submission_reads(actor, conversation_id, alias, key)
    with read_ahead(*reads), listening_ahead(call_id, actor.user) as pause:
        conversation = access_conversation(actor, conversation_id)
        proposal = alias, arguments, key, call_id, traceparent
        propose = partial(submit_call, actor, conversation, *proposal)
        try:
            call, created = propose()
        except NotFound:
            # A change to the connection may have dropped the catalog that the alias came from.
            discover_selected(actor, conversation, wait)
            call, created = propose()
        if wait and created and call.status in IN_FLIGHT:
            pause(deadline - time.monotonic())
    if not is_within_token(actor, call):
        raise Conflict("Another token has used this Idempotency-Key.", "idempotency_conflict")
    if wait and call.status in IN_FLIGHT:
        call = wait_for_call(actor, call.id, deadline - time.monotonic(), IN_FLIGHT)
    return call_view(call), 201 if created else 200


@api.route(
    "GET",
    "/conversations/<conversation_id>/calls",
    query=PAGING | {"cursor": matching("[0-9]{1,9}", "the nextCursor of the page before")},
    replies={200: CALLS},
)
def list_calls(actor: Actor, conversation_id: str, limit: int, cursor: str | None) -> JsonObject:
    """List a conversation's calls, oldest first."""
    conversation = access_conversation(actor, conversation_id)
    return _list(actor, calls_of(conversation, int(cursor or 0), limit))


@api.route("GET", "/calls/<call_id>", query=WAIT | {"seenQuestion": text(64)}, replies={200: CALL})
def get_call(actor: Actor, call_id: str, wait: float, **query: str | None) -> JsonObject:
    """Read a call. `wait` holds the answer while it is pending approval, queued or running.

    An open question ends the wait, unless `seenQuestion` is the id of the newest one.
    """
    return call_view(wait_for_call(actor, call_id, wait, OPEN, query["seenQuestion"]))


@api.route("POST", "/calls/<call_id>/cancel", replies={200: CALL})
def cancel(actor: Actor, call_id: str) -> JsonObject:
    """Cancel a call. One that is running becomes uncertain, since it may have been sent."""
    return call_view(decisions.cancel(actor, call_id))


@outcomes_api.route(
    "GET",
    "/calls/<call_id>/outcome",
    query=OUTCOME_QUERY,
    replies={200: reply(status=choice(Status), message=OBJECT)},
)
def get_outcome(actor: Actor, call_id: str, wait: float, **query: Any) -> JsonObject:
    """Read a settled call as a provider's tool-result message, ready to append.

    Gives 409 `not_settled` while the call is pending approval, queued or running.
    """
    access_own_call(actor, call_id)
    provider, tool_call_id = query["format"], query["toolCallId"]
    if not tool_call_id and provider != "gemini":
        raise invalid_field("toolCallId", "Give the id that the model gave its tool call.")
    call = wait_for_call(actor, call_id, wait, OPEN)
    if call.status in OPEN:
        status = call.status.replace("_", " ")
        raise Conflict(f"The call is still {status}. Wait, and ask again.", "not_settled")
    images = images_of(call) if query["media"] == "inline" and call.result_size else None
    message = outcome_message(
        call_view(call), provider, tool_call_id, query["maxCharacters"], images
    )
    return {"status": call.status, "message": message}


@questions_api.route("GET", "/questions", query=PAGING, replies={200: CALLS})
def list_questions(actor: Actor, limit: int, cursor: str | None) -> JsonObject:
    """List your calls that have an open question, oldest first."""
    return _list(actor, awaiting_answer(actor, cursor, limit))


@questions_api.route("POST", "/calls/<call_id>/answer", body=questions.ANSWER, replies={200: CALL})
def answer(actor: Actor, call_id: str, body: JsonObject) -> JsonObject:
    """Answer one of the call's `questions`. A field that `content` leaves out gets its default.

    422 `invalid_answer` if `content` does not fit the schema, and 409 `question_closed` if the
    question is not open.
    """
    given = body["questionId"], body["action"], body.get("content")
    return call_view(questions.answer(actor, call_id, *given))
