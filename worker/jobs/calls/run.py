"""The job that runs one call: prepare it, claim it durably, send it once, record the outcome."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial

from portal.access.calls.lookup import load_call
from portal.access.calls.send_permission import (
    MAX_CHECKS,
    NOT_SENT,
    Paused,
    PermissionUnknown,
    SendDenied,
    authorize_send,
)
from portal.actions.access_versions import AccessChanged
from portal.actions.calls import running
from portal.actions.calls.waiting_calls import fail_unsent
from portal.base.database import UNAVAILABLE
from portal.base.database.prepared import copy_of
from portal.base.errors import PortalError
from portal.base.settings import settings
from portal.base.telemetry import logs
from portal.logic.calls.states import Status
from portal.models.calls import Call
from worker.jobs.calls.outcomes import INTERNAL_ERROR
from worker.jobs.calls.preparation import prepare
from worker.jobs.calls.sender import Sender
from worker.net import RemoteError
from worker.runtime import concurrency
from worker.runtime.registry import job
from worker.runtime.resources import resources_for
from worker.runtime.tenant_limits import calls_by_tenant, draining

log = logging.getLogger(__name__)

# The calls that this process is handling. `setdefault` adds one atomically.
_active_calls: dict[str, object] = {}


@contextmanager
def handling(call_id: str) -> Iterator[bool]:
    """Yields False if another thread of this process is handling the call.

    The claim in the database prevents a second send. This only avoids preparing a call twice when
    its job was enqueued twice, and keeps each call to one lease in a process.
    """
    marker = object()
    if _active_calls.setdefault(call_id, marker) is not marker:
        yield False
        return
    try:
        with logs.context(callId=call_id):
            yield True
    finally:
        del _active_calls[call_id]


@contextmanager
def within_tenants_share(tenant_id: str, user_id: str) -> Iterator[None]:
    """Count the job against the tenant's part of this process's threads and other resources."""
    with calls_by_tenant.reserve(tenant_id) as has_room:
        if not has_room:
            raise running.ConcurrencyLimitReached
        with resources_for(tenant_id, user_id):
            yield
    concurrency.call_finished(tenant_id)


@job
def run_call(call_id: str) -> None:
    with handling(call_id) as alone:
        call = load_call(call_id) if alone else None
        if call and call.status == Status.QUEUED:
            try:
                with within_tenants_share(call.tenant_id, call.user_id):
                    if concurrency.has_deferred_calls(call.tenant_id):
                        running.check_concurrency(call)
                    _run_until_claimed(call)
            except running.ConcurrencyLimitReached:
                concurrency.defer(call)


def _run_until_claimed(call: Call) -> None:
    """Start over whenever access changes between the check and the claim."""
    for _ in range(MAX_CHECKS):
        with suppress(AccessChanged):
            _run(copy_of(call))
            return
    # It is still queued. Give the thread to other calls, and try again shortly.
    concurrency.defer(call)


def _run(call: Call) -> None:
    try:
        prepared = prepare(call, authorize_send(call))
    except Paused:
        pass  # It stays queued, and the sweeper enqueues it once it is no longer held.
    except PermissionUnknown as error:
        # The sweeper enqueues the call again, for as long as it could wait for a person's answer.
        if time.time() - call.updated_at > settings().approval_timeout:
            fail_unsent(call, error.code, error.message)
    except SendDenied as error:
        fail_unsent(call, error.code, error.message)
    except (RemoteError, PortalError) as error:
        fail_unsent(call, error.code, f"{NOT_SENT} {error.message}")
    except UNAVAILABLE:
        raise
    except Exception:
        log.exception("A call could not be prepared.")
        fail_unsent(call, "internal_error", f"{NOT_SENT} {INTERNAL_ERROR}")
    else:
        if not draining.is_set():
            Sender(call, prepared).run(partial(running.claim, call, prepared.permit))
