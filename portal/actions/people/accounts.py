"""Creating tenants and users, and changing and deleting a user."""

from collections.abc import Iterable

from portal.access.actor import Directory, Principal
from portal.access.notifications.channels import mail_is_set_up
from portal.access.people.accounts import is_invited_administrator
from portal.access.people.identities import names_of
from portal.access.people.ownerships import ownerless_accounts
from portal.access.sign_in.factors import has_factor
from portal.access.sign_in.policy import require_passwords_allowed
from portal.actions import audit
from portal.actions.audit import evidence
from portal.actions.audit.sealing import start_chain
from portal.actions.audit.usage import count_before_deleting
from portal.actions.batches import delete_in_batches
from portal.actions.notifications import outbox
from portal.actions.people.authorization import (
    admin_transaction,
    already_authorized,
    audit_user,
    is_own_account,
    protect_last_admin,
    user_admin_transaction,
)
from portal.actions.people.email_change import replace_allowed_user
from portal.actions.people.roles import change_roles, set_roles
from portal.actions.sign_in import factors
from portal.actions.sign_in.password_links import IssuedLink, issue_link, revoke_links_issued_by
from portal.actions.sign_in.passwords import (
    end_link,
    end_sessions,
    store_password,
    validate_and_hash,
)
from portal.actions.sign_in.tokens import revoke_tokens_of
from portal.base import queue
from portal.base.database import transaction
from portal.base.errors import Conflict
from portal.base.settings import settings
from portal.logic.notifications.messages import Line, Message, display_name
from portal.logic.people.identities import identity_digest
from portal.logic.people.validation import (
    already_taken_error,
    valid_name,
    valid_new_email,
    valid_slug,
)
from portal.models.calls import Call, Conversation
from portal.models.people import DeletedIdentity, DeletedSlug, Ownership, Tenant, User


def add_tenant(by: Principal, slug: str, name: str = "", reuse_slug: bool = False) -> Tenant:
    slug, name = valid_slug(slug), valid_name(name, blank=True)
    with admin_transaction(by, None):
        if Tenant.select().where(Tenant.slug == slug).exists():
            raise already_taken_error("slug", f"There is already a tenant {slug}.")
        if DeletedSlug.delete().where(DeletedSlug.id == slug).execute() and not reuse_slug:
            raise already_taken_error(
                "slug",
                f"A deleted tenant had the slug {slug}, and this one would inherit its servers and "
                "secrets. Choose another, or remove those and use `tenant add --reuse-slug`.",
            )
        tenant: Tenant = Tenant.create(slug=slug, name=name or slug)
        start_chain(tenant)
        audit.record(tenant.id, by, "tenant.created", slug, tenant.id)
    return tenant


def add_user(
    by: Principal,
    tenant: Tenant,
    email: str,
    roles: Iterable[str] = (),
    admin: bool = False,
    *,
    password: str | None = None,
    name: str = "",
    host_admin: bool = False,
    auditor: bool = False,
) -> User:
    email, name = valid_new_email(email), valid_name(name, blank=True)
    names = tenant.name, tenant.slug
    password_hash = None if password is None else validate_and_hash(email, password, *names)
    flags = {"is_admin": admin or host_admin, "is_host_admin": host_admin}
    with admin_transaction(by, None if host_admin else tenant.id):
        if User.select().where(User.tenant == tenant.id, User.email == email).exists():
            raise already_taken_error("email", f"{email} is already in this tenant.")
        user: User = User.create(
            tenant=tenant.id, email=email, name=name, password_hash=password_hash, **flags
        )
        if password_hash:
            require_passwords_allowed(user.id)
        audit_user(by, user, "user.created", admin=admin or None, hostAdmin=host_admin or None)
        if auditor:
            _store_auditor(by, user, True)
        change_roles(by, user, add=roles)
    return user


def invite(
    by: Principal,
    tenant: Tenant,
    email: str,
    name: str = "",
    roles: Iterable[str] = (),
    admin: bool = False,
) -> tuple[User, IssuedLink | None]:
    """Add a user with a password link, or with none if the tenant requires single sign-on."""
    with transaction():
        user = add_user(by, tenant, email, roles, admin, name=name)
        return user, None if user.tenant.sso_required else issue_link(by, user)


def update_user(
    by: Principal,
    user: User,
    name: str | None = None,
    admin: bool | None = None,
    disabled: bool | None = None,
    roles: Iterable[str] | None = None,
    auditor: bool | None = None,
) -> None:
    """Change a user. An argument of None leaves that field unchanged."""
    with (
        user_admin_transaction(by, user) as user,
        protect_last_admin(user.tenant_id, is_own_account(by, user)),
    ):
        if name is not None:
            rename(by, user, name)
        if admin is not None and admin != user.is_admin:
            User.update(is_admin=admin).where(User.id == user.id).execute()
            audit_user(by, user, "user.promoted" if admin else "user.demoted", level="tenant")
            if not admin:
                revoke_links_issued_by(user)
        if auditor is not None and auditor != user.is_auditor:
            _store_auditor(by, user, auditor)
        if disabled is not None and disabled != user.disabled:
            _store_disabled(by, user, disabled)
        if roles is not None:
            set_roles(by, user, roles)


def set_disabled(by: Principal, user: User, disabled: bool) -> None:
    update_user(by, user, disabled=disabled)


def set_active_for_directory(by: Directory, user: User, active: bool) -> None:
    """Disable even the last administrator, but enable no one whom an administrator disabled."""
    with user_admin_transaction(by, user) as user:
        if user.disabled_by_directory if active else not user.disabled:
            _store_disabled(by, user, not active)


def _store_auditor(by: Principal, user: User, auditor: bool) -> None:
    User.update(is_auditor=auditor).where(User.id == user.id).execute()
    audit_user(by, user, "user.auditor_added" if auditor else "user.auditor_removed")


def _store_disabled(by: Principal, user: User, disabled: bool) -> None:
    state = {"disabled": disabled, "disabled_by_directory": disabled and isinstance(by, Directory)}
    User.update(**state).where(User.id == user.id).execute()
    audit_user(by, user, "user.disabled" if disabled else "user.enabled")
    if disabled:
        # Revoke sessions and links, or enabling the account again would make them valid again.
        end_sessions(user)
        end_link(user)
        revoke_links_issued_by(user)
        end_ownerships_of_disabled(by, user.tenant_id)


def end_ownerships_of_disabled(by: Principal, tenant_id: str) -> None:
    """Follows whatever can take an owner away. Enabling that person again gives nothing back."""
    held = Ownership.select(Ownership, User).join(User, on=Ownership.user)
    for row in list(held.where(Ownership.tenant == tenant_id, ~Ownership.ended, User.disabled)):
        Ownership.update(ended=True).where(Ownership.id == row.id).execute()
        audit_user(by, row.account, "user.owners_changed", added=[], removed=[row.user.email])
    for account in list(ownerless_accounts(tenant_id).where(~User.disabled)):
        User.update(disabled=True).where(User.id == account.id).execute()
        audit_user(by, account, "user.disabled", reason="It has no owner left.")
        if mail_is_set_up():
            message = Message(
                f"The service account {display_name(account.name)} has stopped",
                [Line("It has no owner left. Its tokens are refused until you start it again.")],
                f"{settings().base_url}/admin/service-accounts/{account.id}",
                "Give it an owner",
            )
            outbox.mail_administrators(tenant_id, "service_account", message)


def rename(by: Principal, user: User, name: str) -> None:
    if (name := valid_name(name, blank=True)) != user.name:
        with transaction():
            User.update(name=name).where(User.id == user.id).execute()
            audit_user(by, user, "user.renamed", name=name, before=user.name or None)


def sign_out_everywhere(by: Principal, user: User) -> None:
    with user_admin_transaction(by, user) as user:
        end_sessions(user)
        audit_user(by, user, "user.sessions_ended")


def make_host_admin(by: Principal, user: User) -> IssuedLink:
    """Promote a user to host administrator, and return a link for setting a new password.

    The tenant's administrators were able to reset this account, so any of them might hold its
    password, a factor, a session or a token. All of those are revoked.
    """
    with admin_transaction(by, None), user_admin_transaction(by, user) as user:
        if user.is_host_admin:
            raise Conflict(f"{user.email} is already a host administrator.", "invalid_state")
        User.update(is_admin=True, is_host_admin=True).where(User.id == user.id).execute()
        revoked = revoke_tokens_of(by, user)
        audit_user(by, user, "user.promoted", level="host", tokensRevoked=revoked)
        if has_factor(user):
            factors.reset(by, user)
        store_password(by, user, None)
        return issue_link(by, user)


def demote_host_admin(by: Principal, user: User) -> None:
    with (
        admin_transaction(by, None),
        protect_last_admin(user.tenant_id, is_own_account(by, user)),
    ):
        if User.update(is_host_admin=False).where(User.id == user.id, User.is_host_admin).execute():
            audit_user(by, user, "user.demoted", level="host")
            revoke_links_issued_by(user)


def withdraw_admin_invitation(by: Principal, user: User) -> None:
    """End a tenant administrator's link and their role. An account never used is disabled too."""
    with admin_transaction(by, None), user_admin_transaction(by, user) as user:
        is_invited = User.select().where(User.id == user.id, is_invited_administrator()).exists()
        if user.is_host_admin or not (user.is_admin and is_invited):
            raise Conflict(f"{user.email} has no invitation to withdraw.", "invalid_state")
        if user.password_hash or user.last_sign_in_at:
            update_user(by, user, admin=False)
            end_link(user)
        else:
            # They have never administered, so the tenant may be left without an administrator.
            User.update(is_admin=False).where(User.id == user.id).execute()
            _store_disabled(by, user, True)
        audit_user(by, user, "user.invitation_withdrawn")


def delete_user(by: Principal, user: User) -> None:
    """Delete a user with their credentials, tokens, personal connections and conversations."""
    set_disabled(by, user, True)
    evidence.close_for_deleted_user(user)
    conversations = Conversation.select(Conversation.id).where(Conversation.user == user.id)
    count_before_deleting(Call.conversation.in_(conversations))
    delete_in_batches(Call, Call.conversation.in_(conversations))
    delete_in_batches(Conversation, Conversation.user == user.id)
    # A user deleting their own account was disabled above and would fail the permission check.
    if is_own_account(by, user):
        by = already_authorized(by)
    with user_admin_transaction(by, user) as user, protect_last_admin(user.tenant_id):
        kept_by = replace_allowed_user(by, user.tenant_id, user.email, None)
        for name in names_of(user):
            digest = identity_digest(user.tenant_id, name)
            DeletedIdentity.insert(id=digest, tenant=user.tenant_id).on_conflict_ignore().execute()
        User.delete().where(User.id == user.id).execute()
        # Older entries name the user by id, and are read together with this one.
        audit_user(by, user, "user.deleted", name=user.name or None, stillNamedBy=kept_by or None)
        queue.wake(user.tenant_id)
