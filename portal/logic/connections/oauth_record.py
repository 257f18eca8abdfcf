"""The stored state of an OAuth sign-in. Do not rename fields: they are the stored format."""

from dataclasses import dataclass, field

SIGN_IN_LIFETIME = 15 * 60
# A step-up is a new sign-in that asks for more scopes. A server may reveal its scopes one tool at a
# time, but asking again for the same scopes rarely helps.
MAX_STEP_UPS = 5
MAX_STEP_UPS_WITHOUT_A_NEW_SCOPE = 2


@dataclass(frozen=True)
class Provider:
    """The parts of an authorization server's metadata (RFC 8414) that the portal uses."""

    issuer: str
    token_endpoint: str
    authorization_endpoint: str | None = None
    registration_endpoint: str | None = None
    auth_methods: tuple[str, ...] = ()
    signing_algorithms: tuple[str, ...] = ()
    advertises_s256: bool = False
    sends_iss: bool = False
    reads_metadata_documents: bool = False
    offers_offline_access: bool = False


@dataclass(frozen=True)
class Client:
    """An OAuth client. `method` is its `token_endpoint_auth_method`."""

    id: str
    method: str = "none"
    secret: str | None = field(default=None, repr=False)
    secret_expires_at: float | None = None

    def is_expired(self, now: float) -> bool:
        return self.secret_expires_at is not None and self.secret_expires_at <= now


@dataclass(frozen=True)
class Grant:
    """The provider, client, resource and scopes of a token request. Refreshes reuse them."""

    provider: Provider
    client: Client
    resource: str | None
    scopes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Tokens:
    access: str = field(repr=False)
    refresh: str | None = field(default=None, repr=False)
    # None if the provider sent no `expires_in`. The token is then used until a server refuses it.
    renew_at: float | None = None
    # As the provider stated them. Empty if it did not, which means those that were asked for.
    scopes: tuple[str, ...] = ()

    def needs_refresh(self, now: float) -> bool:
        return self.renew_at is not None and self.renew_at <= now


@dataclass
class SignIn:
    """An authorization-code flow in progress. `answer` holds the callback's query parameters."""

    grant: Grant
    state: str
    verifier: str = field(repr=False)
    url: str
    expires_at: float
    answer: dict[str, str] | None = field(default=None, repr=False)

    def is_pending(self, now: float) -> bool:
        return self.answer is None and now < self.expires_at


@dataclass(frozen=True)
class Failure:
    code: str
    message: str
    at: float


@dataclass
class OAuthRecord:
    """The OAuth state of one user on one connection, or of a client-credentials connection."""

    grant: Grant | None = None
    tokens: Tokens | None = None
    # Refused tokens are kept, so that a refresh that finishes late can be matched to them.
    refused: bool = False
    # Changes with each sign-in. With client credentials, it is the host secret's revision.
    revision: str = ""
    # When the lease ends. Only the lease's holder may ask the provider for tokens.
    locked_until: float = 0
    # The last failed token request, so that workers waiting for the lease do not repeat it.
    failure: Failure | None = None

    sign_in: SignIn | None = None
    # Asks the next discovery job to start a sign-in.
    sign_in_wanted: bool = False
    chosen_issuer: str | None = None
    # The `WWW-Authenticate` header that the next sign-in answers.
    challenge: str | None = None
    step_ups: int = 0
    # The provider's reason for the refusal that made a new sign-in necessary.
    refusal_reason: str | None = None
    # The provider advertises `offline_access`, and has refused it to this user.
    offline_access_refused: bool = False

    @property
    def usable_tokens(self) -> Tokens | None:
        return None if self.refused else self.tokens

    @property
    def has_callback(self) -> bool:
        return self.sign_in is not None and self.sign_in.answer is not None

    @property
    def awaits_worker(self) -> bool:
        return self.sign_in_wanted or self.has_callback

    def may_step_up(self, wanted: tuple[str, ...]) -> bool:
        nothing_new = set(wanted) <= set(self.grant.scopes if self.grant else ())
        return self.step_ups < (MAX_STEP_UPS_WITHOUT_A_NEW_SCOPE if nothing_new else MAX_STEP_UPS)


@dataclass(frozen=True)
class Registration:
    """The result of dynamic client registration (RFC 7591)."""

    client: Client
    # A hash of the token endpoint, callback URL and scopes that the client was registered for.
    terms: str
