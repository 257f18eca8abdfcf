"""Ending, holding or handing over many waiting calls, with the same few statements for any number.

It does what `transitions.change` and `change_approvers` do, but no evidence, totals or webhooks.
"""

import time
from collections import Counter
from typing import Any

from peewee import Case, ValuesList, fn

from portal.access.actor import Principal
from portal.actions import audit
from portal.actions.calls import telemetry
from portal.actions.calls.transitions import CALL_JOB, audit_details
from portal.actions.notifications import notices
from portal.base import queue
from portal.base.database import before_commit, is_postgres, transaction, tuples
from portal.base.database.prepared import copy_of
from portal.base.settings import settings
from portal.logic.calls.states import OPEN, Status, outcome_of
from portal.logic.notifications.webhooks import event_of
from portal.models.approvals import CountedCall
from portal.models.audit import AuditEntry
from portal.models.calls import Call, CallEvent, Conversation
from portal.models.notifications import Webhook

_COLUMNS = ("status", "error_code", "error_message", "approver_roles", "rule")
_PENDING = str(Status.PENDING_APPROVAL)


def change_all(
    tenant_id: str, changes: list[tuple[Call, dict[str, Any]]], by: Principal = audit.SYSTEM
) -> set[str]:
    """Give each call its new values of `_COLUMNS`. Return the ids of those that it left alone.

    They need more than it writes, or someone else has changed them first.
    """
    left = _needing_more(tenant_id, [pair for pair in changes if pair[1].keys() != {"rule"}])
    before, after, now = {}, {}, time.time()
    for call, fields in changes:
        if call.id in left:
            continue
        before[call.id], after[call.id] = call, copy_of(call)
        after[call.id].__data__.update(fields)
        # A call that only shows another rule keeps its time, and has no event.
        if fields.keys() != {"rule"}:
            after[call.id].updated_at = now
    if not before:
        return left
    with transaction():
        last_seqs = _lock_conversations(list(before.values()))
        updated = _update_calls(before, after)
        if calls := [after[key] for key in updated if after[key].updated_at == now]:
            _add_events(calls, before, last_seqs)
            notices.schedule_waiting([call for call in calls if call.status == _PENDING])
            before_commit(
                lambda: AuditEntry.insert_many(_audit_row(c, by) for c in calls).execute()
            )
        for call in calls:
            if call.status != _PENDING:
                telemetry.report(call, before[call.id].status, before[call.id].updated_at)
    return left | before.keys() - updated


def set_holds(calls: list[Call], reason: str | None) -> None:
    """Without a reason the calls go on, and a pending one gets its full time for approval again."""
    now = time.time()
    expiry = Case(None, [(Call.status == _PENDING, now + settings().approval_timeout)])
    update = Call.update(pause_reason=reason, updated_at=now, approval_expires_at=expiry).where(
        Call.id.in_([call.id for call in calls]),
        Call.status.in_(sorted(OPEN)),
        fn.COALESCE(Call.pause_reason, "") != (reason or ""),
    )
    with transaction():
        last_seqs = _lock_conversations(calls)
        columns = Call.id, Call.tenant_id, Call.conversation, Call.status, Call.updated_at
        if changed := list(update.returning(*columns).execute()):
            _add_events(changed, {call.id: call for call in changed}, last_seqs)
        for call in changed:
            if call.status == Status.QUEUED and not reason:
                queue.enqueue(queue.QueueName.CALLS, CALL_JOB, call.id)


def _lock_conversations(calls: list[Call]) -> dict[str, int]:
    """The usual lock order: a conversation, then its calls. Returns the `last_seq` of each."""
    ids = list({call.conversation_id for call in calls})
    locked = Conversation.select(Conversation.id, Conversation.last_seq)
    locked = locked.where(Conversation.id.in_(ids)).order_by(Conversation.id)
    return dict(tuples(locked.for_update() if is_postgres() else locked))


def _needing_more(tenant_id: str, changes: list[tuple[Call, dict[str, Any]]]) -> set[str]:
    counted = CountedCall.select(CountedCall.call_id)
    counted = counted.where(CountedCall.call_id.in_([call.id for call, _ in changes]))
    webhooks = Webhook.select(Webhook.events).where(Webhook.tenant == tenant_id, Webhook.enabled)
    subscribed = {event for (events,) in tuples(webhooks) for event in events.split()}
    return {key for (key,) in tuples(counted)} | {
        call.id
        for call, fields in changes
        if call.evidence_days or event_of(fields.get("status", call.status)) in subscribed
    }


def _update_calls(before: dict[str, Call], after: dict[str, Call]) -> list[str]:
    """Returns the ids of those that were still as they had been read, in order."""
    rows = []
    for key, call in after.items():
        stored = (getattr(Call, name).db_value(call.__data__[name]) for name in _COLUMNS)
        rows.append((key, before[key].status, before[key].updated_at, call.updated_at, *stored))
    new = ValuesList(rows).cte("new", columns=("id", "was", "since", "updated_at", *_COLUMNS))
    still_pending = [(new.c.status == _PENDING, Call.approval_expires_at)]
    values = {name: new.c[name] for name in ("updated_at", *_COLUMNS)}
    update = Call.update(**values, approval_expires_at=Case(None, still_pending))
    unchanged = Call.id == new.c.id, Call.status == new.c.was, Call.updated_at == new.c.since
    update = update.with_cte(new).from_(new).where(*unchanged)
    return sorted(key for (key,) in tuples(update.returning(Call.id)))


def _add_events(calls: list[Call], before: dict[str, Call], last_seqs: dict[str, int]) -> None:
    events, no_longer_pending = [], Counter[str]()
    for call in calls:
        key, was = call.conversation_id, before[call.id].status
        last_seqs[key] += 1
        no_longer_pending[key] += was == Status.PENDING_APPROVAL and call.status != was
        events.append((call.tenant_id, key, last_seqs[key], call.id, str(call.status)))
    CallEvent.insert_many(
        events, ["tenant_id", "conversation", "seq", "call_id", "status"]
    ).execute()
    rows = [(key, last_seqs[key], count) for key, count in no_longer_pending.items()]
    new = ValuesList(rows).cte("new", columns=("id", "seq", "ended"))
    Conversation.update(
        last_seq=new.c.seq,
        pending_count=Conversation.pending_count - new.c.ended,
        updated_at=calls[0].updated_at,
    ).with_cte(new).from_(new).where(Conversation.id == new.c.id).execute()
    queue.wake(*{key for call in calls for key in (call.tenant_id, call.conversation_id, call.id)})


def _audit_row(call: Call, by: Principal) -> dict[str, Any]:
    return {
        "tenant": call.tenant_id,
        "actor": by.label,
        "actor_id": by.user_id,
        "action": f"call.{call.status}",
        "target": call.tool_alias,
        "target_id": call.id,
        "outcome": str(outcome_of(call.status, call.error_code)),
        "details": audit_details(call),
    }
