"""One `tools/call`, including the extra rounds that an `input_required` result asks for."""

from dataclasses import dataclass, field
from typing import Any

from portal.base import jsontext
from portal.base.errors import PortalError
from portal.base.jsontext import JsonObject
from portal.logic.calls.pending import Pending
from portal.logic.calls.questions import CANCEL
from portal.logic.mcp import headers, messages
from portal.logic.mcp.messages import Session
from worker.mcp import refusals
from worker.mcp.catalog import CatalogReader
from worker.mcp.channel import Channel
from worker.mcp.contract import CallControl
from worker.mcp.input_requests import ELICIT, sort_requests
from worker.mcp.refusals import Refusal
from worker.mcp.rpc_request import RpcRequest
from worker.mcp.tasks import started_task
from worker.net import RemoteError

MAX_ROUNDS = 10
FIRST_PAUSE_SECONDS = 0.05
LONGEST_PAUSE_SECONDS = 1.0


@dataclass(repr=False)
class ToolCall:
    _channel: Channel
    _name: str
    _arguments: JsonObject
    _schema: Any
    _control: CallControl
    _as_task: bool
    _may_ask: bool = field(default=True, init=False)
    #: Set by `begin` or `resume`. Every later round stays in it.
    _session: Session = field(init=False)

    def begin(self, session: Session) -> JsonObject:
        """Sends the first round. If this raises a `Refusal` without `maybe_ran`, nothing ran."""
        self._session = session
        try:
            return self._send({})
        except Refusal as refusal:
            mismatch = refusal.definite and refusal.rpc_code == messages.HEADER_MISMATCH
            if not (mismatch and self._refresh_header_annotations()):
                raise
        return self._send({})

    def finish(self, result: JsonObject) -> JsonObject | Pending:
        """Sends the further rounds that need no person. A final result has its secrets redacted."""
        for round_number in range(1, MAX_ROUNDS + 1):
            if result.get("resultType") != "input_required":
                break
            pending = self._read_input_required(result)
            if pending.questions and self._may_ask:
                return pending
            if pending.questions or round_number == MAX_ROUNDS:
                raise _unfinished_error(result, self._channel.elicitation)
            pause = 0.0
            if "inputResponses" not in pending.continuation:  # the server wants to be polled
                pause = min(FIRST_PAUSE_SECONDS * 2**round_number, LONGEST_PAUSE_SECONDS)
            result = self._continue(pending.continuation, pause)
        kind = result.get("resultType") or "complete"
        if kind == "task":
            return started_task(result, self._channel)
        if self._asks_for_task() and "task" in result:
            return started_task(result["task"], self._channel)
        if kind != "complete":
            error = refusals.not_mcp("sent a kind of result that the portal did not ask for")
            error.maybe_ran = True
            raise error
        cleaned: JsonObject = self._channel.credentials.sanitize(result)
        return cleaned

    def resume(
        self, session: Session, pending: Pending, answers: JsonObject
    ) -> JsonObject | Pending:
        """Sends the round that carries a person's answers, and then goes on as `finish` does."""
        if not session.modern:
            # A legacy server would ignore the answers, and run the tool from its start.
            message = "The server changed its protocol version while the call waited for an answer."
            raise RemoteError("unsupported_version", message, maybe_ran=True)
        self._session = session
        # A server that asks again after a cancellation could otherwise keep the call open for ever.
        self._may_ask = CANCEL not in answers.values()
        responses = pending.continuation.get("inputResponses", {}) | answers
        continuation = pending.continuation | {"inputResponses": responses}
        return self.finish(self._continue(continuation))

    def pages_to_open_first(self, refusal: Refusal) -> Pending | None:
        """The URL questions in 2025-11-25's refusal to start a tool, if they can all be shown."""
        listed = refusal.data.get("elicitations")
        wants_pages = refusal.rpc_code == messages.URL_ELICITATION_REQUIRED
        if not (wants_pages and self._channel.elicitation and isinstance(listed, list)):
            return None
        requests = {str(key): {"method": ELICIT, "params": each} for key, each in enumerate(listed)}
        questions, declined = sort_requests(requests, self._channel, self._control)
        if declined or {each["mode"] for each in questions.values()} != {"url"}:
            raise refusals.not_mcp("asked for a page to be opened, and gave no usable URL")
        return Pending(questions, refused=True)

    def _asks_for_task(self) -> bool:
        return self._as_task and self._session.offers_tasks

    def _read_input_required(self, result: JsonObject) -> Pending:
        requests = result.get("inputRequests")
        questions, responses = sort_requests(requests, self._channel, self._control)
        continuation = {"inputResponses": responses} if responses else {}
        if (state := result.get("requestState")) is not None:
            continuation["requestState"] = state
        if not (continuation or questions):
            # With neither state nor input responses, another round would repeat the call.
            raise _unfinished_error(result, self._channel.elicitation)
        return Pending(questions, continuation)

    def _continue(self, continuation: JsonObject, pause: float = 0) -> JsonObject:
        try:
            if pause:
                self._control.sleep(min(pause, self._channel.deadline.remaining()))
            return self._send(continuation)
        except Refusal as refusal:
            raise refusal.after_tool_started() from None
        except RemoteError as error:
            error.maybe_ran = True  # in an earlier round, if not in this one
            raise
        except PortalError as error:  # from renewing the credential
            raise RemoteError(error.code, error.message, maybe_ran=True) from None

    def _send(self, continuation: JsonObject) -> JsonObject:
        params = {"name": self._name, "arguments": self._arguments} | continuation
        if self._asks_for_task():
            params["task"] = {}
        request_headers = headers.parameter_headers(self._schema, self._arguments)
        request_headers["Mcp-Name"] = headers.encode_value(self._name)
        request = RpcRequest(self._channel, self._session, self._control)
        try:
            return request.send("tools/call", params, request_headers)
        except Refusal as refusal:
            refusal.maybe_ran = not refusal.precedes_tool
            raise

    def _refresh_header_annotations(self) -> bool:
        """Lists the tools again after a header mismatch, and returns whether to retry.

        The new schema is used only if nothing but its `x-mcp-header` annotations changed, because
        any other change was not approved.
        """
        self._control.on_tools_changed()
        try:
            tools = CatalogReader(self._channel, self._session).read().tools
        except RemoteError:
            return False
        old = self._schema
        new = next((tool.get("inputSchema") for tool in tools if tool["name"] == self._name), None)
        old_digest = jsontext.digest(headers.without_annotations(old))
        new_digest = jsontext.digest(headers.without_annotations(new))
        if new == old or old_digest != new_digest or headers.header_problem(new):
            return False
        self._schema = new
        return True


def _unfinished_error(result: JsonObject, elicitation: bool) -> RemoteError:
    if result.get("inputRequests"):
        advice = "" if elicitation else f" {refusals.OFFER_QUESTIONS}"
        return RemoteError("input_required", f"The tool will not go on without input.{advice}")
    return RemoteError(
        "input_required",
        f"The tool had not finished when the portal stopped asking ({MAX_ROUNDS} rounds at most). "
        "Check the server's state.",
        maybe_ran=True,
    )
