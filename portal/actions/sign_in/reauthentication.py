"""Checking that the person at a signed-in browser is still the account's owner."""

from dataclasses import dataclass

from portal.access.actor import Actor
from portal.access.sign_in.policy import must_use_sso
from portal.access.sign_in.sso import provider_of, uses_sso
from portal.actions.sign_in.passwords import check_own_password
from portal.actions.sign_in.sessions import record_failed_sign_in
from portal.base.database import transaction
from portal.base.errors import Invalid


@dataclass(frozen=True)
class Methods:
    """How a person can prove who they are."""

    password: bool
    sso: bool


def methods_of(actor: Actor, for_call: bool) -> Methods:
    """A password does not confirm a call."""
    provider = provider_of(actor.tenant.id)
    is_ready = bool(provider and provider.enabled and provider.authorization_endpoint)
    return Methods(
        password=bool(actor.user.password_hash) and not (for_call or must_use_sso(actor)),
        sso=is_ready and not actor.is_host_admin and uses_sso(actor.user.id),
    )


def verify_password(actor: Actor, password: str, client_ip: str | None) -> None:
    try:
        check_own_password(actor, password, client_ip)
    except Invalid:
        how = {"method": "password", "address": client_ip}
        with transaction():
            record_failed_sign_in(actor.tenant.id, actor, "wrong password", **how)
        raise
