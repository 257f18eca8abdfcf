"""Who must be told about a call. These reads are the worker's, and have no actor."""

from collections.abc import Iterable
from functools import cache

from peewee import chunked

from portal.access.actor import load_actor
from portal.access.approvals.approvers import admitted_users
from portal.access.calls.lookup import count_awaiting_decision
from portal.access.notifications.channels import subscriptions_of, wants_mail
from portal.access.people.ownerships import deciders_for, never_second_to
from portal.base.database import tuples
from portal.logic.approvals.approvers import Approvers
from portal.logic.calls.states import Status
from portal.logic.notifications import webhooks
from portal.logic.notifications.notices import Kind, still_holds
from portal.models.calls import Call
from portal.models.notifications import Webhook
from portal.models.people import Ownership, User

_IS_CHAT = Webhook.format != webhooks.STANDARD
_CONTENT = {"proposed_arguments", "edited_arguments", "result", "answers"}
_WEBHOOK_EVENTS: dict[str, str] = {
    Kind.WAITING: webhooks.WAITING,
    Kind.UNCERTAIN: webhooks.UNCERTAIN,
    Kind.SETTLED: webhooks.SETTLED,
}


def calls_without_content(call_ids: Iterable[str]) -> dict[str, Call]:
    """By id. The arguments and results, which can be large, are not read."""
    columns = [field for name, field in Call._meta.fields.items() if name not in _CONTENT]
    return {
        call.id: call
        for ids in chunked(set(call_ids), 500)
        for call in Call.select(*columns).where(Call.id.in_(ids))
    }


def calls_needing_action(tenant_id: str, user_id: str) -> list[tuple[str, str]]:
    """The id and status of each call that may wait for this user. `Recipients` decides."""
    owned = Ownership.select(Ownership.account).where(Ownership.user == user_id)
    own = (Call.user_id == user_id) | Call.user_id.in_(owned)
    waits = (Call.status == Status.PENDING_APPROVAL) & (own | Call.approver_roles.is_null(False))
    is_stuck = own & Call.status.in_([Status.UNCERTAIN, Status.RUNNING])
    found = Call.select(Call.id, Call.status).where(Call.tenant_id == tenant_id, waits | is_stuck)
    return tuples(found)


def count_needing_approval(tenant_id: str, user_id: str | None = None) -> int:
    """The calls that this user's inbox asks them to decide or, without a user, all that wait."""
    if user_id is None:
        waiting = (Call.tenant_id == tenant_id) & (Call.status == Status.PENDING_APPROVAL)
        return int(Call.select().where(waiting).count())
    return count_awaiting_decision(actor) if (actor := load_actor(user_id)) else 0


def awaited_roles(tenant_id: str) -> set[str]:
    """The roles for whose approval some call waits."""
    waiting = (Call.tenant_id == tenant_id) & (Call.status == Status.PENDING_APPROVAL)
    in_use = tuples(Call.select(Call.approver_roles).where(waiting).distinct())
    return {role for (stored,) in in_use for role in Approvers.from_stored(stored).roles}


def load_recipient(recipient_id: str) -> User | Webhook | None:
    """None if it is gone, or is a webhook that is no longer a chat's."""
    return _load_user(recipient_id) or Webhook.get_or_none(Webhook.id == recipient_id, _IS_CHAT)


def _load_user(user_id: str) -> User | None:
    return User.get_or_none(User.id == user_id)


def _chat_webhooks(tenant_id: str) -> list[Webhook]:
    return list(Webhook.select().where(Webhook.tenant == tenant_id, Webhook.enabled, _IS_CHAT))


def _has_channel(user_id: str) -> bool:
    return wants_mail(user_id) or bool(subscriptions_of(user_id))


class Recipients:
    """Remembers what it has read, so make one for each batch of calls."""

    def __init__(self) -> None:
        self.user = cache(_load_user)
        self._admitted_users = cache(admitted_users)
        self._deciders_for, self._never_second_to = cache(deciders_for), cache(never_second_to)
        self._chat_webhooks = cache(_chat_webhooks)
        self._has_channel = cache(_has_channel)

    def of(self, call: Call | None, kind: str) -> set[str]:
        """The ids of the users and webhooks to tell. Empty once there is nothing left to tell."""
        if call is None or not still_holds(kind, call.status, bool(call.questions)):
            return set()
        subscribed = {
            webhook.id
            for webhook in self._chat_webhooks(call.tenant_id)
            if _WEBHOOK_EVENTS.get(kind) in webhook.events.split()
        }
        return subscribed | set(filter(self._has_channel, self._people(call, kind)))

    def _people(self, call: Call, kind: str) -> set[str]:
        if kind == Kind.WAITING and (approvers := call.approvers):
            admitted = self._admitted_users(call.tenant_id, approvers)
            return admitted.keys() - self._never_second_to(call.user_id)
        owner = self.user(call.user_id)
        if owner is None or owner.disabled or kind == Kind.SETTLED:
            return set()
        deciders = set(self._deciders_for(owner))
        return set() if kind == Kind.REJECTED and call.decided_by_id in deciders else deciders
