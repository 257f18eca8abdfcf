"""The client for one user's connection to one server. It caches the version and the session."""

import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

from portal.base import waits
from portal.base.jsontext import JsonObject
from portal.base.settings import Settings
from portal.logic.calls.pending import Pending
from portal.logic.mcp import messages
from portal.logic.mcp.messages import MODERN_VERSION, Session
from worker.mcp.call import ToolCall
from worker.mcp.catalog import CatalogReader
from worker.mcp.channel import Channel
from worker.mcp.contract import Auth, CallControl, Catalog, SessionStore
from worker.mcp.credentials import Credentials
from worker.mcp.handshake import handshake, read_instructions
from worker.mcp.refusals import Refusal
from worker.mcp.rpc_request import RpcRequest
from worker.mcp.tasks import Task, explain_refusal
from worker.net import Deadline, Outbound, RemoteError

T = TypeVar("T")

_TOOL_ERRORS = (messages.INVALID_PARAMS, messages.MISSING_CAPABILITY)
_UNKNOWN_REQUEST_ERRORS = (messages.INVALID_REQUEST, messages.METHOD_NOT_FOUND)


class McpClient:
    """Thread-safe. `version` is the protocol version that worked last, and is tried first."""

    def __init__(
        self,
        outbound: Outbound,
        endpoint: str,
        limits: Settings,
        version: str | None = None,
        store: SessionStore | None = None,
        elicitation: bool = False,
    ) -> None:
        self.version = version
        self._endpoint = endpoint
        self._new_channel = partial(Channel, outbound, endpoint, limits, elicitation=elicitation)
        self._store = store
        self._handshake_lock = threading.Lock()
        self._session = (
            Session(version, version_confirmed=False) if version == MODERN_VERSION else None
        )

    @property
    def is_open(self) -> bool:
        """Whether `open` would send nothing."""
        return self._session is not None

    @property
    def instructions(self) -> str | None:
        """The server's advice on its tools. None if this client has not asked for it."""
        session = self._session
        return session.instructions if session else None

    @property
    def session_id(self) -> str | None:
        session = self._session
        return session.id if session else None

    def resume(self) -> None:
        """Continues the stored session. A server that keeps none costs no look-up."""
        session = self._session
        if self._store and (session is None or session.id):
            self._session = self._store.load()

    def refresh_instructions(self, auth: Auth, deadline: Deadline) -> None:
        """Asks a modern server again. A legacy one gives them only when a session opens."""
        if (session := self._session) and session.modern:
            with suppress(RemoteError):  # the tools can be used without them
                channel = self._channel(auth, deadline)
                result = RpcRequest(channel, session).send("server/discover", {})
                session.instructions = read_instructions(channel, result)

    def open(self, auth: Auth, deadline: Deadline) -> None:
        """Performs the handshake, which is safe to repeat. Sends nothing if already open."""
        if not self.is_open:
            self._open(self._channel(auth, deadline))

    def close(self, auth: Auth, deadline: Deadline) -> None:
        """Ends the session, if there is one. Never fails: servers expire sessions themselves."""
        session, self._session = self._session, None
        if session and session.id:
            with suppress(RemoteError):
                self.end_session(session, auth, deadline)

    def end_session(self, session: Session, auth: Auth, deadline: Deadline) -> None:
        self._channel(auth, deadline).end_session(session)

    def list_tools(self, auth: Auth, deadline: Deadline) -> Catalog:
        channel = self._channel(auth, deadline)
        try:
            return self._with_session(
                channel, lambda session: CatalogReader(channel, session).read(), idempotent=True
            )
        except Refusal as refusal:
            if refusal.rpc_code != messages.METHOD_NOT_FOUND:
                raise
        raise RemoteError(
            "no_tools",
            "This server offers no tools, and the portal does not use prompts or resources. "
            "Check the URL.",
        )

    def call_tool(
        self,
        name: str,
        arguments: JsonObject,
        input_schema: Any,
        auth: Auth,
        deadline: Deadline,
        control: CallControl,
        as_task: bool = False,
        answering: tuple[Pending, JsonObject] | None = None,
    ) -> JsonObject | Pending:
        """Returns the tool's result. On `RemoteError`, `maybe_ran` says if it may have run.

        A `ToolError` is the server's final answer. With any other, the tool may still be running.
        `Pending` is a task for `poll_task`, or questions to pass back, with their answers, in
        `answering`.
        """
        channel = self._channel(auth, deadline)
        call = ToolCall(channel, name, arguments, input_schema, control, as_task)
        if answering and not answering[0].refused:
            return call.resume(self._open(channel), *answering)
        try:
            first_result = self._with_session(channel, call.begin, idempotent=False)
        except Refusal as refusal:
            if refusal.maybe_ran:
                raise refusal.after_tool_started() from None
            if pending := call.pages_to_open_first(refusal):
                return pending
            raise
        return call.finish(first_result)

    def poll_task(
        self,
        pending: Pending,
        answers: JsonObject,
        auth: Auth,
        deadline: Deadline,
        control: CallControl,
    ) -> JsonObject | None:
        """Returns the tool's result, or updates `pending` and returns None."""
        channel = self._channel(auth, deadline)
        return self._with_task(channel, pending, control, lambda task: task.poll(answers))

    def cancel_task(self, pending: Pending, auth: Auth, deadline: Deadline) -> None:
        self._with_task(self._channel(auth, deadline), pending, CallControl(), Task.cancel)

    def _with_task(
        self, channel: Channel, pending: Pending, control: CallControl, send: Callable[[Task], T]
    ) -> T:
        def send_in(session: Session) -> T:
            return send(Task(channel, session, pending, control))

        try:
            return self._with_session(channel, send_in, idempotent=False)
        except Refusal as refusal:
            raise explain_refusal(refusal) from None

    def _channel(self, auth: Auth, deadline: Deadline) -> Channel:
        return self._new_channel(Credentials(auth, self._endpoint), deadline)

    def _open(self, channel: Channel) -> Session:
        if session := self._session:
            return session
        if not waits.acquire(self._handshake_lock, channel.deadline.remaining()):
            raise channel.deadline.error()
        try:
            session = self._session or self._join_or_handshake(channel)
            self._session = session
            self.version = session.version
            return session
        finally:
            self._handshake_lock.release()

    def _join_or_handshake(self, channel: Channel) -> Session:
        if self._store and (stored := self._store.load()):
            return stored
        opened = handshake(channel, self.version)
        if not (self._store and opened.id):
            return opened
        shared = self._store.add(opened, channel.credentials.headers)
        if shared is not opened:
            with suppress(RemoteError):
                channel.end_session(opened)
        return shared

    def _discard_session(self, session: Session) -> None:
        if self._store and session.id:
            self._store.discard(session)
        if self._session is session:  # else another thread has replaced it already
            self._session = None

    def _with_session(self, channel: Channel, send: Callable[[Session], T], idempotent: bool) -> T:
        """Calls `send`, and retries once if the server rejected the session or the version."""
        session = self._open(channel)
        try:
            return send(session)
        except Refusal as refusal:
            if session.modern:
                new_session = self._fall_back_to_legacy(channel, session, refusal, idempotent)
            else:
                new_session = self._replace_expired_session(channel, session, refusal)
            if new_session is None:
                raise
            return send(new_session)
        except RemoteError:
            if not session.version_confirmed:
                self._discard_session(session)
            raise
        finally:
            if self._store and (current := self._session) and current.id:
                self._store.save(current, channel.credentials.headers)

    def _fall_back_to_legacy(
        self, channel: Channel, session: Session, refusal: Refusal, idempotent: bool
    ) -> Session | None:
        """Returns a legacy session to retry in, if the server turns out not to be modern."""
        wrong_version = refusal.definite and (
            (refusal.status in (400, 404, 405, 422) and refusal.rpc_code not in _TOOL_ERRORS)
            or (not session.version_confirmed and refusal.rpc_code in _UNKNOWN_REQUEST_ERRORS)
            or (not session.version_confirmed and refusal.is_session_error)
        )
        if wrong_version or not session.version_confirmed:
            self._discard_session(session)
        if refusal.maybe_ran:
            return None
        if wrong_version or (idempotent and not session.version_confirmed):
            with suppress(RemoteError):  # if the handshake fails too, report the first error
                new_session = self._open(channel)
                if not new_session.modern:
                    return new_session
        return None

    def _replace_expired_session(
        self, channel: Channel, session: Session, refusal: Refusal
    ) -> Session | None:
        """Returns a new session to retry in, if the refusal means that the old one is gone."""
        if refusal.status not in (400, 404):
            return None
        may_be_request_error = refusal.rpc_code in (*_UNKNOWN_REQUEST_ERRORS, *_TOOL_ERRORS)
        is_expired = (
            refusal.rpc_code == messages.UNSUPPORTED_VERSION
            or (session.id and refusal.status == 404 and not may_be_request_error)
            or _ping_fails_the_same_way(channel, session, refusal)
        )
        if not is_expired:
            return None
        self._discard_session(session)
        return self._open(channel)


def _ping_fails_the_same_way(channel: Channel, session: Session, refusal: Refusal) -> bool:
    """Tells a bad session from a bad call: both give a 400, but only the first fails a ping."""
    try:
        RpcRequest(channel, session).send("ping", {})
    except Refusal as ping_error:
        same_codes = (ping_error.status, ping_error.rpc_code) == (refusal.status, refusal.rpc_code)
        return same_codes and (
            ping_error.server_message == refusal.server_message or ping_error.is_session_error
        )
    except RemoteError:
        pass
    return False
