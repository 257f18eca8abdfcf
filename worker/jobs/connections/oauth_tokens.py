"""OAuth access tokens for MCP requests. Concurrent callers share one refresh."""

import logging
import time
from abc import ABC, abstractmethod
from contextlib import suppress

from portal.access.connections.oauth_records import read_record, record_location
from portal.actions.connections.oauth_store import bind_client, forget_registration
from portal.base.clock import MAX_SKEW
from portal.base.database import UNAVAILABLE
from portal.base.errors import PortalError
from portal.hooks import HostSecret
from portal.logic.connections.oauth_record import Failure, OAuthRecord, Tokens
from portal.models.connections import UserConnection
from worker.jobs.connections.clients import discovery_deadline, outbound
from worker.jobs.connections.oauth_grants import service_grant, with_client_secret
from worker.jobs.connections.oauth_lock import RecordUpdate, run_with_lease
from worker.mcp import AuthRefused
from worker.net import RemoteError
from worker.oauth import tokens as token_endpoint
from worker.oauth.http import Http
from worker.oauth.tokens import ClientRefused, TokenRefused

log = logging.getLogger(__name__)


class RenewableTokens(ABC):
    """The tokens of one call or discovery. `tokens` is None if the user must sign in."""

    def __init__(self, user_connection: UserConnection) -> None:
        self._user_connection = user_connection
        self._location = record_location(user_connection)
        self._created_at = time.time()
        self._has_new_token = False
        self._load(read_record(self._location))

    def renew(self, refusal: AuthRefused) -> bool:
        if self._has_new_token:
            return False  # the server refuses even a token that is brand new
        try:
            self._renew_tokens(refusal.challenge)
        except PortalError as error:
            raise RemoteError(error.code, error.message) from None
        except UNAVAILABLE:
            # The server has refused the call, so this must not make it look uncertain.
            raise RemoteError("unavailable", "The database is busy or down. Try again.") from None
        return self.tokens is not None

    def _renew_before_expiry(self) -> None:
        with suppress(RemoteError):  # the old token is probably still valid
            self._renew_tokens(None)

    def _renew_tokens(self, challenge: str | None) -> None:
        old_tokens = self.tokens

        def needed(record: OAuthRecord) -> bool:
            return self._usable_tokens(record) == old_tokens and not self._recent_failure(record)

        record = run_with_lease(
            self._location, needed, lambda snapshot: self._try_request(snapshot, challenge)
        )
        self._load(record)
        if self.tokens == old_tokens and (failure := self._recent_failure(record)):
            raise RemoteError(failure.code, failure.message)

    def _try_request(self, snapshot: OAuthRecord, challenge: str | None) -> RecordUpdate:
        try:
            change = self._request_tokens(snapshot, challenge)
        except RemoteError as error:
            failure = Failure(error.code, error.message, time.time())
            return lambda record: _record_failure(record, snapshot, failure)
        self._has_new_token = True
        return change

    def _recent_failure(self, record: OAuthRecord) -> Failure | None:
        failure, latest = record.failure, time.time() + MAX_SKEW
        return failure if failure and self._created_at <= failure.at <= latest else None

    def _load(self, record: OAuthRecord) -> None:
        self.tokens, self.revision = self._usable_tokens(record), record.revision

    def _usable_tokens(self, record: OAuthRecord) -> Tokens | None:
        return record.usable_tokens

    @abstractmethod
    def _request_tokens(self, snapshot: OAuthRecord, challenge: str | None) -> RecordUpdate:
        """Ask the provider for tokens. Called while holding the lease."""


def _record_failure(record: OAuthRecord, snapshot: OAuthRecord, failure: Failure) -> None:
    if record.tokens == snapshot.tokens:
        record.failure = failure


class UserTokens(RenewableTokens):
    def __init__(self, user_connection: UserConnection) -> None:
        super().__init__(user_connection)
        if self.tokens and self.tokens.refresh and self.tokens.needs_refresh(time.time()):
            self._renew_before_expiry()

    def _request_tokens(self, snapshot: OAuthRecord, challenge: str | None) -> RecordUpdate:
        new_tokens = reason = None
        try:
            new_tokens = self._refresh(snapshot)
        except TokenRefused as refusal:
            server, connection = self._user_connection.spec.server, self._user_connection.connection
            log.warning("A token for %s could not be refreshed: %s", server, refusal.reason)
            if isinstance(refusal, ClientRefused) and snapshot.grant:
                if "oauthClientId" in connection.spec.document:
                    raise  # the refresh token will work again once the client secret is fixed
                forget_registration(connection, snapshot.grant.provider.issuer)
            reason = refusal.problem

        def change(record: OAuthRecord) -> None:
            # Otherwise the user has cleared them or signed in again, and that wins.
            if record.tokens == snapshot.tokens:
                record.tokens, record.refused = new_tokens or snapshot.tokens, new_tokens is None
                record.failure, record.refusal_reason = None, reason

        return change

    def _refresh(self, snapshot: OAuthRecord) -> Tokens | None:
        if not (snapshot.grant and snapshot.tokens and snapshot.tokens.refresh):
            return None
        grant = with_client_secret(self._user_connection.connection, snapshot.grant)
        # Not the caller's deadline: hanging up early would lose the rotated token.
        http = Http(outbound(), discovery_deadline())
        return token_endpoint.refresh(http, grant, snapshot.tokens.refresh, snapshot.tokens.scopes)


class ServiceTokens(RenewableTokens):
    """The client-credentials grant: one token for everyone who may use the connection."""

    def __init__(self, user_connection: UserConnection, secret: HostSecret) -> None:
        self._secret = secret
        super().__init__(user_connection)
        if self.tokens is None:
            self._renew_tokens(None)
        elif self.tokens.needs_refresh(time.time()):
            self._renew_before_expiry()

    def _usable_tokens(self, record: OAuthRecord) -> Tokens | None:
        return record.tokens if record.revision == self._secret.revision else None

    def _request_tokens(self, snapshot: OAuthRecord, challenge: str | None) -> RecordUpdate:
        deadline = discovery_deadline()
        grant = service_grant(
            self._user_connection, self._secret.value.strip(), challenge, deadline
        )
        try:
            new_tokens = token_endpoint.client_credentials(Http(outbound(), deadline), grant)
        except TokenRefused as refusal:
            advice = "Ask an administrator to check this connection's client, secret and scopes."
            raise RemoteError(refusal.code, f"{refusal.problem} {advice}") from None
        bind_client(self._user_connection.connection, grant.provider.issuer)

        def change(record: OAuthRecord) -> None:
            record.tokens, record.revision, record.failure = new_tokens, self._secret.revision, None

        return change
