"""The worker's side of a user's OAuth sign-in, which runs as part of the discovery job.

The work to do is stored in the user's record, and the status is set to `connecting`. A sign-in
therefore survives restarts and an emptied Redis in the same way as a discovery.
"""

import logging
import secrets
import time
from collections.abc import Callable
from functools import partial
from operator import attrgetter
from urllib.parse import urlsplit

from portal.access.actor import Actor
from portal.access.connections.oauth_records import read_record, record_location
from portal.actions.connections import oauth_store
from portal.actions.connections.catalogs import record_needs_sign_in, record_problem
from portal.actions.connections.oauth import new_state
from portal.actions.connections.oauth_store import edit_record
from portal.actions.connections.user_connections import audit_use, set_status
from portal.base.ids import new_id
from portal.base.settings import settings
from portal.logic.connections.oauth_client_metadata import callback_url
from portal.logic.connections.oauth_record import (
    SIGN_IN_LIFETIME,
    Grant,
    OAuthRecord,
    SignIn,
    Tokens,
)
from portal.logic.connections.states import ConnectionStatus
from portal.models.connections import UserConnection
from worker.jobs.connections.clients import discovery_deadline, outbound
from worker.jobs.connections.credentials import (
    SIGN_IN_MESSAGE,
    NeedsSignIn,
    record_challenge,
    with_reason,
)
from worker.jobs.connections.oauth_grants import (
    can_drop_offline_access,
    user_grant,
    with_client_secret,
)
from worker.jobs.connections.oauth_lock import RecordUpdate, run_with_lease
from worker.mcp import AuthRefused
from worker.net import RemoteError
from worker.oauth.authorization import authorization_url, code_from_callback
from worker.oauth.challenge import parse_challenge
from worker.oauth.errors import ProviderChoiceRequired, excerpt, is_about_scopes
from worker.oauth.http import Http
from worker.oauth.tokens import ClientRefused, exchange_code

log = logging.getLogger(__name__)

_WITHOUT_OFFLINE_ACCESS = (
    "The provider refused a scope, so the portal will ask without offline_access."
)


def discover_with_oauth(
    actor: Actor,
    user_connection: UserConnection,
    discover: Callable[[Actor, UserConnection], object],
) -> None:
    """Finish a sign-in whose callback has arrived. Then run `discover`, or start a sign-in."""
    location = record_location(user_connection)
    record = read_record(location)
    if record.has_callback:
        record = run_with_lease(
            location, attrgetter("has_callback"), partial(_finish_sign_in, actor, user_connection)
        )
        if not UserConnection.select().where(user_connection.same_attempt).exists():
            return  # the sign-in failed, or a newer attempt has replaced this one
    if record.usable_tokens and not record.sign_in_wanted:
        try:
            discover(actor, user_connection)
        except AuthRefused as refusal:
            with edit_record(location) as record:
                if obstacle := record_challenge(user_connection, record, refusal):
                    raise RemoteError("insufficient_scope", obstacle) from None
        except NeedsSignIn:
            record = read_record(location)  # the provider has just refused the refresh token
        else:
            return
    if user_connection.interactive or record.sign_in_wanted:
        _start_sign_in(user_connection, record)
    else:
        record_needs_sign_in(user_connection, with_reason(record, SIGN_IN_MESSAGE))


def resume_sign_in(user_connection: UserConnection) -> None:
    """Enqueue an unfinished sign-in again, after a call's tool listing replaced its discovery."""
    if read_record(record_location(user_connection)).awaits_worker:
        is_connected = UserConnection.status == ConnectionStatus.CONNECTED
        set_status(user_connection, ConnectionStatus.CONNECTING, is_connected)


def _start_sign_in(user_connection: UserConnection, snapshot: OAuthRecord) -> None:
    try:
        grant = user_grant(user_connection, snapshot, discovery_deadline())
    except RemoteError as error:
        _record_start_failure(user_connection, error)
        return
    with edit_record(record_location(user_connection)) as record:
        sign_in = record.sign_in
        # A tab that is already open at the provider must still be able to finish.
        if not (sign_in and sign_in.is_pending(time.time()) and sign_in.grant == grant):
            sign_in = _new_sign_in(user_connection, grant)
        message = with_reason(record, _sign_in_prompt(record, sign_in))
        url = UserConnection.authorization_url.seal(user_connection.id, sign_in.url)
        if record_needs_sign_in(user_connection, message, authorization_url=url):
            sign_in.expires_at = time.time() + SIGN_IN_LIFETIME
            record.sign_in, record.sign_in_wanted = sign_in, False


def _record_start_failure(user_connection: UserConnection, error: RemoteError) -> None:
    status, fields = ConnectionStatus.ERROR, {}
    if isinstance(error, ProviderChoiceRequired):
        status, fields = ConnectionStatus.NEEDS_SIGN_IN, {"providers": error.issuers}
    with edit_record(record_location(user_connection)) as record:
        if record_problem(user_connection, status, error.code, error.message, **fields):
            record.sign_in_wanted = False


def _new_sign_in(user_connection: UserConnection, grant: Grant) -> SignIn:
    state, verifier = new_state(user_connection.connection), secrets.token_urlsafe(48)
    offline = user_connection.spec.document.get("oauthOfflineAccess", False)
    callback = callback_url(settings().base_url)
    url = authorization_url(grant, callback, state, verifier, offline_access=offline)
    return SignIn(grant, state, verifier, url, expires_at=0)


def _sign_in_prompt(record: OAuthRecord, sign_in: SignIn) -> str:
    host, challenge = urlsplit(sign_in.url).hostname, parse_challenge(record.challenge)
    if challenge.insufficient_scope:
        scopes = excerpt(" ".join(challenge.scopes)) or "it does not say which"
        return f"The server wants more access ({scopes}). Sign in again at {host} to grant it."
    if record.grant:
        return f"Sign in again at {host}."
    return f"Sign in at {host} to use this server's tools."


def _finish_sign_in(
    actor: Actor, user_connection: UserConnection, snapshot: OAuthRecord
) -> RecordUpdate:
    sign_in = snapshot.sign_in
    assert sign_in is not None
    try:
        outcome: Tokens | RemoteError = _exchange_code(user_connection, sign_in)
    except RemoteError as error:
        outcome = error

    def change(record: OAuthRecord) -> None:
        if record.sign_in != sign_in:
            return  # cleared, or replaced by Reauthorize
        if isinstance(outcome, RemoteError):
            record.sign_in = None
            audit_use(actor, user_connection, "credentials.oauth", outcome.code)
            log.warning("A sign-in to %s failed: %s", user_connection.spec.server, outcome.message)
            if is_about_scopes(outcome) and can_drop_offline_access(sign_in.grant.scopes):
                record.offline_access_refused = record.sign_in_wanted = True
                record.refusal_reason = _WITHOUT_OFFLINE_ACCESS
                return
            record.refusal_reason = None
            if outcome.code == "oauth_sign_in_failed":
                record.challenge = None  # a scope that the provider rejects would fail every retry
            record_problem(
                user_connection, ConnectionStatus.NEEDS_SIGN_IN, outcome.code, outcome.message
            )
            return
        if parse_challenge(record.challenge).insufficient_scope:
            record.step_ups += 1
        record.grant = sign_in.grant
        record.tokens = outcome
        record.revision = new_id()
        record.refused = False
        record.refusal_reason = None
        record.failure = None
        record.sign_in = None
        record.challenge = None
        oauth_store.bind_client(user_connection.connection, sign_in.grant.provider.issuer)
        audit_use(actor, user_connection, "credentials.oauth")

    return change


def _exchange_code(user_connection: UserConnection, sign_in: SignIn) -> Tokens:
    provider = sign_in.grant.provider
    code = code_from_callback(provider, sign_in.answer or {})
    grant = with_client_secret(user_connection.connection, sign_in.grant)
    http, callback = Http(outbound(), discovery_deadline()), callback_url(settings().base_url)
    try:
        return exchange_code(http, grant, code, sign_in.verifier, callback)
    except ClientRefused:
        oauth_store.forget_registration(user_connection.connection, provider.issuer)
        raise
