"""One single sign-on: the web process begins it and stores the code, and a worker redeems that."""

import logging
import secrets
import time
from typing import Any

from portal.access.actor import Actor, Trusted, load_actor
from portal.access.secrets import read_secret
from portal.access.sign_in.sso import code_location, provider_of
from portal.access.sign_in.tokens import token_digest
from portal.actions import rate_limits
from portal.actions.people.authorization import lock_people
from portal.actions.secrets import delete_secret, put_secret
from portal.actions.sign_in.sessions import FAILURES_FROM_NETWORK, record_failed_sign_in
from portal.actions.sign_in.sso_accounts import (
    SINGLE_SIGN_ON,
    admit,
    known_account,
    require_sso_allowed,
)
from portal.base import jsontext, queue
from portal.base.database import transaction
from portal.base.errors import PortalError
from portal.base.jsontext import JsonObject
from portal.base.queue.long_polls import wait_for
from portal.logic.sign_in.sso import AuthorizationRequest
from portal.logic.sign_in.sso_claims import Identity
from portal.logic.sign_in.sso_refusals import Cause, Refused, expired
from portal.models.sign_in import SsoAttempt, SsoIdentity, SsoProvider

log = logging.getLogger(__name__)

REDEEM_JOB = "worker.jobs.sign_in.sso.redeem_code"
# How long a person has at the provider, and then how long a worker has.
PROVIDER_SECONDS = 15 * 60
ATTEMPT_SECONDS = 120
# Longer, since the form that it carries ends with it.
REAUTHENTICATION_SECONDS = 3600
UNFINISHED_REAUTHENTICATIONS = 30
# How far the provider's clock may be behind.
CLOCK_SKEW = 60
WAIT_SECONDS = 25
# Each is a row that anyone can add. A whole office may share one address.
UNFINISHED_FROM_NETWORK = 3000
MAX_CODE_LENGTH = 8000


def _limits(client_ip: str | None) -> rate_limits.Limits:
    return {f"sso from {rate_limits.network_of(client_ip)}": FAILURES_FROM_NETWORK}


def _start_limits(client_ip: str | None) -> rate_limits.Limits:
    return {f"sso begun from {rate_limits.network_of(client_ip)}": UNFINISHED_FROM_NETWORK}


def begin_attempt(
    provider: SsoProvider, client_ip: str | None, seconds: int = PROVIDER_SECONDS, **fields: object
) -> AuthorizationRequest:
    rate_limits.count_attempt(_start_limits(client_ip))
    auth_request = AuthorizationRequest(secrets.token_urlsafe(32))
    with transaction():
        SsoAttempt.create(
            id=token_digest(auth_request.state),
            tenant=provider.tenant_id,
            status="begun",
            revision=provider.revision,
            address=client_ip,
            begun_at=time.time(),
            expires_at=time.time() + seconds,
            **fields,
        )
    return auth_request


def _reauthentication_limits(actor: Actor) -> rate_limits.Limits:
    return {f"sso begun by {actor.user.id}": UNFINISHED_REAUTHENTICATIONS}


def begin_reauthentication(
    actor: Actor, provider: SsoProvider, carried: JsonObject, client_ip: str | None
) -> AuthorizationRequest:
    """An attempt that signs nobody in. It proves who `actor` is, for `carried["purpose"]`."""
    rate_limits.count_attempt(_reauthentication_limits(actor))
    fields = {"user": actor.user.id, "carried": carried}
    return begin_attempt(provider, client_ip, REAUTHENTICATION_SECONDS, **fields)


def use_reauthentication(actor: Actor, state: str, purpose: str, for_call: bool) -> None:
    """Raise unless the provider has just confirmed the actor for this purpose. It works once.

    Some providers never send `auth_time`. A form then takes their word, but a call does not.
    """
    attempt = attempt_of(state)
    if not attempt.carried or attempt.user_id != actor.user.id:
        raise expired()
    if attempt.carried["purpose"] != purpose:
        raise expired()
    if wait_for_sign_in(attempt, WAIT_SECONDS) is None:
        raise _no_worker()
    rate_limits.refund_attempt(_reauthentication_limits(actor))
    if for_call and not attempt.authenticated_at:
        message = "The provider did not say when you signed in. Use a passkey or a code."
        _record_refusal(attempt, refusal := Refused(Cause.NOT_FRESH, message))
        raise refusal


def attempt_of(state: str) -> SsoAttempt:
    if (attempt := _unexpired_attempt(token_digest(state))) is None:
        raise expired()
    return attempt


def submit_callback(
    attempt: SsoAttempt, auth_request: AuthorizationRequest, params: dict[str, str]
) -> None:
    """Store the callback's authorization code and enqueue its redemption, once for each attempt."""
    rate_limits.count_attempt(_limits(attempt.address))
    try:
        code = _code_in(params, provider_for(attempt))
    except Refused as refusal:
        if attempt.carried:  # Its form is shown again, with the cause.
            fail_attempt(attempt, refusal)
            return
        _record_refusal(attempt, refusal)
        raise
    queued = SsoAttempt.update(status="queued", expires_at=time.time() + ATTEMPT_SECONDS)
    grant = {"code": code, "nonce": auth_request.nonce, "verifier": auth_request.verifier}
    with transaction():
        if queued.where(SsoAttempt.id == attempt.id, SsoAttempt.status == "begun").execute():
            put_secret(code_location(attempt.tenant_id, attempt.id), jsontext.dumps(grant))
            queue.enqueue(queue.QueueName.DISCOVERY, REDEEM_JOB, attempt.id)


def _code_in(params: dict[str, str], provider: SsoProvider) -> str:
    if params.get("iss", provider.issuer) != provider.issuer:
        message = "The answer came from another provider than the one that was asked."
        raise Refused(Cause.BAD_ANSWER, message)
    if 0 < len(code := params.get("code", "")) <= MAX_CODE_LENGTH:
        return code
    error = params.get("error", "")
    reason = ": ".join(part for part in (error, params.get("error_description")) if part)[:300]
    cause = Cause.DENIED
    if error in ("server_error", "temporarily_unavailable"):
        cause = Cause.UNREACHABLE
    elif error in ("invalid_scope", "invalid_request", "invalid_client", "unauthorized_client"):
        cause = Cause.MISCONFIGURED
    raise Refused(cause, f"The provider answered: {reason}" if reason else "It gave no reason.")


def _unexpired_attempt(attempt_id: str) -> SsoAttempt | None:
    return SsoAttempt.get_or_none(SsoAttempt.id == attempt_id, SsoAttempt.expires_at > time.time())


def claim_attempt(attempt_id: str) -> tuple[SsoAttempt, JsonObject] | None:
    """Claim a queued attempt. Return it with its code, nonce and verifier, and delete those."""
    queued = (SsoAttempt.id == attempt_id) & (SsoAttempt.status == "queued")
    with transaction():
        attempt = _unexpired_attempt(attempt_id)
        if not (attempt and SsoAttempt.update(status="running").where(queued).execute()):
            return None
        location = code_location(attempt.tenant_id, attempt_id)
        grant = read_secret(location)
        delete_secret(location)
    return (attempt, jsontext.loads(grant.value)) if grant else None


def provider_for(attempt: SsoAttempt) -> SsoProvider:
    provider = provider_of(attempt.tenant_id)
    if provider is None or provider.revision != attempt.revision:
        message = "The single sign-on settings changed meanwhile. Start again."
        raise Refused(Cause.SETTINGS_CHANGED, message)
    return provider


def _record_refusal(
    attempt: SsoAttempt, refusal: Refused, identity: Identity | None = None
) -> None:
    """The message may quote the provider, so it goes to the process's log and not the audit log."""
    known = known_account(attempt.tenant_id, identity) if identity else None
    subject = identity.subject if identity else None
    who = known.email if known else identity.email if identity else None
    log.warning(
        "Single sign-on to %s failed for %r (%s): %r",
        attempt.tenant.slug,
        who or subject or "someone not yet identified",
        refusal.cause.value,
        refusal.message,
    )
    by = known or (Trusted(who) if who else SINGLE_SIGN_ON)
    method, reason = SINGLE_SIGN_ON.label, refusal.cause.value
    record_failed_sign_in(attempt.tenant_id, by, method, attempt.address, reason, subject=subject)


def fail_attempt(attempt: SsoAttempt, error: PortalError, identity: Identity | None = None) -> None:
    refusal = error if isinstance(error, Refused) else Refused(Cause.PORTAL_FAILED, error.message)
    with transaction():
        _record_refusal(attempt, refusal, identity)
        _finish_attempt(attempt, error=refusal.message, cause=refusal.cause.value)


def complete_attempt(attempt: SsoAttempt, identity: Identity) -> None:
    """Find or create the identity's account and update it, or else fail the attempt."""
    try:
        with transaction():
            lock_people(attempt.tenant_id)
            provider = provider_for(attempt)
            if attempt.carried:
                _check_reauthentication(attempt, identity)
            user_id = attempt.user_id or admit(provider, identity).id
            authenticated_at = min(identity.authenticated_at or 0, time.time())
            _finish_attempt(attempt, user=user_id, authenticated_at=authenticated_at)
    except PortalError as error:
        fail_attempt(attempt, error, identity)


def _check_reauthentication(attempt: SsoAttempt, identity: Identity) -> None:
    if not SsoIdentity.get_or_none(user=attempt.user_id, subject=identity.subject):
        raise Refused(Cause.SOMEONE_ELSE, "You signed in at the provider as someone else.")
    earliest = (attempt.begun_at or time.time()) - CLOCK_SKEW
    if identity.authenticated_at and identity.authenticated_at < earliest:
        message = "The provider did not have you sign in again. Sign out there, and try once more."
        raise Refused(Cause.NOT_FRESH, message)


def _finish_attempt(attempt: SsoAttempt, **outcome: object) -> None:
    SsoAttempt.update(status="done", **outcome).where(SsoAttempt.id == attempt.id).execute()
    queue.wake(attempt.id)


def wait_for_sign_in(attempt: SsoAttempt, wait: float) -> Actor | None:
    """Wait for the attempt and return its user, only once. Return None if it is still running.

    Updates `attempt.authenticated_at`.
    """
    if attempt.status == "begun":
        raise expired()
    latest = wait_for(
        attempt.id,
        wait,
        lambda: _unexpired_attempt(attempt.id),
        lambda row: row is None or row.status == "done",
    )
    if latest is None:
        raise _no_worker() if attempt.expires_at <= time.time() else expired()
    if latest.status != "done":
        return None
    if latest.user_id is None or latest.cause:
        # The row stays until it expires, so that a reload shows the same cause.
        raise Refused(Cause(latest.cause or Cause.PORTAL_FAILED), latest.error or "")
    # Loaded first: whatever has ended their sessions since then has also deleted the attempt.
    actor = load_actor(latest.user_id)
    with transaction():
        if not latest.delete_instance():
            raise expired()
    rate_limits.refund_attempt({**_limits(latest.address), **_start_limits(latest.address)})
    attempt.authenticated_at = latest.authenticated_at
    return require_sso_allowed(actor)


def _no_worker() -> Refused:
    message = "No worker finished checking it in time. If this happens again, tell the host."
    return Refused(Cause.NO_WORKER, message)


def queued_attempts() -> Any:
    is_waiting = (SsoAttempt.status == "queued") & (SsoAttempt.expires_at > time.time())
    return SsoAttempt.select(SsoAttempt.id).where(is_waiting)


def abandoned_attempts() -> Any:
    """Those that no worker finished in time."""
    unfinished = SsoAttempt.status.in_(["queued", "running"])
    return SsoAttempt.select(SsoAttempt.id).where(unfinished, SsoAttempt.expires_at <= time.time())


def delete_abandoned_attempt(attempt_id: str) -> None:
    abandoned = (SsoAttempt.id == attempt_id) & SsoAttempt.id.in_(abandoned_attempts())
    with transaction():
        for attempt in list(SsoAttempt.delete().where(abandoned).returning(SsoAttempt)):
            delete_secret(code_location(attempt.tenant_id, attempt.id))
            _record_refusal(attempt, _no_worker())
