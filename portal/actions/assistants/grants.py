"""Changing what an assistant may use, ending grants, and a tenant's list of allowed clients."""

import time
from collections.abc import Iterable
from typing import Any

from portal.access.actor import Actor, Principal
from portal.access.assistants.grants import allowed_clients, grants_of_tenant
from portal.actions import audit
from portal.actions.tools.selections import connection_ids
from portal.base import jsontext
from portal.base.database import lock, transaction, tuples
from portal.logic.assistants.redirects import is_allowed, valid_allowed_clients
from portal.logic.audit import changes
from portal.logic.json_schemas import Checker, list_of, record, text
from portal.logic.tools.selection import selection_of
from portal.models.assistants import AllowedClient, Assistant
from portal.models.people import User

_SELECTION = Checker(record(selection=list_of(text(64, 1), 10_000)))


def lock_grants(tenant_id: str) -> None:
    """Order this transaction with all others that issue or end the tenant's grants and tokens."""
    lock(f"grants {tenant_id}")


def stored_selection(names: Iterable[str]) -> list[str]:
    selection = sorted(set(names))
    _SELECTION.check({"selection": selection})
    return [jsontext.clean_text(name) for name in selection]


def audit_assistant(by: Principal, assistant: Assistant, action: str, **details: Any) -> None:
    details["affects"] = assistant.user_id
    audit.record(assistant.tenant_id, by, action, assistant.name, assistant.id, **details)


def start_afresh(actor: Actor, assistant: Assistant) -> None:
    """Only a page calls this: an assistant must not be able to, with any token."""
    with transaction():
        change = Assistant.update(started_afresh_at=time.time())
        change.where(Assistant.id == assistant.id).execute()
        audit_assistant(actor, assistant, "assistant.started_afresh")


def set_selection(actor: Actor, assistant: Assistant, names: Iterable[str]) -> None:
    """Replace the assistant's groups and aliases. Its unsent calls to other tools fail."""
    selection = stored_selection(names)
    differs = Assistant.selection.is_null() | (Assistant.selection != jsontext.dumps(selection))
    ids = connection_ids(
        assistant.tenant_id, assistant.user_id, selection, assistant.connection_ids
    )
    change = Assistant.update(selection=selection, connection_ids=ids)
    change = change.where(Assistant.id == assistant.id, differs)
    with transaction():
        before = Assistant.select(Assistant.selection).where(Assistant.id == assistant.id).scalar()
        if change.execute():
            earlier = sorted(selection_of(before)) if before else []
            changed = changes.between({"selection": earlier}, {"selection": selection})
            details = {"selection": selection, "changes": changed}
            audit_assistant(actor, assistant, "assistant.tools_changed", **details)


def revoke_grant(by: Principal, assistant_id: str, reason: str | None = None) -> None:
    """Delete a grant's assistant, and with it its tokens. Its unsent calls fail."""
    this = (Assistant.id == assistant_id) & Assistant.token.is_null()
    with transaction():
        if (assistant := Assistant.select(Assistant, User).join(User).where(this).first()) is None:
            return
        lock_grants(assistant.tenant_id)
        if Assistant.delete().where(this).execute():
            owner = assistant.user.email
            audit_assistant(by, assistant, "assistant.revoked", owner=owner, reason=reason)


def end_grants_of(user: User) -> None:
    """Call this in the transaction that ends the user's sessions."""
    lock_grants(user.tenant_id)
    granted = Assistant.select(Assistant.id).where(
        Assistant.user == user.id, Assistant.token.is_null()
    )
    for (assistant_id,) in tuples(granted):
        revoke_grant(audit.SYSTEM, assistant_id, "the user was signed out everywhere")


def set_allowed_clients(admin: Actor, given: Iterable[str]) -> int:
    """Replace the tenant's allowlist, and revoke the grants outside it. Return how many."""
    entries, tenant = sorted(valid_allowed_clients(given)), admin.tenant
    with transaction():
        lock_grants(tenant.id)
        if not (difference := changes.added_and_removed(allowed_clients(tenant.id), entries)):
            return 0
        AllowedClient.delete().where(AllowedClient.tenant == tenant.id).execute()
        for entry in entries:
            AllowedClient.create(tenant=tenant.id, entry=entry)
        audit.record(
            tenant.id,
            admin,
            "assistant.clients_limited",
            tenant.slug,
            allowed=entries,
            changes={"clients": difference},
        )
        outside = [
            grant.id
            for grant in grants_of_tenant(tenant.id)
            if not is_allowed(entries, grant.client.client_id, grant.redirect_uri)
        ]
        for grant_id in outside:
            revoke_grant(admin, grant_id, "its client is not allowed")
    return len(outside)
