"""The host's side of the service connections: secrets are files that the driver writes."""

from pathlib import Path

from portal.hooks import HostSecret


def credential_store(tenant, reference):
    return HostSecret(Path(reference).read_text(), revision="1")
