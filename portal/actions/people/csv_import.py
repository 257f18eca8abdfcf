"""Importing users from a CSV file, in batches. Importing the same file again changes nothing."""

from dataclasses import replace
from itertools import chain

from portal.access.actor import Principal
from portal.access.notifications.recipients import awaited_roles
from portal.access.people.csv_import import Change, Plan, changes_for
from portal.actions import audit
from portal.actions.batches import batches
from portal.actions.notifications.notices import catch_up
from portal.actions.people.accounts import set_disabled
from portal.actions.people.audiences import insert_member
from portal.actions.people.authorization import admin_transaction
from portal.actions.people.groups import ensure_groups
from portal.actions.people.roles import change_roles
from portal.base.database.prepared import Insert, Prepared, param
from portal.logic.json_schemas import MAX_PROBLEMS, invalid
from portal.logic.people.csv_import import ERROR_CODE, UserRow
from portal.models.imports import ImportedMembership
from portal.models.people import Audience, AudienceMember, Role, User, UserRole

_insert_user, _insert_role = Insert(User), Insert(UserRole)
_RENAME = Prepared(lambda: User.update(name=param("name")).where(User.id == param("id")))
_insert_imported = Insert(ImportedMembership)
_DROP_ROLE = Prepared(
    lambda: UserRole.delete().where(UserRole.user == param("user"), UserRole.role == param("role"))
)


def apply_plan(by: Principal, tenant_id: str, plan: Plan) -> Plan:
    """Return the changes made. If any row is bad, nothing changes."""
    if plan.problems:
        problems = plan.problems[:MAX_PROBLEMS]
        raise invalid(
            [{"field": f"Line {problem.line}", "message": problem.message} for problem in problems],
            ERROR_CODE,
        )
    applied: dict[str, Change] = {}
    for batch in batches(each for each in plan.changes if _needs_write(each) and not each.disables):
        applied |= {change.entry.email: change for change in _apply_batch(by, tenant_id, batch)}
    result = replace(plan, changes=[applied.get(each.entry.email, each) for each in plan.changes])
    with admin_transaction(by, tenant_id):
        audit.record(tenant_id, by, "user.imported", "", None, "ok", **result.counts)
    # The importer's own account goes last, since nothing is allowed after that.
    leavers = [each.user_id for each in plan.changes if each.disables]
    for ids in batches(sorted(leavers, key=lambda user_id: user_id == by.user_id)):
        with admin_transaction(by, tenant_id):
            users = User.select().where(User.id.in_(ids), ~User.is_host_admin)
            for user in sorted(users, key=lambda user: user.id == by.user_id):
                set_disabled(by, user, True)
    return result


def _only_planned(change: Change) -> UserRow:
    """The row without what the user already had, so that a later removal of that is not undone."""
    return replace(change.entry, name=change.name, roles=change.roles, audiences=change.audiences)


def _needs_write(change: Change) -> bool:
    return change.outcome in ("created", "updated")


def _apply_batch(by: Principal, tenant_id: str, planned: list[Change]) -> list[Change]:
    entries = [_only_planned(change) for change in planned]
    with admin_transaction(by, tenant_id):
        # Compute the changes again under the lock: users may have changed since the plan was made.
        emails = [entry.email for entry in entries]
        changes = changes_for(entries, (User.tenant == tenant_id) & User.email.in_(emails))
        roles = ensure_groups(by, Role, tenant_id, chain(*(each.roles for each in changes)))
        audience_names = chain(*(each.audiences for each in changes))
        audiences = ensure_groups(by, Audience, tenant_id, audience_names)
        awaited = awaited_roles(tenant_id)
        for change in filter(_needs_write, changes):
            user_id = _store_user(by, tenant_id, change)
            for name in change.roles:
                if name in change.sso_roles:
                    _DROP_ROLE.run(user=user_id, role=roles[name])
                held = _insert_role(tenant=tenant_id, user=user_id, role=roles[name])
                _insert_imported(tenant=tenant_id, user_role=held.id)
            if awaited.intersection(change.roles).difference(change.sso_roles):
                catch_up(tenant_id, [user_id])
            for name in change.audiences:
                member = insert_member(tenant=tenant_id, user=user_id, audience=audiences[name])
                _insert_imported(tenant=tenant_id, audience_member=member.id)
        for change, plan in zip(changes, planned, strict=True):
            if change.user_id and not change.skipped and (plan.lost_roles or plan.lost_audiences):
                change.lost_roles, change.lost_audiences = plan.lost_roles, plan.lost_audiences
                _take_back(by, tenant_id, change)
    return changes


def _take_back(by: Principal, tenant_id: str, change: Change) -> None:
    user = User.get_by_id(change.user_id)
    change_roles(by, user, remove=change.lost_roles)
    lost = (Audience.tenant == tenant_id) & Audience.name.in_(change.lost_audiences)
    for audience in list(Audience.select().where(lost)):
        listed = (AudienceMember.audience == audience.id) & (AudienceMember.user == user.id)
        AudienceMember.delete().where(listed).execute()
        target, removed = (audience.name, audience.id), {"users": [user.email]}
        audit.record(tenant_id, by, "audience.updated", *target, added={}, removed=removed)


def _store_user(by: Principal, tenant_id: str, change: Change) -> str:
    email, user_id = change.entry.email, change.user_id
    if user_id is None:
        user_id = str(_insert_user(tenant=tenant_id, email=email, name=change.name).id)
    elif change.name:
        _RENAME.run(id=user_id, name=change.name)
    new = {"name": change.name, "roles": change.roles, "audiences": change.audiences}
    new |= {"before": change.name and change.old_name, "via": "import"}
    details = {key: value for key, value in new.items() if value}
    audit.record(tenant_id, by, f"user.{change.outcome}", email, user_id, "ok", **details)
    return user_id
