"""A lock with a lease, so that one worker at a time requests a record's tokens.

A provider that rotates refresh tokens accepts each one once. The lease is stored in the record, not
in Redis, so that an emptied Redis cannot let two workers use the same refresh token.
"""

import threading
import time
from collections.abc import Callable

from portal.access.secrets import SecretLocation
from portal.actions.connections.oauth_store import edit_record
from portal.base import queue, waits
from portal.base.clock import is_due
from portal.base.database import UNAVAILABLE
from portal.base.queue.long_polls import listening
from portal.base.settings import settings
from portal.logic.connections.oauth_record import OAuthRecord
from worker.net import Deadline, RemoteError

# Applies the result of a token request. The record may have changed during the request, so the
# function must check that its result still applies.
RecordUpdate = Callable[[OAuthRecord], None]

GRACE_SECONDS = 5
POLL_SECONDS = 0.5
DATABASE_RETRY_SECONDS = 120


def run_with_lease(
    location: SecretLocation,
    needed: Callable[[OAuthRecord], bool],
    work: Callable[[OAuthRecord], RecordUpdate],
) -> OAuthRecord:
    """Run `work` under the lease, unless `needed` becomes false first. Returns the new record."""
    lease_seconds = settings().discovery_timeout + GRACE_SECONDS
    # Long enough for the lease of a dead worker to expire, plus one more token request.
    deadline = Deadline(2 * lease_seconds)
    released = threading.Event()
    with listening(location.id, released.set):
        while deadline.remaining():
            released.clear()
            with edit_record(location) as record:
                if not needed(record):
                    return record
                if is_due(record.locked_until, lease_seconds):
                    record.locked_until = time.time() + lease_seconds
                    break
            waits.wait(released, POLL_SECONDS)
        else:
            raise RemoteError("timeout", "Renewing the sign-in took too long. Try again.")
    try:
        change = work(record)
    except Exception:
        _save_and_unlock(location, record.locked_until, lambda _: None)
        raise
    return _save_and_unlock(location, record.locked_until, change)


def _save_and_unlock(
    location: SecretLocation, locked_until: float, change: RecordUpdate
) -> OAuthRecord:
    """Retries during a database outage, because `change` may hold the only copy of a token."""
    deadline = Deadline(DATABASE_RETRY_SECONDS)
    while True:
        try:
            with edit_record(location) as record:
                change(record)
                if record.locked_until == locked_until:
                    record.locked_until = 0
                queue.wake(location.id)
            return record
        except UNAVAILABLE:
            if not deadline.remaining():
                raise
            waits.sleep(POLL_SECONDS)
