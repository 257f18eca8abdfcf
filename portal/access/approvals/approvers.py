"""The people who may be a call's second person."""

from collections import defaultdict

from portal.access.people.ownerships import never_second_to
from portal.base.database import tuples
from portal.logic.approvals.approvers import Approvers
from portal.models.calls import Call
from portal.models.people import Role, User, UserRole


def admitted_users(tenant_id: str, approvers: Approvers) -> dict[str, str]:
    """The addresses, by id, of the enabled people who hold the roles."""
    memberships = (
        UserRole.select(User.id, User.email, Role.name)
        .join(Role)
        .join_from(UserRole, User)
        .where(Role.tenant == tenant_id, Role.name.in_(list(approvers.roles)))
        .where(~User.disabled, ~User.is_service)
    )
    roles = defaultdict(set)
    for user_id, email, name in tuples(memberships):
        roles[user_id, email].add(name)
    return dict(user for user, held in roles.items() if approvers.admit(held))


def second_persons(call: Call) -> dict[str, str]:
    """The addresses, by id, of those who may decide the call in place of its owner."""
    users = admitted_users(call.tenant_id, call.approvers)
    return {key: users[key] for key in users.keys() - never_second_to(call.user_id)}
