"""First-run set-up: a one-time link that makes the first host administrator."""

import secrets
import time

from portal.access.actor import Actor, Trusted, actor_by_email
from portal.access.sign_in.sessions_and_links import check_setup_link, has_administrator
from portal.access.sign_in.tokens import token_digest
from portal.actions.people import accounts
from portal.actions.people.authorization import lock_people
from portal.actions.sign_in.passwords import store_password, validate_and_hash
from portal.actions.sign_in.sessions import inactive_error
from portal.base.database import transaction
from portal.base.settings import DAY, settings
from portal.logic.people.validation import slug_from, valid_email, valid_name
from portal.models.people import Tenant
from portal.models.sign_in import SetupLink

SETUP = Trusted("set-up")


def setup_link() -> str | None:
    """Issue a set-up link, replacing any earlier one. Return None if an administrator exists."""
    secret = secrets.token_urlsafe(32)
    with transaction():
        lock_people(None)
        SetupLink.delete().execute()
        if has_administrator():
            return None
        SetupLink.create(id=token_digest(secret), expires_at=time.time() + DAY)
    return f"{settings().base_url}/setup?token={secret}"


def complete_setup(secret: str, organization: str, slug: str, email: str, password: str) -> Actor:
    """Create the first host administrator, reusing the tenant or account if it already exists."""
    check_setup_link(secret)
    organization, email = valid_name(organization, "organization"), valid_email(email)
    slug = slug.strip() or slug_from(organization)
    password_hash = validate_and_hash(email, password, organization, slug)
    with transaction():
        lock_people(None)
        check_setup_link(secret)
        SetupLink.delete().execute()
        tenant = Tenant.get_or_none(slug=slug) or accounts.add_tenant(SETUP, slug, organization)
        if existing := actor_by_email(tenant.id, email):
            user = existing.user
            accounts.set_disabled(SETUP, user, False)
            accounts.make_host_admin(SETUP, user)
        else:
            user = accounts.add_user(SETUP, tenant, email, host_admin=True)
        store_password(SETUP, user, password_hash)
        if tenant.suspended:
            raise inactive_error(Actor(tenant, user))
    return Actor(tenant, user)
