"""Choosing one's own channels, and testing them."""

import hashlib

import msgspec

from portal.access.actor import Actor
from portal.access.connections.lookup import network_policy
from portal.access.notifications.channels import (
    access_subscription,
    mail_channel,
    mail_is_set_up,
    subscriptions_of,
    target_location,
    vapid_seeds,
    wants_mail,
)
from portal.actions import audit, rate_limits
from portal.actions.notifications import notices, outbox
from portal.actions.secrets import delete_secret, put_secret
from portal.base.database import lock, transaction
from portal.base.errors import Conflict, Invalid
from portal.base.jsontext import JsonObject
from portal.base.settings import settings
from portal.logic.json_schemas import Checker, record, text
from portal.logic.notifications import push
from portal.logic.notifications.messages import Line, Message
from portal.logic.notifications.notices import TEST_EVENT
from portal.models.notifications import Delivery, MailOptOut, PushSubscription

MAX_DEVICES = 10
TESTS_PER_WINDOW = 10
_SUBSCRIPTION = Checker(record(endpoint=text(2000, 1), p256dh=text(100), auth=text(100)))


def require_mail() -> None:
    if not mail_is_set_up():
        message = "This portal sends no mail. The host can set MCP_PORTAL_SMTP_URL."
        raise Conflict(message, "mail_not_set_up")


def choose_mail(actor: Actor, wanted: bool) -> None:
    with transaction():
        lock(f"channels {actor.user.id}")
        opt_out = MailOptOut.get_or_none(MailOptOut.user == actor.user.id)
        if opt_out and wanted:
            opt_out.delete_instance()
            _audit(actor, "notices.channel_added", "mail")
            notices.catch_up(actor.tenant.id, [actor.user.id])
        elif not (opt_out or wanted):
            MailOptOut.create(tenant=actor.tenant.id, user=actor.user.id)
            _audit(actor, "notices.channel_removed", "mail")


def subscribe(
    actor: Actor, endpoint: str, p256dh: str, auth: str, server_key: str, user_agent: str
) -> PushSubscription:
    """Store a browser's subscription, or renew the keys of one that is stored."""
    _SUBSCRIPTION.check({"endpoint": endpoint, "p256dh": p256dh, "auth": auth})
    push.check_browser_keys(p256dh, auth)
    if refused := network_policy().url_refusal(endpoint):
        raise Invalid(f"This browser's push service is not allowed. {refused}", "network_policy")
    if (seed := vapid_seeds().get(server_key)) is None:
        raise Invalid("The portal's keys have changed. Try again.")
    target = msgspec.json.encode(push.PushTarget(endpoint, p256dh, auth, seed)).decode()
    fingerprint = hashlib.sha256(endpoint.encode()).hexdigest()
    with transaction():
        lock(f"channels {actor.user.id}")
        existing = {each.fingerprint: each for each in subscriptions_of(actor.user.id)}
        if (subscription := existing.get(fingerprint)) is None:
            if len(existing) >= MAX_DEVICES:
                raise Invalid(f"You can have {MAX_DEVICES} devices. Remove one first.")
            subscription = PushSubscription.create(
                tenant=actor.tenant.id,
                user=actor.user.id,
                fingerprint=fingerprint,
                name=push.device_name(user_agent),
            )
            _audit(actor, "notices.channel_added", subscription.name)
            if not (existing or wants_mail(actor.user.id)):
                notices.catch_up(actor.tenant.id, [actor.user.id])
        put_secret(target_location(subscription), target)
    return subscription


def unsubscribe(actor: Actor, subscription_id: str) -> None:
    with transaction():
        subscription = access_subscription(actor, subscription_id)
        delete_subscription(subscription)
        _audit(actor, "notices.channel_removed", subscription.name)


def delete_subscription(subscription: PushSubscription) -> None:
    with transaction():
        delete_secret(target_location(subscription))
        subscription.delete_instance()


def delete_subscriptions_of(user_id: str) -> None:
    for subscription in subscriptions_of(user_id):
        delete_subscription(subscription)


def send_test_mail(actor: Actor) -> None:
    require_mail()
    with transaction():
        if _begin_test(actor, mail_channel(actor.tenant.id)):
            outbox.add_mail(actor.user, TEST_EVENT, _test_content())


def send_test_push(actor: Actor, subscription_id: str) -> None:
    with transaction():
        subscription = access_subscription(actor, subscription_id)
        if _begin_test(actor, subscription.id):
            outbox.add_push(subscription, TEST_EVENT, _test_content())


def _begin_test(actor: Actor, channel_id: str) -> bool:
    """Count a test against its rate limit. Return False if one is already on its way."""
    lock(f"channels {actor.user.id}")
    same = (Delivery.user == actor.user.id) & (Delivery.channel_id == channel_id)
    untried = (Delivery.event == TEST_EVENT) & Delivery.last_result.is_null()
    if Delivery.select().where(same, untried).exists():
        return False
    rate_limits.count_attempt({f"test notice for {actor.user.id}": TESTS_PER_WINDOW})
    return True


def _test_content() -> JsonObject:
    lines = [Line("Notices from MCP Portal reach you here.")]
    url, footer = f"{settings().base_url}/notifications", "You asked for this test."
    return outbox.personal(Message("Test notice", lines, url, "Choose your notices", footer))


def _audit(actor: Actor, action: str, channel: str) -> None:
    audit.record(actor.tenant.id, actor, action, actor.email, actor.user.id, channel=channel)
