"""Stored calls of any age and status, for the usage figures."""

import time

from portal.base.database import transaction
from portal.models.audit import AuditEntry
from portal.models.calls import Call, CallEvent, Conversation
from worker.jobs.audit import update_usage as count

__all__ = ["add_call", "count"]


def add_call(person, status="completed", at=None, waited=None, conversation=None, **columns):
    """A call to `wiki__search`. With `waited`, its owner approved it after that many seconds."""
    user, at = person.user, at or time.time()
    with transaction():
        if conversation is None:
            conversation = Conversation.create(tenant=user.tenant_id, user=user, selection=[]).id
        Conversation.update(last_seq=Conversation.last_seq + 1).execute()
        place = {
            "tenant_id": user.tenant_id,
            "conversation": conversation,
            "seq": Conversation.get_by_id(conversation).last_seq,
        }
        unused = ("connection_id", "connection_name", "server", "generation", "definition_id")
        defaults = dict.fromkeys(unused, "x") | {
            "connection_slug": "wiki",
            "shared_name": "acme/wiki",
            "tool_alias": "wiki__search",
            "remote_name": "search",
            "proposed_arguments": {},
            "approval_expires_at": at + 3600 if status == "pending_approval" else None,
            "decided_by": user.email if waited else None,
        }
        call = Call.create(
            user_id=user.id, status=status, created_at=at, **place, **defaults | columns
        )
        first = "pending_approval" if waited or status == "pending_approval" else "queued"
        CallEvent.create(call_id=call.id, status=first, **place)
        if waited:
            entry = {"action": "call.queued", "target_id": call.id, "at": at + waited}
            AuditEntry.create(tenant=user.tenant_id, actor=user.email, **entry)
    return call
