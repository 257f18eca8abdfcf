"""Resolving a shared connection's `secretReference`."""

import logging

from portal.base.host_hooks import hooks
from portal.hooks import HostSecret
from portal.models.connections import Connection
from portal.models.people import Tenant

log = logging.getLogger(__name__)


def resolve_host_secret(tenant: Tenant, connection: Connection) -> HostSecret | None:
    """Read at each use, so that a new revision takes effect at once."""
    store = hooks().credential_store
    try:
        reference = connection.spec.document["auth"]["secretReference"]
        return store(tenant.slug, reference) if store else None
    except Exception:
        log.exception("The credential store raised, which denies.")
        return None
