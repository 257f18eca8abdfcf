"""A tenant's single sign-on settings, and its sign-in policy."""

from portal.access.actor import Actor, Scope
from portal.access.sign_in.policy import POLICY, policy_view
from portal.access.sign_in.sso import SSO, sso_view
from portal.actions.sign_in import sso_settings
from portal.actions.sign_in.policy import CHANGES, update_policy
from portal.base.errors import NotFound
from portal.base.jsontext import JsonObject
from portal.web.api.routing import WAIT, Section

api = Section("admin.sso", Scope.ADMIN)

PATH = "/admin/sso"


def _view(actor: Actor, wait: float) -> JsonObject:
    if provider := sso_settings.wait_for_provider_check(actor.tenant.id, wait):
        return sso_view(actor.tenant, provider)
    raise NotFound("Single sign-on is not set up.")


@api.route("GET", PATH, query=WAIT, replies={200: SSO})
def get_sso(actor: Actor, wait: float) -> JsonObject:
    """Get the single sign-on settings. Waits while the provider is being checked."""
    return _view(actor, wait)


@api.route("PUT", PATH, query=WAIT, body=sso_settings.SETTINGS, replies={200: SSO})
def save_sso(actor: Actor, wait: float, body: JsonObject) -> JsonObject:
    """Set up single sign-on by OpenID Connect. Roles that `groups` names are created if missing."""
    sso_settings.save_provider(actor, actor.tenant.id, body)
    return _view(actor, wait)


@api.route("DELETE", PATH, replies={204: None})
def remove_sso(actor: Actor) -> None:
    """Remove single sign-on, and the roles that it gave."""
    sso_settings.remove_provider(actor, actor.tenant.id)


policy = Section("admin.sign_in_policy", Scope.ADMIN)

POLICY_PATH = "/admin/sign-in-policy"


@policy.route("GET", POLICY_PATH, replies={200: POLICY})
def get_sign_in_policy(actor: Actor) -> JsonObject:
    """Get who needs single sign-on or a second factor, and the caps on lifetimes."""
    return policy_view(actor.tenant)


@policy.route("PATCH", POLICY_PATH, body=CHANGES, replies={200: POLICY})
def update_sign_in_policy(actor: Actor, body: JsonObject) -> JsonObject:
    """Change the sign-in policy. A cap applies to what exists already, and null removes it.

    `requireSso` gives 409 until an administrator has signed in with single sign-on.
    """
    return policy_view(update_policy(actor, actor.tenant.id, body))
