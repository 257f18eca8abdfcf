"""A tenant's single sign-on settings."""

from portal.access.secrets import SecretLocation, has_secret
from portal.base import jsontext
from portal.base.database import tuples
from portal.base.errors import NotFound
from portal.base.jsontext import JsonObject
from portal.base.settings import settings
from portal.logic.json_schemas import BOOLEAN, STRING, choice, list_of, nullable, reply
from portal.logic.sign_in.sso import callback_url
from portal.models.people import Role, Tenant, User
from portal.models.sign_in import SsoGroup, SsoIdentity, SsoProvider


def provider_of(tenant_id: str) -> SsoProvider | None:
    return SsoProvider.get_or_none(SsoProvider.id == tenant_id)


def enabled_provider(slug: str) -> SsoProvider:
    """Return the tenant's provider, with `tenant` loaded, if people may sign in with it now."""
    query = SsoProvider.select(SsoProvider, Tenant).join(Tenant)
    provider: SsoProvider | None = query.where(
        Tenant.slug == slug.lower(), SsoProvider.enabled, ~Tenant.suspended
    ).first()
    if provider is None:
        raise NotFound("No organization of that short name uses single sign-on.")
    return provider


def provider_status(provider: SsoProvider) -> str:
    if not provider.enabled:
        return "off"
    if provider.error or provider.client_error:
        return "error"
    return "ready" if provider.authorization_endpoint else "checking"


def group_roles(tenant_id: str) -> list[tuple[str, str]]:
    """Return the mapping from the provider's groups to roles, as (group, role) pairs."""
    rows = SsoGroup.select(SsoGroup.name, Role.name).join(Role).where(SsoGroup.tenant == tenant_id)
    return sorted(tuples(rows))


def uses_sso(user_id: str) -> bool:
    return bool(SsoIdentity.select().where(SsoIdentity.user == user_id).exists())


def _with_groups_omitted(tenant_id: str) -> list[str]:
    """The addresses of the enabled users whose groups the provider last left out."""
    users = User.select(User.email).join(SsoIdentity).where(User.tenant == tenant_id)
    rows = users.where(SsoIdentity.groups_omitted, ~User.disabled)
    return sorted(email for (email,) in tuples(rows))


def may_be_recreated(user: User) -> bool:
    """Whether signing in at the provider could give this user a new account after a deletion."""
    provider = provider_of(user.tenant_id)
    if provider is None or not provider.enabled:
        return False
    link = SsoIdentity.get_or_none(user=user.id)
    addresses = [user.email, link.email] if link and link.email else [user.email]
    return any(each.rpartition("@")[2] in provider.new_user_domains.split() for each in addresses)


def secret_location(provider: SsoProvider) -> SecretLocation:
    """Where the client secret is stored.

    It is bound to the issuer and client ID, so changing them cannot send the secret elsewhere.
    """
    identity = jsontext.digest([provider.issuer, provider.client_id])
    return SecretLocation("sso_client_secret", provider.tenant_id, identity=identity)


def code_location(tenant_id: str, attempt_id: str) -> SecretLocation:
    """Where an attempt's authorization code is stored until a worker redeems it."""
    return SecretLocation("sso_code", tenant_id, identity=attempt_id)


SSO = reply(
    "SingleSignOn",
    issuer=STRING,
    clientId=STRING,
    hasClientSecret=BOOLEAN,
    enabled=BOOLEAN,
    scopes=list_of(STRING),
    emailClaim=STRING,
    groupsClaim=STRING,
    groupsOmittedFor=list_of(STRING),
    groups=list_of(reply(group=STRING, role=STRING)),
    newUserDomains=list_of(STRING),
    trustEmails=BOOLEAN,
    status=choice(("off", "checking", "ready", "error")),
    error=nullable(STRING),
    callbackUrl=STRING,
    signInUrl=STRING,
)


def settings_view(provider: SsoProvider) -> JsonObject:
    """What an administrator chooses, apart from the secret."""
    return {
        "issuer": provider.issuer,
        "clientId": provider.client_id,
        "enabled": provider.enabled,
        "scopes": provider.scopes.split(),
        "emailClaim": provider.email_claim,
        "groupsClaim": provider.groups_claim,
        "groups": [list(pair) for pair in group_roles(provider.tenant_id)],
        "newUserDomains": provider.new_user_domains.split(),
        "trustEmails": provider.trust_emails,
    }


def sso_view(tenant: Tenant, provider: SsoProvider) -> JsonObject:
    chosen = settings_view(provider)
    return chosen | {
        "groups": [{"group": group, "role": role} for group, role in chosen["groups"]],
        "hasClientSecret": has_secret(secret_location(provider)),
        "groupsOmittedFor": _with_groups_omitted(tenant.id),
        "status": provider_status(provider),
        "error": provider.error or provider.client_error,
        "callbackUrl": callback_url(settings().base_url, tenant.slug),
        "signInUrl": f"{settings().base_url}/sso/{tenant.slug}",
    }
