"""The job that continues a parked call: with its next round, or by asking about its task."""

import logging
import time
from functools import partial

from portal.access.calls.lookup import load_call
from portal.access.calls.send_permission import (
    Paused,
    PermissionUnknown,
    SendDenied,
    authorize_send,
)
from portal.actions.access_versions import AccessChanged
from portal.actions.calls import parking, running
from portal.actions.calls.questions import cancel_overdue_questions
from portal.base import queue
from portal.base.database import UNAVAILABLE
from portal.base.errors import Misconfigured, PortalError
from portal.base.settings import settings
from portal.logic.calls.pending import Pending
from portal.logic.calls.states import Status
from portal.models.calls import Call, ParkedCall
from worker.jobs.calls import tasks
from worker.jobs.calls.asking import UNANSWERED
from worker.jobs.calls.outcomes import INTERNAL_ERROR
from worker.jobs.calls.preparation import prepare
from worker.jobs.calls.run import handling, within_tenants_share
from worker.jobs.calls.sender import Sender
from worker.net import RemoteError
from worker.runtime.lease_renewal import Lease
from worker.runtime.registry import job_when_due
from worker.runtime.tenant_limits import draining

log = logging.getLogger(__name__)

PAUSED_RECHECK_SECONDS = 30
_NO_LONGER_ALLOWED = "The call lost its permission while it waited, so nothing more was sent."


@job_when_due(queue.QueueName.CALLS, parking.due_calls)
def resume_call(call_id: str) -> None:
    with handling(call_id) as alone:
        if not alone or draining.is_set() or (parked := parking.take(call_id)) is None:
            return
        with Lease(parked):
            if pending := _read_pending(parked):
                _resume(parked, pending)


def _read_pending(parked: ParkedCall) -> Pending | None:
    """Ends the call if its state cannot be decrypted, since no worker could continue it."""
    try:
        return Pending.loads(ParkedCall.state.unseal(parked.call_id, parked.state))
    except Misconfigured as error:
        call = load_call(parked.call_id)
        if call and call.status == Status.RUNNING:
            running.record_failure(call, error.code, error.message, maybe_ran=True)
        parking.forget(parked)
        return None


def _resume(parked: ParkedCall, pending: Pending) -> None:
    call = load_call(parked.call_id)
    try:
        with within_tenants_share(parked.tenant_id, call.user_id if call else ""):
            if call is None or call.status != Status.RUNNING:
                tasks.cancel_and_forget(parked, pending)
            else:
                _continue(call, parked, pending)
    except (running.ConcurrencyLimitReached, AccessChanged, PermissionUnknown):
        parking.put_back(parked, pending, time.time())


def _continue(call: Call, parked: ParkedCall, pending: Pending) -> None:
    def end(code: str, message: str) -> None:
        # A job that took over may have sent the next round, and the outcome is then its to record.
        if parking.confirm_lease(parked):
            running.record_failure(call, code, message, maybe_ran=not pending.refused)
            tasks.cancel_and_forget(parked, pending)

    if cancel_overdue_questions(call) and UNANSWERED not in pending.warnings:
        pending.warnings.append(UNANSWERED)
    try:
        (tasks.follow if pending.task_id else _send_next_round)(call, parked, pending)
    except Paused:
        # With its answers, it is due as soon as it is no longer held.
        parking.put_back(parked, pending, time.time() + PAUSED_RECHECK_SECONDS)
    except PermissionUnknown as error:
        # It waits for the host's hook for as long as a queued call does, after its last question.
        patience = settings().question_timeout + settings().approval_timeout
        if pending.task_id:
            patience = settings().task_timeout
        if time.time() - parked.parked_at < patience:
            raise
        end(error.code, _NO_LONGER_ALLOWED)
    except SendDenied as error:
        end(error.code, _NO_LONGER_ALLOWED)
    except (RemoteError, PortalError) as error:
        end(error.code, error.message)
    except (running.ConcurrencyLimitReached, AccessChanged, *UNAVAILABLE):
        raise
    except Exception:
        log.exception("A parked call could not be continued.")
        end("internal_error", INTERNAL_ERROR)


def _send_next_round(call: Call, parked: ParkedCall, pending: Pending) -> None:
    permit = authorize_send(call)
    if questions := call.questions:
        parking.put_back(parked, pending, min(each["expiresAt"] for each in questions))
        return
    answers = call.answers
    if pending.refused and any(each["action"] != "accept" for each in answers.values()):
        raise RemoteError(
            "input_required", "The server wanted a page opened first, and that was not accepted."
        )
    running.check_concurrency(call)
    prepared = prepare(call, permit)
    if not draining.is_set():
        claim = partial(parking.claim_round, call, parked, prepared.permit)
        if Sender(call, prepared, (pending, answers)).run(claim):
            return
    parking.put_back(parked, pending, time.time())
