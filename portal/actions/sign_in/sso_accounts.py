"""Finding, creating and updating the account of someone whom the provider has identified."""

from portal.access.actor import Actor, Directory, Principal, Trusted, actor_by_email, load_actor
from portal.access.people.accounts import roles_by_user
from portal.access.people.directory import profiles_of
from portal.access.people.identities import listed_with_address, listed_with_id, was_deleted
from portal.access.sign_in.sso import group_roles, uses_sso
from portal.actions.people import accounts
from portal.actions.people.authorization import audit_user, is_own_account, user_admin_transaction
from portal.actions.people.email_change import change_email
from portal.actions.people.roles import change_roles
from portal.actions.sign_in.passwords import end_link, end_sessions, store_password
from portal.actions.sign_in.sessions import inactive_error
from portal.actions.sign_in.tokens import revoke_tokens_of
from portal.logic.people.identities import is_someone_else
from portal.logic.sign_in.sso_claims import Identity
from portal.logic.sign_in.sso_refusals import Cause, Refused, expired
from portal.models.directory import DirectoryUser
from portal.models.people import User
from portal.models.sign_in import SsoIdentity, SsoProvider

SINGLE_SIGN_ON = Trusted("single sign-on")


def known_account(tenant_id: str, identity: Identity) -> Actor | None:
    """The account linked to the subject, or else the one that their id or address names."""
    if link := SsoIdentity.get_or_none(tenant=tenant_id, subject=identity.subject):
        return load_actor(link.user_id)
    if listed := listed_with_id(tenant_id, identity.stable_id):
        return load_actor(listed.user_id)
    if identity.email is None:
        return None
    if actor := actor_by_email(tenant_id, identity.email):
        return actor
    listed = listed_with_address(tenant_id, identity.email)
    return load_actor(listed.user_id) if listed else None


def admit(provider: SsoProvider, identity: Identity) -> User:
    """Return the identity's account, brought up to date. Call it under `lock_people`."""
    listed = listed_with_id(provider.tenant_id, identity.stable_id)
    link = SsoIdentity.get_or_none(tenant=provider.tenant_id, subject=identity.subject)
    link = link or _link(provider, identity, is_listed=listed is not None)
    user = require_sso_allowed(load_actor(link.user_id)).user
    # An id that is seen only now can show this to be the second account of someone who has left.
    is_new_id = identity.object_id != link.object_id
    is_deleted = is_new_id and not listed and was_deleted(user.tenant_id, identity.object_id)
    link.object_id = identity.object_id
    _follow_address(link, user, identity)
    _sync_roles(link, user, identity.groups)
    link.save()
    if identity.name and not user.name:
        accounts.rename(SINGLE_SIGN_ON, user, identity.name)
    if is_deleted or (listed and listed.user.disabled_by_directory):
        # Raising would undo this, so they are refused when their browser collects the sign-in.
        accounts.set_active_for_directory(Directory(provider.tenant), user, False)
    return user


def _link(provider: SsoProvider, identity: Identity, is_listed: bool) -> SsoIdentity:
    """`is_listed` says that the directory knows their id, so that the address does not matter."""
    if identity.email_refusal and not is_listed:
        raise identity.email_refusal
    actor = known_account(provider.tenant_id, identity) or _new_account(provider, identity)
    user = require_sso_allowed(actor).user
    external_id = profiles_of([user])[user.id].get("externalId")
    if uses_sso(user.id):
        raise Refused(
            Cause.LINKED_TO_ANOTHER,
            f"{user.email} belongs to someone else at the provider, who had the address before. "
            "An administrator can unlink the account.",
        )
    if is_someone_else(external_id, identity.subject, identity.object_id):
        raise Refused(
            Cause.LINKED_TO_ANOTHER,
            f"The directory has {user.email} under someone else's id. An administrator can check "
            "the externalId that it sends.",
        )
    return SsoIdentity.create(
        tenant=user.tenant_id,
        user=user.id,
        subject=identity.subject,
        object_id=identity.object_id,
        email=identity.email,
    )


def _new_account(provider: SsoProvider, identity: Identity) -> Actor:
    tenant, email = provider.tenant, identity.email or ""
    is_own_domain = email.rpartition("@")[2] in provider.new_user_domains.split()
    if not is_own_domain or was_deleted(tenant.id, email, identity.subject, identity.stable_id):
        message = f"{email} has no account here. Ask an administrator to add you."
        raise Refused(Cause.NO_ACCOUNT, message)
    return Actor(tenant, accounts.add_user(SINGLE_SIGN_ON, tenant, email))


def require_sso_allowed(actor: Actor | None) -> Actor:
    if actor is None:
        raise expired()
    if actor.is_host_admin:
        # The tenant's administrators choose the provider, and could make it assert any identity.
        message = "A host administrator signs in with a password, never by single sign-on."
        raise Refused(Cause.HOST_ADMIN, message)
    if not actor.is_active:
        cause = Cause.SUSPENDED if actor.tenant.suspended else Cause.DISABLED
        raise Refused(cause, inactive_error(actor).message)
    return actor


def _follow_address(link: SsoIdentity, user: User, identity: Identity) -> None:
    """Take over an address that changed at the provider, unless a directory manages the account."""
    new = identity.email
    if new is None or identity.email_refusal or new == link.email:
        return
    if DirectoryUser.select().where(DirectoryUser.user == user.id).exists():
        return
    if new != user.email and actor_by_email(user.tenant_id, new):
        # `link.email` stays, so that the next sign-in tries again.
        _audit_failure(user, "user.email_changed", "another account has it", wanted=new)
        return
    change_email(SINGLE_SIGN_ON, user, new)
    link.email = new


def _sync_roles(link: SsoIdentity, user: User, groups: frozenset[str] | None) -> None:
    """Make the roles that single sign-on assigned match the user's groups at the provider."""
    mapping = group_roles(user.tenant_id)
    link.groups_omitted = groups is None and bool(mapping)
    if link.groups_omitted:
        _audit_failure(user, "user.sso_groups_omitted", "too many groups, so the roles were kept")
    if groups is None:
        return
    wanted = {role for group, role in mapping if group in groups}
    link.group_names, current = sorted(groups), _roles_from_sso(user)
    change_roles(SINGLE_SIGN_ON, user, wanted - current, current - wanted, from_sso=True)


def _roles_from_sso(user: User) -> set[str]:
    return {name for name, from_sso in roles_by_user([user.id])[user.id].items() if from_sso}


def _audit_failure(user: User, action: str, reason: str, **details: str) -> None:
    audit_user(SINGLE_SIGN_ON, user, action, "failed", reason=reason, **details)


def unlink(by: Principal, user: User) -> None:
    """Unlink the user's identity. The next person to sign in with their email gets the account.

    So the former holder loses every way into it, and the roles that their groups gave.
    """
    with user_admin_transaction(by, user) as user:
        if not SsoIdentity.delete().where(SsoIdentity.user == user.id).execute():
            return
        change_roles(by, user, remove=_roles_from_sso(user))
        if user.password_hash and not is_own_account(by, user):
            store_password(by, user, None)
        else:
            end_sessions(user)
            revoke_tokens_of(by, user)
            end_link(user)
        audit_user(by, user, "user.sso_unlinked")
