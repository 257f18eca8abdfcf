"""Storing MCP sessions, so that every worker continues the same one, and dropping them."""

import time
from typing import Any

from portal.access.secrets import SecretLocation, read_if_decryptable
from portal.actions.secrets import delete_secret, put_secret, replace_secret
from portal.base import jsontext
from portal.base.database import lock, transaction
from portal.base.database.prepared import Select, param
from portal.base.jsontext import JsonObject
from portal.logic.calls.states import Status
from portal.models.calls import Call, Conversation
from portal.models.mcp_sessions import McpSession, McpSessionUse

IDLE_SECONDS = 30 * 60
# A session in use is written to this rarely, so it ends up to this much later than IDLE_SECONDS.
TOUCH_SECONDS = 60
RETRY_SECONDS = 30
_BATCH_SIZE = 200
_BY_SLOT = Select(McpSession, lambda: McpSession.slot == param("slot"))


def find_session(slot: str) -> McpSession | None:
    return _BY_SLOT.first(slot=slot)


def _state_location(row: McpSession) -> SecretLocation:
    return SecretLocation("mcp_session", row.tenant_id, row.user_id, identity=row.id)


def read_state(row: McpSession) -> JsonObject | None:
    """None if it is gone or cannot be decrypted. Either way, a new session takes its place."""
    stored = read_if_decryptable(_state_location(row))
    return dict(jsontext.loads(stored)) if stored else None


def _idle_deadline() -> float:
    return time.time() + IDLE_SECONDS + TOUCH_SECONDS


def add_session(row: McpSession, state: JsonObject) -> bool:
    """Save a new session. Returns False if another worker has just saved an equivalent one."""
    with transaction():
        lock(f"mcp session {row.slot}")
        if other := find_session(row.slot or ""):
            if other.fingerprint == row.fingerprint:
                return False
            drop_sessions(McpSession.id == other.id)
        row.end_at = _idle_deadline()
        row.save(force_insert=True)
        put_secret(_state_location(row), jsontext.dumps(state))
    return True


def save_state(row: McpSession, state: JsonObject) -> None:
    replace_secret(_state_location(row), jsontext.dumps(state))


def mark_in_use(row: McpSession) -> bool:
    """Postpone the idle timeout. Returns False if the session has been dropped."""
    if row.end_at >= time.time() + IDLE_SECONDS:
        return True
    live = (McpSession.id == row.id) & McpSession.slot.is_null(False)
    with transaction():
        return bool(McpSession.update(end_at=_idle_deadline()).where(live).execute())


def reserve_request_ids(row: McpSession, count: int) -> range:
    """Ids that no other worker uses in this session. Empty if the session has ended."""
    update = McpSession.update(next_request_id=McpSession.next_request_id + count)
    with transaction():
        update.where(McpSession.id == row.id).execute()
        current = McpSession.get_or_none(id=row.id)
    return range(current.next_request_id - count, current.next_request_id) if current else range(0)


def drop_sessions(condition: Any) -> None:
    """No further call uses these sessions, and a worker soon tells their servers to end them."""
    now = time.time()
    drop = McpSession.update(slot=None, dropped_at=now, end_at=now)
    with transaction():
        drop.where(condition, McpSession.slot.is_null(False)).execute()


def delete_session(row: McpSession) -> None:
    with transaction():
        delete_secret(_state_location(row))
        McpSession.delete().where(McpSession.id == row.id).execute()


def forget_all_sessions() -> None:
    """Delete every session without telling its server."""
    with transaction():
        for row in list(McpSession.select()):
            delete_session(row)


def due_sessions() -> Any:
    """The sessions that are dropped or idle."""
    due = McpSession.select(McpSession.id).where(McpSession.end_at <= time.time())
    return due.order_by(McpSession.end_at).limit(_BATCH_SIZE)


def begin_ending(session_id: str) -> McpSession | None:
    """Drop a due session and return it, unless a call is running in it. It is due again later."""
    now = time.time()
    is_due = (McpSession.id == session_id) & (McpSession.end_at <= now)
    row: McpSession | None = McpSession.get_or_none(is_due)
    if row is None:
        return None
    with transaction():
        if _has_running_call(row):
            later = now + RETRY_SECONDS if row.dropped_at else _idle_deadline()
            McpSession.update(end_at=later).where(is_due).execute()
            return None
        drop = McpSession.update(
            slot=None, dropped_at=row.dropped_at or now, end_at=now + RETRY_SECONDS
        )
        return row if drop.where(is_due).execute() else None


def _has_running_call(row: McpSession) -> bool:
    calls = Call.select().where(
        Call.status == Status.RUNNING,
        Call.tenant_id == row.tenant_id,
        Call.user_id == row.user_id,
        Call.connection_id == row.connection_id,
        Call.created_at <= (row.dropped_at or time.time()),
    )
    if row.conversation_id:
        calls = calls.where(Call.conversation == row.conversation_id)
    return bool(calls.exists())


def record_use(call: Call, session_digest: str) -> bool:
    """Returns whether the call's conversation last used another session on this connection."""
    key = {"conversation": call.conversation_id, "connection_id": call.connection_id}
    last = McpSessionUse.get_or_none(**key)
    if last and last.session_digest == session_digest:
        return False
    row = McpSessionUse.insert(tenant_id=call.tenant_id, session_digest=session_digest, **key)
    upsert = row.on_conflict(
        conflict_target=[McpSessionUse.conversation, McpSessionUse.connection_id],
        update={"session_digest": session_digest},
    )
    with transaction():
        # Takes the conversation's lock, in case it is being deleted.
        keep = Conversation.update(last_seq=Conversation.last_seq)
        if keep.where(Conversation.id == call.conversation_id).execute():
            upsert.execute()
    return last is not None
