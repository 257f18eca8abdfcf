"""What a change deletes, and whose access it changes.

Effects are the difference between two inventories, taken before and after the real action in its
transaction. No action describes itself, so none can do more than was shown.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from peewee import JOIN, Value, fn

from portal.access.permission import refusal
from portal.access.secrets import BEARER_TOKEN, OAUTH_CLIENT_SECRET
from portal.access.sharing.access_changes import AccessSnapshot, compare, load_access_snapshot
from portal.access.sharing.governed_endpoints import governing_ids
from portal.access.sign_in.factors import RECOVERY_CODE
from portal.base import jsontext
from portal.base.database import database, tuples
from portal.logic.calls.states import WAITING, Status
from portal.logic.people.access_checks import personal_checks
from portal.models.approvals import RememberedDestination
from portal.models.assistants import Assistant
from portal.models.calls import Call, Conversation
from portal.models.connections import Connection, Secret, StandingApproval, UserConnection
from portal.models.notifications import PushSubscription, Webhook
from portal.models.people import ApiToken, Audience, Ownership, Role, Tenant, User, UserRole
from portal.models.sharing import StoredSecret
from portal.models.sign_in import Factor, PasswordLink, SsoGroup, SsoIdentity, SsoProvider

#: Under each heading, the things that it applies to.
Effects = dict[str, list[str]]

_TENANT_SETTINGS = {
    "suspended": "Suspended, so that no one in it can sign in",
    "mcp_enabled": "MCP",
    "assistants_enabled": "The MCP endpoint for assistants",
    "personal_connections": "Personal connections",
    "personal_hosts": "Hosts allowed for personal connections",
    "blocked_hosts": "Blocked hosts",
    "sso_required": "Single sign-on required",
    "session_hours": "Longest session, in hours",
    "token_days": "Longest life of an API token, in days",
    "grant_days": "Longest life of an assistant's grant, in days",
}
#: By the headings for those who lose it and those who gain it.
_USER_FLAGS = {
    ("Can no longer sign in or use a token", "Becomes active"): ~User.disabled,
    ("No longer an administrator", "Becomes an administrator"): User.is_admin,
    ("No longer manages every tenant", "Will manage every tenant"): User.is_host_admin,
    ("No longer an auditor", "Will read everyone's evidence"): User.is_auditor,
    ("Passwords that stop working", None): User.password_hash.is_null(False),
}


@dataclass(frozen=True)
class Scope:
    """A tenant or, for a change that its author makes to their own things, one user in it."""

    tenant_id: str
    user_id: str | None = None
    #: False where all of it is the reader's own.
    names_users: bool = True

    def fetch(self, query: Any) -> list[Any]:
        query = query.where(query.model.tenant == self.tenant_id)
        if self.user_id:
            query = query.where(User.id == self.user_id)
        return list(database.execute(query).fetchall())

    def rows(self, query: Any, *key: Any) -> dict[Any, str]:
        """By `key`, the selected columns as one label."""
        if self.names_users:
            query = query.select_extend(User.email)
        return {
            row[-len(key) :]: " · ".join(filter(None, row[: -len(key)]))
            for row in self.fetch(query.select_extend(*key))
        }


def _owned(model: Any, *label: Any) -> Any:
    """Rows with their user, if they have one."""
    owner = getattr(model, "user", None) or getattr(model, "owner", None)
    is_owner = owner == User.id if owner else Value(False)
    return model.select(*label).join(User, JOIN.LEFT_OUTER, on=is_owner)


def _kinds(scope: Scope) -> Iterator[tuple[str, str | None, dict[Any, str]]]:
    """The heading for those that go, the one for those that come, and what there is now."""
    rows, slug = scope.rows, Connection.slug
    model: Any
    yield "Connections that are removed", None, rows(_owned(Connection, slug), Connection.id)
    secrets = _owned(Secret, fn.COALESCE(slug, "Single sign-on"))
    secrets = secrets.join_from(Secret, Connection, JOIN.LEFT_OUTER)
    for heading, *names in (
        ("Saved tokens that are deleted", BEARER_TOKEN),
        ("OAuth sign-ins that are deleted", "oauth_record"),
        ("Client secrets that are deleted", OAUTH_CLIENT_SECRET, "sso_client_secret"),
    ):
        yield heading, None, rows(secrets.where(Secret.name.in_(names)), Connection.id, User.id)
    named = rows(_owned(Connection, slug), Connection.id, Connection.secret_header_names)
    headers = {
        (connection_id, name.lower()): f"{name} · {label}"
        for (connection_id, listed), label in named.items()
        for name in jsontext.loads(listed or "[]")
    }
    yield "Secret headers that are deleted", None, headers
    for model, heading, *label in (
        (StandingApproval, "Standing approvals that end", StandingApproval.remote_name),
        (RememberedDestination, "Remembered destinations that are forgotten"),
    ):
        used = model.select(*label, slug).join(UserConnection).join(Connection)
        yield heading, None, rows(used.join_from(UserConnection, User), model.id)
    for model, heading, *label in (
        (ApiToken, "Tokens that stop working", ApiToken.name),
        (Assistant, "Assistants that are disconnected", Assistant.name),
        (PushSubscription, "Devices that no longer get notices", PushSubscription.name),
        (SsoIdentity, "Links to single sign-on that are removed", User.name),
        (SsoProvider, "Single sign-on that is removed", SsoProvider.issuer),
        (StoredSecret, "Stored secrets that are deleted", StoredSecret.reference),
        (Webhook, "Webhooks that are removed, with their unsent messages", Webhook.url),
        (Role, "Roles that are deleted", Role.name),
        (Audience, "Audiences that are deleted", Audience.name),
    ):
        yield heading, None, rows(_owned(model, *label), model.id)
    factors = _owned(Factor, Factor.kind, Factor.name).where(Factor.kind != RECOVERY_CODE)
    yield "Second factors that are removed", None, rows(factors, Factor.id)
    links = PasswordLink.select(User.name).join(User, on=PasswordLink.user)
    yield "Unused password links that end", None, rows(links, User.id)
    held = _owned(UserRole, Role.name).join_from(UserRole, Role)
    yield "Roles that are taken away", "Roles that are given", rows(held, User.id, Role.id)
    account = User.alias()
    owners = _owned(Ownership, account.email).join_from(Ownership, account, on=Ownership.account)
    owned = rows(owners.where(~Ownership.ended), Ownership.id)
    yield "No longer decides for a service account", "Will decide for a service account", owned
    groups = _owned(SsoGroup, SsoGroup.name, Role.name).join_from(SsoGroup, Role)
    yield "Group mappings that end", "New group mappings", rows(groups, SsoGroup.name, Role.id)
    # One query for all of these, because the tenant's writes wait while it runs.
    users = scope.fetch(User.select(User.id, User.email, User.session_epoch, *_USER_FLAGS.values()))
    for column, (lost, gained) in enumerate(_USER_FLAGS, 3):
        yield lost, gained, {row[0]: row[1] for row in users if row[column]}
    yield "Signed out everywhere", None, {(row[0], row[2]): row[1] for row in users}


def _usable_personal(scope: Scope, tenant: Tenant) -> tuple[dict[Any, str], dict[Any, str]]:
    """The personal connections, and those of them that the tenant allows."""
    personal = _owned(Connection, Connection.slug).where(Connection.owner.is_null(False))
    policy = tenant.personal_connections, tenant.personal_hosts, tenant.blocked_hosts
    every, usable = {}, {}
    for (key, document), label in scope.rows(personal, Connection.id, Connection.document).items():
        url, every[key] = jsontext.loads(document)["endpoint"], label
        if not (refusal(personal_checks(*policy, url)) or governing_ids(tenant, url)):
            usable[key] = label
    return every, usable


class Inventory:
    """Things are compared by id, so a new name or address is no effect."""

    def __init__(self, scope: Scope) -> None:
        tenant_id, tenant = scope.tenant_id, Tenant.get_by_id(scope.tenant_id)
        self.kinds = list(_kinds(scope))
        self.personal, self.usable = _usable_personal(scope, tenant)
        self.access = (
            AccessSnapshot({}, {}, {}) if scope.user_id else load_access_snapshot(tenant_id)
        )
        self.user_ids = dict(scope.fetch(User.select(User.email, User.id)))
        audiences = Audience.select(Audience.name, Audience.id).where(Audience.tenant == tenant_id)
        self.audience_ids = dict(tuples(audiences))
        self.settings = {label: getattr(tenant, name) for name, label in _TENANT_SETTINGS.items()}
        for slug, spec in self.access.connections.items():
            self.settings[f"Days to keep evidence of calls to {slug}"] = spec.evidence_days

    def _members(self, access: AccessSnapshot) -> dict[Any, str]:
        return {
            (self.audience_ids.get(name), self.user_ids.get(each.email)): f"{name} · {each.email}"
            for each in access.people
            for name in each.audiences
        }

    def effects_until(self, after: "Inventory") -> Effects:
        compared = [(*old, new[2]) for old, new in zip(self.kinds, after.kinds, strict=True)]
        was, now = (
            self.access.differing_from(after.access),
            after.access.differing_from(self.access),
        )
        members = self._members(was), after._members(now)
        compared.append(("Leaving an audience", "Joining an audience", *members))
        for change in compare(was, now):
            loses = {self.user_ids.get(email): email for email in change.loses}
            gains = {after.user_ids.get(email): email for email in change.gains}
            access = f"access to {change.name} ({change.connection})"
            compared.append((f"Losing {access}", f"Gaining {access}", loses, gains))
        kept = {key: label for key, label in self.usable.items() if key in after.personal}
        compared.append(("Personal connections that stop working", None, kept, after.usable))
        found = Effects()
        for lost, gained, old, new in compared:
            found[lost] = [old[key] for key in old.keys() - new.keys()]
            if gained:
                found[gained] = [new[key] for key in new.keys() - old.keys()]
        found["Settings that change"] = [
            f"{label}: {_as_text(value)} → {_as_text(after.settings[label])}"
            for label, value in self.settings.items()
            if after.settings.get(label, value) != value
        ]
        return {heading: sorted(labels) for heading, labels in found.items() if labels}


def everything_in(scope: Scope) -> Effects:
    """For deleting a user, which takes too long for one transaction."""
    conversations = scope.rows(_owned(Conversation, Value("All")).distinct(), User.id)
    found = {lost: rows for lost, _, rows in _kinds(scope)}
    found["Conversations that are deleted, with their calls"] = conversations
    return {heading: sorted(rows.values()) for heading, rows in found.items() if rows}


def everything_in_conversation(conversation: Conversation) -> Effects:
    title = conversation.title or "This conversation"
    found = {"Deleted for good, with all calls, results and media": [title]}
    tools = Call.select(Call.tool_alias).where(Call.conversation == conversation.id).distinct()
    for heading, statuses in (
        ("Waiting calls that are cancelled", sorted(WAITING)),
        ("Calls that may still happen, unseen by you", [Status.RUNNING, Status.UNCERTAIN]),
    ):
        found[heading] = sorted(
            alias for (alias,) in tuples(tools.where(Call.status.in_(statuses)))
        )
    return {heading: labels for heading, labels in found.items() if labels}


def _as_text(value: object) -> str:
    return ("on" if value else "off") if isinstance(value, bool) else str(value or "none")
