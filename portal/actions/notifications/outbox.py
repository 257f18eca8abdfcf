"""Adding, leasing and finishing the deliveries of webhooks, mail and web push.

A delivery is added in the transaction of the change that it reports (a transactional outbox).
"""

import time
from dataclasses import replace
from typing import Any

import msgspec
from peewee import JOIN

from portal.access.notifications.channels import mail_channel
from portal.actions import leases
from portal.base import queue
from portal.base.database import transaction
from portal.base.jsontext import JsonObject
from portal.logic.notifications.messages import Message
from portal.logic.notifications.webhooks import retry_delay
from portal.models.notifications import Delivery, PushSubscription, Webhook
from portal.models.people import Tenant, User

SEND_JOB = "worker.jobs.notifications.send_due"
WEBHOOK, MAIL, PUSH = "webhook", "mail", "push"


def personal(message: Message) -> JsonObject:
    """The `content` of a delivery by mail or push: the columns that say what it is."""
    return {"summary": message.title, "body": msgspec.json.encode({"message": message}).decode()}


def message_of(delivery: Delivery) -> Message:
    return msgspec.convert(msgspec.json.decode(delivery.body)["message"], Message)


def add_for_webhook(webhook: Webhook, event: str, content: JsonObject) -> Delivery:
    return _add(webhook.tenant_id, WEBHOOK, webhook.id, event=event, **content)


def add_mail(user: User, event: str, content: JsonObject, bulk: bool = False) -> Delivery:
    channel_id = mail_channel(user.tenant_id, bulk)
    return _add(user.tenant_id, MAIL, channel_id, user=user.id, event=event, **content)


def mail_administrators(tenant_id: str, event: str, message: Message) -> None:
    footer = "You get this because you administer this organization in MCP Portal."
    is_admin = (User.is_admin | User.is_host_admin) & ~User.disabled
    for admin in list(User.select().where(User.tenant == tenant_id, is_admin)):
        add_mail(admin, event, personal(replace(message, footer=footer)))


def add_push(device: PushSubscription, event: str, content: JsonObject) -> Delivery:
    return _add(device.tenant_id, PUSH, device.id, user=device.user_id, event=event, **content)


def _add(tenant_id: str, transport: str, channel_id: str, **columns: object) -> Delivery:
    columns["next_attempt_at"] = time.time()
    delivery: Delivery = Delivery.create(
        tenant=tenant_id, transport=transport, channel_id=channel_id, **columns
    )
    # A job for each of thousands of invitations would be wasted. Workers find them when due.
    if channel_id != mail_channel(tenant_id, bulk=True):
        enqueue_send(channel_id)
    return delivery


def enqueue_send(channel_id: str) -> None:
    queue.enqueue(queue.QueueName.BACKGROUND, SEND_JOB, channel_id)


def _due(*columns: Any) -> Any:
    """Select due deliveries, except those of a disabled webhook or a suspended tenant."""
    is_open = (Delivery.transport != WEBHOOK) | Webhook.enabled
    return (
        Delivery.select(*columns)
        .join(Tenant)
        .join_from(Delivery, Webhook, JOIN.LEFT_OUTER, on=Webhook.id == Delivery.channel_id)
        .where(Delivery.next_attempt_at <= time.time(), is_open, ~Tenant.suspended)
        .where(leases.is_free(Delivery))
    )


def due_channels() -> Any:
    return _due(Delivery.channel_id).distinct()


def rewrite(delivery: Delivery, **columns: object) -> None:
    with transaction():
        Delivery.update(**columns).where(_unchanged(delivery)).execute()
    delivery.__data__.update(columns)


def claim_next(channel_id: str) -> Delivery | None:
    """The message that has been due the longest, leased so that no other worker sends it."""
    due = _due(Delivery).where(Delivery.channel_id == channel_id).order_by(Delivery.next_attempt_at)
    while found := list(due.limit(1)):
        attempts = found[0].attempts + 1
        if delivery := leases.acquire(Delivery, _unchanged(found[0]), attempts=attempts):
            return delivery
    return None


def record_failure(delivery: Delivery, result: str, retry_after: str = "") -> None:
    """Schedule the next attempt or, after the last, give up."""
    if (delay := retry_delay(delivery.attempts, retry_after)) is None:
        record(delivery, "failed", result)
    else:
        record(delivery, "pending", result, time.time() + delay)


def record(delivery: Delivery, status: str, result: str, retry_at: float | None = None) -> None:
    change = Delivery.update(
        status=status, next_attempt_at=retry_at, last_result=result, **leases.RELEASED
    )
    with transaction():
        if change.where(_unchanged(delivery)).execute():
            delivery.status = status


def _unchanged(delivery: Delivery) -> Any:
    return (Delivery.id == delivery.id) & (Delivery.attempts == delivery.attempts)
