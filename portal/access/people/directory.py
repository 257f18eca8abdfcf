"""Users and roles as a directory sees them over SCIM, and which of them it manages."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from peewee import Value, fn

from portal.base.database import tuples
from portal.base.errors import found
from portal.base.jsontext import JsonObject
from portal.logic.people.directory import default_profile
from portal.models.directory import DirectoryGroup, DirectoryUser
from portal.models.people import ApiToken, Role, User, UserRole


def is_managed_user() -> Any:
    """A SQL condition for the users that the directory has written to."""
    return fn.EXISTS(DirectoryUser.select(DirectoryUser.id).where(DirectoryUser.user == User.id))


def managed_user_ids(user_ids: Sequence[str]) -> set[str]:
    rows = DirectoryUser.select(DirectoryUser.user).where(DirectoryUser.user.in_(user_ids))
    return {user_id for (user_id,) in tuples(rows)}


def profiles_of(users: Sequence[User]) -> dict[str, JsonObject]:
    """Each user's SCIM attributes, by id."""
    rows = DirectoryUser.select(DirectoryUser.user, DirectoryUser.profile)
    listed = rows.where(DirectoryUser.user.in_([user.id for user in users]))
    stored = {row.user_id: row.profile for row in listed}
    return {
        user.id: stored.get(user.id) or default_profile(user.email, user.name) for user in users
    }


def _is_shown() -> Any:
    deleted = DirectoryGroup.select(DirectoryGroup.id).where(
        DirectoryGroup.role == Role.id, DirectoryGroup.deleted
    )
    return ~fn.EXISTS(deleted)


def shown_roles(tenant_id: str) -> Any:
    """A query for the roles that SCIM shows as groups."""
    return Role.select().where(Role.tenant == tenant_id, _is_shown())


def access_shown_role(tenant_id: str, role_id: str) -> Role:
    role: Role | None = shown_roles(tenant_id).where(Role.id == role_id).first()
    return found(role, "group")


@dataclass(frozen=True)
class GroupFields:
    name: str
    external_id: str | None


def fields_of(roles: Sequence[Role]) -> dict[str, GroupFields]:
    """Each role as the directory knows it, by id."""
    rows = DirectoryGroup.select().where(DirectoryGroup.role.in_([role.id for role in roles]))
    fields = {role.id: GroupFields(role.name, None) for role in roles}
    for row in rows:
        name = row.display_name or fields[row.role_id].name
        fields[row.role_id] = GroupFields(name, row.external_id)
    return fields


def groups_by_user(user_ids: Sequence[str]) -> defaultdict[str, list[tuple[str, str]]]:
    """The id and name of each user's groups."""
    rows = UserRole.select(UserRole.user, Role.id, Role.name).join(Role)
    return _grouped(rows.where(UserRole.user.in_(user_ids), _is_shown()))


def members_by_role(role_ids: Sequence[str]) -> defaultdict[str, list[tuple[str, str]]]:
    """The id and address of each role's users."""
    rows = UserRole.select(UserRole.role, User.id, User.email).join(User)
    return _grouped(rows.where(UserRole.role.in_(role_ids), ~User.is_service))


def _grouped(query: Any) -> defaultdict[str, list[tuple[str, str]]]:
    grouped = defaultdict(list)
    for owner_id, row_id, label in sorted(tuples(query)):
        grouped[owner_id].append((row_id, label))
    return grouped


def member_ids(role_id: str) -> Iterator[str]:
    """Makes its query only if it is read."""
    for (user_id,) in tuples(UserRole.select(UserRole.user).where(UserRole.role == role_id)):
        yield user_id


def role_states(tenant_id: str) -> dict[str, str]:
    """By role name: "managed", or "deleted" if the directory has deleted its group."""
    rows = DirectoryGroup.select(Role.name, DirectoryGroup.deleted).join(Role)
    return {
        name: "deleted" if deleted else "managed"
        for name, deleted in tuples(rows.where(DirectoryGroup.tenant == tenant_id))
    }


def scim_tokens(tenant_id: str) -> Any:
    """A query for the tenant's tokens with the scope `scim`."""
    tokens = ApiToken.select().order_by(ApiToken.id.desc())
    return tokens.where(ApiToken.tenant == tenant_id, ApiToken.scopes.contains("scim"))


def unmanaged_users(tenant_id: str) -> Any:
    """A query for the enabled accounts that the directory has never written to."""
    people = User.select().where(User.tenant == tenant_id, ~User.is_service)
    return people.where(~User.disabled, ~is_managed_user())


def directory_counts(tenant_id: str) -> dict[str, int]:
    return {
        "users": DirectoryUser.select().where(DirectoryUser.tenant == tenant_id).count(),
        "roles": list(role_states(tenant_id).values()).count("managed"),
        "other_users": unmanaged_users(tenant_id).count(),
    }


#: Makes a SQL condition of a column.
Test = Callable[[Any], Any]
#: By filter attribute, in lower case. No condition is ever NULL, so each can be negated.
Conditions = dict[str, Callable[[Test], Any]]


def user_conditions(tenant_id: str) -> Conditions:
    def stored(column: Any, default: Any = None) -> Callable[[Test], Any]:
        """`default` is what stands for the column in `default_profile`."""

        def condition(test: Test) -> Any:
            # A union can use both tables' indexes, which COALESCE over a join could not.
            ids: Any = DirectoryUser.select(DirectoryUser.user).where(
                DirectoryUser.tenant == tenant_id, test(column)
            )
            if default is not None:
                ids += User.select(User.id).where(
                    User.tenant == tenant_id, test(default), ~is_managed_user()
                )
            return User.id.in_(ids)

        return condition

    memberships = UserRole.select(UserRole.user).where(UserRole.tenant == tenant_id)
    return {
        "id": lambda test: test(User.id),
        "username": stored(DirectoryUser.user_name, User.email),
        "externalid": stored(DirectoryUser.external_id),
        "displayname": lambda test: test(fn.LOWER(User.name)),
        "active": lambda test: test(~User.disabled),
        "emails.value": stored(DirectoryUser.primary_email, User.email),
        "emails.type": stored(DirectoryUser.primary_email_type, Value("work").cast("text")),
        "groups.value": lambda test: User.id.in_(memberships.where(test(UserRole.role))),
    }


def group_conditions(tenant_id: str) -> Conditions:
    managed = DirectoryGroup.select(DirectoryGroup.role).where(DirectoryGroup.tenant == tenant_id)
    memberships = UserRole.select(UserRole.role).where(UserRole.tenant == tenant_id)
    return {
        "id": lambda test: test(Role.id),
        "externalid": lambda test: Role.id.in_(managed.where(test(DirectoryGroup.external_id))),
        "displayname": lambda test: test(fn.LOWER(Role.name)),
        "members.value": lambda test: Role.id.in_(memberships.where(test(UserRole.user))),
    }
