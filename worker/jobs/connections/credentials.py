"""Choosing the credential for a user's requests to a connection, and recording its refusal."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, field

from portal.access.actor import Actor
from portal.access.connections.oauth_records import record_location
from portal.access.connections.secret_headers import read_secret_headers
from portal.access.secrets import read_secret, token_location
from portal.actions.connections.catalogs import record_needs_sign_in
from portal.actions.connections.oauth_store import edit_record
from portal.actions.connections.user_connections import set_status
from portal.base.crypto import identity_keys
from portal.base.jsontext import JsonObject
from portal.base.settings import settings
from portal.hooks import HostSecret
from portal.logic.connections.custom_headers import IDENTITY_HEADER, authorization_value
from portal.logic.connections.document import pasted_token
from portal.logic.connections.oauth_record import OAuthRecord
from portal.logic.connections.states import ConnectionStatus
from portal.logic.sharing.host_secrets import destination_of, header_destination
from portal.models.connections import Connection, UserConnection
from worker.jobs.connections.host_secrets import NO_HOST_SECRET_MESSAGE, find_secret
from worker.jobs.connections.host_secrets import NeedsSignIn as NeedsSignIn
from worker.jobs.connections.host_secrets import SecretUnavailable as SecretUnavailable
from worker.jobs.connections.oauth_tokens import RenewableTokens, ServiceTokens, UserTokens
from worker.mcp import AuthRefused
from worker.oauth.challenge import parse_challenge
from worker.oauth.errors import excerpt

IDENTITY_SECONDS = 300
SIGN_IN_MESSAGE = "This connection needs a sign-in. Open the Tools page, and sign in to it there."
_STEP_UP_MESSAGE = "The server wants more access than was granted. Sign in again on the Tools page."
_STEP_UP_LIMIT_MESSAGE = (
    "The server still wants more access after several sign-ins. Ask its operator whether your "
    "account may do this, then choose Reauthorize under Connection options."
)
_REFUSAL_MESSAGES = {
    "anonymous": "The server wants a sign-in. Choose a token or OAuth under Authentication.",
    "bearer": "The server refused the token. It may have expired or lack a right: replace it.",
    "host_secret": "The server refused this connection's secret. Ask an administrator.",
    "client_credentials": (
        "The server refused this connection's token. Ask an administrator to check its scopes."
    ),
}


@dataclass(frozen=True, repr=False)
class Credential:
    """All that authenticates a user's requests. Without arguments, it is anonymous."""

    fixed_headers: Mapping[str, str] = field(default_factory=dict)
    fixed_revision: str = ""
    oauth: RenewableTokens | None = None
    #: The claims about the user, which are signed anew for each request.
    identity: JsonObject | None = None

    @property
    def revision(self) -> str:
        """Changes with the credential. An MCP session is reused only for the same revision."""
        return (self.oauth.revision if self.oauth else "") + self.fixed_revision

    def headers(self) -> Mapping[str, str]:
        headers = dict(self.fixed_headers)
        if self.oauth and self.oauth.tokens:
            headers["Authorization"] = f"Bearer {self.oauth.tokens.access}"
        if self.identity:
            now = int(time.time())
            times = {"iat": now, "exp": now + IDENTITY_SECONDS}
            headers[IDENTITY_HEADER] = identity_keys.sign(self.identity | times)
        return headers

    def renew(self, refusal: AuthRefused) -> bool:
        return self.oauth is not None and self.oauth.renew(refusal)


def credential_for(actor: Actor, user_connection: UserConnection) -> Credential:
    """Raises `NeedsSignIn` if there is none to send."""
    credential = main_credential(actor, user_connection)
    return with_extra_headers(credential, actor, user_connection.connection)


def main_credential(actor: Actor, user_connection: UserConnection) -> Credential:
    """The one that `auth` describes."""
    connection = user_connection.connection
    match user_connection.spec.mode:
        case "anonymous":
            return Credential()
        case "bearer":
            stored = read_secret(token_location(user_connection))
            if stored is None:
                raise NeedsSignIn("No token is saved for this connection. Enter one.")
            return token_credential(connection, stored.value, stored.revision)
        case "host_secret":
            return host_token_credential(actor, connection)
        case "client_credentials":
            return Credential(oauth=ServiceTokens(user_connection, _host_secret(actor, connection)))
    if (user_tokens := UserTokens(user_connection)).tokens is None:
        raise NeedsSignIn(SIGN_IN_MESSAGE)
    return Credential(oauth=user_tokens)


def with_extra_headers(
    credential: Credential,
    actor: Actor,
    connection: Connection,
    secret_headers: Mapping[str, str] | None = None,
) -> Credential:
    """`secret_headers` are for a connection that is not saved."""
    spec = connection.spec
    saved, revision = read_secret_headers(connection)
    headers = {**saved, **(secret_headers or {})}
    for name, reference in spec.header_references.items():
        secret = find_secret(actor.tenant, connection, reference, header_destination(spec.endpoint))
        if secret is None:
            raise NeedsSignIn(f"The secret {reference} is not set. Ask an administrator.")
        headers[name] = secret.value.strip()
        revision += secret.revision
    forwards = spec.forwards_identity and connection.shared
    identity = _identity_claims(actor, spec.endpoint) if forwards else None
    headers.update(credential.fixed_headers)
    return Credential(headers, credential.fixed_revision + revision, credential.oauth, identity)


def _identity_claims(actor: Actor, endpoint: str) -> JsonObject:
    return {
        "iss": settings().base_url,
        "aud": endpoint,
        "sub": actor.user.id,
        "email": actor.email,
        "tenant": actor.tenant.slug,
        "roles": sorted(actor.roles),
    }


def host_token_credential(actor: Actor, connection: Connection) -> Credential:
    secret = _host_secret(actor, connection)
    if not (value := pasted_token(secret.value, "secretReference")):
        raise NeedsSignIn(NO_HOST_SECRET_MESSAGE)
    return token_credential(connection, value, secret.revision)


def _host_secret(actor: Actor, connection: Connection) -> HostSecret:
    document = connection.spec.document
    reference, destination = document["auth"]["secretReference"], destination_of(document)
    if secret := find_secret(actor.tenant, connection, reference, destination):
        return secret
    raise NeedsSignIn(NO_HOST_SECRET_MESSAGE)


def token_credential(connection: Connection, token: str, revision: str = "") -> Credential:
    if header := connection.spec.document["auth"].get("header"):
        return Credential({header: token}, revision)
    return Credential({"Authorization": authorization_value(token)}, revision)


def record_refusal(
    actor: Actor, user_connection: UserConnection, refusal: AuthRefused | NeedsSignIn
) -> str:
    """Set the status to `needs_sign_in`. Returns the message, which a failed call also shows."""
    if user_connection.spec.mode == "user_oauth":
        return _handle_oauth_refusal(
            user_connection, refusal if isinstance(refusal, AuthRefused) else None
        )
    message = (
        refusal.message
        if isinstance(refusal, NeedsSignIn)
        else _REFUSAL_MESSAGES[user_connection.spec.mode]
    )
    record_needs_sign_in(user_connection, message)
    return message


def _handle_oauth_refusal(user_connection: UserConnection, refusal: AuthRefused | None) -> str:
    """Ask for a new sign-in, unless one cannot help. Returns the call's message."""
    with edit_record(record_location(user_connection)) as record:
        if refusal and (obstacle := record_challenge(user_connection, record, refusal)):
            return obstacle
        only_if = None if refusal else UserConnection.status != ConnectionStatus.NEEDS_SIGN_IN
        # A record without a grant was cleared: the user wants no sign-in.
        if record.grant and not record.awaits_worker:
            record.sign_in_wanted = set_status(
                user_connection, ConnectionStatus.CONNECTING, only_if
            )
    is_step_up = refusal and refusal.status == 403
    return _STEP_UP_MESSAGE if is_step_up else with_reason(record, SIGN_IN_MESSAGE)


def with_reason(record: OAuthRecord, message: str) -> str:
    return f"{record.refusal_reason} {message}" if record.refusal_reason else message


def record_challenge(
    user_connection: UserConnection, record: OAuthRecord, refusal: AuthRefused
) -> str | None:
    """Store the challenge for the next sign-in. If no sign-in can help, returns why."""
    record.challenge = refusal.challenge
    if refusal.status != 403:
        return None
    wanted, document = parse_challenge(refusal.challenge).scopes, user_connection.spec.document
    if document.get("oauthPinScopes") and (
        barred := [scope for scope in wanted if scope not in document["oauthScopes"]]
    ):
        return (
            f"The server wants more access ({excerpt(' '.join(barred))}) than this connection may "
            "ask for. Its scopes are pinned (oauthPinScopes) under Advanced OAuth settings."
        )
    return None if record.may_step_up(wanted) else _STEP_UP_LIMIT_MESSAGE
