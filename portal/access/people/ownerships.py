"""Who owns a service account, and so decides for it."""

from typing import Any

from portal.base.database import tuples
from portal.models.calls import Call
from portal.models.people import Ownership, User


def owners_of_account(account_id: str) -> dict[str, str]:
    """The addresses, by id, of its present owners. Disabling a person ends their ownerships."""
    owners = User.select(User.id, User.email).join(Ownership, on=Ownership.user)
    return dict(tuples(owners.where(Ownership.account == account_id, ~Ownership.ended)))


def deciders_for(user: User) -> dict[str, str]:
    """The addresses, by id, of those who decide, answer and acknowledge this user's calls."""
    return owners_of_account(user.id) if user.is_service else {user.id: user.email}


def never_second_to(user_id: str) -> set[str]:
    """The user and all who have ever owned them, since a former owner may still know a token."""
    owners = Ownership.select(Ownership.user).where(Ownership.account == user_id)
    return {user_id, *(owner_id for (owner_id,) in tuples(owners))}


def ownership_still_fits(call: Call) -> bool:
    """An owner who approved must still be one, and a second person must not have become one."""
    if call.allowed_by == "owner":
        return call.allowed_by_id in owners_of_account(call.user_id)
    is_second = call.allowed_by == "second_person"
    return is_second and call.allowed_by_id not in never_second_to(call.user_id)


def ownerless_accounts(tenant_id: str) -> Any:
    """A query for the service accounts that have no owner."""
    owned = Ownership.select(Ownership.account).where(
        Ownership.tenant == tenant_id, ~Ownership.ended
    )
    accounts = User.select().where(User.tenant == tenant_id, User.is_service)
    return accounts.where(User.id.not_in(owned)).order_by(User.email)
