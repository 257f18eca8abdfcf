"""Why a single sign-on fails. A cause is the audit log's `reason`, and chooses the heading."""

from enum import StrEnum
from typing import Self

from portal.base.errors import Forbidden

_SET_UP_WRONGLY = "Single sign-on is not set up correctly"


class Cause(StrEnum):
    heading: str

    def __new__(cls, reason: str, heading: str = "") -> Self:
        cause = str.__new__(cls, reason)
        cause._value_, cause.heading = reason, heading
        return cause

    EXPIRED = "expired", "This sign-in has expired"
    SETTINGS_CHANGED = "settings changed", "The sign-in settings have changed"
    DENIED = "denied by the provider", "The provider did not sign you in"
    UNREACHABLE = "provider unreachable", "The provider is not available"
    MISCONFIGURED = "misconfigured", _SET_UP_WRONGLY
    NO_SECRET = "no client secret", _SET_UP_WRONGLY
    CLIENT_REFUSED = "client ID or secret refused", _SET_UP_WRONGLY
    CODE_REFUSED = "code refused", "The provider did not finish the sign-in"
    BAD_ANSWER = (
        "invalid answer",
        "The provider\N{RIGHT SINGLE QUOTATION MARK}s answer is not valid",
    )
    NO_ADDRESS = "no address", "The provider gave no email address"
    UNVERIFIED = "address not verified", "Your address is not verified"
    NOT_A_MEMBER = "not in the Google Workspace", "Use your work account"
    NO_ACCOUNT = "no account", "You have no account here"
    LINKED_TO_ANOTHER = "account linked to someone else", "This account is linked to someone else"
    SOMEONE_ELSE = "another person signed in", "You signed in as someone else"
    NOT_FRESH = "not a fresh sign-in", "The provider did not have you sign in again"
    HOST_ADMIN = "host administrator", "Sign in with your password"
    DISABLED = "account disabled", "Your account is disabled"
    SUSPENDED = "tenant suspended", "Your organization is suspended"
    NO_WORKER = "no worker finished it", "The portal did not finish the sign-in"
    PORTAL_FAILED = "portal error", "The portal did not finish the sign-in"


class SsoRequired(Forbidden):
    """Raised only after the right password, so it may say where to sign in."""

    code = "sso_required"

    def __init__(self, name: str, slug: str) -> None:
        super().__init__(f"{name} requires single sign-on. Passwords do not work there.")
        self.slug = slug


class Refused(Forbidden):
    code = "sso_failed"

    def __init__(self, cause: Cause, message: str) -> None:
        super().__init__(message)
        self.cause = cause


def expired() -> Refused:
    return Refused(
        Cause.EXPIRED, "It took too long, was already used, or was begun in another browser."
    )
