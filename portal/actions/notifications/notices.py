"""Turning events into notices, in four steps.

1. `schedule` stores one row in the call's transaction, whoever must be told.
2. `address_due`, in a worker, copies that row for each recipient, and keeps it for the reminder.
3. `send_due` joins a recipient's rows into one message, and adds it to the outbox.
4. `bring_up_to_date` writes it again for each attempt to send it.
"""

import time
from collections.abc import Collection, Iterator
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
from portal.models.people import Tenant, User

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
    _SCHEDULE.run(
        id=f"{call.id}.{kind}",
        tenant=call.tenant_id,
        call_id=call.id,
        kind=str(kind),
        due_at=time.time() + notices.delay_of(kind),
    )


def schedule_waiting(calls: list[Call]) -> None:
    """`schedule`, in one statement, for calls that wait for approval."""
    kind = Kind.WAITING
    common = {"kind": str(kind), "due_at": time.time() + notices.delay_of(kind)}
    rows = [
        common | {"id": f"{c.id}.{kind}", "tenant": c.tenant_id, "call_id": c.id} for c in calls
    ]
    if rows:
        _starting_over(PendingNotice.insert_many(rows)).execute()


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


def _add(rows: list[JsonObject]) -> None:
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
    if row.kind == _CATCH_UP:
        _add(_copies_for_catch_up(row))
    common = {
        "tenant": row.tenant_id,
        "call_id": row.call_id,
        "kind": row.kind,
        "reminder": row.reminder,
        "due_at": row.due_at,
    }
    _add([common | {"id": f"{row.id}.{each}", "recipient_id": each} for each in recipient_ids])


def _copies_for_catch_up(row: PendingNotice) -> list[JsonObject]:
    user_id, copies = row.id.removeprefix(_CATCH_UP), []
    due_at = row.due_at + notices.WAIT_SECONDS
    common = {"tenant": row.tenant_id, "recipient_id": user_id, "due_at": due_at}
    for call_id, status in calls_needing_action(row.tenant_id, user_id):
        kind = str(notices.kind_of(status, None) or Kind.QUESTION)
        copies.append(
            common | {"id": f"{call_id}.{kind}.{user_id}", "call_id": call_id, "kind": kind}
        )
    return copies


def send_due(now: float) -> None:
    due = PendingNotice.select(PendingNotice.recipient_id).where(
        PendingNotice.recipient_id != "", PendingNotice.due_at <= now
    )
    for (recipient_id,) in tuples(due.distinct()):
        _notify(recipient_id, now)


def _notify(recipient_id: str, now: float) -> None:
    own = PendingNotice.recipient_id == recipient_id
    rows = list(PendingNotice.select().where(own).order_by(PendingNotice.id))
    calls, recipients = calls_without_content(row.call_id for row in rows), Recipients()
    current = [
        row for row in rows if recipient_id in recipients.of(calls.get(row.call_id), row.kind)
    ]
    # If what fell due has been dealt with, the rest has not waited long enough yet.
    is_due = any(row.due_at <= now for row in current)
    about = [(row.kind, row.call_id, row.reminder) for row in current] if is_due else []
    items = [_item(kind, calls[key], again, recipients) for kind, key, again in about]
    done = {row.id for row in rows} - (set() if is_due else {row.id for row in current})
    with transaction():
        lock("notices")
        if items and (quiet_until := _last_notice_at(recipient_id) + notices.QUIET_SECONDS) > now:
            PendingNotice.update(due_at=quiet_until).where(own).execute()
            return
        deleted = sum(
            PendingNotice.delete().where(PendingNotice.id.in_(ids)).execute()
            for ids in chunked(done, 500)
        )
        if not (deleted and items):
            return
        for delivery in _add_deliveries(rows[0].tenant_id, recipient_id, items):
            outbox.rewrite(delivery, about=about)


def bring_up_to_date(delivery: Delivery) -> bool:
    """Write a notice again, just before an attempt to send it. False if none of it holds.

    A retry can come days later, when calls are decided or the person has lost the role.
    """
    recipient_id, recipients = delivery.user_id or delivery.channel_id, Recipients()
    calls = calls_without_content(call_id for _, call_id, _ in delivery.about)
    items = [
        _item(kind, calls[call_id], reminder, recipients)
        for kind, call_id, reminder in delivery.about
        if recipient_id in recipients.of(calls.get(call_id), kind)
    ]
    if not items:
        return False
    if delivery.user_id:
        columns = _for_person(delivery.tenant_id, recipient_id, items).columns
    elif chat := _for_chat(Webhook.get_or_none(Webhook.id == recipient_id), items):
        columns = {"summary": chat[0], "body": jsontext.dumps(chat[1])}
    else:
        return False
    outbox.rewrite(delivery, **columns)
    return True


def _last_notice_at(recipient_id: str) -> float:
    recent = Delivery.id >= first_id_at(time.time() - notices.QUIET_SECONDS)
    theirs = (Delivery.user == recipient_id) | (Delivery.channel_id == recipient_id)
    sent = Delivery.select(Delivery.created_at).where(
        recent, theirs, Delivery.event == NOTICE_EVENT
    )
    return max((created_at for (created_at,) in tuples(sent)), default=0.0)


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


def _add_deliveries(tenant_id: str, recipient_id: str, items: list[Item]) -> Iterator[Delivery]:
    if user := User.get_or_none(User.id == recipient_id):
        body = _for_person(tenant_id, user.id, items)
        if wants_mail(user.id):
            yield outbox.add_mail(user, NOTICE_EVENT, body)
        for subscription in subscriptions_of(user.id):
            yield outbox.add_push(subscription, NOTICE_EVENT, body)
    elif (webhook := Webhook.get_or_none(id=recipient_id)) and (chat := _for_chat(webhook, items)):
        yield outbox.add_for_webhook(webhook, NOTICE_EVENT, *chat)


def _for_person(tenant_id: str, user_id: str, items: list[Item]) -> outbox.PersonalBody:
    base_url = settings().base_url
    footer = f"Opening a link decides nothing. Choose your notices at {base_url}/notifications"
    tenant, waiting = Tenant.get_by_id(tenant_id).name, count_needing_approval(tenant_id, user_id)
    return outbox.PersonalBody(notices.compose(items, base_url, tenant, footer, waiting))


def _for_chat(webhook: Webhook | None, items: list[Item]) -> tuple[str, JsonObject] | None:
    """The summary and the body. None if the webhook is gone, or is no longer a chat's."""
    if not (webhook and (render := CHAT_FORMATS.get(webhook.format))):
        return None
    tenant, waiting = webhook.tenant.name, count_needing_approval(webhook.tenant_id)
    message = notices.compose(items, settings().base_url, tenant, waiting=waiting)
    return message.lines[0].text if len(items) == 1 else message.title, render(message)
