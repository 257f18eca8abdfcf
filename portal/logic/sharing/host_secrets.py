"""Where a host's secret may be sent, and the names of its environment variables."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from portal.base.jsontext import JsonObject
from portal.hooks import HostSecret
from portal.logic.connections.url_keys import without_keys

VALUE_PREFIX = "MCP_PORTAL_SECRET_"
ENDPOINTS_PREFIX = "MCP_PORTAL_ENDPOINTS_"
CLIENT_CERTIFICATE = "client_certificate"
_SLUG = re.compile("[a-z0-9]+(-[a-z0-9]+)*")


class Destination(NamedTuple):
    """Where a secret is sent. A client secret goes to the issuer and a token to the server, so the
    mode is part of it.
    """

    mode: str
    endpoint: str
    issuer: str

    @property
    def masked_endpoint(self) -> str:
        return without_keys(self.endpoint)


def destination_of(document: JsonObject) -> Destination:
    mode = document["auth"]["mode"]
    issuer = document.get("oauthIssuer", "") if mode == "client_credentials" else ""
    return Destination(mode, document["endpoint"], issuer)


def header_destination(endpoint: str) -> Destination:
    return Destination("host_secret", endpoint, "")


def named_secrets(document: JsonObject) -> Iterator[tuple[str, Destination]]:
    """Each reference in a connection's document, with where its secret is sent."""
    if reference := document["auth"].get("secretReference"):
        yield reference, destination_of(document)
    for reference in document.get("secretHeaderReferences", {}).values():
        yield reference, header_destination(document["endpoint"])
    if reference := document.get("clientCertificate"):
        yield reference, Destination(CLIENT_CERTIFICATE, document["endpoint"], "")


def may_be_sent_to(secret: HostSecret, destination: Destination) -> bool:
    """Whether the host lets a connection from the admin pages send this secret to `destination`."""
    mode = "client_credentials" if secret.issuer else "host_secret"
    if destination.mode == CLIENT_CERTIFICATE:
        destination = header_destination(destination.endpoint)
    # A hook may give one string in place of a list by mistake.
    endpoints = [secret.endpoints] if isinstance(secret.endpoints, str) else secret.endpoints
    return any(destination == (mode, each, secret.issuer or "") for each in endpoints)


def variable_name(prefix: str, tenant_slug: str, reference: str) -> str | None:
    """The environment variable for a tenant's secret, or None if the slug is not valid.

    A valid slug never produces two underscores in a row, so the first pair ends the tenant's part,
    and one tenant cannot name another's variable.
    """
    if not _SLUG.fullmatch(tenant_slug):
        return None
    return prefix + re.sub("[^A-Z0-9]", "_", f"{tenant_slug}__{reference}".upper())
