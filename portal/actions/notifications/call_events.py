"""What a change to a call sets off: webhook messages at once, and notices a little later."""

from portal.access.actor import Actor, load_actor
from portal.access.approvals.approvers import second_persons
from portal.access.calls.conversations import last_seq
from portal.access.calls.views import call_url
from portal.access.people.ownerships import deciders_for
from portal.actions.notifications import notices, outbox
from portal.base import jsontext
from portal.base.database.prepared import Prepared, Select, param
from portal.base.ids import rfc3339
from portal.base.jsontext import JsonObject
from portal.logic.notifications.notices import Kind, kind_of
from portal.logic.notifications.webhooks import SETTLED, STANDARD, WAITING, event_of
from portal.models.calls import Call
from portal.models.notifications import Webhook

MAX_APPROVERS = 100
_OF_TENANT = Select(Webhook, lambda: Webhook.tenant == param("tenant"))
_LAST_SEQ = Prepared(last_seq)


def webhooks_for(tenant_id: str, status: str) -> list[Webhook]:
    """Those that are told when a call gets this status."""
    if not (event := event_of(status)):
        return []
    webhooks = _OF_TENANT.all(tenant=tenant_id)
    return [each for each in webhooks if each.enabled and event in each.events.split()]


def announce_call(call: Call, subscribed: list[Webhook]) -> None:
    """Call it in the transaction that set the status, or that changed who must approve."""
    if kind := kind_of(call.status, call.allowed_by):
        notices.schedule(call, kind)
    if not (event := event_of(call.status)):
        return
    if event == SETTLED and any(each.format != STANDARD for each in subscribed):
        notices.schedule(call, Kind.SETTLED)
    standard = [each for each in subscribed if each.format == STANDARD]
    if not standard or not (owner := load_actor(call.user_id)):
        return
    data = _describe(call, owner) | (_approvers(call, owner) if event == WAITING else {})
    body = {"type": event, "timestamp": rfc3339(call.updated_at), "data": data}
    summary = f"{call.tool_alias} for {owner.email}, call {call.id}"
    for webhook in standard:
        outbox.add_for_webhook(webhook, event, {"summary": summary, "body": jsontext.dumps(body)})


def _describe(call: Call, owner: Actor) -> JsonObject:
    return {
        "tenant": owner.tenant.slug,
        "user": owner.email,
        "conversationId": call.conversation_id,
        "callId": call.id,
        "seq": _LAST_SEQ.value(conversation=call.conversation_id),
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
