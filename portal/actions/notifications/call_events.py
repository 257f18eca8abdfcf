"""What a change to a call sets off: webhook messages at once, and notices a little later."""

from portal.access.actor import Actor, load_actor
from portal.access.approvals.approvers import second_persons
from portal.access.calls.views import call_url
from portal.access.people.ownerships import deciders_for
from portal.actions.notifications import notices, outbox
from portal.base.database.prepared import Prepared, Reader, param
from portal.base.ids import rfc3339
from portal.base.jsontext import JsonObject
from portal.logic.notifications.notices import Kind, kind_of
from portal.logic.notifications.webhooks import SETTLED, STANDARD, WAITING, event_of
from portal.models.calls import Call
from portal.models.notifications import Webhook

MAX_APPROVERS = 100
_OF_TENANT = Prepared(lambda: Webhook.select().where(Webhook.tenant == param("tenant")))
_read_webhook = Reader(Webhook)


def announce_call(call: Call, seq: int, may_have_webhooks: bool = True) -> None:
    """Call it in the transaction that set the status, or that changed who must approve."""
    if kind := kind_of(call.status, call.allowed_by):
        notices.schedule(call, kind)
    if not (may_have_webhooks and (event := event_of(call.status))):
        return
    webhooks = map(_read_webhook, _OF_TENANT.rows(tenant=call.tenant_id))
    subscribed = [each for each in webhooks if each.enabled and event in each.events.split()]
    if event == SETTLED and any(each.format != STANDARD for each in subscribed):
        notices.schedule(call, Kind.SETTLED)
    standard = [each for each in subscribed if each.format == STANDARD]
    if not standard or not (owner := load_actor(call.user_id)):
        return
    data = _describe(call, owner, seq) | (_approvers(call, owner) if event == WAITING else {})
    body = {"type": event, "timestamp": rfc3339(call.updated_at), "data": data}
    summary = f"{call.tool_alias} for {owner.email}, call {call.id}"
    for webhook in standard:
        outbox.add_for_webhook(webhook, event, summary, body)


def _describe(call: Call, owner: Actor, seq: int) -> JsonObject:
    return {
        "tenant": owner.tenant.slug,
        "user": owner.email,
        "conversationId": call.conversation_id,
        "callId": call.id,
        "seq": seq,
        "status": call.status,
        "approvalUrl": call_url(call.id),
        "tool": call.tool_alias,
        "connection": call.connection_slug,
    }


def _approvers(call: Call, owner: Actor) -> JsonObject:
    if not (roles := call.approvers.roles):
        return {"approverRoles": [], "approvers": sorted(deciders_for(owner.user).values())}
    others = second_persons(call).values()
    return {"approverRoles": sorted(roles), "approvers": sorted(others)[:MAX_APPROVERS]}
