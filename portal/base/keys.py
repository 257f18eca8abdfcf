"""The key ring, and authenticated encryption that binds a secret to where it belongs."""

import base64
import hashlib
import hmac
import os
import secrets
import tempfile
from contextlib import suppress
from pathlib import Path

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from portal.base.errors import Misconfigured
from portal.base.settings import settings

MIN_KEY_LENGTH = 32
_NONCE_BYTES = 12


def generate() -> str:
    return secrets.token_urlsafe(32)


def key_file() -> Path:
    return settings().data_path / "keys"


def ring() -> list[str]:
    """The keys, newest first. Read at each use, so that a new key needs no restart."""
    source = "MCP_PORTAL_KEYS" if settings().keys else str(key_file())
    keys = (settings().keys or _read_or_create()).replace(",", " ").split()
    if not keys or min(map(len, keys)) < MIN_KEY_LENGTH:
        raise Misconfigured(
            f"{source} must list keys of at least {MIN_KEY_LENGTH} characters. "
            "`mcp-portal keys generate` prints one."
        )
    return keys


def _read_or_create() -> str:
    if not key_file().exists():
        draft = _write_draft([generate()])
        # A link fails if another process got there first, and never shows half a file.
        with suppress(FileExistsError):
            key_file().hardlink_to(draft)
        draft.unlink()
    return key_file().read_text("utf-8-sig")


def _write_draft(keys: list[str]) -> Path:
    with tempfile.NamedTemporaryFile("w", dir=settings().make_data_dir(), delete=False) as draft:
        draft.write("\n".join(keys) + "\n")
        draft.flush()
        os.fsync(draft.fileno())
    return Path(draft.name)


def add_to_file() -> None:
    if settings().keys:
        raise Misconfigured(
            "The keys come from MCP_PORTAL_KEYS. Put the output of `mcp-portal keys generate` "
            "in front of them there, and restart every process."
        )
    _write_draft([generate(), *ring()]).replace(key_file())


def derive(key: str, purpose: str) -> bytes:
    return hmac.digest(key.encode(), purpose.encode(), hashlib.sha256)


def signing_keys(purpose: str) -> list[bytes]:
    """Keys for one purpose other than encryption, newest first."""
    return [derive(key, f"sign {purpose}") for key in ring()]


def key_id(key: str) -> str:
    return derive(key, "id").hex()[:8]


def sealed_by(sealed: str) -> str:
    return sealed.split(":")[1]


def seal(secret: str, binding: str) -> str:
    """`v1:<key id>:<base64 of nonce and AES-256-GCM text>`, readable only with `binding`."""
    key, nonce = ring()[0], os.urandom(_NONCE_BYTES)
    box = AESGCM(derive(key, "seal")).encrypt(nonce, secret.encode(), binding.encode())
    return f"v1:{key_id(key)}:{base64.b64encode(nonce + box).decode()}"


def unseal(sealed: str, binding: str) -> str:
    _, wanted, encoded = sealed.split(":")
    key = next((key for key in ring() if key_id(key) == wanted), None)
    if key is None:
        raise Misconfigured(
            f"A saved secret needs encryption key {wanted}, which the portal no longer has. "
            "Ask the host to put that key back (MCP_PORTAL_KEYS or the key file), "
            "or enter the secret again.",
            "missing_key",
        )
    raw = base64.b64decode(encoded)
    try:
        cipher = AESGCM(derive(key, "seal"))
        return cipher.decrypt(raw[:_NONCE_BYTES], raw[_NONCE_BYTES:], binding.encode()).decode()
    except InvalidTag:
        raise Misconfigured(
            "A saved secret was altered, or belongs elsewhere. Enter it again.", "unreadable_secret"
        ) from None
