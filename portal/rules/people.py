"""What an address, a name or a password may be. Each function gives the form that is stored."""

import re
import unicodedata

from portal.rules.shapes import invalid_field

MAX_EMAIL = 254
MAX_NAME = 100
MIN_PASSWORD = 8
MAX_PASSWORD = 256
_DOMAIN = r"[\w-]+(?:\.[\w-]+)*"
_EMAIL = re.compile(rf'[^@\s<>(),;:"\\]+@{_DOMAIN}')
_SLUG = re.compile("[a-z0-9]+(-[a-z0-9]+)*")


def fold_email(given: str) -> str:
    return given.strip().lower()


def valid_email(given: str, field: str = "email") -> str:
    email = fold_email(given)
    if len(email) > MAX_EMAIL or not (email.isprintable() and _EMAIL.fullmatch(email)):
        raise invalid_field(field, "Expected an email address, such as ana@example.com.")
    return email


def valid_domain(given: str, field: str = "domains") -> str:
    domain = fold_email(given).removeprefix("@")
    if len(domain) > MAX_EMAIL or not re.fullmatch(_DOMAIN, domain):
        raise invalid_field(field, f"{given[:80]} is not a domain, such as example.com.")
    return domain


def valid_slug(given: str) -> str:
    if len(given) > 40 or not _SLUG.fullmatch(given):
        expected = "Use up to 40 lower-case letters and digits, with single hyphens between them."
        raise invalid_field("slug", expected)
    return given


def valid_name(given: str, field: str = "name", blank: bool = False) -> str:
    name = unicodedata.normalize("NFC", " ".join(given.split()))
    if not name and not blank:
        raise invalid_field(field, "This cannot be blank.")
    if len(name) > MAX_NAME:
        raise invalid_field(field, f"Use at most {MAX_NAME} characters.")
    # Joiners are part of Persian and Indic spelling; other unseen characters only disguise.
    if not name.replace("\u200c", "").replace("\u200d", "").isprintable():
        raise invalid_field(field, "This holds an invisible or control character.")
    return name


def check_password(password: str, email: str) -> None:
    if not MIN_PASSWORD <= len(password) <= MAX_PASSWORD:
        raise invalid_field("password", f"Use {MIN_PASSWORD} to {MAX_PASSWORD} characters.")
    if fold_email(password) == email:
        raise invalid_field("password", "Use something other than the email address.")
