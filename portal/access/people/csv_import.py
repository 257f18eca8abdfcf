"""Planning a CSV import of users. It takes back only what an import gave, and enables no one."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from portal.access.people.groups import ids_by_name
from portal.access.sharing.access_changes import (
    AccessChange,
    Members,
    compare,
    load_access_snapshot,
)
from portal.base.database import tuples
from portal.base.errors import Invalid, TooLarge
from portal.logic.name_matching import NameMatcher
from portal.logic.people.csv_import import Problem, UserRow, parse_csv
from portal.logic.people.validation import valid_new_email
from portal.models.imports import ImportedMembership
from portal.models.people import Audience, AudienceMember, Role, User, UserRole

MAX_NEW_NAMES = 500
OUTCOMES = ("created", "updated", "unchanged", "skipped")


@dataclass
class Change:
    """What the import does for one user. `name`, `roles` and `audiences` hold only new values."""

    entry: UserRow
    user_id: str | None
    skipped: bool = False
    name: str = ""
    roles: list[str] = field(default_factory=list)
    audiences: list[str] = field(default_factory=list)
    #: Those of `roles` that the user has from single sign-on, and from now on keeps without it.
    sso_roles: list[str] = field(default_factory=list)
    old_name: str = ""
    #: Whether the account is disabled already, and whether the import disables it.
    disabled: bool = False
    disables: bool = False
    lost_roles: list[str] = field(default_factory=list)
    lost_audiences: list[str] = field(default_factory=list)

    @property
    def outcome(self) -> str:
        if self.skipped:
            return "skipped"
        if self.user_id is None:
            return "created"
        loses = self.disables or self.lost_roles or self.lost_audiences
        return "updated" if self.name or self.roles or self.audiences or loses else "unchanged"


@dataclass(frozen=True)
class Plan:
    changes: list[Change]
    new_roles: list[str]
    new_audiences: list[str]
    problems: list[Problem]
    ignored_columns: list[str]

    @property
    def counts(self) -> dict[str, int]:
        return dict.fromkeys(OUTCOMES, 0) | Counter(change.outcome for change in self.changes)


def _new_names(matcher: NameMatcher, lists: Iterable[list[str]]) -> list[str]:
    """Return the role or audience names in `lists` that do not exist yet."""
    new = sorted({name for names in lists for name in names} - matcher.known)
    if len(new) > MAX_NEW_NAMES:
        raise TooLarge(f"The file would create more than {MAX_NEW_NAMES} roles or audiences.")
    return new


def plan_import(tenant_id: str, data: bytes) -> Plan:
    table = parse_csv(data)
    in_tenant = (User.tenant == tenant_id) & ~User.is_service
    roles = NameMatcher(ids_by_name(Role, tenant_id))
    audiences = NameMatcher(ids_by_name(Audience, tenant_id))
    entries = [
        replace(
            entry,
            roles=roles.resolve_all(entry.roles),
            audiences=audiences.resolve_all(entry.audiences),
        )
        for entry in _by_account(table.entries, in_tenant)
    ]
    changes = changes_for(entries, in_tenant)
    _add_losses(changes, table.columns, in_tenant)
    problems = sorted([*table.problems, *_problems(changes, in_tenant)], key=lambda each: each.line)
    new_roles = _new_names(roles, (change.roles for change in changes))
    new_audiences = _new_names(audiences, (change.audiences for change in changes))
    return Plan(changes, new_roles, new_audiences, problems, table.ignored_columns)


def _by_account(entries: dict[str, UserRow], in_tenant: Any) -> Iterable[UserRow]:
    """An account may be under the person's sign-in name. A leaver loses both, if they have two."""
    stored = {email for (email,) in tuples(User.select(User.email).where(in_tenant))}
    found = {}
    for email, entry in entries.items():
        has_login = entry.login in stored and entry.login not in entries
        if email in stored or not has_login:
            found[email] = entry
        if has_login and not (email in stored and entry.active):
            earlier = found.get(entry.login, entry)
            found[entry.login] = replace(
                entry, email=entry.login, active=entry.active and earlier.active
            )
    return found.values()


def _add_losses(changes: list[Change], columns: list[str | None], in_tenant: Any) -> None:
    """Where the file has the column, a listed user loses what an earlier import gave them."""
    imported = ImportedMembership
    by_role = in_tenant & UserRole.id.in_(imported.select(imported.user_role))
    by_audience = in_tenant & AudienceMember.id.in_(imported.select(imported.audience_member))
    roles = _group_names_by_user(UserRole, Role, by_role)
    audiences = _group_names_by_user(AudienceMember, Audience, by_audience)
    for change in (each for each in changes if each.entry.active and not each.skipped):
        if "roles" in columns:
            change.lost_roles = sorted(roles[change.user_id] - set(change.entry.roles))
        if "audiences" in columns:
            change.lost_audiences = sorted(audiences[change.user_id] - set(change.entry.audiences))


def _problems(changes: list[Change], in_tenant: Any) -> Iterator[Problem]:
    for change in changes:
        try:
            if change.outcome == "created":
                valid_new_email(change.entry.email)
        except Invalid as error:
            yield Problem(change.entry.line, error.details[0]["message"])
    lines = {change.user_id: change.entry.line for change in changes if change.disables}
    query = User.select(User.id).where(in_tenant, User.is_admin, ~User.disabled)
    admins = [user_id for (user_id,) in tuples(query)]
    if admins and lines.keys() >= set(admins):
        message = "This would disable the last administrator. Make someone else one first."
        yield Problem(lines[admins[0]], message)


def changes_for(entries: list[UserRow], user_filter: Any) -> list[Change]:
    """Compare rows with the stored users. `user_filter` must match every user in the rows."""
    query = User.select(User.email, User.id, User.name, User.is_host_admin, User.disabled)
    users = {email: rest for email, *rest in tuples(query.where(user_filter))}
    roles = _group_names_by_user(UserRole, Role, user_filter & ~UserRole.from_sso)
    sso_roles = _group_names_by_user(UserRole, Role, user_filter & UserRole.from_sso)
    audiences = _group_names_by_user(AudienceMember, Audience, user_filter)
    changes = []
    for entry in entries:
        user_id, name, is_host_admin, disabled = users.get(entry.email, (None, "", False, False))
        change = Change(entry, user_id)
        if is_host_admin or not (entry.active or user_id):
            change.skipped = True
        elif not entry.active:
            change.disables = not disabled
        else:
            change.old_name, change.disabled = name, disabled
            change.name = "" if entry.name == name else entry.name
            change.roles = [each for each in entry.roles if each not in roles[user_id]]
            change.sso_roles = [each for each in change.roles if each in sso_roles[user_id]]
            change.audiences = [each for each in entry.audiences if each not in audiences[user_id]]
        changes.append(change)
    return changes


def _group_names_by_user(
    membership_model: Any, group_model: Any, user_filter: Any
) -> dict[str | None, set[str]]:
    """Map each user id to the names of their roles, or of the audiences that list them."""
    names: dict[str | None, set[str]] = defaultdict(set)
    rows = (
        membership_model.select(membership_model.user, group_model.name)
        .join(group_model)
        .join_from(membership_model, User)
        .where(user_filter)
    )
    for user_id, name in tuples(rows):
        names[user_id].add(name)
    return names


def access_gained(tenant_id: str, plan: Plan) -> list[AccessChange]:
    """Work out who would gain or lose access to which shared connections."""
    before = load_access_snapshot(tenant_id)
    roles, joining, leaving = dict(before.roles), defaultdict(set), defaultdict(set)
    for change in plan.changes:
        email = change.entry.email
        # Disabled users are not in `roles`, and gain no access.
        if change.disables:
            roles.pop(email, None)
        elif change.outcome == "created" or email in roles:
            held = roles.get(email, frozenset())
            roles[email] = held.union(change.roles).difference(change.lost_roles)
        for name in change.lost_audiences:
            leaving[name].add(email)
        for name in change.audiences:
            joining[name].add(email)
    audiences = dict(before.audiences)
    for name in joining.keys() | leaving.keys():
        old = audiences.get(name, Members())
        audiences[name] = replace(old, emails=(old.emails | joining[name]) - leaving[name])
    return compare(before, replace(before, roles=roles, audiences=audiences))
