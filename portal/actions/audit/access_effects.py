"""The step that follows every audited action: checking again the calls that it may affect.

An action that is not listed here has all its tenant's calls checked, so a new one is safe from the
start. List it only to make that cheaper.
"""

from collections.abc import Collection

from portal.access.actor import Principal

#: Actions, and whole kinds of them, after which every waiting call may still be sent.
HARMLESS = {
    "audit", "backup", "call", "conversation", "evidence", "notices", "question", "task", "webhook",
    "assistant.connected", "audience.created", "connection.created", "connection.enabled",
    "connection.probed", "connection.source_refused", "credentials.oauth", "role.created",
    "role.directory_linked", "role.directory_updated", "role.members_skipped",
    "standing_approval.expired", "standing_approval.granted", "standing_approval.lapsed",
    "tenant.created", "token.created", "tool.accepted", "tool.changed", "user.created",
    "user.directory_linked", "user.directory_updated", "user.imported", "user.invited",
    "user.renamed", "user.reset_link_issued", "user.signed_in", "user.signed_out", "user.updated",
    "assistant.started_afresh", "rules.replayed",
    "user.factor_added", "user.factor_removed", "user.recovery_code_used",
    "user.recovery_codes_replaced",
    # These only outdate a prepared call, and raise the access version themselves.
    "connection.resumed", "connection.suspended", "credentials.saved", "secret.deleted",
    "secret.saved", "standing_approval.revoked", "pause",
}  # fmt: skip
#: These affect only the connection that is their target. A `user` action affects only its user.
OF_CONNECTION = {"connection.removed", "connection.updated"}
#: These affect only the person who takes them.
OF_AUTHOR = {"connection.disabled", "credentials.cleared"}


def recheck_after(
    tenant_id: str,
    by: Principal,
    action: str,
    target_ids: Collection[str | None],
    user_id: str | None = None,
) -> None:
    kind = action.partition(".")[0]
    if kind in HARMLESS or action in HARMLESS:
        return
    # Imported here because ending a call is itself audited.
    from portal.actions.calls.waiting_calls import recheck_waiting_calls

    target_id = next(iter(target_ids)) if len(target_ids) == 1 else None
    if kind == "user":
        user_id = target_id
    elif action in OF_AUTHOR:
        user_id = by.user_id
    recheck_waiting_calls(tenant_id, user_id, target_id if action in OF_CONNECTION else None)
