"""Checking that the person at a signed-in browser is still the account's owner."""

from collections.abc import Mapping
from dataclasses import dataclass

from portal.access.actor import Actor
from portal.access.sign_in.policy import must_use_sso
from portal.access.sign_in.sso import provider_of, uses_sso
from portal.actions.sign_in import proofs
from portal.actions.sign_in.passwords import check_own_password
from portal.actions.sign_in.sessions import record_failed_sign_in
from portal.actions.sign_in.sso_accounts import SINGLE_SIGN_ON
from portal.actions.sign_in.sso_sign_in import use_reauthentication
from portal.base.errors import Forbidden, Invalid


@dataclass(frozen=True)
class Methods:
    """How a person can prove who they are. It is false if they cannot."""

    password: bool
    factors: proofs.Prompt | None
    sso: bool

    def __bool__(self) -> bool:
        return bool(self.password or self.factors or self.sso)


def methods_of(actor: Actor, purpose: str, for_call: bool) -> Methods:
    """Those with which they sign in. A call takes a factor by itself, and never a password."""
    provider, is_local = provider_of(actor.tenant.id), not must_use_sso(actor)
    is_ready = bool(provider and provider.enabled and provider.authorization_endpoint)
    return Methods(
        password=is_local and not for_call and bool(actor.user.password_hash),
        factors=proofs.prompt(actor.user, purpose) if is_local or for_call else None,
        sso=is_ready and not actor.is_host_admin and uses_sso(actor.user.id),
    )


def verify(
    actor: Actor, purpose: str, for_call: bool, fields: Mapping[str, str], client_ip: str | None
) -> str:
    """Use up the proof in `fields`, and return the name of its method."""
    methods = methods_of(actor, purpose, for_call)
    if methods.sso and (state := fields.get("sso_state")):
        use_reauthentication(actor, state, purpose, for_call)
        return SINGLE_SIGN_ON.label
    if methods.factors and (for_call or fields.get("passkey")):
        return proofs.prove(actor, purpose, fields, client_ip)
    if not methods.password:
        raise Forbidden("Use one of the ways on this page.")
    try:
        check_own_password(actor, fields.get("current", ""), client_ip)
    except Invalid:
        record_failed_sign_in(actor.tenant.id, actor, "password", client_ip, "wrong password")
        raise
    if methods.factors:
        return f"password and {proofs.prove(actor, purpose, fields, client_ip)}"
    return "password"
