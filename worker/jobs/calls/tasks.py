"""One poll of a parked call's task, and passing a cancellation on to the server."""

import logging
import time
from contextlib import suppress

from portal.access.actor import load_actor
from portal.access.calls.send_permission import Paused, Permit, authorize_polling, authorize_send
from portal.access.connections.lookup import load_user_connection
from portal.actions.calls import parking, questions
from portal.base.database import UNAVAILABLE, transaction
from portal.base.errors import PortalError
from portal.base.jsontext import JsonObject
from portal.base.settings import settings
from portal.logic.calls.pending import Pending
from portal.models.calls import Call, ParkedCall
from worker.jobs.calls.asking import OwnerAsker
from worker.jobs.calls.outcomes import inspected_result, record_result
from worker.jobs.calls.preparation import call_deadline
from worker.jobs.calls.sender import cancellations
from worker.jobs.connections.clients import client_for, discovery_deadline
from worker.jobs.connections.credentials import (
    NeedsSignIn,
    SecretUnavailable,
    credential_for,
    record_refusal,
)
from worker.mcp import AuthRefused, CallControl, TaskEnded, ToolError
from worker.net import RemoteError

log = logging.getLogger(__name__)

MAX_CANCEL_ATTEMPTS = 5
_NO_ANSWER = "The server did not say how its task is going. The portal keeps asking."


def follow(call: Call, parked: ParkedCall, pending: Pending) -> None:
    """Raises a `RemoteError` or a `PortalError` if the call must end without a result."""
    permit = authorize_polling(call)
    answers: JsonObject = {}
    if call.answers and not call.questions:
        with suppress(Paused):
            answers = questions.claim_answers(call, authorize_send(call))
    control = CallControl()
    control.asker, control.warnings = OwnerAsker(call, control), pending.warnings
    shown = pending.status_message
    with cancellations.listening(call.id, control.cancel):
        raw = _poll(call, permit, pending, answers, control)
    if raw is not None:
        record_result(call, inspected_result(call, permit, raw), control.warnings)
        parking.forget(parked)
        return
    now, ceiling = time.time(), parked.parked_at + settings().task_timeout
    if now >= ceiling:
        raise RemoteError(
            "task_timeout",
            f"The task had not finished after {settings().task_timeout:g} seconds "
            "(MCP_PORTAL_TASK_TIMEOUT). Check how far the server got.",
        )
    with transaction():
        if not pending.failures and (call.questions or pending.questions):
            questions.keep_questions(call, pending.questions)
            questions.open_questions(call, pending.questions, settings().question_timeout)
        if pending.status_message != shown:
            parking.show_task_status(call, pending.status_message)
        # An old task is polled less often, but one that just got its answer may be about to end.
        delay = pending.next_poll_in(0 if answers else now - parked.parked_at)
        parking.put_back(parked, pending, min(now + delay, ceiling))


def _poll(
    call: Call, permit: Permit, pending: Pending, answers: JsonObject, control: CallControl
) -> JsonObject | ToolError | None:
    owner, target = permit.owner, permit.target
    try:
        credential = credential_for(owner, target.user_connection)
        client = client_for(target.user_connection, credential.revision, call.conversation_id)
        result = client.poll_task(pending, answers, credential, call_deadline(target), control)
    except ToolError as error:
        return error
    except SecretUnavailable:  # a `NeedsSignIn`, but its store may answer the next time
        pass
    except (AuthRefused, NeedsSignIn) as error:
        raise NeedsSignIn(record_refusal(owner, target.user_connection, error)) from None
    except RemoteError as error:
        if isinstance(error, TaskEnded) or error.code == "too_large":
            raise
    else:
        pending.failures = 0
        return result
    pending.failures += 1
    pending.status_message = _NO_ANSWER
    return None


def cancel_and_forget(parked: ParkedCall, pending: Pending) -> None:
    """For a call that has ended. This needs no permission, because it only stops work."""
    try:
        if pending.task_id:
            _cancel(parked, pending)
    except UNAVAILABLE:
        raise
    except (TaskEnded, AuthRefused, NeedsSignIn):
        pass
    except (RemoteError, PortalError):
        pending.failures += 1
        if pending.failures < MAX_CANCEL_ATTEMPTS:
            retry_at = time.time() + pending.next_poll_in(0)
            parking.put_back(parked, pending, retry_at, not_before=retry_at)
            return
    except Exception:
        log.exception("A task could not be cancelled.")
    parking.forget(parked)


def _cancel(parked: ParkedCall, pending: Pending) -> None:
    user_connection = (
        load_user_connection(parked.user_connection_id) if parked.user_connection_id else None
    )
    # After a change to the connection, the task's id could go to another server.
    if user_connection is None or user_connection.connection.generation != parked.generation:
        return
    if owner := load_actor(user_connection.user_id):
        credential = credential_for(owner, user_connection)
        client = client_for(user_connection, credential.revision, parked.conversation_id)
        client.cancel_task(pending, credential, discovery_deadline())
