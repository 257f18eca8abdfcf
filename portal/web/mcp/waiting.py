"""Holding a request until its call settles, and answering it whether or not the call has."""

import math
import time
from collections.abc import Generator, Sequence
from dataclasses import dataclass
from functools import partial

from portal.access.assistants.calls import media_of, recent_calls
from portal.access.assistants.offered_tools import Caller
from portal.access.calls.views import call_view
from portal.access.tools.definitions import output_schema
from portal.actions.assistants import undelivered
from portal.actions.assistants.held_requests import HeldRequest
from portal.base import jsontext
from portal.base.jsontext import JsonObject
from portal.base.queue.long_polls import wait_for
from portal.logic.assistants import results
from portal.logic.assistants.repeats import request_key
from portal.logic.assistants.rpc import Request, RpcError, object_at
from portal.logic.assistants.tools import WAIT_TOOL, allowing_note
from portal.logic.calls.progress import progress_reports
from portal.logic.calls.states import OPEN
from portal.logic.mcp.messages import INVALID_PARAMS, URL_ELICITATION_REQUIRED, notification
from portal.logic.tools.schemas import compile_schema
from portal.models.calls import Call
from portal.web.mcp.context import Messages, RequestContext

#: Most clients give up on a request after 60 s.
LONG_SECONDS = 45.0
#: Heroku's router wants a first byte within 30 s. A running call also becomes a task by then.
SILENT_SECONDS = 25.0
#: The wait before a link, in which a person who has the inbox open may already decide.
SHORT_SECONDS = 2.0
#: How soon a client asks again for `completed_links`, while a link is open and otherwise.
LINK_OPEN_POLL_SECONDS, IDLE_POLL_SECONDS = 2, 15
#: Not a message. It starts the response as a stream, with a comment.
KEEP_ALIVE: JsonObject = {}
#: An outcome of this age is no longer what a new call would give, so the model is told its time.
STALE_SECONDS = 30
# The Python SDK refuses an event of 1 MiB.
MAX_EVENT_BYTES = 1_000_000
_LINK_KEY = "portal"


def outcome(
    context: RequestContext,
    call: Call,
    view: JsonObject,
    joined: bool = False,
    remarks: Sequence[str] = (),
) -> JsonObject:
    """The tool result for a settled call, whose `call_view` is `view`."""
    blocks = view["result"]["content"] if view["result"] else []
    media = media_of(call) if any(each["type"] in ("image", "audio") for each in blocks) else {}
    if joined and time.time() - call.updated_at > STALE_SECONDS:
        remarks = [results.earlier_call_remark(view), *remarks]
    fits = partial(_fits_offered_schema, context, call)
    result = results.outcome_result(view, media, context.request.version, fits, remarks)
    return results.described(result, view, joined)


def _fits_offered_schema(context: RequestContext, call: Call, structured: object) -> bool:
    schema, request = output_schema(call.definition_id), context.request
    if schema is None or context.searching or request.params.get("name") == WAIT_TOOL["name"]:
        return True
    return not compile_schema(allowing_note(schema.source)).problems(structured)


def state_key(context: RequestContext) -> str:
    """Ties a `requestState` to the request that it answers."""
    request = context.request
    sent = {"arguments": request.params.get("arguments") or {}}
    return request_key(context.caller.assistant.id, request.text("name"), sent)


def link_answer(request: Request) -> object:
    """What the person did with the link: `accept`, `decline`, or `cancel` for a closed dialog."""
    answers = object_at(request.params, "inputResponses")
    if not all(isinstance(each, dict) for each in answers.values()):
        raise RpcError(INVALID_PARAMS, "Each of params.inputResponses must be an object.")
    return object_at(answers, _LINK_KEY).get("action")


def completed_links(caller: Caller) -> tuple[list[JsonObject], int]:
    """What closes a legacy client's dialogs, and the seconds after which it should ask again.

    Nothing records which links a client has shown, and it must ignore the ids of the others.
    """
    calls = recent_calls(caller.assistant, time.time() - 2 * IDLE_POLL_SECONDS)
    completed = [
        notification("notifications/elicitation/complete", elicitationId=call_id)
        for call_id, awaits_person in calls.items()
        if not awaits_person
    ]
    return completed, LINK_OPEN_POLL_SECONDS if any(calls.values()) else IDLE_POLL_SECONDS


@dataclass
class Wait:
    context: RequestContext
    held: HeldRequest
    call: Call
    joined: bool
    #: What the model is told before anything else.
    remarks: Sequence[str] = ()
    #: The `round` of a request to `portal_wait`. Zero for any other request.
    round: int = 0

    def __post_init__(self) -> None:
        self.view = call_view(self.call)
        # A repeat waits for what the person has already been asked, but not for anything new.
        self._already_asked = self._asked(self.view) if self.joined else None
        context = self.context
        self._progress_token = context.request.progress_token if context.may_stream else None
        self._reported = -math.inf
        # Whether the client is back from the link, or is `portal_wait`, which follows the link.
        self._had_link = bool(self.round) or "requestState" in context.request.params
        self._may_be_task = context.request.accepts_tasks and not self.round

    def answer(self) -> Generator[JsonObject, None, bool]:
        """Yield the call's progress until it settles, time is up or the client is gone. Then yield
        the response, and return whether that was the outcome, once it has been written.
        """
        context, streaming = self.context, False
        while self.call.status in OPEN:
            for progress in self._new_progress():
                streaming = True
                yield progress
            limit = self._seconds_to_hold()
            if self._wait_for_news(limit if streaming else min(limit, SILENT_SECONDS)):
                continue
            fell_silent = SILENT_SECONDS <= time.monotonic() - context.began < limit
            if streaming or not (fell_silent and context.may_stream and self.held.has_client()):
                break
            streaming = True
            yield KEEP_ALIVE
        context.check_after_wait()
        if self.call.status in OPEN:
            response = self._unfinished_response()
        else:
            result = outcome(context, self.call, self.view, self.joined, self.remarks)
            response = context.request.response(result)
            last_progress = list(self._new_progress())
            fits = (streaming or last_progress) and len(jsontext.dumps(response)) <= MAX_EVENT_BYTES
            if fits:
                yield from last_progress
            if fits or not streaming:
                undelivered.begin_delivery(self.call.id, self.held)
                yield response
                return True
            response = self._too_large_response()
        # Before the response, to which the client may react at once.
        undelivered.leave(self.held)
        yield response
        return False

    @staticmethod
    def _asked(view: JsonObject) -> object:
        """What a person has to do, as a value that differs for each question."""
        request = results.request_to_person(view)
        return request and (request, view["questions"])

    def _seconds_to_hold(self) -> float:
        """Counted from the request's arrival."""
        request, asked = self.context.request, self._asked(self.view)
        dismissed = link_answer(request) in ("decline", "cancel")
        # Only its task can give the link to a client that has tasks and no elicitation.
        link_in_task = self._may_be_task and not request.opens_links
        if asked and (dismissed or link_in_task or asked != self._already_asked):
            return SHORT_SECONDS
        return SILENT_SECONDS if self._may_be_task else LONG_SECONDS

    def _new_progress(self) -> Messages:
        """A notification for each report that the client has asked for and not yet had."""
        if (token := self._progress_token) is None:
            return
        for report in progress_reports(self.call.progress):
            # The protocol requires each notification's progress to be above the last one's.
            if report["progress"] > self._reported:
                self._reported = report["progress"]
                self.context.check_after_wait()
                known = {key: value for key, value in report.items() if value is not None}
                yield notification("notifications/progress", progressToken=token, **known)

    def _wait_for_news(self, limit: float) -> bool:
        asked, progress = self._asked(self.view), self.view["progress"]

        def read() -> bool:
            self.call = self.context.access_call(self.call.id)
            self.view = call_view(self.call)
            return (
                self.call.status not in OPEN
                or self._asked(self.view) != asked
                or (self._progress_token is not None and self.view["progress"] != progress)
            )

        def is_over(has_news: bool) -> bool:
            return has_news or not self.held.has_client()

        user = self.context.caller.actor.user
        left = self.context.began + limit - time.monotonic()
        return wait_for(self.call.id, left, read, is_over, user)

    def _unfinished_response(self) -> JsonObject:
        request, view = self.context.request, self.view
        asked = self._asked(view)
        # A client that comes back from the link is not sent to it again: the model is told.
        seen = self._had_link and asked == self._already_asked
        if asked and request.opens_links and not seen:
            return self._link_response()
        # After a closed dialog, only the model can still give the person the link.
        if self._may_be_task and not (asked and link_answer(request) == "cancel"):
            return request.response({"resultType": "task", **results.task(view)})
        # It is an error because clients check any other result against the tool's output schema.
        # `portal_wait` has none, and clients would show each of its rounds as a failure.
        result = results.error_result(self._waiting_text()) | {"isError": not self.round}
        return request.response(results.described(result, view, self.joined))

    def _waiting_text(self) -> str:
        return "\n\n".join([*results.waiting_paragraphs(self.view, self.round + 1), *self.remarks])

    def _link_response(self) -> JsonObject:
        request, link = self.context.request, results.link_elicitation(self.view)
        if request.modern:
            return self._retry({_LINK_KEY: {"method": "elicitation/create", "params": link}})
        # The message is for clients that pass the error on to the model.
        message = self._waiting_text()
        data = {"elicitations": [link | {"elicitationId": self.call.id}]}
        return RpcError(URL_ELICITATION_REQUIRED, message, data=data).response(request.id)

    def _too_large_response(self) -> JsonObject:
        """Have the client ask again for an outcome that does not fit in an event of its stream."""
        if self.context.request.modern:
            return self._retry({})
        message = "The call has finished, but its outcome is too large for this response."
        step = results.how_to_wait(self.view, self.round + 1)
        return self.context.request.response(results.error_result(message, step))

    def _retry(self, input_requests: JsonObject) -> JsonObject:
        """The state needs no signature: it can name only a call that the assistant may read."""
        asks = {"inputRequests": input_requests} if input_requests else {}
        state = f"{self.call.id}.{state_key(self.context)}"
        result = {"resultType": "input_required", **asks, "requestState": state}
        return self.context.request.response(result)
