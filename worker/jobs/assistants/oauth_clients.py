"""Fetching the metadata documents of assistants' OAuth clients."""

from portal.actions.assistants.oauth_clients import record_fetch
from portal.base.errors import Invalid, PortalError
from portal.base.jsontext import JsonObject, clean_text
from portal.logic.assistants import client_metadata
from portal.models.assistants import AssistantClient
from worker.jobs.connections.clients import discovery_deadline, outbound
from worker.net import RemoteError
from worker.runtime.registry import job

# A failed fetch is kept just long enough for the waiting page to show it.
FAILURE_SECONDS = 5


@job
def fetch_metadata_document(row_id: str) -> None:
    client = AssistantClient.get_or_none(AssistantClient.id == row_id, AssistantClient.fetch_wanted)
    if client is None:
        return
    try:
        metadata, cache_seconds = _fetch(client.client_id)
    except (RemoteError, PortalError) as error:
        # The last good document stays, so that existing grants can still refresh their tokens.
        record_fetch(row_id, FAILURE_SECONDS, fetch_error=clean_text(error.message))
    else:
        record_fetch(row_id, cache_seconds, metadata=metadata, fetch_error=None)


def _fetch(url: str) -> tuple[JsonObject, int]:
    reply = outbound().fetch(
        "GET",
        url,
        headers={"Accept": "application/json"},
        deadline=discovery_deadline(),
        max_bytes=client_metadata.MAX_BYTES,
    )
    if reply.status != 200:
        raise Invalid(f"The server answered with status {reply.status}.")
    cache_seconds = client_metadata.cache_seconds(reply.headers.get("Cache-Control", ""))
    return client_metadata.from_document(url, client_metadata.parse(reply.body)), cache_seconds
