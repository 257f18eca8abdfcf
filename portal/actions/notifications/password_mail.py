"""Mailing password links: invitations, resets, and "Forgot your password?"."""

import time

from portal.access.actor import Principal
from portal.access.notifications.channels import link_location
from portal.actions import rate_limits
from portal.actions.notifications import outbox
from portal.actions.notifications.channels import require_mail
from portal.actions.people.authorization import lock_people
from portal.actions.secrets import put_secret
from portal.actions.sign_in import password_links
from portal.actions.sign_in.password_links import IssuedLink
from portal.base import queue
from portal.base.database import transaction, tuples
from portal.logic.notifications.mail import INVITATION_EVENT, RESET_EVENT, password_link_message
from portal.logic.people.validation import valid_email
from portal.models.notifications import ResetRequest
from portal.models.people import Tenant, User

RESET_JOB = "worker.jobs.notifications.answer_reset_request"
RESET_WINDOW_SECONDS = 3600
RESETS_FOR_EMAIL = 3
RESETS_FROM_NETWORK = 30


def mail_link(link: IssuedLink, bulk: bool = False) -> None:
    """The link is stored encrypted, and only until it has been sent."""
    require_mail()
    user = link.user
    event = RESET_EVENT if link.is_reset else INVITATION_EVENT
    expires = time.strftime("%d %B %Y, %H:%M UTC", time.gmtime(link.expires_at))
    message = password_link_message(event, user.email, user.tenant.name, expires)
    with transaction():
        delivery = outbox.add_mail(user, event, outbox.personal(message), bulk)
        put_secret(link_location(delivery), link.url)


def mail_new_link(by: Principal, user: User) -> None:
    with transaction():
        mail_link(password_links.issue_link(by, user))


def mail_invitations(by: Principal, tenant_id: str, replace: bool = False) -> int:
    """Mail the links of `invite_everyone`, and return how many there are."""
    require_mail()
    links = password_links.invite_everyone(
        by, tenant_id, replace, on_issue=lambda link: mail_link(link, bulk=True)
    )
    return len(links)


def request_reset(email: str, client_ip: str | None) -> None:
    """Leave the address for a worker.

    Nothing here looks for an account, so neither the answer nor its timing can reveal one.
    """
    require_mail()
    email = valid_email(email)
    limits = {
        f"reset for {email}": RESETS_FOR_EMAIL,
        f"reset from {rate_limits.network_of(client_ip)}": RESETS_FROM_NETWORK,
    }
    rate_limits.count_attempt(limits, RESET_WINDOW_SECONDS)
    with transaction():
        queue.enqueue(queue.QueueName.BACKGROUND, RESET_JOB, ResetRequest.create(email=email).id)


def answer_reset_request(request_id: str) -> None:
    """Mail a link for each active account at the address that has a password.

    One without a password uses single sign-on, or had it removed, and must not get one this way.
    """
    taken = ResetRequest.delete().where(ResetRequest.id == request_id).returning(ResetRequest.email)
    eligible = User.password_hash.is_null(False) & ~User.disabled & ~Tenant.suspended
    eligible &= ~Tenant.sso_required | User.is_host_admin
    with transaction():
        for (email,) in tuples(taken):
            users = User.select(User, Tenant).join(Tenant).where(User.email == email, eligible)
            for (tenant_id,) in tuples(users.select(Tenant.id).order_by(Tenant.id)):
                lock_people(tenant_id)
                if user := users.where(Tenant.id == tenant_id).first():
                    mail_link(password_links.issue_self_service_link(user))
