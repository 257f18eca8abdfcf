"""A legacy server's questions, which it asks while the response to our request stays open."""

import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

from portal.base import waits
from portal.base.ids import new_id
from portal.base.jsontext import JsonObject
from portal.logic.calls.questions import CANCEL, DECLINE
from portal.logic.mcp.messages import Session
from portal.logic.mcp.sse import EventReader
from worker.mcp.channel import BEST_EFFORT_SECONDS, EVENT_STREAM, Channel, parse_messages
from worker.mcp.contract import Asker, CallControl, FixedAuth
from worker.mcp.credentials import Credentials
from worker.mcp.input_requests import question_to_show
from worker.mcp.refusals import Refusal
from worker.net import Cancellation, Deadline, RemoteError, Transfer

# For all of one request's questions together, since the wait holds a thread and a connection.
MAX_HOLD_SECONDS = 600.0
CHECK_SECONDS = 0.25
REPLY_SECONDS = 10.0
# Some servers send a stream's headers only with its first event.
OPEN_SECONDS = 0.5
REOPEN_SECONDS = 1.0
MAX_UNREAD = 100
# Larger than any question that can be shown.
MAX_EVENT_CHARACTERS = 256 * 1024
_ALREADY_OPEN = 409


class HeldQuestions:
    """The stream is still read while a question is open, so the server can withdraw it."""

    def __init__(
        self, channel: Channel, session: Session, control: CallControl, asker: Asker
    ) -> None:
        self._channel, self._session = channel, session
        self._control, self._asker = control, asker
        #: The server's request ids, by our key for each question.
        self._open: dict[str, Any] = {}
        self._seconds_left = MAX_HOLD_SECONDS
        self._counted_until = self._next_check_at = 0.0
        self._session_stream = _SessionStream(channel, session)

    def __enter__(self) -> None:
        if self._session.id:
            self._session_stream.open()

    def __exit__(self, *_: object) -> None:
        """Cancels the questions that outlasted the request."""
        self._session_stream.stop.cancel()
        if unanswered := list(self._open.values()):
            self._asker.keep_only(())
            deadline = Deadline(BEST_EFFORT_SECONDS)
            for request_id in unanswered:
                self._reply(request_id, CANCEL, deadline)

    def ask(self, request: JsonObject) -> None:
        params = request.get("params")
        question = question_to_show(params, len(self._open), self._channel, self._control)
        if question is None or self._seconds_left <= 0:
            self._reply(request["id"], CANCEL if question else DECLINE)
            return
        self._extend_deadline()
        key = new_id()
        self._open[key] = request["id"]
        self._asker.ask(key, question, self._seconds_left)

    def withdraw(self, request_id: Any) -> None:
        if request_id in self._open.values():
            self._extend_deadline()
            self._open = {key: each for key, each in self._open.items() if each != request_id}
            self._asker.keep_only(self._open)

    def attend(self, on_message: Callable[[JsonObject], None]) -> None:
        """Passes on what the session's stream has brought, and sends answers. Call it often."""
        while self._session_stream.unread:
            on_message(self._session_stream.unread.popleft())
        if not self._open:
            return
        if time.monotonic() >= self._next_check_at:
            for key, answer in self._asker.answers(self._open).items():
                self._extend_deadline()
                if key in self._open and not self._reply(self._open.pop(key), answer):
                    self._control.warn("An answer to the server's question may not have arrived.")
            self._next_check_at = time.monotonic() + CHECK_SECONDS
        self._extend_deadline()

    def _extend_deadline(self) -> None:
        """A person's time does not count against the call's deadline."""
        now = time.monotonic()
        if self._open and self._seconds_left > 0:
            self._channel.deadline.extend(now - self._counted_until)
            self._seconds_left -= now - self._counted_until
        self._counted_until = now

    def _reply(self, request_id: Any, result: JsonObject, deadline: Deadline | None = None) -> bool:
        reply = {"jsonrpc": "2.0", "id": request_id, "result": result}
        return self._channel.try_notify(self._session, reply, deadline or Deadline(REPLY_SECONDS))


class _SessionStream:
    """Reads the session's own stream (a GET) during a call.

    Many servers send a question there, and not in the response of the call that it belongs to.
    """

    def __init__(self, channel: Channel, session: Session) -> None:
        # Renewing a credential uses the database, which is left to the call's own thread.
        credentials = Credentials(FixedAuth(channel.credentials.headers), channel.endpoint)
        deadline = Deadline(channel.deadline.remaining() + MAX_HOLD_SECONDS)
        self._channel = replace(channel, credentials=credentials, deadline=deadline)
        self._session = session
        self._byte_limit = channel.response_byte_limit()
        self.unread: deque[JsonObject] = deque(maxlen=MAX_UNREAD)
        self._answered = threading.Event()
        self.stop = Cancellation()

    def open(self) -> None:
        threading.Thread(target=self._listen, name="session-stream", daemon=True).start()
        waits.wait(self._answered, min(OPEN_SECONDS, self._channel.deadline.remaining()))

    def _listen(self) -> None:
        with suppress(RemoteError):
            while self._read_until_closed():
                self.stop.sleep(REOPEN_SECONDS)

    def _read_until_closed(self) -> bool:
        """Returns whether to open it again. Another call may have the session's one stream."""
        channel = self._channel
        transfer = Transfer(channel.deadline, self._byte_limit, self.stop)
        try:
            with channel.get_events(self._session, transfer) as stream:
                self._answered.set()
                if stream.media_type != EVENT_STREAM:
                    return False
                for event in EventReader().events(stream.chunks()):
                    if len(event.data) > MAX_EVENT_CHARACTERS:
                        continue
                    messages = parse_messages(event.data, channel.limits)
                    self.unread.extend(each for each in messages if each.get("method"))
        except Refusal as refusal:
            return refusal.status == _ALREADY_OPEN
        except RemoteError as error:
            return error.code == "answer_lost"
        finally:
            self._answered.set()
        return True
