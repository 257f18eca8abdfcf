"""authlib's authorization server, set up for the MCP endpoint.

authlib validates each request. The actions then issue tokens, each in one transaction, so this
replaces the steps in which authlib would save new tokens and delete old ones separately.
"""

import hmac
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

from authlib.integrations.flask_oauth2 import AuthorizationServer
from authlib.oauth2 import rfc6749
from authlib.oauth2.rfc6749 import JsonResponse, OAuth2Error, OAuth2Request
from authlib.oauth2.rfc7009 import RevocationEndpoint
from authlib.oauth2.rfc7636 import CodeChallenge
from authlib.oauth2.rfc9207 import IssuerParameter
from flask import request as http_request
from werkzeug.datastructures import MultiDict

from portal.access.actor import Actor, load_actor
from portal.access.assistants import grants as stored
from portal.access.assistants.lookup import load_assistant
from portal.access.sign_in.tokens import token_digest
from portal.actions import audit
from portal.actions.assistants import grant_tokens
from portal.actions.assistants.grants import revoke_grant
from portal.base.jsontext import JsonObject
from portal.base.settings import settings
from portal.logic.assistants import client_metadata
from portal.logic.assistants.grant_tokens import SCOPE
from portal.logic.assistants.redirects import is_registered, names_resource
from portal.models.assistants import AssistantClient, AssistantGrant, AuthorizationCode


def mcp_url() -> str:
    return f"{settings().base_url}/mcp"


def url_suffix() -> str:
    """The request's trailing slash and query. Strict clients want both in the resource's URL."""
    query = quote(http_request.query_string, safe="%&=,+/:;@!$'()*?")
    return ("/" if http_request.path.endswith("/") else "") + (f"?{query}" if query else "")


class Client(rfc6749.ClientMixin):
    def __init__(self, row: AssistantClient) -> None:
        self.row = row
        self.metadata: JsonObject = row.metadata

    def get_client_id(self) -> str:
        return self.row.client_id

    def get_default_redirect_uri(self) -> str | None:
        first, *others = self.metadata["redirect_uris"]
        return None if others else str(first)

    def get_allowed_scope(self, scope: str | None) -> str:
        """Clients ask for scopes of their own invention. The user's ticks are what limits them."""
        return SCOPE

    def check_redirect_uri(self, redirect_uri: str) -> bool:
        return is_registered(redirect_uri, self.metadata["redirect_uris"])

    def check_client_secret(self, client_secret: str) -> bool:
        return hmac.compare_digest(token_digest(client_secret), self.row.secret_digest or "")

    def check_endpoint_auth_method(self, method: str, endpoint: str) -> bool:
        """A client with a secret may send it either way: many do not keep to what they named."""
        return (method == "none") == (self.row.secret_digest is None)

    def check_response_type(self, response_type: str) -> bool:
        return response_type == "code"

    def check_grant_type(self, grant_type: str) -> bool:
        return grant_type in self.metadata["grant_types"]


class Code(rfc6749.AuthorizationCodeMixin):
    code_challenge_method = "S256"

    def __init__(self, row: AuthorizationCode) -> None:
        self.row, self.code_challenge = row, row.code_challenge

    def get_redirect_uri(self) -> str | None:
        return self.row.redirect_uri if self.row.redirect_uri_given else None


@dataclass
class Token(rfc6749.TokenMixin):
    """An access token or a refresh token, of which only the grant matters."""

    grant: AssistantGrant

    def check_client(self, client: Client) -> bool:
        return self.grant.client_id == client.row.id

    def get_scope(self) -> str:
        """A refresh may name any scope, as the first request could. It still gets only ours."""
        return f"{SCOPE} {http_request.form.get('scope', '')}"


@dataclass
class _Parameters(rfc6749.OAuth2Payload):
    values: MultiDict[str, str]

    @property
    def data(self) -> Mapping[str, Any]:
        return self.values

    @property
    def datalist(self) -> Mapping[str, list[Any]]:
        return self.values.to_dict(flat=False)


class Request(rfc6749.OAuth2Request[Client, Actor]):
    """The current request, with its OAuth parameters from one place: the query or the form."""

    def __init__(self, parameters: MultiDict[str, str]) -> None:
        # authlib requires HTTPS. The public URL says whether it is used; behind a proxy, the
        # request's own URL may not.
        url = settings().base_url + http_request.path
        super().__init__(http_request.method, url, headers=http_request.headers)
        self.payload = _Parameters(parameters)

    @property
    def form(self) -> MultiDict[str, str]:
        return http_request.form


def _check_resource(request: OAuth2Request[Client, Actor]) -> None:
    """RFC 8707. Older clients name no resource, and get a token for the only one there is."""
    resources = filter(None, request.payload.datalist.get("resource", ()))
    if not all(names_resource(each, mcp_url()) for each in resources):
        raise OAuth2Error("Tokens are issued only for the MCP endpoint.", error="invalid_target")


def _token_response(issued: JsonObject | None) -> JsonResponse:
    if issued is None:
        raise rfc6749.InvalidGrantError("This was already used, or the access has ended.")
    return JsonResponse(issued)


class CodeGrant(rfc6749.AuthorizationCodeGrant[Client, Actor, Code]):
    TOKEN_ENDPOINT_AUTH_METHODS = client_metadata.AUTH_METHODS
    #: The groups and aliases that the user ticked. The consent page sets it.
    selection: list[str]

    def validate_authorization_request_payload(self, redirect_uri: str) -> None:
        super().validate_authorization_request_payload(redirect_uri)
        _check_resource(self.request)

    def save_authorization_code(self, code: str, request: OAuth2Request[Client, Actor]) -> None:
        assert self.redirect_uri is not None
        grant_tokens.save_code(
            request.user,
            code,
            request.payload.data["code_challenge"],
            self.selection,
            client=request.client.row.id,
            redirect_uri=self.redirect_uri,
            redirect_uri_given=bool(request.payload.redirect_uri),
        )

    def query_authorization_code(self, code: str, client: Client) -> Code | None:
        # A used code is returned too, so that its verifier is checked before the reuse revokes
        # anything. Otherwise whoever read the code in a browser's history could end the grant.
        row = stored.load_code(code, client.row)
        return Code(row) if row else None

    def create_token_response(self) -> JsonResponse:
        _check_resource(self.request)
        code = self.request.authorization_code.row
        refreshes = self.client.check_grant_type("refresh_token")
        return _token_response(grant_tokens.exchange_code(code, refreshes))


class _RefreshGrant(rfc6749.RefreshTokenGrant[Client, Actor, Token]):
    TOKEN_ENDPOINT_AUTH_METHODS = client_metadata.AUTH_METHODS

    def authenticate_refresh_token(self, refresh_token: str) -> Token | None:
        grant = stored.grant_of_refresh_token(refresh_token)
        assistant = load_assistant(grant.assistant_id) if grant else None
        actor = load_actor(assistant.user_id) if assistant else None
        return Token(grant) if grant and actor and actor.is_active else None

    def create_token_response(self) -> JsonResponse:
        _check_resource(self.request)
        grant, secret = self.request.refresh_token.grant, self.request.form["refresh_token"]
        return _token_response(grant_tokens.rotate(grant, secret))


class _RequiredS256(CodeChallenge):
    SUPPORTED_CODE_CHALLENGE_METHOD = ["S256"]  # noqa: RUF012

    def is_code_challenge_required(self, request: OAuth2Request[Any, Any]) -> bool:
        return True


class _Issuer(IssuerParameter):
    def get_issuer(self) -> str:
        return settings().base_url


class _Revocation(RevocationEndpoint[Client, Actor, Token]):
    def query_token(self, token_string: str, token_type_hint: str) -> Token | None:
        is_refresh = token_type_hint == "refresh_token"
        find = stored.grant_of_refresh_token if is_refresh else stored.grant_of_access_token
        grant = find(token_string)
        return Token(grant) if grant else None

    def revoke_token(self, token: Token, request: OAuth2Request[Client, Actor]) -> None:
        """Either kind of token ends the whole grant, as RFC 7009 allows."""
        revoke_grant(audit.SYSTEM, token.grant.id, "its client gave it up")


class _Server(AuthorizationServer[Client, Actor]):
    def query_client(self, client_id: str) -> Client | None:
        row = stored.load_client(client_id)
        return Client(row) if row and row.metadata else None

    def authenticate_client(self, *args: Any, **kwargs: Any) -> Client:
        try:
            return super().authenticate_client(*args, **kwargs)
        except rfc6749.InvalidClientError as error:
            # Some clients register again only after a 401, which authlib keeps for Basic.
            raise rfc6749.InvalidClientError(error.description, status_code=401) from None

    def create_oauth2_request(self, request: Any) -> Any:
        """Takes the parameters of a request. By default they are the form's, never the URL's."""
        return Request(http_request.form if request is None else request)


server = _Server()
server.register_grant(CodeGrant, [_RequiredS256()])
server.register_grant(_RefreshGrant)
server.register_extension(_Issuer())
server.register_endpoint(_Revocation)
