"""JSON views of tenants, users, roles and audiences, for the API, pages and commands."""

from collections.abc import Sequence
from dataclasses import asdict

from portal.access.people.accounts import STATUSES, summarize_users, user_counts
from portal.access.people.audiences import people_by_audience, revision_of
from portal.access.people.csv_import import OUTCOMES, Plan
from portal.access.people.groups import connections_by_group, groups_of, user_counts_by_role
from portal.access.sharing.access_changes import ACCESS_CHANGES, Members, load_access_snapshot
from portal.base.jsontext import JsonObject
from portal.logic.json_schemas import (
    BOOLEAN,
    INTEGER,
    STRING,
    TIME,
    choice,
    list_of,
    nullable,
    reply,
    view_of,
)
from portal.models.people import Audience, Role, Tenant, User

NAMES = list_of(STRING)

TENANT = reply(
    "Tenant",
    slug=STRING,
    name=STRING,
    suspended=BOOLEAN,
    mcpEnabled=BOOLEAN,
    assistantsEnabled=BOOLEAN,
    personalConnections=BOOLEAN,
    personalHosts=NAMES,
    userCount=INTEGER,
    createdAt=TIME,
)


def tenant_views(tenants: Sequence[Tenant]) -> list[JsonObject]:
    counts = user_counts(tenants)
    return [
        view_of(TENANT, each, personalHosts=each.personal_hosts.split(), userCount=counts[each.id])
        for each in tenants
    ]


USER = reply(
    "User",
    id=STRING,
    email=STRING,
    name=STRING,
    status=choice(STATUSES),
    disabled=BOOLEAN,
    admin=BOOLEAN,
    hostAdmin=BOOLEAN,
    auditor=BOOLEAN,
    roles=NAMES,
    ssoRoles=NAMES | {"description": "Those of `roles` that single sign-on gave."},
    createdAt=TIME,
    lastSignInAt=nullable(TIME),
)


def user_views(users: Sequence[User]) -> list[JsonObject]:
    return [
        view_of(
            USER,
            summary.user,
            status=summary.status,
            admin=summary.user.is_admin or summary.user.is_host_admin,
            hostAdmin=summary.user.is_host_admin,
            auditor=summary.user.is_auditor,
            roles=list(summary.roles),
            ssoRoles=[name for name, from_sso in summary.roles.items() if from_sso],
        )
        for summary in summarize_users(users)
    ]


ROLE = reply("Role", id=STRING, name=STRING, userCount=INTEGER, connections=NAMES)


def role_views(tenant_id: str, roles: Sequence[Role] | None = None) -> list[JsonObject]:
    """Return views of `roles`, or by default of all the tenant's roles."""
    counts, connections = user_counts_by_role(tenant_id), connections_by_group(Role, tenant_id)
    return [
        {
            "id": role.id,
            "name": role.name,
            "userCount": counts.get(role.id, 0),
            "connections": [connection.slug for connection in connections.get(role.name, ())],
        }
        for role in (groups_of(Role, tenant_id) if roles is None else roles)
    ]


AUDIENCE = reply(
    "Audience",
    id=STRING,
    name=STRING,
    users=NAMES,
    roles=NAMES,
    domains=NAMES,
    revision=STRING,
    memberCount=INTEGER,
    connections=NAMES,
)


def audience_views(tenant_id: str, audiences: Sequence[Audience] | None = None) -> list[JsonObject]:
    """Return views of `audiences`, or by default of all the tenant's audiences."""
    snapshot = load_access_snapshot(tenant_id)
    connections = connections_by_group(Audience, tenant_id)
    people = people_by_audience(snapshot)

    def view(audience: Audience, members: Members) -> JsonObject:
        return {
            "id": audience.id,
            "name": audience.name,
            "users": sorted(members.emails),
            "roles": sorted(members.roles),
            "domains": sorted(members.domains),
            "revision": revision_of(audience.name, members),
            "memberCount": len(people[audience.name]),
            "connections": [connection.slug for connection in connections.get(audience.name, ())],
        }

    chosen = groups_of(Audience, tenant_id) if audiences is None else audiences
    return [view(audience, snapshot.audiences.get(audience.name, Members())) for audience in chosen]


AUDIENCE_PREVIEW = reply("AudiencePreview", joining=NAMES, leaving=NAMES, access=ACCESS_CHANGES)


_ROW = reply(
    line=INTEGER,
    email=STRING,
    outcome=choice(OUTCOMES),
    name=STRING,
    roles=NAMES,
    audiences=NAMES,
    lostRoles=NAMES,
    lostAudiences=NAMES,
    disables=BOOLEAN,
)
IMPORT = reply(
    "UserImport",
    counts=reply(**dict.fromkeys(OUTCOMES, INTEGER)),
    users=list_of(_ROW) | {"description": "`name`, `roles` and `audiences` hold only what is new."},
    newRoles=NAMES,
    newAudiences=NAMES,
    ignoredColumns=NAMES,
    problems=list_of(reply(line=INTEGER, message=STRING)),
)


def import_view(plan: Plan) -> JsonObject:
    users = [
        view_of(_ROW, each, line=each.entry.line, email=each.entry.email) for each in plan.changes
    ]
    return view_of(IMPORT, plan, users=users, problems=list(map(asdict, plan.problems)))
