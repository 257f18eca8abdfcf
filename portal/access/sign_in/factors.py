"""A person's second factors, and where passkeys work."""

from ipaddress import ip_address
from urllib.parse import urlsplit

from portal.base.settings import settings
from portal.models.people import User
from portal.models.sign_in import Factor

PASSKEY, APP, RECOVERY_CODE = "passkey", "authenticator app", "recovery code"


def factors_of(user: User, *kinds: str) -> list[Factor]:
    """Oldest first. By default, passkeys and the app: recovery codes only stand in for those."""
    wanted = Factor.kind.in_(kinds or (PASSKEY, APP))
    return list(Factor.select().where(Factor.user == user.id, wanted).order_by(Factor.id))


def has_factor(user: User) -> bool:
    return bool(factors_of(user))


def passkey_ids(user: User) -> list[str]:
    return [str(passkey.identifier) for passkey in factors_of(user, PASSKEY)]


def passkey_host() -> str:
    """Blank where browsers refuse passkeys: at an IP address, and without HTTPS."""
    url = urlsplit(settings().base_url)
    host = url.hostname or ""
    try:
        ip_address(host)
    except ValueError:
        return host if url.scheme == "https" or host == "localhost" else ""
    return ""


def passkey_origin() -> str:
    """As a browser writes it, without the default port."""
    url = settings().base_url
    return url.removesuffix(":443" if url.startswith("https:") else ":80")
