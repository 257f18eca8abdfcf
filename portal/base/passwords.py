"""Password hashes, as `scrypt:N:r:p$salt$digest`."""

import hashlib
import hmac
import secrets
import threading
import unicodedata
from collections.abc import Iterable

METHOD = "scrypt:32768:8:3"
# Each hash takes 32 MiB, and a web process has a thousand threads.
_turns = threading.Semaphore(2)


def _recipe(stored: str) -> str:
    return stored.rpartition("$")[0]


def _hash(password: str, recipe: str) -> str:
    method, salt = recipe.split("$")
    n, r, p = map(int, method.split(":")[1:])
    # Keyboards differ in how they compose an accented letter.
    typed = unicodedata.normalize("NFKC", password).encode(errors="replace")
    with _turns:
        digest = hashlib.scrypt(typed, salt=salt.encode(), n=n, r=r, p=p, maxmem=256 * n * r)
    return f"{recipe}${digest.hex()}"


def hash_password(password: str, like: Iterable[str] = ()) -> str:
    """Shares the salt of `like`, the hashes of the same address in other tenants.

    One computation then checks them all, so a sign-in's duration does not count the accounts.
    """
    current = (_recipe(stored) for stored in like if stored.startswith(f"{METHOD}$"))
    return _hash(password, next(current, f"{METHOD}${secrets.token_urlsafe(16)}"))


def matching(password: str, hashes: Iterable[str]) -> set[str]:
    """Those of `hashes` that were made from `password`. Takes as long when there are none."""
    hashes = list(hashes)
    made = [_hash(password, recipe) for recipe in set(map(_recipe, hashes)) or {f"{METHOD}$none"}]
    return {stored for stored in hashes for each in made if hmac.compare_digest(stored, each)}
