"""A tenant's webhooks, for its administrators."""

from portal.access.actor import Actor
from portal.access.paging import DEFAULT_LIMIT, Page, paginate
from portal.access.secrets import SecretLocation
from portal.base.errors import found
from portal.models.notifications import Delivery, Webhook


def webhooks_of(actor: Actor) -> list[Webhook]:
    return list(Webhook.select().where(Webhook.tenant == actor.tenant.id).order_by(Webhook.id))


def access_webhook(actor: Actor, webhook_id: str) -> Webhook:
    webhook = Webhook.get_or_none(Webhook.id == webhook_id, Webhook.tenant == actor.tenant.id)
    return found(webhook, "webhook")


def deliveries_of(
    webhook: Webhook, cursor: str | None = None, limit: int = DEFAULT_LIMIT
) -> Page[Delivery]:
    """Newest first."""
    deliveries = Delivery.select().where(Delivery.channel_id == webhook.id)
    return paginate(deliveries, Delivery.id, cursor, limit, descending=True)


def secret_location(webhook: Webhook) -> SecretLocation:
    """Where the signing secret is stored, followed by a space and the previous one, if any."""
    return SecretLocation("webhook_secret", webhook.tenant_id, identity=webhook.id)
