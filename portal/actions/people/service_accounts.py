"""Service accounts and their tokens. An account is a user that is no person and cannot sign in."""

import time
from collections.abc import Iterable

from portal.access.actor import Principal, Scope, actor_by_email
from portal.access.people.ownerships import owners_of_account
from portal.access.permission import NEEDS_OWN_CREDENTIALS
from portal.access.sharing.shared_connections import all_shared
from portal.actions import audit
from portal.actions.connections import connection_store
from portal.actions.notifications import notices
from portal.actions.people.accounts import update_user
from portal.actions.people.authorization import (
    admin_transaction,
    audit_user,
    user_admin_transaction,
)
from portal.actions.people.roles import change_roles
from portal.actions.sign_in.tokens import create_token
from portal.actions.tools.selections import connection_ids
from portal.base.errors import found
from portal.base.ids import rfc3339
from portal.logic.connections.spec import USER_MODES
from portal.logic.json_schemas import invalid_field
from portal.logic.people.validation import already_taken_error, slug_from, valid_name
from portal.logic.sign_in.lifetimes import DAY
from portal.models.people import ApiToken, Ownership, User

#: It has no dot, so no person can be given such an address, and no company's domain matches it.
DOMAIN = "service-account"
TOKEN_LIFETIME = 90 * DAY
OVERLAP = DAY


def add_account(
    by: Principal, tenant_id: str, name: str, owners: Iterable[str], roles: Iterable[str] = ()
) -> User:
    name = valid_name(name)
    if not (slug := slug_from(name)):
        raise invalid_field("name", "Include a letter from a to z or a digit, for its address.")
    email = f"{slug}@{DOMAIN}"
    with admin_transaction(by, tenant_id):
        if User.select().where(User.tenant == tenant_id, User.email == email).exists():
            raise already_taken_error("name", f"{email} is already in this tenant.")
        account: User = User.create(tenant=tenant_id, email=email, name=name, is_service=True)
        audit_user(by, account, "user.created", serviceAccount=True)
        _set_owners(by, account, owners)
        _require_owner(account)
        change_roles(by, account, add=roles)
    return account


def update_account(
    by: Principal,
    account: User,
    name: str | None = None,
    owners: Iterable[str] | None = None,
    roles: Iterable[str] | None = None,
    disabled: bool | None = None,
) -> None:
    """An argument of None leaves that field unchanged. The address never changes."""
    with user_admin_transaction(by, account):
        if owners is not None:
            _set_owners(by, account, owners)
        if disabled is False:
            _require_owner(account)
        name = None if name is None else valid_name(name)
        update_user(by, account, name, disabled=disabled, roles=roles)


def _set_owners(by: Principal, account: User, emails: Iterable[str]) -> None:
    wanted, current = {}, owners_of_account(account.id)
    for email in emails:
        owner = actor_by_email(account.tenant_id, email)
        if owner is None or owner.user.disabled:
            raise invalid_field("owners", f"{email[:80]} is no active person in this tenant.")
        wanted[owner.user_id] = owner.email
    if wanted == current:
        return
    if not wanted:
        raise invalid_field("owners", "Name at least one owner.")
    Ownership.update(ended=True).where(Ownership.account == account.id).execute()
    rows = [{"tenant": account.tenant_id, "account": account.id, "user": key} for key in wanted]
    Ownership.insert_many(rows).on_conflict(
        conflict_target=[Ownership.account, Ownership.user], preserve=[Ownership.ended]
    ).execute()
    added = sorted(wanted[key] for key in wanted.keys() - current.keys())
    removed = sorted(current[key] for key in current.keys() - wanted.keys())
    audit_user(by, account, "user.owners_changed", added=added, removed=removed)
    notices.catch_up(account.tenant_id, wanted.keys() - current.keys())


def _require_owner(account: User) -> None:
    if not owners_of_account(account.id):
        raise invalid_field("owners", "Name at least one owner.")


def issue_token(
    by: Principal, account: User, name: str, tools: Iterable[str], expires_in: int = TOKEN_LIFETIME
) -> tuple[str, ApiToken]:
    """`tools` are groups and aliases of shared connections. Return the secret and the row."""
    tenant_id, selection = account.tenant_id, sorted(set(tools))
    if not selection:
        raise invalid_field("tools", "Choose at least one tool.")
    with user_admin_transaction(by, account):
        connection_store.lock_ids(tenant_id)
        ids = connection_ids(tenant_id, account.id, selection, {})
        specs = {each.id: each.spec for each in all_shared(tenant_id)}
        for entry in selection:
            if (spec := specs.get(ids.get(entry, ""))) is None:
                raise invalid_field(
                    "tools", f"{entry} is no group or alias of a shared connection."
                )
            if spec.mode in USER_MODES:
                raise invalid_field("tools", f"{spec.slug}: {NEEDS_OWN_CREDENTIALS}")
        tools_columns = {"selection": selection, "connection_ids": ids}
        return create_token(by, tenant_id, account, name, [Scope.CHAT], expires_in, **tools_columns)


def replace_token(
    by: Principal,
    account: User,
    token_id: str,
    overlap: int = OVERLAP,
    expires_in: int = TOKEN_LIFETIME,
) -> tuple[str, ApiToken]:
    """Issue a token with the same name and tools. The old one ends within `overlap` seconds."""
    tenant_id = account.tenant_id
    with user_admin_transaction(by, account):
        connection_store.lock_ids(tenant_id)
        old = found(ApiToken.get_or_none(id=token_id, user=account.id), "token")
        ends_at = min(old.expires_at or 0, time.time() + overlap)
        ApiToken.update(expires_at=ends_at).where(ApiToken.id == old.id).execute()
        details = {"owner": account.email, "expiresAt": rfc3339(ends_at)}
        audit.record(tenant_id, by, "token.replaced", old.name, old.id, "ok", account.id, **details)
        same = {"selection": old.selection, "connection_ids": old.connection_ids}
        return create_token(by, tenant_id, account, old.name, [Scope.CHAT], expires_in, **same)
