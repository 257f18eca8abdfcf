"""An audience's definition, its current members, and previews of changes to it."""

from collections import defaultdict

from portal.access.sharing.access_changes import (
    AccessSnapshot,
    Members,
    changes_view,
    compare,
    load_access_snapshot,
    load_audiences,
)
from portal.base import jsontext
from portal.base.jsontext import JsonObject
from portal.models.people import Audience, AudienceMember


def definition_of(audience: Audience) -> Members:
    """Return the users, roles and email domains that the audience lists."""
    return next(iter(load_audiences(AudienceMember.audience == audience.id).values()), Members())


def revision_of(name: str, members: Members) -> str:
    """A digest of the audience's content, used to reject a save that is based on an old copy."""
    parts = members.emails, members.roles, members.domains
    return jsontext.digest([name, *map(sorted, parts)])[:16]


def people_by_audience(snapshot: AccessSnapshot) -> dict[str, list[str]]:
    """Map each audience's name to its members' sorted emails, leaving out disabled users."""
    emails = defaultdict(list)
    for person in sorted(snapshot.people, key=lambda person: person.email):
        for name in person.audiences:
            emails[name].append(person.email)
    return emails


def current_members(audience: Audience) -> list[tuple[str, list[str]]]:
    """Return each member's email, with the reasons why they are a member."""
    snapshot = load_access_snapshot(audience.tenant_id)
    return [
        (email, _membership_reasons(email, snapshot, snapshot.audiences[audience.name]))
        for email in people_by_audience(snapshot)[audience.name]
    ]


def _membership_reasons(email: str, snapshot: AccessSnapshot, members: Members) -> list[str]:
    domain = email.rpartition("@")[2]
    reasons = ["Listed"] if email in members.emails else []
    reasons += [f"Role {role}" for role in sorted(snapshot.roles[email] & members.roles)]
    if domain in members.domains:
        reasons.append(f"Domain {domain}")
    return reasons


def preview(tenant_id: str, name: str, members: Members) -> JsonObject:
    """Work out who would join and leave the audience, and whose access would change.

    For an existing audience, pass its current name: a rename alone changes no one's access.
    """
    before = load_access_snapshot(tenant_id)
    after = before.with_audience(name, members)
    old, new = (set(people_by_audience(each)[name]) for each in (before, after))
    access = changes_view(compare(before, after))
    return {"joining": sorted(new - old), "leaving": sorted(old - new), "access": access}
