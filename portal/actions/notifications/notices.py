"""Turning events into notices, in four steps.

1. `schedule` stores one row in the call's transaction, whoever must be told.
2. `address_due`, in a worker, copies that row for each recipient, and keeps it for the reminder.
3. `send_due` joins a recipient's rows into one message, and adds it to the outbox.
4. `bring_up_to_date` writes it again for each attempt to send it.
"""

import time
from collections.abc import Collection, Iterable, Iterator
from functools import partial
from typing import Any

from peewee import chunked

from portal.access.calls.views import call_url
from portal.access.notifications.channels import subscriptions_of, wants_mail
from portal.access.notifications.recipients import (
    Recipients,
    awaited_roles,
    calls_needing_action,
    calls_without_content,
    count_needing_approval,
    load_recipient,
)
from portal.actions.notifications import outbox
from portal.base import jsontext
from portal.base.database import lock, transaction, tuples
from portal.base.database.prepared import Prepared, param
from portal.base.ids import first_id_at
from portal.base.jsontext import JsonObject
from portal.base.settings import settings
from portal.logic.notifications import notices
from portal.logic.notifications.messages import CHAT_FORMATS
from portal.logic.notifications.notices import NOTICE_EVENT, Item, Kind
from portal.models.calls import Call
from portal.models.notifications import Delivery, PendingNotice, Webhook
from portal.models.people import User

#: A kind, a call's id, and whether it is a reminder.
About = tuple[str, str, bool]

BATCH = 50
# The kind of a row that stands for all that waits for one user. Its id is this and the user's.
_CATCH_UP = "catch-up."
_SCHEDULE = Prepared(
    lambda: _starting_over(
        PendingNotice.insert(
            {name: param(name) for name in ("id", "tenant", "call_id", "kind", "due_at")}
        )
    )
)
_ANY_DUE = Prepared(
    lambda: (
        PendingNotice.select(PendingNotice.id).where(PendingNotice.due_at <= param("by")).limit(1)
    )
)


def schedule(call: Call, kind: Kind) -> None:
    """Doing this again for the same call and kind starts its notice and reminder over."""
    _SCHEDULE.run(**_row(call.tenant_id, call.id, kind, time.time() + notices.delay_of(kind)))


def schedule_waiting(calls: list[Call]) -> None:
    """`schedule`, in one statement, for calls that wait for approval."""
    due_at = time.time() + notices.WAIT_SECONDS
    if rows := [_row(call.tenant_id, call.id, Kind.WAITING, due_at) for call in calls]:
        _starting_over(PendingNotice.insert_many(rows)).execute()


def _row(tenant_id: str, call_id: str, kind: str, due_at: float) -> JsonObject:
    key = f"{call_id}.{kind}"
    return {"id": key, "tenant": tenant_id, "call_id": call_id, "kind": str(kind), "due_at": due_at}


def _starting_over(insert: Any) -> Any:
    preserve = [PendingNotice.reminder, PendingNotice.due_at]
    return insert.on_conflict(conflict_target=[PendingNotice.id], preserve=preserve)


def catch_up(tenant_id: str, user_ids: Collection[str]) -> None:
    """Tell these users of the calls that began to wait before they could be told."""
    common = {"tenant": tenant_id, "call_id": "", "kind": _CATCH_UP, "due_at": time.time()}
    _add([common | {"id": _CATCH_UP + user_id} for user_id in user_ids])


def catch_up_on_roles(tenant_id: str, user_ids: Collection[str], gained: Collection[str]) -> None:
    if user_ids and gained and awaited_roles(tenant_id).intersection(gained):
        catch_up(tenant_id, user_ids)


def _add(rows: Iterable[JsonObject]) -> None:
    for batch in chunked(rows, 500):
        # A row that is still unsent already says the same.
        PendingNotice.insert_many(batch).on_conflict_ignore().execute()


def process(now: float) -> None:
    """Safe to run in several workers at once."""
    # Looking ahead lets the later calls of a burst join the notice about the first.
    horizon = now + notices.WAIT_SECONDS
    if _ANY_DUE.rows(by=horizon):
        address_due(horizon)
        send_due(now)


def address_due(horizon: float) -> None:
    due = PendingNotice.select().where(
        PendingNotice.recipient_id == "", PendingNotice.due_at <= horizon
    )
    while batch := list(due.order_by(PendingNotice.due_at).limit(BATCH)):
        calls, recipients = calls_without_content(row.call_id for row in batch), Recipients()
        found = [(row, recipients.of(calls.get(row.call_id), row.kind)) for row in batch]
        with transaction():
            lock("notices")
            for row, recipient_ids in found:
                _address(row, recipient_ids)


def _address(row: PendingNotice, recipient_ids: set[str]) -> None:
    unchanged = (PendingNotice.id == row.id) & (PendingNotice.due_at == row.due_at)
    if recipient_ids and row.kind in notices.NEEDS_ACTION and not row.reminder:
        later = row.due_at + notices.REMINDER_SECONDS
        claimed = PendingNotice.update(reminder=True, due_at=later).where(unchanged).execute()
    else:
        claimed = PendingNotice.delete().where(unchanged).execute()
    if not claimed:
        return
    event = _row(row.tenant_id, row.call_id, row.kind, row.due_at) | {"reminder": row.reminder}
    _add(_copy_for(each, event) for each in recipient_ids)
    if row.kind == _CATCH_UP:
        _add(_catch_up_copies(row))


def _catch_up_copies(row: PendingNotice) -> Iterator[JsonObject]:
    user_id, due_at = row.id.removeprefix(_CATCH_UP), row.due_at + notices.WAIT_SECONDS
    for call_id, status in calls_needing_action(row.tenant_id, user_id):
        kind = notices.kind_of(status, None) or Kind.QUESTION
        yield _copy_for(user_id, _row(row.tenant_id, call_id, kind, due_at))


def _copy_for(recipient_id: str, event: JsonObject) -> JsonObject:
    return event | {"id": f"{event['id']}.{recipient_id}", "recipient_id": recipient_id}


def send_due(now: float) -> None:
    due = PendingNotice.select(PendingNotice.recipient_id).where(
        PendingNotice.recipient_id != "", PendingNotice.due_at <= now
    )
    for (recipient_id,) in tuples(due.distinct()):
        _notify(recipient_id, now)


def _notify(recipient_id: str, now: float) -> None:
    own = PendingNotice.recipient_id == recipient_id
    pending = PendingNotice.select().where(own).order_by(PendingNotice.id)
    rows = {(row.kind, row.call_id, row.reminder): row for row in pending}
    items = _items(recipient_id, rows)
    # If what fell due has been dealt with, the rest has not waited long enough yet.
    is_due = any(rows[about].due_at <= now for about in items)
    done = [row.id for about, row in rows.items() if is_due or about not in items]
    with transaction():
        lock("notices")
        if is_due and (quiet_until := _last_notice_at(recipient_id) + notices.QUIET_SECONDS) > now:
            PendingNotice.update(due_at=quiet_until).where(own).execute()
            return
        deleted = sum(
            PendingNotice.delete().where(PendingNotice.id.in_(ids)).execute()
            for ids in chunked(done, 500)
        )
        if deleted and is_due and (recipient := load_recipient(recipient_id)):
            _add_deliveries(recipient, _content(recipient, items) | {"about": list(items)})


def bring_up_to_date(delivery: Delivery) -> bool:
    """Write a notice again, just before an attempt to send it. False if none of it holds.

    A retry can come days later, when calls are decided or the person has lost the role.
    """
    recipient = load_recipient(delivery.user_id or delivery.channel_id)
    if not (recipient and (items := _items(recipient.id, delivery.about))):
        return False
    outbox.rewrite(delivery, **_content(recipient, items))
    return True


def _last_notice_at(recipient_id: str) -> float:
    recent = Delivery.id >= first_id_at(time.time() - notices.QUIET_SECONDS)
    theirs = (Delivery.user == recipient_id) | (Delivery.channel_id == recipient_id)
    sent = Delivery.select(Delivery.created_at).where(
        recent, theirs, Delivery.event == NOTICE_EVENT
    )
    return max((created_at for (created_at,) in tuples(sent)), default=0.0)


def _items(recipient_id: str, about: Collection[About]) -> dict[About, Item]:
    """Those that still hold, and that the recipient may still be told."""
    calls, recipients = calls_without_content(call_id for _, call_id, _ in about), Recipients()
    return {
        (kind, call_id, reminder): _item(kind, calls[call_id], reminder, recipients)
        for kind, call_id, reminder in about
        if recipient_id in recipients.of(calls.get(call_id), kind)
    }


def _item(kind: str, call: Call, reminder: bool, recipients: Recipients) -> Item:
    owner = recipients.user(call.user_id)
    return Item(
        Kind(kind),
        reminder,
        tool=call.remote_name,
        connection=call.connection_name,
        requested_by=owner.email if owner else "a deleted user",
        status=call.status,
        url=call_url(call.id),
        decided_by=call.decided_by,
        approver_roles=sorted(call.approvers.roles) if kind == Kind.WAITING else (),
        concerns=[each["kind"] for each in call.concerns] if kind == Kind.WAITING else (),
    )


def _add_deliveries(recipient: User | Webhook, content: JsonObject) -> None:
    if isinstance(recipient, Webhook):
        outbox.add_for_webhook(recipient, NOTICE_EVENT, content)
        return
    if wants_mail(recipient.id):
        outbox.add_mail(recipient, NOTICE_EVENT, content)
    for subscription in subscriptions_of(recipient.id):
        outbox.add_push(subscription, NOTICE_EVENT, content)


def _content(recipient: User | Webhook, items: dict[About, Item]) -> JsonObject:
    base_url, tenant = settings().base_url, recipient.tenant
    compose = partial(notices.compose, list(items.values()), base_url, tenant.name)
    if isinstance(recipient, User):
        footer = f"Opening a link decides nothing. Choose your notices at {base_url}/notifications"
        return outbox.personal(compose(footer, count_needing_approval(tenant.id, recipient.id)))
    message = compose(waiting=count_needing_approval(tenant.id))
    summary = message.lines[0].text if len(items) == 1 else message.title
    return {"summary": summary, "body": jsontext.dumps(CHAT_FORMATS[recipient.format](message))}
