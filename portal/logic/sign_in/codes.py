"""The codes that a person types: an authenticator app's (RFC 6238), and recovery codes."""

import base64
import hashlib
import hmac
import secrets
import textwrap
import unicodedata

from cryptography.hazmat.primitives.hashes import SHA1
from cryptography.hazmat.primitives.twofactor.totp import TOTP

DIGITS = 6
STEP_SECONDS = 30


def normalize(typed: str) -> str:
    """Apps and printouts group a code with spaces or dashes, and keyboards vary in width."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", typed[:100]))).lower()


def new_app_secret() -> str:
    return base64.b32encode(secrets.token_bytes(20)).decode()


def _totp(secret: str) -> TOTP:
    # Many apps ignore any other length, hash or step.
    return TOTP(base64.b32decode(secret), DIGITS, SHA1(), STEP_SECONDS)


def app_uri(secret: str, account: str) -> str:
    return _totp(secret).get_provisioning_uri(account.replace(":", " "), "MCP Portal")


def step_of(secret: str, typed: str, now: float) -> int | None:
    """The time step whose code was typed. The app's clock may be off by one."""
    current, code = int(now // STEP_SECONDS), normalize(typed).encode()
    for step in (current + 1, current, current - 1):
        if hmac.compare_digest(_totp(secret).generate(step * STEP_SECONDS), code):
            return step
    return None


def new_recovery_code() -> str:
    return "-".join(textwrap.wrap(secrets.token_hex(10), 5))


def recovery_digest(user_id: str, typed: str) -> str:
    """A code has 80 random bits, so a fast hash is enough."""
    return hashlib.sha256(f"{user_id} {normalize(typed)}".encode()).hexdigest()
