"""Saving an audience, and previewing the effect of a save."""

from collections.abc import Iterable, Set
from dataclasses import dataclass

from portal.access.actor import Principal
from portal.access.people.audiences import definition_of, preview, revision_of
from portal.access.people.groups import access_group, ids_by_name
from portal.access.sharing.access_changes import Members
from portal.actions import audit
from portal.actions.people import groups
from portal.actions.people.authorization import admin_transaction
from portal.base.database import tuples
from portal.base.database.prepared import Insert
from portal.base.errors import StaleRevision
from portal.base.jsontext import JsonObject
from portal.logic.json_schemas import invalid_field
from portal.logic.name_matching import did_you_mean
from portal.logic.people.validation import abbreviate_list, normalize_email, valid_domain
from portal.models.people import Audience, AudienceMember, Role, User

MAX_USERS = 20_000
MAX_DOMAINS = 200
insert_member = Insert(AudienceMember)


@dataclass(frozen=True)
class Draft:
    name: str
    members: Members
    #: The revision that the edit was based on. If None, the save overwrites unconditionally.
    revision: str | None = None


def members_from(users: Iterable[str], roles: Iterable[str], domains: Iterable[str]) -> Members:
    members = Members(
        frozenset(map(normalize_email, users)),
        frozenset(roles),
        frozenset(map(valid_domain, domains)),
    )
    if len(members.emails) > MAX_USERS:
        raise invalid_field("users", f"List at most {MAX_USERS:,} users. A role can hold more.")
    if len(members.domains) > MAX_DOMAINS:
        raise invalid_field("domains", f"List at most {MAX_DOMAINS} domains.")
    return members


def _resolve_ids(tenant_id: str, members: Members) -> tuple[dict[str, str], dict[str, str]]:
    """Return the tenant's user ids by email and role ids by name. Raise for unknown members."""
    users = dict(tuples(User.select(User.email, User.id).where(User.tenant == tenant_id)))
    roles = ids_by_name(Role, tenant_id)
    if unknown := members.emails - users.keys():
        raise invalid_field("users", f"No user has the address {_describe_unknown(unknown, users)}")
    if unknown := members.roles - roles.keys():
        raise invalid_field("roles", f"There is no role {_describe_unknown(unknown, roles)}")
    return users, roles


def _describe_unknown(unknown: Set[str], known: Iterable[str]) -> str:
    hint = did_you_mean(min(unknown), known) if len(unknown) == 1 else ""
    return f"{abbreviate_list(name[:80] for name in unknown)}.{hint}"


def apply_member_changes(
    audience: Audience, old: Members, added: Members, removed: Members
) -> Members:
    """Return `old` with members added and removed.

    Removing something that does not exist is an error, since a typo would leave access in place.
    """
    _resolve_ids(audience.tenant_id, removed)
    if unknown := removed.domains - old.domains:
        message = f"{audience.name} has no domain {_describe_unknown(unknown, old.domains)}"
        raise invalid_field("domains", message)
    return Members(
        (old.emails | added.emails) - removed.emails,
        (old.roles | added.roles) - removed.roles,
        (old.domains | added.domains) - removed.domains,
    )


def _check_revision(audience: Audience, old: Members, draft: Draft) -> None:
    if draft.revision not in (None, revision_of(audience.name, old)):
        raise StaleRevision


def preview_draft(tenant_id: str, audience: Audience | None, draft: Draft) -> JsonObject:
    """Validate a draft as saving would, and return its effect. Nothing is stored."""
    if audience:
        _check_revision(audience, definition_of(audience), draft)
        groups.check_rename(audience, draft.name)
    name = audience.name if audience else groups.valid_unused_name(Audience, tenant_id, draft.name)
    _resolve_ids(tenant_id, draft.members)
    return preview(tenant_id, name, draft.members)


def save_audience(
    by: Principal, tenant_id: str, audience: Audience | None, draft: Draft
) -> Audience:
    with admin_transaction(by, tenant_id):
        if audience is None:
            audience, old = groups.add_group(by, Audience, tenant_id, draft.name), Members()
        else:
            audience = access_group(Audience, tenant_id, audience.id)
            old = definition_of(audience)
            _check_revision(audience, old, draft)
            audience = groups.rename_group(by, audience, draft.name)
        if old != draft.members:
            _store_members(audience, old, draft.members)
            added, removed = _difference(draft.members, old), _difference(old, draft.members)
            target = audience.name, audience.id
            audit.record(tenant_id, by, "audience.updated", *target, added=added, removed=removed)
    return audience


def _store_members(audience: Audience, old: Members, new: Members) -> None:
    users, roles = _resolve_ids(audience.tenant_id, new)
    for column, before, after in (
        ("user", {users[email] for email in old.emails}, {users[email] for email in new.emails}),
        ("role", {roles[name] for name in old.roles}, {roles[name] for name in new.roles}),
        ("domain", set(old.domains), set(new.domains)),
    ):
        removed = getattr(AudienceMember, column).in_(sorted(before - after))
        AudienceMember.delete().where(AudienceMember.audience == audience.id, removed).execute()
        for value in after - before:
            insert_member(tenant=audience.tenant_id, audience=audience.id, **{column: value})


def _difference(first: Members, second: Members) -> dict[str, list[str]]:
    """Return the members in `first` but not in `second`, for the audit log."""
    parts = {
        "users": first.emails - second.emails,
        "roles": first.roles - second.roles,
        "domains": first.domains - second.domains,
    }
    return {kind: sorted(names) for kind, names in parts.items() if names}
