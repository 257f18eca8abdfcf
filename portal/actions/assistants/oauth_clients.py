"""OAuth clients: dynamic registration and client ID metadata documents."""

import secrets
import time

from portal.access.actor import Actor
from portal.access.assistants.grants import load_client
from portal.access.assistants.lookup import SWITCHED_OFF
from portal.access.sign_in.tokens import token_digest
from portal.actions import rate_limits
from portal.base import queue
from portal.base.database import transaction
from portal.base.errors import Forbidden
from portal.base.jsontext import JsonObject
from portal.base.queue import long_polls
from portal.base.settings import DAY
from portal.logic.assistants import client_metadata
from portal.models.assistants import AssistantClient, AssistantGrant, AuthorizationCode
from portal.models.people import Tenant

FETCH_JOB = "worker.jobs.assistants.oauth_clients.fetch_metadata_document"
# Per rate limit window. A hosted assistant registers for all its users from a few addresses.
REGISTRATIONS_FROM_NETWORK = 100
FETCHES_FOR_USER = 30
# Beyond this the oldest are deleted. A limit on new ones would let a stranger lock everyone out.
MAX_UNUSED_CLIENTS = 10_000
NEVER_USED_SECONDS = 7 * DAY
# Longer than a refresh token lasts, because a client whose grant has ended reuses its ID.
IDLE_SECONDS = 180 * DAY


def register_client(body: bytes, client_ip: str | None) -> JsonObject:
    """RFC 7591. Anyone may register: a client can do nothing until a user allows it."""
    if not Tenant.select().where(Tenant.assistants_enabled, ~Tenant.suspended).exists():
        raise Forbidden(SWITCHED_OFF, "access_denied")
    network = rate_limits.network_of(client_ip)
    rate_limits.count_attempt({f"registration from {network}": REGISTRATIONS_FROM_NETWORK})
    metadata = client_metadata.from_registration(client_metadata.parse(body))
    client_id = secrets.token_hex(21)
    secret = None if metadata["token_endpoint_auth_method"] == "none" else secrets.token_hex(24)
    with transaction():
        AssistantClient.create(
            id=token_digest(client_id),
            client_id=client_id,
            metadata=metadata,
            secret_digest=token_digest(secret) if secret else None,
            expires_at=time.time() + NEVER_USED_SECONDS,
        )
        _delete_surplus_clients()
    issued = {"client_id": client_id, "client_id_issued_at": int(time.time())}
    if secret:
        issued |= {"client_secret": secret, "client_secret_expires_at": 0}
    return metadata | issued


def _delete_surplus_clients() -> None:
    surplus = (
        AssistantClient.select(AssistantClient.id)
        .where(AssistantClient.expires_at <= time.time() + NEVER_USED_SECONDS)
        .order_by(AssistantClient.expires_at.desc())
        .offset(MAX_UNUSED_CLIENTS)
    )
    AssistantClient.delete().where(
        AssistantClient.id.in_(surplus),
        AssistantClient.id.not_in(AssistantGrant.select(AssistantGrant.client)),
        AssistantClient.id.not_in(AuthorizationCode.select(AuthorizationCode.client)),
    ).execute()


def keep_client(row_id: str) -> None:
    """Put off the expiry of a client that is in use."""
    later = AssistantClient.update(expires_at=time.time() + IDLE_SECONDS)
    later.where(AssistantClient.id == row_id).execute()


def read_metadata_document(actor: Actor, url: str, wait: float) -> AssistantClient | None:
    """The client at `url`, fetched by a worker unless it is fresh. None if that takes too long.

    It needs a signed-in user, so that a stranger cannot have the portal make requests.
    """
    client = load_client(url)
    if client and client.fresh_until > time.time():
        return client
    row_id = token_digest(url)
    if client is None or not client.fetch_wanted:
        rate_limits.count_attempt({f"client metadata for {actor.user.id}": FETCHES_FOR_USER})
        wanted = {
            "fetch_wanted": True,
            "expires_at": max(time.time() + NEVER_USED_SECONDS, client.expires_at if client else 0),
        }
        with transaction():
            AssistantClient.insert(id=row_id, client_id=url, **wanted).on_conflict(
                conflict_target=[AssistantClient.id], update=wanted
            ).execute()
    # The waiting page comes back here until the document is read, which covers a lost job.
    queue.enqueue(queue.QueueName.DISCOVERY, FETCH_JOB, row_id)
    client = long_polls.wait_for(
        row_id, wait, lambda: load_client(url), lambda row: row is None or not row.fetch_wanted
    )
    return None if client is None or client.fetch_wanted else client


def record_fetch(row_id: str, fresh_seconds: float, **columns: object) -> None:
    fresh_until = time.time() + fresh_seconds
    done = AssistantClient.update(fetch_wanted=False, fresh_until=fresh_until, **columns)
    with transaction():
        done.where(AssistantClient.id == row_id).execute()
        queue.wake(row_id)
