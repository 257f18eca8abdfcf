"""A tenant's sign-in policy: whether passwords work, who needs a factor, and session lengths."""

import re
import time
from urllib.parse import urlsplit

from portal.access.actor import Actor, load_actor
from portal.base.errors import Conflict
from portal.base.jsontext import JsonObject
from portal.base.settings import settings
from portal.logic.json_schemas import BOOLEAN, INTEGER, choice, nullable, reply
from portal.logic.sign_in.lifetimes import HOUR
from portal.models.people import Tenant, User
from portal.models.sign_in import SsoIdentity, SsoProvider

FACTOR_REQUIRED_OF = ("nobody", "administrators", "everyone")
_LOOPBACK = re.compile(r"localhost|127(\.\d+){3}|\[?::1\]?")


def requires_factor(actor: Actor) -> bool:
    """Whether a session needs a second factor, unless it began with single sign-on."""
    required_of = actor.tenant.factor_required_of
    if required_of == "everyone" or (required_of == "administrators" and actor.is_admin):
        return True
    return actor.is_host_admin and not _is_on_loopback()


def _is_on_loopback() -> bool:
    """Other machines reach the portal through its public URL, or the address that it listens on."""
    hosts = urlsplit(settings().base_url).hostname or "", settings().bind
    return all(map(_LOOPBACK.fullmatch, hosts))


def must_use_sso(actor: Actor) -> bool:
    """Host administrators cannot use single sign-on, and so keep their passwords."""
    return actor.tenant.sso_required and not actor.is_host_admin


def sso_required_error(tenant: Tenant) -> Conflict:
    return Conflict(
        f"{tenant.name} requires single sign-on, so it has no passwords or password links. "
        f"People sign in at {settings().base_url}/sso/{tenant.slug}",
        "sso_required",
    )


def require_passwords_allowed(user_id: str) -> None:
    if (actor := load_actor(user_id)) and must_use_sso(actor):
        raise sso_required_error(actor.tenant)


def session_cutoff(tenant: Tenant) -> float:
    """A session that began by this time has ended."""
    by_cap = time.time() - tenant.session_hours * HOUR if tenant.session_hours else 0
    return float(max(by_cap, tenant.sessions_since or 0))


def allows_session(actor: Actor, began_at: float, by_sso: bool, by_factor: bool) -> bool:
    """Makes no query."""
    tenant = actor.tenant
    if began_at <= session_cutoff(tenant):
        return False
    if not (by_sso or by_factor) and requires_factor(actor):
        return False
    if by_sso or actor.is_host_admin:
        return True
    return not tenant.sso_required and began_at >= (tenant.sso_required_at or 0)


def why_sso_cannot_be_required(tenant_id: str) -> str | None:
    """Requiring it must not lock the tenant out, so an administrator must have shown it to work."""
    if not SsoProvider.select().where(SsoProvider.id == tenant_id, SsoProvider.enabled).exists():
        return "Set up single sign-on and switch it on first."
    admins = User.select().where(User.tenant == tenant_id, User.is_admin, ~User.is_host_admin)
    if not admins.join(SsoIdentity).where(~User.disabled).exists():
        return (
            "An administrator must first sign in with single sign-on, to show that it works. "
            "A host administrator cannot."
        )
    return None


def sole_tenant() -> Tenant | None:
    """The tenant if there is exactly one, so that sign-in need not ask for it."""
    tenants = list(Tenant.select().limit(2))
    return tenants[0] if len(tenants) == 1 else None


POLICY = reply(
    "SignInPolicy",
    requireSso=BOOLEAN,
    requireFactor=choice(FACTOR_REQUIRED_OF),
    sessionHours=nullable(INTEGER),
    tokenDays=nullable(INTEGER),
    grantDays=nullable(INTEGER),
)


def policy_view(tenant: Tenant) -> JsonObject:
    return {
        "requireSso": tenant.sso_required,
        "requireFactor": tenant.factor_required_of,
        "sessionHours": tenant.session_hours,
        "tokenDays": tenant.token_days,
        "grantDays": tenant.grant_days,
    }
