"""Creating, changing and deleting roles for a directory, which calls them groups.

A request commits at once, up to one batch of members. More members follow in further transactions,
removals first, so that a large group does not block calls. Repeating a request is harmless.
"""

from collections.abc import Callable, Iterator

from portal.access.actor import Directory, Principal
from portal.access.people.directory import (
    GroupFields,
    access_shown_role,
    fields_of,
    member_ids,
    role_states,
)
from portal.access.people.groups import (
    connections_by_group,
    group_named,
    is_in_tenant_rules,
    uses_by_role,
)
from portal.actions import audit
from portal.actions.batches import batches
from portal.actions.connections import connection_store
from portal.actions.notifications.notices import catch_up_on_roles
from portal.actions.people import groups
from portal.actions.people.authorization import admin_transaction
from portal.base.database import tuples
from portal.logic.name_matching import NameMatcher
from portal.logic.people.directory import MemberChange, role_name_for
from portal.logic.people.validation import valid_group_name
from portal.models.directory import DirectoryGroup
from portal.models.people import Role, User, UserRole

#: User ids, each with whether they are to be a member.
Batch = list[tuple[str, bool]]


def create_group(by: Directory, fields: GroupFields, members: MemberChange) -> Role:
    tenant_id, name = by.tenant.id, _role_name(fields)
    with admin_transaction(by, tenant_id):
        states = role_states(tenant_id)
        if states.get(NameMatcher(states).resolve(name)) == "deleted":
            role = group_named(Role, tenant_id, name)
        else:
            role = groups.add_group(by, Role, tenant_id, name)
        _link(by, role, fields)
        pending = _batches(role, members)
        _apply_batch(by, role, next(pending, []))
    _apply_remaining(by, role, pending)
    return role


def edit_group(
    by: Directory, role_id: str, edit: Callable[[GroupFields], GroupFields], members: MemberChange
) -> Role:
    with admin_transaction(by, by.tenant.id):
        role = access_shown_role(by.tenant.id, role_id)
        before = fields_of([role])[role.id]
        if (fields := edit(before)).name != before.name:
            role = groups.rename_group(by, role, _role_name(fields))
        _link(by, role, fields)
        pending = _batches(role, members)
        _apply_batch(by, role, next(pending, []))
    _apply_remaining(by, role, pending)
    return role


def delete_group(by: Directory, role_id: str) -> None:
    """Take the role from its users. It stays if something names it or a host admin has it."""
    tenant_id = by.tenant.id
    role = access_shown_role(tenant_id, role_id)
    _apply_remaining(by, role, _batches(role, MemberChange(replaces=True)))
    with admin_transaction(by, tenant_id):
        connection_store.lock_ids(tenant_id)
        role = access_shown_role(tenant_id, role_id)
        is_named = role.name in connections_by_group(Role, tenant_id) or is_in_tenant_rules(role)
        if is_named or role.id in uses_by_role(tenant_id) or any(member_ids(role.id)):
            DirectoryGroup.delete().where(DirectoryGroup.role == role.id).execute()
            DirectoryGroup.create(tenant=tenant_id, role=role.id, deleted=True)
            audit.record(tenant_id, by, "role.directory_unlinked", role.name, role.id)
        else:
            groups.delete_group(by, role)


def _role_name(fields: GroupFields) -> str:
    return valid_group_name(role_name_for(fields.name), "displayName")


def _link(by: Principal, role: Role, fields: GroupFields) -> None:
    external_id, name = fields.external_id, None if fields.name == role.name else fields.name
    row = DirectoryGroup.get_or_none(DirectoryGroup.role == role.id)
    is_linked = row is not None and not row.deleted
    if row and is_linked and (row.external_id, row.display_name) == (external_id, name):
        return
    DirectoryGroup.delete().where(DirectoryGroup.role == role.id).execute()
    DirectoryGroup.create(
        tenant=role.tenant_id, role=role.id, external_id=external_id, display_name=name
    )
    action = "role.directory_updated" if is_linked else "role.directory_linked"
    audit.record(role.tenant_id, by, action, role.name, role.id, externalId=external_id)


def _batches(role: Role, members: MemberChange) -> Iterator[Batch]:
    leaving = [(user_id, False) for user_id in sorted(members.leaving(member_ids(role.id)))]
    return batches(leaving + [(user_id, True) for user_id in sorted(members.added)])


def _apply_remaining(by: Directory, role: Role, pending: Iterator[Batch]) -> None:
    for batch in pending:
        with admin_transaction(by, role.tenant_id):
            _apply_batch(by, access_shown_role(role.tenant_id, role.id), batch)


def _apply_batch(by: Principal, role: Role, batch: Batch) -> None:
    """Skips host administrators, service accounts and unknown ids, so as to hold up no one else."""
    if not batch:
        return
    tenant_id, wanted = role.tenant_id, dict(batch)
    # The tenant is compared here, because SQLite would prefer its index to the primary key.
    users = User.select(User.id, User.email, User.tenant).where(
        User.id.in_(list(wanted)), ~User.is_host_admin, ~User.is_service
    )
    emails = {key: email for key, email, tenant in tuples(users) if tenant == tenant_id}
    held = UserRole.select(UserRole.user, UserRole.from_sso).where(_of(role, list(emails)))
    from_sso = dict(tuples(held))
    added = [key for key in emails if wanted[key] and key not in from_sso]
    removed = [key for key in from_sso if not wanted[key]]
    if kept := [key for key in from_sso if wanted[key] and from_sso[key]]:
        # Once the directory has assigned a role, single sign-on must not remove it.
        UserRole.update(from_sso=False).where(_of(role, kept)).execute()
    if added:
        rows = [{"tenant": tenant_id, "user": key, "role": role.id} for key in added]
        UserRole.insert_many(rows).execute()
    if removed:
        UserRole.delete().where(_of(role, removed)).execute()
    for keys, gained, lost in ((removed, [], [role.name]), (added, [role.name], [])):
        targets = {key: emails[key] for key in keys}
        audit.record_each(tenant_id, by, "user.roles_changed", targets, added=gained, removed=lost)
    catch_up_on_roles(tenant_id, added, [role.name])
    if skipped := sorted(wanted.keys() - emails.keys()):
        audit.record(tenant_id, by, "role.members_skipped", role.name, role.id, ids=skipped)


def _of(role: Role, user_ids: list[str]) -> object:
    return (UserRole.role == role.id) & UserRole.user.in_(user_ids)
