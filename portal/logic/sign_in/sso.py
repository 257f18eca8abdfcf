"""The parts of OpenID Connect that need no network: issuers and the authorization request."""

import hmac

from authlib.oauth2.rfc6749.parameters import prepare_grant_uri
from authlib.oauth2.rfc7636 import create_s256_code_challenge

from portal.logic.sign_in.sso_refusals import Cause, Refused

DISCOVERY_PATH = "/.well-known/openid-configuration"
DEFAULT_SCOPES = ("openid", "email", "profile")


def callback_url(base_url: str, slug: str) -> str:
    """Return the tenant's own redirect URI.

    A shared URI would allow a mix-up attack: one tenant's provider could forward a browser to
    another tenant's provider, and be sent the code that comes back.
    """
    return f"{base_url}/sso/{slug}/callback"


class AuthorizationRequest:
    """The state, nonce and PKCE verifier that bind a callback to the browser that started it.

    All three come from one secret, which only that browser keeps. None of them reveals it.
    """

    def __init__(self, secret: str) -> None:
        self.secret = secret
        self.state = self._derived(b"state")
        self.nonce = self._derived(b"nonce")
        self.verifier = self._derived(b"verifier")

    def _derived(self, purpose: bytes) -> str:
        return hmac.new(self.secret.encode(), purpose, "sha256").hexdigest()


def authorization_url(
    endpoint: str,
    client_id: str,
    scopes: str,
    callback: str,
    auth_request: AuthorizationRequest,
    other_account: bool = False,
    fresh: bool = False,
) -> str:
    challenge = create_s256_code_challenge(auth_request.verifier)
    extra_params = {
        "nonce": auth_request.nonce,
        "code_challenge": challenge,
        "code_challenge_method": "S256",
    }
    if fresh:
        # `max_age` obliges a provider to send `auth_time`, but some send only the claims named.
        extra_params |= {"max_age": "0", "claims": '{"id_token":{"auth_time":{"essential":true}}}'}
    if other_account or fresh:
        # Every provider must know `login`, but Google documents only `select_account`.
        is_google = endpoint.startswith("https://accounts.google.com/")
        extra_params["prompt"] = "select_account" if is_google else "login"
    return str(
        prepare_grant_uri(
            endpoint, client_id, "code", callback, scopes, auth_request.state, **extra_params
        )
    )


def same_issuer(one: str, other: str) -> bool:
    """Compare issuers, ignoring a trailing slash on one that has no path.

    Do not use this for a callback's `iss`: RFC 9207 requires an exact match.
    """
    short, long = sorted((one, other), key=len)
    return short == long or (long == short + "/" and short.count("/") == 2)


def check_issuer_is_specific(issuer: str) -> None:
    """Entra ID's shared endpoints (`common`, `organizations`) give a template as their issuer."""
    if "{tenantid}" in issuer.lower():
        raise Refused(
            Cause.MISCONFIGURED,
            "This endpoint is shared by all of the provider's customers. Use your own issuer URL, "
            "with your Directory (tenant) ID: https://login.microsoftonline.com/TENANT-ID/v2.0",
        )
