"""Looking up the secrets that a shared connection names by reference."""

import hashlib
import hmac
import logging
import os
from contextlib import suppress
from dataclasses import dataclass, field

from portal.access.secrets import SecretLocation, read_secret
from portal.base import jsontext
from portal.base.errors import Misconfigured
from portal.base.host_hooks import hooks
from portal.base.settings.secret_files import read_secret_file
from portal.hooks import HostSecret
from portal.logic.sharing.host_secrets import (
    ENDPOINTS_PREFIX,
    VALUE_PREFIX,
    Destination,
    destination_of,
    may_be_sent_to,
    named_secrets,
    variable_name,
)
from portal.models.connections import Connection
from portal.models.people import Tenant
from portal.models.sharing import StoredSecret

log = logging.getLogger(__name__)


def host_secret_location(
    tenant_id: str, reference: str, destination: Destination
) -> SecretLocation:
    """The destination is part of the key, so a lookup for any other destination finds nothing."""
    return SecretLocation(
        "host_secret", tenant_id, identity=jsontext.digest([reference, *destination])
    )


class CredentialStoreFailed(Exception):
    """The host's hook or file did not give a secret. The text is safe to show to a user."""


def resolve_host_secret(tenant: Tenant, connection: Connection) -> HostSecret | None:
    """The secret that `auth` names. A hook or file that fails counts as having none."""
    document = connection.spec.document
    reference, destination = document["auth"]["secretReference"], destination_of(document)
    with suppress(CredentialStoreFailed):
        return look_up_secret(tenant, connection, reference, destination)
    return None


def look_up_secret(
    tenant: Tenant, connection: Connection, reference: str, destination: Destination
) -> HostSecret | None:
    """The secret from the tenant's store, or else from the host's hook or environment.

    A connection from the admin pages gets a host's secret only for the endpoints that the host
    lists. Nothing is cached, so a new revision takes effect at once.
    """
    if stored := read_secret(host_secret_location(tenant.id, reference, destination)):
        return HostSecret(stored.value, stored.revision)
    secret = _from_host(tenant.slug, reference)
    defined_by_host = connection.source in ("file", "code")
    return secret if secret and (defined_by_host or may_be_sent_to(secret, destination)) else None


def _from_host(tenant_slug: str, reference: str) -> HostSecret | None:
    # In a store that is laid out by tenant, `..` would lead to another tenant's secrets.
    if ".." in reference:
        return None
    if store := hooks().credential_store:
        try:
            secret = store(tenant_slug, reference)
            if secret is not None:
                return HostSecret(
                    secret.value.strip(), str(secret.revision), secret.endpoints, secret.issuer
                )
        except Exception:
            log.exception("The credential_store hook raised or gave no HostSecret.")
            raise CredentialStoreFailed("The host's credential_store hook failed.") from None
    value = _from_environment(variable_name(VALUE_PREFIX, tenant_slug, reference))
    endpoints = os.environ.get(variable_name(ENDPOINTS_PREFIX, tenant_slug, reference) or "", "")
    revision = hashlib.sha256(os.fsencode(value)).hexdigest()
    return HostSecret(value, revision, endpoints.split()) if value else None


def _from_environment(name: str | None) -> str:
    """The variable itself comes first: `NAME_FILE` may be the value of a reference `name-file`."""
    if name is None:
        return ""
    try:
        return os.environ.get(name) or read_secret_file(name, os.environ)
    except Misconfigured as error:
        log.error("%s", error.message)
        raise CredentialStoreFailed("The host's file for this secret cannot be used.") from None


@dataclass
class SecretUse:
    """A secret's reference and destination, with its stored row and the connections that use it."""

    reference: str
    destination: Destination
    stored: StoredSecret | None = None
    connections: list[Connection] = field(default_factory=list)


def secret_uses(tenant_id: str) -> list[SecretUse]:
    uses = {}
    for row in StoredSecret.select().where(StoredSecret.tenant == tenant_id):
        endpoint = StoredSecret.sealed_endpoint.read(row) or row.endpoint
        key = row.reference, Destination(row.mode, endpoint, row.issuer)
        uses[key] = SecretUse(*key, stored=row)
    for connection in Connection.shared_in(tenant_id).order_by(Connection.slug):
        for key in set(named_secrets(connection.spec.document)):
            uses.setdefault(key, SecretUse(*key)).connections.append(connection)
    return [uses[key] for key in sorted(uses)]


def secret_use(tenant_id: str, reference: str, destination: Destination) -> SecretUse:
    uses = {(use.reference, use.destination): use for use in secret_uses(tenant_id)}
    return uses.get((reference, destination)) or SecretUse(reference, destination)


def affected_by_new_value(
    tenant_id: str, reference: str, destination: Destination, value: str
) -> list[Connection]:
    """The connections that would send another secret once `value` is stored under this name."""
    # A value that the key ring cannot open is being replaced, whatever it was.
    with suppress(Misconfigured):
        stored = read_secret(host_secret_location(tenant_id, reference, destination))
        if stored and hmac.compare_digest(stored.value.encode(), value.encode()):
            return []
    return secret_use(tenant_id, reference, destination).connections
