"""Choosing a service account's owners, and stopping one that has none left."""

from collections.abc import Iterable

from portal.access.actor import Principal, actor_by_email
from portal.access.notifications.channels import mail_is_set_up
from portal.access.people.ownerships import ownerless_accounts, owners_of_account
from portal.actions.notifications import notices, outbox
from portal.actions.people.authorization import audit_user
from portal.base.settings import settings
from portal.logic.json_schemas import invalid_field
from portal.logic.notifications.messages import Line, Message, display_name
from portal.models.people import Ownership, User


def set_owners(by: Principal, account: User, emails: Iterable[str]) -> None:
    """Call it under the lock on people."""
    wanted, current = {}, owners_of_account(account.id)
    for email in emails:
        owner = actor_by_email(account.tenant_id, email)
        if owner is None or owner.user.disabled:
            raise invalid_field("owners", f"{email[:80]} is no active person in this tenant.")
        wanted[owner.user_id] = owner.email
    if wanted == current:
        return
    if not wanted:
        raise invalid_field("owners", "Name at least one owner.")
    Ownership.update(ended=True).where(Ownership.account == account.id).execute()
    rows = [{"tenant": account.tenant_id, "account": account.id, "user": key} for key in wanted]
    Ownership.insert_many(rows).on_conflict(
        conflict_target=[Ownership.account, Ownership.user], preserve=[Ownership.ended]
    ).execute()
    added = sorted(wanted[key] for key in wanted.keys() - current.keys())
    removed = sorted(current[key] for key in current.keys() - wanted.keys())
    audit_user(by, account, "user.owners_changed", added=added, removed=removed)
    notices.catch_up(account.tenant_id, wanted.keys() - current.keys())


def end_ownerships_of_disabled(by: Principal, tenant_id: str) -> None:
    """Follows whatever can take an owner away. Enabling that person again gives nothing back."""
    held = Ownership.select(Ownership, User).join(User, on=Ownership.user)
    for row in list(held.where(Ownership.tenant == tenant_id, ~Ownership.ended, User.disabled)):
        Ownership.update(ended=True).where(Ownership.id == row.id).execute()
        audit_user(by, row.account, "user.owners_changed", added=[], removed=[row.user.email])
    for account in list(ownerless_accounts(tenant_id).where(~User.disabled)):
        User.update(disabled=True).where(User.id == account.id).execute()
        audit_user(by, account, "user.disabled", reason="It has no owner left.")
        if mail_is_set_up():
            message = Message(
                f"The service account {display_name(account.name)} has stopped",
                [Line("It has no owner left. Its tokens are refused until you start it again.")],
                f"{settings().base_url}/admin/service-accounts/{account.id}",
                "Give it an owner",
            )
            outbox.mail_administrators(tenant_id, "service_account", message)
