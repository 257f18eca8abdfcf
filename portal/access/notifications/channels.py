"""A person's channels (mail and browsers), and the log of what was sent to them."""

import msgspec

from portal.access.actor import Actor
from portal.access.paging import Page, paginate
from portal.access.secrets import SecretLocation, read_secret
from portal.base.crypto import keys
from portal.base.errors import found
from portal.base.settings import settings
from portal.logic.notifications import push
from portal.models.notifications import Delivery, MailOptOut, PushSubscription
from portal.models.people import User

MAILED_LINK = "mailed_link"


def mail_is_set_up() -> bool:
    return settings().smtp_server is not None


def wants_mail(user_id: str) -> bool:
    return mail_is_set_up() and not MailOptOut.select().where(MailOptOut.user == user_id).exists()


def mail_channel(tenant_id: str, bulk: bool = False) -> str:
    """Invitations to everyone have a queue of their own, so that they delay no notice."""
    return f"{'bulk-mail' if bulk else 'mail'}-{tenant_id}"


def subscriptions_of(user_id: str) -> list[PushSubscription]:
    own = PushSubscription.select().where(PushSubscription.user == user_id)
    return list(own.order_by(PushSubscription.id))


def access_subscription(actor: Actor, subscription_id: str) -> PushSubscription:
    return found(PushSubscription.get_or_none(id=subscription_id, user=actor.user.id), "device")


def target_location(subscription: PushSubscription) -> SecretLocation:
    return SecretLocation(
        "push_target", subscription.tenant_id, subscription.user_id, identity=subscription.id
    )


def read_target(subscription: PushSubscription) -> push.PushTarget | None:
    stored = read_secret(target_location(subscription))
    return msgspec.json.decode(stored.value, type=push.PushTarget) if stored else None


def vapid_seeds() -> dict[str, str]:
    """The seeds of the VAPID keys by their public keys, newest first: one for each of the ring."""
    seeds = map(push.encode, keys.signing_keys("push"))
    return {push.vapid_public_key(seed): seed for seed in seeds}


def link_location(delivery: Delivery) -> SecretLocation:
    """Where a mail's password link is kept until it is sent."""
    return SecretLocation(MAILED_LINK, delivery.tenant_id, delivery.user_id, identity=delivery.id)


def own_deliveries(actor: Actor, cursor: str | None, limit: int) -> Page[Delivery]:
    """Newest first."""
    own = Delivery.select().where(Delivery.user == actor.user.id)
    return paginate(own, Delivery.id, cursor, limit, descending=True)


def mail_deliveries(actor: Actor, cursor: str | None, limit: int) -> Page[Delivery]:
    """The tenant's mail with its recipients, newest first. For administrators."""
    channels = [mail_channel(actor.tenant.id, bulk) for bulk in (False, True)]
    mail = Delivery.select(Delivery, User).join(User).where(Delivery.channel_id.in_(channels))
    return paginate(mail, Delivery.id, cursor, limit, descending=True)
