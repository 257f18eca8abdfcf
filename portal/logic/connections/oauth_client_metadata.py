"""The portal's OAuth client metadata and callback URL."""

from urllib.parse import urlsplit

from portal.base.jsontext import JsonObject

CALLBACK_PATH = "/oauth/callback"
METADATA_PATH = "/oauth/client-metadata.json"
_LOOPBACK_HOSTS = ("localhost", "127.0.0.1", "::1")


def callback_url(public_url: str) -> str:
    return public_url.rstrip("/") + CALLBACK_PATH


def metadata_url(public_url: str, setting: str) -> str | None:
    """Where providers can read the Client ID Metadata Document, or None if they cannot."""
    if setting:
        return None if setting == "off" else setting
    if public_url.startswith("https://") and not _is_loopback(public_url):
        return public_url.rstrip("/") + METADATA_PATH
    return None


def client_metadata(public_url: str) -> JsonObject:
    """The fields that dynamic registration and the metadata document have in common."""
    return {
        "client_name": "MCP Portal",
        "redirect_uris": [callback_url(public_url)],
        "grant_types": ["authorization_code", "refresh_token"],
        "response_types": ["code"],
        # OpenID providers refuse a loopback callback from a "web" client.
        "application_type": "native" if _is_loopback(public_url) else "web",
    }


def _is_loopback(url: str) -> bool:
    return urlsplit(url).hostname in _LOOPBACK_HOSTS
