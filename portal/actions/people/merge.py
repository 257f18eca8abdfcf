"""Merging a person's second account into the one that the directory manages.

That one stays, because the directory knows it by its id.
"""

from typing import Any

from portal.access.actor import Principal
from portal.access.people.directory import managed_user_ids
from portal.access.secrets import connection_secret_location, read_secret
from portal.actions.audit.usage import lock_usage, move_usage
from portal.actions.people import accounts
from portal.actions.people.authorization import (
    already_authorized,
    audit_user,
    protect_last_admin,
    user_admin_transaction,
)
from portal.actions.people.email_change import replace_allowed_user
from portal.actions.secrets import put_secret
from portal.base import queue
from portal.base.errors import Conflict
from portal.logic.calls.states import OPEN
from portal.models.audit import Evidence
from portal.models.calls import Call, Conversation, Media
from portal.models.connections import Connection, Secret, UserConnection
from portal.models.people import AudienceMember, Ownership, User, UserRole
from portal.models.sign_in import SsoIdentity


def merge_accounts(by: Principal, duplicate: User, kept: User) -> None:
    """Move what `duplicate` has to `kept`. Its password, tokens and assistants end with it."""
    with (
        user_admin_transaction(by, duplicate) as duplicate,
        user_admin_transaction(by, kept) as kept,
        protect_last_admin(kept.tenant_id),
    ):
        _check(duplicate, kept)
        lock_usage(kept.tenant_id)
        move_usage(kept.tenant_id, duplicate.id, kept.id)
        # An administrator may be merging their own account, which is about to go.
        by = already_authorized(by)
        admin, auditor = duplicate.is_admin or None, duplicate.is_auditor or None
        accounts.update_user(
            by, kept, admin=admin, auditor=auditor, disabled=duplicate.disabled or None
        )
        _move_connections(duplicate, kept)
        _move(UserRole.user, UserRole.role, duplicate, kept)
        _move(AudienceMember.user, AudienceMember.audience, duplicate, kept)
        _move(Ownership.user, Ownership.account, duplicate, kept)
        for column in (
            SsoIdentity.user,
            Conversation.user,
            Call.user_id,
            Call.decided_by_id,
            Call.allowed_by_id,
            Media.user_id,
            Evidence.requested_by_id,
            Evidence.decided_by_id,
        ):
            of_duplicate = (column.model.tenant_id == kept.tenant_id) & (column == duplicate.id)
            column.model.update({column: kept.id}).where(of_duplicate).execute()
        named_by = replace_allowed_user(by, kept.tenant_id, duplicate.email, kept.email)
        duplicate.delete_instance()
        accounts.end_ownerships_of_disabled(by, kept.tenant_id)
        details = {"merged": duplicate.email, "mergedId": duplicate.id}
        audit_user(by, kept, "user.merged", "ok", stillNamedBy=named_by or None, **details)
        queue.wake(kept.tenant_id)


def _check(duplicate: User, kept: User) -> None:
    open_calls = Call.select().where(
        Call.status.in_(sorted(OPEN)),
        Call.tenant_id == kept.tenant_id,
        Call.user_id == duplicate.id,
    )
    if duplicate.is_host_admin or kept.is_host_admin:
        reason = "A host administrator's account cannot be merged."
    elif managed_user_ids([duplicate.id, kept.id]) != {kept.id} or duplicate.id == kept.id:
        reason = "The directory must manage the account that stays, and not the other."
    elif SsoIdentity.select().where(SsoIdentity.user.in_([duplicate.id, kept.id])).count() == 2:
        reason = "Two different people sign in to these accounts. If that is wrong, unlink one."
    elif open_calls.exists():
        reason = f"{duplicate.email} has calls that are waiting or running. Let them end first."
    else:
        return
    raise Conflict(reason, "invalid_state")


def _move(owner: Any, key: Any, duplicate: User, kept: User) -> None:
    """Give `kept` the rows for whose `key` it has none of its own."""
    taken = owner.model.select(key).where(owner == kept.id)
    owner.model.update({owner: kept.id}).where(owner == duplicate.id, key.not_in(taken)).execute()


def _move_connections(duplicate: User, kept: User) -> None:
    """A credential is encrypted for its user, so it is stored anew."""
    used = UserConnection.select(UserConnection.connection).where(UserConnection.user == kept.id)
    secrets: Any = Secret.select(Secret, Connection).join(Connection)
    for secret in list(secrets.where(Secret.user == duplicate.id, Connection.id.not_in(used))):
        old, new = (
            connection_secret_location(secret.name, secret.connection, user.id)
            for user in (duplicate, kept)
        )
        if stored := read_secret(old):
            put_secret(new, stored.value)
    _move(Connection.owner, Connection.slug, duplicate, kept)
    _move(UserConnection.user, UserConnection.connection, duplicate, kept)
