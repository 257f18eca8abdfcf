"""Reading who someone is from an OpenID provider's claims."""

from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from portal.base.errors import Invalid
from portal.base.jsontext import JsonObject
from portal.logic.people.identities import OKTA_ID, stable_id
from portal.logic.people.validation import MAX_NAME, valid_email
from portal.logic.sign_in.sso_refusals import Cause, Refused

GOOGLE_ISSUER = "https://accounts.google.com"
_GMAIL_DOMAINS = ("gmail.com", "googlemail.com")


@dataclass(frozen=True)
class ClaimSettings:
    email_claim: str = "email"
    groups_claim: str = "groups"
    #: Accept addresses from a provider that never sends `email_verified`.
    trust_emails: bool = False
    new_user_domains: Sequence[str] = ()


@dataclass(frozen=True)
class Identity:
    subject: str
    email: str | None
    #: Why `email` may not find, create or readdress an account. A linked account signs in anyway.
    email_refusal: Refused | None
    name: str
    #: None if the provider says that there are groups, but has left them out.
    groups: frozenset[str] | None
    #: Entra ID's `oid`. Its `sub` differs for each application, so its directory does not know it.
    object_id: str | None = None
    #: When the provider last had them prove who they are, if it says.
    authenticated_at: float | None = None

    @property
    def stable_id(self) -> str | None:
        return self.object_id or stable_id(self.subject)


def claim_at(claims: JsonObject, path: str) -> Any:
    """Read a claim by its exact name (a URL contains dots), or else as a dotted path."""
    if path in claims:
        return claims[path]
    value: Any = claims
    for key in path.split("."):
        value = value.get(key) if isinstance(value, dict) else None
    return value


def identity_from(id_token: JsonObject, userinfo: JsonObject, settings: ClaimSettings) -> Identity:
    claims = userinfo | id_token
    email = _address(claims, settings.email_claim)
    if email is None:
        refusal: Refused | None = _no_address(claims, settings.email_claim)
    else:
        sources = () if _is_okta_login(email, claims) else (id_token, userinfo)
        refusal = _unverified(email, sources, settings.trust_emails) or _not_a_member(
            email, id_token, settings.new_user_domains
        )
    name = claims["name"] if isinstance(claims.get("name"), str) else ""
    return Identity(
        id_token["sub"],
        email,
        refusal,
        "".join(filter(str.isprintable, name[:MAX_NAME])),
        _groups(claims, settings.groups_claim),
        stable_id(id_token.get("oid")),
        _time(id_token.get("auth_time")),
    )


def _time(claim: Any) -> float | None:
    return float(claim) if isinstance(claim, int | float | Decimal) and 0 < claim < 1e11 else None


def _address(claims: JsonObject, claim: str) -> str | None:
    value = claim_at(claims, claim)
    try:
        return valid_email(value) if isinstance(value, str) else None
    except Invalid:
        return None


def _no_address(claims: JsonObject, claim: str) -> Refused:
    others = [name for name in ("email", "preferred_username", "upn") if _address(claims, name)]
    advice = (
        f"There is one in {others[0]}, which an administrator can choose as the Address claim."
        if others
        else "Ask an administrator to check the scopes and the Address claim."
    )
    return Refused(Cause.NO_ADDRESS, f"The claim {claim} holds no email address. {advice}")


def _is_okta_login(email: str, claims: JsonObject) -> bool:
    """Okta calls an address unverified if an administrator entered it, so that is no verdict."""
    is_unverified = claims.get("email_verified") is False
    is_login = _address(claims, "preferred_username") == email
    return bool(is_unverified and is_login and OKTA_ID.fullmatch(claims["sub"]))


def _unverified(email: str, sources: Sequence[JsonObject], trust_emails: bool) -> Refused | None:
    # `email_verified` speaks only of the `email` claim beside it.
    verdicts = (
        source["email_verified"]
        for source in sources
        if "email_verified" in source and _address(source, "email") == email
    )
    verified = next(verdicts, None)
    if verified is None and not trust_emails:
        return Refused(
            Cause.UNVERIFIED,
            f"The provider does not say whether {email} is verified. If only its administrators "
            "can set addresses, an administrator here can turn on Trust addresses.",
        )
    if verified is None or verified is True or verified == "true":
        return None
    return Refused(
        Cause.UNVERIFIED, f"The provider has not verified {email}. Verify it there first."
    )


def _not_a_member(email: str, id_token: JsonObject, own_domains: Sequence[str]) -> Refused | None:
    """Google also verifies a private account at a company's address, which outlives the job.

    Only the accounts that the company manages have its domain in `hd`.
    """
    domain, hosted = email.rpartition("@")[2], id_token.get("hd")
    if domain not in own_domains or domain in _GMAIL_DOMAINS:
        return None
    if hosted is None and id_token.get("iss") != GOOGLE_ISSUER:
        return None
    if isinstance(hosted, str) and hosted.lower() in own_domains:
        return None
    return Refused(
        Cause.NOT_A_MEMBER,
        f"The Google account {email} is not managed by this organization's Google Workspace.",
    )


def _groups(claims: JsonObject, claim: str) -> frozenset[str] | None:
    claimed, elsewhere = claim_at(claims, claim), claims.get("_claim_names")
    # Past 200 groups, Entra ID only names a place to fetch them from.
    if claimed is None and isinstance(elsewhere, dict) and claim in elsewhere:
        return None
    groups = claimed if isinstance(claimed, list) else [claimed]
    return frozenset(str(group) for group in groups if type(group) in (str, int))
