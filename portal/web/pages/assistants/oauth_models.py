"""The portal's requests and rows, in the forms that authlib's authorization server expects."""

import hmac
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from authlib.oauth2 import rfc6749
from flask import request
from werkzeug.datastructures import MultiDict

from portal.access.actor import Actor
from portal.access.sign_in.tokens import token_digest
from portal.base.jsontext import JsonObject
from portal.base.settings import settings
from portal.logic.assistants.grant_tokens import SCOPE
from portal.logic.assistants.redirects import is_registered
from portal.models.assistants import AssistantClient, AssistantGrant, AuthorizationCode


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
        return f"{SCOPE} {request.form.get('scope', '')}"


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
        super().__init__(
            request.method, settings().base_url + request.path, headers=request.headers
        )
        self.payload = _Parameters(parameters)

    @property
    def form(self) -> MultiDict[str, str]:
        return request.form
