"""What a user has handed out, as an administrator may see it: no secret, and no argument."""

from dataclasses import dataclass

from portal.access.actor import Actor
from portal.access.approvals.destinations import remembered_by
from portal.access.approvals.standing_approvals import standing_approvals_of
from portal.access.assistants.grants import grants_of_tenant
from portal.access.paging import Page
from portal.access.people.accounts import access_user
from portal.access.sign_in.tokens import tokens_of
from portal.base.errors import Forbidden
from portal.models.approvals import RememberedDestination
from portal.models.assistants import AssistantGrant
from portal.models.connections import StandingApproval
from portal.models.people import ApiToken, User


@dataclass(frozen=True)
class HandedOut:
    """Each list is newest first. Never show an approval's conditions or a destination's value."""

    user: User
    tokens: list[ApiToken]
    grants: list[AssistantGrant]
    approvals: Page[StandingApproval]
    destinations: Page[RememberedDestination]


def grants_of(user: User) -> list[AssistantGrant]:
    own = grants_of_tenant(user.tenant_id).where(User.id == user.id)
    return list(own.order_by(AssistantGrant.id.desc()))


def handed_out(
    admin: Actor, user_id: str, approvals_cursor: str | None, destinations_cursor: str | None
) -> HandedOut:
    user = access_user(admin.tenant.id, user_id, or_service=True)
    if user.is_host_admin and not admin.is_host_admin:
        raise Forbidden("Only a host administrator can see a host administrator's access.")
    # Without scopes, so that what belongs to the user's service accounts is left out.
    owner = Actor(admin.tenant, user, frozenset())
    return HandedOut(
        user,
        tokens_of(user.tenant_id, user.id),
        grants_of(user),
        standing_approvals_of(owner, approvals_cursor),
        remembered_by(owner, destinations_cursor),
    )
