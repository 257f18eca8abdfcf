"""Sends one JSON-RPC request and waits for its response, in a JSON body or an SSE stream."""

from collections.abc import Iterator, Mapping
from functools import partial

from portal.base.errors import PortalError
from portal.base.jsontext import JsonObject
from portal.logic.mcp import messages
from portal.logic.mcp.messages import Session
from portal.logic.mcp.sse import EventReader
from worker.mcp import refusals
from worker.mcp.channel import BEST_EFFORT_SECONDS, EVENT_STREAM, Channel, parse_messages
from worker.mcp.contract import CallControl
from worker.mcp.held_questions import HeldQuestions
from worker.mcp.input_requests import ELICIT, QUESTIONS_ARE_OFF
from worker.mcp.memory import within_allowance
from worker.mcp.refusals import Refusal
from worker.net import ByteLimit, Deadline, RemoteError, Stream, Transfer
from worker.net.errors import answer_lost

# Real streams reach the size limit first. This bounds the CPU time spent on a flood of tiny events.
MAX_EVENTS = 100_000
MAX_SERVER_REQUESTS = 100
MAX_FAILED_RESUMPTIONS = 4
RESUME_SECONDS = 0.1
CANCEL_NOTICE_SECONDS = 1.0
MAX_PROGRESS_MESSAGE = 500


class RpcRequest:
    def __init__(
        self,
        channel: Channel,
        session: Session,
        control: CallControl | None = None,
        byte_limit: ByteLimit | None = None,
    ) -> None:
        self._channel = channel
        self._session = session
        self._control = control or CallControl()
        self._byte_limit = byte_limit or channel.response_byte_limit()
        self._reader = EventReader()
        self._request_id = 0
        self._events_left = MAX_EVENTS
        self._replies_left = MAX_SERVER_REQUESTS
        self._questions: HeldQuestions | None = None

    def send(
        self, method: str, params: JsonObject, headers: Mapping[str, str] | None = None
    ) -> JsonObject:
        """Returns the unmodified result. The request is never resent after a lost response."""
        runs_tool = method == "tasks/result" or (method == "tools/call" and "task" not in params)
        asker = self._control.asker
        if asker and runs_tool and self._channel.elicitation and not self._session.modern:
            self._questions = HeldQuestions(self._channel, self._session, self._control, asker)
            with self._questions:
                return self._send(method, params, headers)
        return self._send(method, params, headers)

    def _send(
        self, method: str, params: JsonObject, headers: Mapping[str, str] | None
    ) -> JsonObject:
        is_call = method == "tools/call"
        meta = self._control.meta if is_call else {}
        headers = dict(headers or {})
        if "traceparent" in meta:  # gateways read the header, and servers `_meta`
            headers["traceparent"] = meta["traceparent"]
        request = messages.request(self._session, method, params, meta, self._channel.elicitation)
        self._request_id = request["id"]
        transfer = self._new_transfer()
        transfer.before_send = self._control.before_send if is_call else None
        try:
            response = self._send_and_wait(request, headers, transfer)
            if not messages.has_error(response) and not isinstance(response["result"], dict):
                raise refusals.not_mcp("sent a result that is not an object")
        except RemoteError as error:
            if (is_call or method == "tasks/result") and transfer.sent:
                error.maybe_ran = True
                self._notify_cancelled(error)
            raise
        if messages.has_error(response):
            raise Refusal(200, response["error"], self._channel.credentials.redact)
        self._session.version_confirmed = True
        result: JsonObject = response["result"]
        return result

    def _new_transfer(self) -> Transfer:
        transfer = Transfer(self._channel.deadline, self._byte_limit, self._control)
        if self._questions:
            transfer.while_waiting = partial(self._questions.attend, self._handle_server_message)
        return transfer

    def _send_and_wait(
        self, request: JsonObject, headers: Mapping[str, str], transfer: Transfer
    ) -> JsonObject:
        with self._channel.post(self._session, request, headers, transfer) as stream:
            if request["method"] == "initialize":
                self._session.id = stream.headers.get("Mcp-Session-Id")
            if stream.media_type != EVENT_STREAM:
                return self._read_json_response(stream)
            response = self._read_sse_response(stream)
        return response or self._resume()

    def _chunks(self, stream: Stream, is_sse: bool) -> Iterator[bytes]:
        max_values = self._channel.limits.max_response_values
        return within_allowance(stream.chunks(), self._channel.deadline, max_values, is_sse)

    def _read_json_response(self, stream: Stream) -> JsonObject:
        text = b"".join(self._chunks(stream, is_sse=False)).decode("utf-8-sig", errors="replace")
        if response := self._process_messages(text, whole_body=True):
            return response
        if stream.media_type == "text/html":
            raise refusals.not_mcp("answered with a web page")
        raise refusals.not_mcp("sent no readable JSON-RPC answer")

    def _read_sse_response(self, stream: Stream) -> JsonObject | None:
        """Returns None if the stream ends or breaks before the response arrives."""
        try:
            for event in self._reader.events(self._chunks(stream, is_sse=True)):
                self._events_left -= 1
                if self._events_left < 0:
                    problem = f"The server sent more than {MAX_EVENTS:,} events and no answer."
                    raise RemoteError("too_large", f"{problem} Tell its operator.")
                if event.type == "endpoint":
                    raise refusals.old_transport()
                if response := self._process_messages(event.data, whole_body=False):
                    stream.drain()
                    return response
                del event  # it may be large, and the next may take minutes
        except RemoteError as error:
            if error.code != "answer_lost":
                raise
        return None

    def _process_messages(self, text: str, whole_body: bool) -> JsonObject | None:
        """Returns our response if `text` holds it, and handles the messages before it."""
        for message in parse_messages(text, self._channel.limits):
            if messages.is_response(message, self._request_id, whole_body):
                return message
            if message.get("method") and not whole_body:
                self._handle_server_message(message)
        return None

    def _handle_server_message(self, message: JsonObject) -> None:
        method, params = message["method"], message.get("params")
        if method == "notifications/tools/list_changed":
            self._control.on_tools_changed()
        elif method == "notifications/progress":
            if isinstance(params, dict):
                self._report_progress(params)
        elif method == "notifications/cancelled":
            if self._questions and isinstance(params, dict):
                self._questions.withdraw(params.get("requestId"))
        elif message.get("id") is not None and not self._session.modern and self._replies_left:
            self._replies_left -= 1
            self._reply_to(message)

    def _reply_to(self, request: JsonObject) -> None:
        if request["method"] == ELICIT:
            if self._questions:
                self._questions.ask(request)
                return
            if not self._channel.elicitation:
                self._control.warn(QUESTIONS_ARE_OFF)
        deadline = self._channel.deadline.within(BEST_EFFORT_SECONDS)
        self._channel.try_notify(self._session, messages.reply_to(request), deadline)

    def _report_progress(self, params: JsonObject) -> None:
        if messages.same_id(params.get("progressToken"), self._request_id):
            progress = self._channel.credentials.sanitize(messages.parse_progress(params))
            progress["message"] = progress["message"] and progress["message"][:MAX_PROGRESS_MESSAGE]
            self._control.on_progress(progress)

    def _resume(self) -> JsonObject:
        """Resumes a legacy stream from Last-Event-ID, with backoff. A GET cannot rerun a tool."""
        failures, pause = 0, RESUME_SECONDS
        while self._reader.last_id and not self._session.modern:
            seconds = max(pause, self._reader.retry_seconds or 0)
            if failures == MAX_FAILED_RESUMPTIONS or seconds >= self._channel.deadline.remaining():
                break
            self._control.sleep(seconds)
            last_id = self._reader.last_id
            try:
                if response := self._resume_once():
                    return response
            except RemoteError as error:
                if error.code in ("timeout", "cancelled", "too_large"):
                    raise
                # This error is about the GET, so it must not be reported as a refusal of the call.
                if error.code not in ("unreachable", "answer_lost", "server_error"):
                    break
                failures += 1
            except PortalError:  # from renewing the credential
                break
            pause = min(2 * pause, 2.0) if self._reader.last_id == last_id else RESUME_SECONDS
        raise answer_lost()

    def _resume_once(self) -> JsonObject | None:
        transfer = self._new_transfer()
        with self._channel.get_events(self._session, transfer, self._reader.last_id) as stream:
            if stream.media_type != EVENT_STREAM:
                raise refusals.not_mcp("did not resume its stream")
            response = self._read_sse_response(stream)
        # An error without our id may be about the GET, too.
        if response and not messages.same_id(response.get("id"), self._request_id):
            raise refusals.not_mcp("did not resume its stream")
        return response

    def _notify_cancelled(self, error: RemoteError) -> None:
        """Tells a legacy server to stop. For a modern one, closing the stream is the signal."""
        if error.code in ("cancelled", "timeout") and not self._session.modern:
            notice = messages.notification(
                "notifications/cancelled", requestId=self._request_id, reason=error.code
            )
            self._channel.try_notify(self._session, notice, Deadline(CANCEL_NOTICE_SECONDS))
