"""Changing a tenant's sign-in policy.

A cap on tokens or grants is written into their expiry times, here and when one is issued. So using
one costs no further check, every page shows its real end, and raising the cap revives none.
"""

import time

from portal.access.actor import Principal
from portal.access.sign_in.policy import (
    FACTOR_REQUIRED_OF,
    policy_view,
    session_cutoff,
    why_sso_cannot_be_required,
)
from portal.access.sign_in.tokens import is_directory_token
from portal.actions import audit
from portal.actions.assistants.grants import lock_grants, revoke_grant
from portal.actions.people.authorization import admin_transaction
from portal.base.database import tuples
from portal.base.errors import Conflict
from portal.base.jsontext import JsonObject
from portal.logic.audit import changes
from portal.logic.json_schemas import BOOLEAN, Checker, choice, nullable, record
from portal.logic.sign_in.lifetimes import DAY, MAX_DAYS, MAX_SESSION_HOURS
from portal.models.assistants import Assistant, AssistantGrant, AssistantToken
from portal.models.people import ApiToken, Tenant, User
from portal.models.sign_in import PasswordLink

_DAYS = nullable({"type": "integer", "minimum": 1, "maximum": MAX_DAYS})
CHANGES = record(
    requireSso=BOOLEAN,
    requireFactor=choice(FACTOR_REQUIRED_OF),
    sessionHours=nullable({"type": "integer", "minimum": 1, "maximum": MAX_SESSION_HOURS}),
    tokenDays=_DAYS,
    grantDays=_DAYS,
)
_CHECKER = Checker(CHANGES)


def update_policy(by: Principal, tenant_id: str, given: JsonObject) -> Tenant:
    """Change the keys that are given. A cap of None removes it."""
    _CHECKER.check(given)
    with admin_transaction(by, tenant_id):
        # No token or grant is issued under the old cap while the existing ones are shortened.
        lock_grants(tenant_id)
        tenant: Tenant = Tenant.get_by_id(tenant_id)
        before = policy_view(tenant)
        after = before | given
        if not (differences := changes.between(before, after)):
            return tenant
        if after["requireSso"] and not tenant.sso_required:
            _close_passwords(tenant)
        tenant.sessions_since = session_cutoff(tenant)
        tenant.sso_required, tenant.session_hours = after["requireSso"], after["sessionHours"]
        tenant.token_days, tenant.grant_days = after["tokenDays"], after["grantDays"]
        tenant.factor_required_of = after["requireFactor"]
        tenant.save()
        action = "tenant.sign_in_policy_changed"
        audit.record(tenant_id, by, action, tenant.slug, tenant_id, changes=differences)
        if tenant.token_days:
            _shorten_tokens(tenant_id, tenant.token_days * DAY)
        if tenant.grant_days:
            _shorten_grants(by, tenant_id, tenant.grant_days * DAY)
    return tenant


def _close_passwords(tenant: Tenant) -> None:
    """End password sessions and links. The passwords stay stored, for the way back."""
    if reason := why_sso_cannot_be_required(tenant.id):
        raise Conflict(reason, "invalid_state")
    tenant.sso_required_at = time.time()
    users = User.select(User.id).where(User.tenant == tenant.id, ~User.is_host_admin)
    PasswordLink.delete().where(PasswordLink.user.in_(users)).execute()


def _shorten_tokens(tenant_id: str, seconds: int) -> None:
    latest = ApiToken.created_at + seconds
    too_long = ApiToken.expires_at.is_null() | (ApiToken.expires_at > latest)
    capped = (ApiToken.tenant == tenant_id) & ~is_directory_token()
    ApiToken.update(expires_at=latest).where(capped, too_long).execute()


def _shorten_grants(by: Principal, tenant_id: str, seconds: int) -> None:
    for model, grant_id in (
        (AssistantGrant, AssistantGrant.id),
        (AssistantToken, AssistantToken.grant),
    ):
        latest = Assistant.select(Assistant.created_at + seconds).where(Assistant.id == grant_id)
        too_long = (model.tenant == tenant_id) & (model.expires_at > latest)
        model.update(expires_at=latest).where(too_long).execute()
    too_old = Assistant.select(Assistant.id).where(
        Assistant.tenant == tenant_id,
        Assistant.token.is_null(),
        Assistant.created_at <= time.time() - seconds,
    )
    for (assistant_id,) in tuples(too_old):
        revoke_grant(by, assistant_id, "it is older than the sign-in policy allows")
