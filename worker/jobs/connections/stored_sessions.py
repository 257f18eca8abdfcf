"""The database behind an MCP client's `SessionStore`."""

import threading
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, fields

from portal.actions.connections import mcp_sessions
from portal.base import jsontext
from portal.base.database import UNAVAILABLE, release
from portal.base.jsontext import JsonObject
from portal.logic.connections.custom_headers import IDENTITY_HEADER, names_in_use
from portal.logic.connections.spec import REQUEST_KEYS
from portal.logic.mcp.messages import Session
from portal.models.connections import UserConnection
from portal.models.mcp_sessions import McpSession
from worker.net import RemoteError

REQUEST_ID_BLOCK = 1000
_SESSION_FIELDS = [each.name for each in fields(Session) if each.name != "request_ids"]
_KEPT_KEYS = ("id", "displayName", "endpoint", "auth", *REQUEST_KEYS)


def session_fingerprint(user_connection: UserConnection, credential_revision: str) -> str:
    spec, generation = user_connection.spec, user_connection.connection.generation
    return jsontext.digest([generation, credential_revision, spec.elicitation])


class _RequestIds(Iterator[int]):
    """This process's ids in a shared session, reserved in blocks. Thread-safe."""

    def __init__(self, row: McpSession, reserved: range) -> None:
        self._row, self._ids, self._lock = row, iter(reserved), threading.Lock()

    def __next__(self) -> int:
        release()  # the thread that has the lock may need a connection
        with self._lock:
            if (request_id := next(self._ids, None)) is None:
                self._ids = iter(mcp_sessions.reserve_request_ids(self._row, REQUEST_ID_BLOCK))
                request_id = next(self._ids, None)
        if request_id is None:
            raise RemoteError("session_ended", "The session with the server has ended. Try again.")
        return request_id


@dataclass
class _Loaded:
    row: McpSession
    session: Session
    state: JsonObject = field(repr=False)


class StoredSession:
    """The session of one user on one connection, or of one of their conversations."""

    def __init__(
        self, user_connection: UserConnection, conversation_id: str | None, fingerprint: str
    ) -> None:
        self._connection, self._user_connection = user_connection.connection, user_connection
        self._conversation_id, self._fingerprint = conversation_id, fingerprint
        # A user connection belongs to one user, so no two users have the same slot.
        self._slot = user_connection.id + (f" {conversation_id}" if conversation_id else "")
        self._loaded: _Loaded | None = None

    def load(self) -> Session | None:
        row = mcp_sessions.find_session(self._slot)
        if not (row and row.fingerprint == self._fingerprint and mcp_sessions.mark_in_use(row)):
            return None
        if (state := mcp_sessions.read_state(row)) is None:
            mcp_sessions.delete_session(row)
            return None
        return self._continue(row, state)

    def _continue(self, row: McpSession, state: JsonObject) -> Session:
        loaded = self._loaded
        if loaded is None or loaded.row.id != row.id:
            # Reserved here, so that a call needs no database between its claim and its request.
            ids = _RequestIds(row, mcp_sessions.reserve_request_ids(row, REQUEST_ID_BLOCK))
            session = Session(**state["session"], request_ids=ids)
            loaded = self._loaded = _Loaded(row, session, state)
        elif state != loaded.state:
            loaded.session.cookies, loaded.state = state["session"]["cookies"], state
        return loaded.session

    def add(self, session: Session, auth_headers: Mapping[str, str]) -> Session:
        first_id = next(session.request_ids)
        reserved = range(first_id, first_id + REQUEST_ID_BLOCK)
        row = McpSession(
            tenant=self._user_connection.tenant_id,
            user=self._user_connection.user_id,
            connection_id=self._connection.id,
            user_connection_id=self._user_connection.id,
            conversation_id=self._conversation_id,
            slot=self._slot,
            fingerprint=self._fingerprint,
            next_request_id=reserved.stop,
        )
        state = self._state_of(session, auth_headers)
        while not mcp_sessions.add_session(row, state):
            if other := self.load():
                return other
        session.request_ids = _RequestIds(row, reserved)
        self._loaded = _Loaded(row, session, state)
        return session

    def save(self, session: Session, auth_headers: Mapping[str, str]) -> None:
        loaded = self._loaded
        if loaded is None or loaded.session.id != session.id:
            return
        if (state := self._state_of(session, auth_headers)) != loaded.state:
            with suppress(*UNAVAILABLE):
                mcp_sessions.save_state(loaded.row, state)
                loaded.state = state

    def discard(self, session: Session) -> None:
        loaded = self._loaded
        if loaded and loaded.session.id == session.id:
            mcp_sessions.delete_session(loaded.row)

    def _state_of(self, session: Session, auth_headers: Mapping[str, str]) -> JsonObject:
        """Includes what it takes to end the session once its connection has been removed."""
        spec = self._connection.spec
        # A host's secrets are never copied. They are looked up again, as the identity is signed.
        left_out = {IDENTITY_HEADER, *spec.header_references}
        if spec.mode == "host_secret":
            left_out.update(names_in_use(spec.document))
        return {
            "session": {name: getattr(session, name) for name in _SESSION_FIELDS},
            "source": self._connection.source,
            "document": {key: spec.document[key] for key in _KEPT_KEYS if key in spec.document},
            "headers": {k: v for k, v in auth_headers.items() if k not in left_out},
        }
