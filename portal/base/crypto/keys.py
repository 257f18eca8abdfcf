"""The key ring, and authenticated encryption that binds each secret to its owner and purpose."""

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


def require_existing() -> None:
    """For a command that joins a portal: a key that it made would be unknown to the rest."""
    if not (settings().keys or key_file().exists()):
        raise Misconfigured(f"This needs the portal's keys: MCP_PORTAL_KEYS, or {key_file()}.")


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
        temporary = _write_temporary([generate()])
        # A hard link is atomic, and fails if another process created the file first.
        with suppress(FileExistsError):
            key_file().hardlink_to(temporary)
        temporary.unlink()
    return key_file().read_text("utf-8-sig")


def _write_temporary(keys: list[str]) -> Path:
    with tempfile.NamedTemporaryFile(
        "w", dir=settings().make_data_dir(), delete=False
    ) as temporary:
        temporary.write("\n".join(keys) + "\n")
        temporary.flush()
        os.fsync(temporary.fileno())
    return Path(temporary.name)


def add_to_file() -> None:
    """Put a new key first in the key file, so that it encrypts from now on."""
    if settings().keys:
        raise Misconfigured(
            "The keys come from MCP_PORTAL_KEYS. Put the output of `mcp-portal keys generate` "
            "in front of them there, and restart every process."
        )
    _write_temporary([generate(), *ring()]).replace(key_file())


def derive(key: str, purpose: str) -> bytes:
    return hmac.digest(key.encode(), purpose.encode(), hashlib.sha256)


def signing_keys(purpose: str) -> list[bytes]:
    """Keys for one purpose other than encryption, newest first."""
    return [derive(key, f"sign {purpose}") for key in ring()]


def key_id(key: str) -> str:
    return derive(key, "id").hex()[:8]


def sealed_by(sealed: str) -> str:
    """The id of the key that encrypted this value."""
    return sealed.split(":")[1]


def seal(secret: str, binding: str) -> str:
    """Encrypt with AES-256-GCM, as `v1:<key id>:<base64 of nonce and ciphertext>`.

    `binding` is the associated data: `unseal` fails unless it is given the same.
    """
    key, nonce = ring()[0], os.urandom(_NONCE_BYTES)
    ciphertext = AESGCM(derive(key, "seal")).encrypt(nonce, secret.encode(), binding.encode())
    return f"v1:{key_id(key)}:{base64.b64encode(nonce + ciphertext).decode()}"


def unseal(sealed: str, binding: str) -> str:
    _, needed_id, encoded = sealed.split(":")
    # A new key file would decrypt nothing, and would hide that the real one is gone.
    known = ring() if settings().keys or key_file().exists() else []
    key = next((key for key in known if key_id(key) == needed_id), None)
    if key is None:
        raise Misconfigured(
            f"A saved secret needs encryption key {needed_id}, which the portal no longer has. "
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
