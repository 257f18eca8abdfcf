"""Who may use which shared connection in a tenant, and who would gain or lose by a change.

A snapshot takes four queries and applies `rules.people.access_checks`, the checks that enforce
access. The host's `authorize` hook and the tenant's switches are left out, because no change to a
user, an audience or a connection affects them.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from peewee import JOIN

from portal.base.database import database, tuples
from portal.base.jsontext import JsonObject
from portal.logic.connections.spec import ConnectionSpec
from portal.logic.json_schemas import STRING, list_of, reply
from portal.logic.people.access_checks import audience_checks
from portal.models.connections import Connection
from portal.models.people import Audience, AudienceMember, Role, User, UserRole


@dataclass(frozen=True)
class Members:
    """The email addresses, roles and email domains that define an audience."""

    emails: frozenset[str] = frozenset()
    roles: frozenset[str] = frozenset()
    domains: frozenset[str] = frozenset()


@dataclass(frozen=True)
class Person:
    email: str
    roles: frozenset[str]
    audiences: frozenset[str]


@dataclass(frozen=True)
class AccessSnapshot:
    """A tenant's users, audiences and shared connections."""

    #: The roles of each user who is not disabled, by email address.
    roles: Mapping[str, frozenset[str]]
    audiences: Mapping[str, Members]
    connections: Mapping[str, ConnectionSpec]

    def with_audience(self, name: str, members: Members) -> "AccessSnapshot":
        return replace(self, audiences={**self.audiences, name: members})

    def with_connection(self, spec: ConnectionSpec) -> "AccessSnapshot":
        return replace(self, connections={**self.connections, spec.slug: spec})

    def differing_from(self, other: "AccessSnapshot") -> "AccessSnapshot":
        """Without the users whose access is sure to be the same in both."""
        if (self.audiences, self.connections) != (other.audiences, other.connections):
            return self
        return replace(self, roles=dict(self.roles.items() - other.roles.items()))

    @cached_property
    def people(self) -> list[Person]:
        named_by = defaultdict(set)
        for name, members in self.audiences.items():
            for kind, keys in vars(members).items():
                for key in keys:
                    named_by[kind, key].add(name)
        people = []
        for email, roles in self.roles.items():
            direct = named_by["emails", email] | named_by["domains", email.rpartition("@")[2]]
            audiences = direct.union(*(named_by["roles", role] for role in roles))
            people.append(Person(email, roles, frozenset(audiences)))
        return people

    def users_of(self, slug: str) -> set[str]:
        """The email addresses of those who may use a connection."""
        return _allowed_emails(self.connections.get(slug), self.people)


def _allowed_emails(spec: ConnectionSpec | None, people: Iterable[Person]) -> set[str]:
    if spec is None:
        return set()
    # Run the checks once for each combination of the traits that this connection looks at.
    answers: dict[object, bool] = {}
    allowed = set()
    for person in people:
        traits = (
            person.email in spec.allowed_users,
            person.roles & spec.required_roles,
            person.audiences & spec.audiences,
        )
        if traits not in answers:
            answers[traits] = all(each.passed for each in audience_checks(spec, person))
        if answers[traits]:
            allowed.add(person.email)
    return allowed


def load_access_snapshot(tenant_id: str) -> AccessSnapshot:
    active = User.select(User.id, User.email).where(User.tenant == tenant_id, ~User.disabled)
    roles_by_user = defaultdict(set)
    grants = UserRole.select(UserRole.user, Role.name).join(Role)
    for user_id, role in database.execute(grants.where(UserRole.tenant == tenant_id)).fetchall():
        roles_by_user[user_id].add(role)
    users = database.execute(active).fetchall()
    return AccessSnapshot(
        {email: frozenset(roles_by_user[user_id]) for user_id, email in users},
        load_audiences(AudienceMember.tenant == tenant_id),
        {row.slug: row.spec for row in Connection.shared_in(tenant_id)},
    )


def load_audiences(of_members: object) -> dict[str, Members]:
    """By name, from the `AudienceMember` rows that match a condition."""
    members = (
        AudienceMember.select(Audience.name, User.email, Role.name, AudienceMember.domain)
        .join_from(AudienceMember, Audience)
        .join_from(AudienceMember, User, JOIN.LEFT_OUTER)
        .join_from(AudienceMember, Role, JOIN.LEFT_OUTER)
        .where(of_members)
    )
    rows_by_audience = defaultdict(list)
    for name, email, role, domain in tuples(members):
        rows_by_audience[name].append((email, role, domain))
    return {
        name: Members(
            emails=frozenset(email for email, _, _ in rows if email),
            roles=frozenset(role for _, role, _ in rows if role),
            domains=frozenset(domain for _, _, domain in rows if domain),
        )
        for name, rows in rows_by_audience.items()
    }


@dataclass(frozen=True)
class AccessChange:
    connection: str
    name: str
    gains: list[str]
    loses: list[str]


def compare(before: AccessSnapshot, after: AccessSnapshot) -> list[AccessChange]:
    """One entry for each connection whose users would differ."""
    changed_people = set(before.people) ^ set(after.people)
    changed_before = [person for person in before.people if person in changed_people]
    changed_after = [person for person in after.people if person in changed_people]
    changes = []
    for slug, spec in sorted({**before.connections, **after.connections}.items()):
        old, new = before.connections.get(slug), after.connections.get(slug)
        # If the connection is unchanged, only people whose roles or audiences changed can gain or
        # lose.
        allowed_before = _allowed_emails(old, changed_before if old is new else before.people)
        allowed_after = _allowed_emails(new, changed_after if old is new else after.people)
        if allowed_before != allowed_after:
            gains, loses = allowed_after - allowed_before, allowed_before - allowed_after
            changes.append(AccessChange(slug, spec.name, sorted(gains), sorted(loses)))
    return changes


ACCESS_CHANGES = list_of(
    reply("AccessChange", connection=STRING, gains=list_of(STRING), loses=list_of(STRING))
)


def changes_view(changes: list[AccessChange]) -> list[JsonObject]:
    return [{"connection": c.connection, "gains": c.gains, "loses": c.loses} for c in changes]
