"""Managing a tenant's webhooks."""

import time
from contextlib import suppress
from urllib.parse import urlsplit

from portal.access.actor import Actor, Principal
from portal.access.connections.lookup import network_policy
from portal.access.notifications.webhooks import access_webhook, secret_location, webhooks_of
from portal.access.secrets import read_secret
from portal.actions import audit, leases
from portal.actions.notifications import outbox
from portal.actions.secrets import delete_secret, put_secret
from portal.base import jsontext
from portal.base.database import lock, transaction
from portal.base.errors import Conflict, Invalid, Misconfigured, found
from portal.base.ids import new_id, rfc3339
from portal.base.jsontext import JsonObject
from portal.base.settings import settings
from portal.logic.audit import changes
from portal.logic.connections.url_keys import masked_webhook_url, with_saved_keys
from portal.logic.json_schemas import BOOLEAN, Checker, choice, invalid_field, list_of, record, text
from portal.logic.notifications.messages import CHAT_FORMATS, Line, Message
from portal.logic.notifications.webhooks import (
    EVENTS,
    FORMATS,
    STANDARD,
    TEST_EVENT,
    UNCERTAIN,
    WAITING,
    format_of,
    new_secret,
)
from portal.models.notifications import Delivery, Webhook

MAX_WEBHOOKS = 10
OLD_SECRET_SECONDS = 86_400
_FIELDS = {
    "url": text(2000, 1),
    "events": list_of(choice(EVENTS), 3),
    "format": choice(FORMATS),
    "enabled": BOOLEAN,
}
NEW_WEBHOOK = record(["url"], **_FIELDS)
WEBHOOK_CHANGE = record(**_FIELDS)


def create_webhook(actor: Actor, fields: JsonObject) -> tuple[str, Webhook]:
    """Returns the signing secret, which is shown only this once, and the webhook."""
    Checker(NEW_WEBHOOK).check(fields)
    events = EVENTS if fields.get("format", STANDARD) == STANDARD else (WAITING, UNCERTAIN)
    webhook_id = new_id()
    columns, secret = _columns(webhook_id, {"events": events} | fields), new_secret()
    with transaction():
        lock(f"webhooks {actor.tenant.id}")
        if len(webhooks_of(actor)) >= MAX_WEBHOOKS:
            raise Invalid(f"A tenant can have {MAX_WEBHOOKS} webhooks.", "too_many_webhooks")
        webhook = Webhook.create(id=webhook_id, tenant=actor.tenant.id, **columns)
        put_secret(secret_location(webhook), secret)
        _audit(
            actor, webhook, "webhook.created", events=webhook.events.split(), format=webhook.format
        )
    return secret, webhook


def update_webhook(actor: Actor, webhook_id: str, fields: JsonObject) -> Webhook:
    Checker(WEBHOOK_CHANGE).check(fields)
    with transaction():
        old = access_webhook(actor, webhook_id)
        if fields.get("url", "").strip() == old.url:
            fields = {key: value for key, value in fields.items() if key != "url"}
        if columns := _columns(old.id, fields):
            Webhook.update(**columns).where(Webhook.id == old.id).execute()
        new = access_webhook(actor, webhook_id)
        if new.format != old.format:
            _give_up_unsent(new)
        if differences := changes.between(settings_of(old), settings_of(new)):
            if "url" in differences:
                differences["url"] = changes.url_change(differences["url"])
            _audit(actor, new, "webhook.updated", changed=sorted(differences), changes=differences)
    return new


def _give_up_unsent(webhook: Webhook) -> None:
    """The receiver of the new format could not read them."""
    result = "The format was changed before it was delivered."
    failed = Delivery.update(status="failed", next_attempt_at=None, last_result=result)
    failed.where(Delivery.channel_id == webhook.id, Delivery.status == "pending").execute()


def has_current_format(webhook: Webhook, delivery: Delivery) -> bool:
    return bool(format_of(jsontext.loads(delivery.body)) == webhook.format)


def settings_of(webhook: Webhook) -> JsonObject:
    return {
        "url": Webhook.sealed_url.read(webhook) or webhook.url,
        "events": webhook.events.split(),
        "format": webhook.format,
        "enabled": webhook.enabled,
    }


def replace_secret(actor: Actor, webhook_id: str) -> tuple[str, Webhook]:
    """Rotate the secret. The old one also signs for a day, so the receiver has time to switch."""
    signing_secrets = [new_secret()]
    with transaction():
        webhook = access_webhook(actor, webhook_id)
        # The old secret is unreadable if its encryption key is lost. Replacing it must still work.
        with suppress(Misconfigured):
            if stored := read_secret(secret_location(webhook)):
                signing_secrets.append(stored.value.split()[0])
        put_secret(secret_location(webhook), " ".join(signing_secrets))
        webhook.old_secret_until = time.time() + OLD_SECRET_SECONDS
        webhook.save()
        _audit(actor, webhook, "webhook.secret_replaced")
    return signing_secrets[0], webhook


def remove_webhook(actor: Actor, webhook_id: str) -> None:
    with transaction():
        webhook = access_webhook(actor, webhook_id)
        Delivery.delete().where(Delivery.channel_id == webhook.id).execute()
        delete_secret(secret_location(webhook))
        webhook.delete_instance()
        _audit(actor, webhook, "webhook.removed")


def send_test(actor: Actor, webhook_id: str) -> Delivery:
    with transaction():
        webhook = _access_enabled(actor, webhook_id)
        _audit(actor, webhook, "webhook.tested")
        body = jsontext.dumps(_test_body(actor, webhook))
        return outbox.add_for_webhook(webhook, TEST_EVENT, {"body": body})


def _test_body(actor: Actor, webhook: Webhook) -> JsonObject:
    if render := CHAT_FORMATS.get(webhook.format):
        lines = [Line(f"Notices about calls at {actor.tenant.name} arrive here.")]
        return render(Message("Test notice", lines, settings().base_url, "Open MCP Portal"))
    data = {"tenant": actor.tenant.slug}
    return {"type": TEST_EVENT, "timestamp": rfc3339(time.time()), "data": data}


def send_again(actor: Actor, webhook_id: str, delivery_id: str) -> Delivery:
    with transaction():
        webhook = _access_enabled(actor, webhook_id)
        matching = (Delivery.id == delivery_id) & (Delivery.channel_id == webhook.id)
        if not has_current_format(webhook, found(Delivery.get_or_none(matching), "delivery")):
            message = "This message is in the webhook's earlier format. Send a test instead."
            raise Conflict(message, "invalid_state")
        again = Delivery.update(status="pending", next_attempt_at=time.time(), **leases.RELEASED)
        again.where(matching).execute()
        _audit(actor, webhook, "webhook.resent")
        outbox.enqueue_send(webhook.id)
        return Delivery.get(matching)


def disable_after_410(webhook: Webhook) -> None:
    """Disable a webhook whose receiver answered 410 Gone, unless its URL has changed since."""
    same = (Webhook.id == webhook.id) & (Webhook.sealed_url == webhook.sealed_url)
    with transaction():
        if Webhook.update(enabled=False).where(same, Webhook.enabled).execute():
            _audit(audit.SYSTEM, webhook, "webhook.disabled")


def _access_enabled(actor: Actor, webhook_id: str) -> Webhook:
    webhook = access_webhook(actor, webhook_id)
    if not webhook.enabled:
        raise Conflict("This webhook is disabled. Enable it first.", "invalid_state")
    return webhook


def _columns(webhook_id: str, fields: JsonObject) -> JsonObject:
    columns = dict(fields)
    if "url" in fields:
        url = with_saved_keys(fields["url"].strip(), "", "url")
        if refused := network_policy().url_refusal(url):
            raise invalid_field("url", refused, "network_policy")
        columns["url"] = masked_webhook_url(url)
        columns["sealed_url"] = Webhook.sealed_url.seal(webhook_id, url)
    if "events" in fields:
        if not fields["events"]:
            raise invalid_field("events", "Choose at least one event.")
        columns["events"] = " ".join(event for event in EVENTS if event in fields["events"])
    return columns


def _audit(by: Principal, webhook: Webhook, action: str, **details: object) -> None:
    # Record only the host, because the rest of a URL may hold a key.
    host = urlsplit(webhook.url).netloc
    audit.record(webhook.tenant_id, by, action, host, webhook.id, "ok", **details)
