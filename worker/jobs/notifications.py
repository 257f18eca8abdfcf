"""Sending what is in the outbox, at least once each, and adding notices and reset links to it."""

import threading
import time
from collections.abc import Mapping
from dataclasses import replace

from portal.access.actor import load_actor
from portal.access.notifications.channels import link_location, read_target, wants_mail
from portal.access.notifications.webhooks import secret_location
from portal.access.secrets import read_secret
from portal.actions.notifications import notices, outbox, password_mail
from portal.actions.notifications.channels import delete_subscription
from portal.actions.notifications.webhooks import disable_after_410
from portal.actions.secrets import delete_secret
from portal.actions.sign_in.password_links import is_usable, record_mailing
from portal.base.errors import Misconfigured
from portal.base.queue import QueueName
from portal.base.settings import settings
from portal.logic.notifications import mail, push
from portal.logic.notifications.messages import Message, for_push
from portal.logic.notifications.notices import NOTICE_EVENT
from portal.logic.notifications.webhooks import signed_headers
from portal.models.notifications import Delivery, PushSubscription, ResetRequest, Webhook
from worker.jobs.connections.clients import outbound
from worker.net import ByteLimit, Deadline, RemoteError, Transfer, smtp
from worker.runtime.lease_renewal import Lease
from worker.runtime.registry import every, job_when_due

MAX_JOB_SECONDS = 5
POST_TIMEOUT_SECONDS = 15
# The thread that is sending for each channel. A channel gets at most one thread in a worker, so
# that a slow receiver delays only its own messages.
_sending: dict[str, int] = {}


@every(1)
def process_notices() -> None:
    notices.process(time.time())


@job_when_due(QueueName.BACKGROUND, lambda: ResetRequest.select(ResetRequest.id))
def answer_reset_request(request_id: str) -> None:
    password_mail.answer_reset_request(request_id)


@job_when_due(QueueName.BACKGROUND, outbox.due_channels)
def send_due(channel_id: str) -> None:
    thread = threading.get_ident()
    if _sending.setdefault(channel_id, thread) != thread:
        return
    try:
        end = time.monotonic() + MAX_JOB_SECONDS
        while time.monotonic() < end and (delivery := outbox.claim_next(channel_id)):
            try:
                with Lease(delivery):
                    _send(delivery)
            except (RemoteError, Misconfigured) as error:
                outbox.record_failure(delivery, error.message)
    finally:
        del _sending[channel_id]


def _send(delivery: Delivery) -> None:
    """One that is out of date by now is dropped."""
    if delivery.about and not notices.bring_up_to_date(delivery):
        outbox.record(delivery, "dropped", "It was no longer needed.")
    elif delivery.transport == outbox.WEBHOOK:
        _send_webhook(delivery)
    elif delivery.transport == outbox.PUSH:
        _send_push(delivery)
    elif delivery.event in (mail.INVITATION_EVENT, mail.RESET_EVENT):
        _send_password_link(delivery)
    elif delivery.event == NOTICE_EVENT and not wants_mail(delivery.user_id or ""):
        outbox.record(delivery, "dropped", "Mail was switched off.")
    elif message := _message_or_drop(delivery):
        _send_by_smtp(delivery, message)


def _send_webhook(delivery: Delivery) -> None:
    if (webhook := Webhook.get_or_none(Webhook.id == delivery.channel_id)) is None:
        return
    headers = signed_headers(
        _signing_secrets(webhook), delivery.id, int(time.time()), delivery.body
    )
    url = Webhook.sealed_url.unseal(webhook.id, webhook.sealed_url)
    if _post_and_record(delivery, url, headers, delivery.body.encode()) == 410:
        disable_after_410(webhook)


def _signing_secrets(webhook: Webhook) -> list[str]:
    stored = read_secret(secret_location(webhook))
    if stored is None:
        raise Misconfigured("This webhook has no signing secret. Replace it.")
    newest_first = stored.value.split()
    old_secret_valid = time.time() < (webhook.old_secret_until or 0)
    return newest_first[:2] if old_secret_valid else newest_first[:1]


def _post_and_record(delivery: Delivery, url: str, headers: Mapping[str, str], body: bytes) -> int:
    """Return the HTTP status. Raises `RemoteError` if there is none."""
    transfer = Transfer(Deadline(POST_TIMEOUT_SECONDS), ByteLimit(0))
    with outbound().open("POST", url, headers, body, transfer) as reply:
        reply.drain()
    # Only the status is kept: showing the body would let a user read through the worker.
    result = f"HTTP {reply.status}"
    if 200 <= reply.status < 300:
        outbox.record(delivery, "delivered", result)
    else:
        outbox.record_failure(delivery, result, reply.headers.get("Retry-After", ""))
    return reply.status


def _send_password_link(delivery: Delivery) -> None:
    link = read_secret(link_location(delivery))
    if link and is_usable(link.value):
        try:
            _send_by_smtp(delivery, replace(outbox.message_of(delivery), url=link.value))
        finally:
            record_mailing(link.value, delivery.status == "delivered")
    else:
        outbox.record(delivery, "dropped", "The link was used or replaced, or has expired.")
    if delivery.status != "pending":
        delete_secret(link_location(delivery))


def _send_by_smtp(delivery: Delivery, message: Message) -> None:
    if (actor := load_actor(delivery.user_id or "")) is None:
        return
    config, address = settings(), actor.email
    if not (config.smtp_server and config.mail_sender):
        raise Misconfigured("The worker has no MCP_PORTAL_SMTP_URL.")
    try:
        email = mail.build_email(
            message, config.mail_sender, address, delivery.id, delivery.created_at
        )
    except ValueError:
        outbox.record(delivery, "failed", "The address cannot be written in a mail header.")
        return
    try:
        smtp.send(config.smtp_server, config.ca_bundle, email, address)
    except smtp.MailError as error:
        if error.permanent:
            outbox.record(delivery, "failed", error.message)
        else:
            outbox.record_failure(delivery, error.message)
    else:
        outbox.record(delivery, "delivered", "The mail server accepted it.")


def _send_push(delivery: Delivery) -> None:
    subscription = PushSubscription.get_or_none(PushSubscription.id == delivery.channel_id)
    if not (subscription and (target := read_target(subscription))):
        outbox.record(delivery, "dropped", "The device was removed.")
    elif message := _message_or_drop(delivery):
        payload = for_push(message, tag=delivery.id)
        headers, body = push.build_request(target, payload, settings().base_url, time.time())
        if _post_and_record(delivery, target.endpoint, headers, body) in (404, 410):
            outbox.record(delivery, "failed", "The browser has ended this subscription.")
            delete_subscription(subscription)


def _message_or_drop(delivery: Delivery) -> Message | None:
    if (actor := load_actor(delivery.user_id or "")) and actor.is_active:
        return outbox.message_of(delivery)
    outbox.record(delivery, "dropped", "It was no longer needed.")
    return None
