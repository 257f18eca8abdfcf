"""Claiming a call or its next round, sending it once, and recording what came of it."""

import logging
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from portal.access.calls.lookup import load_call
from portal.access.calls.send_permission import Paused, SendDenied, authorize_resend
from portal.actions.calls import parking, running
from portal.actions.calls.transitions import StatusConflict
from portal.actions.connections.mcp_sessions import record_use
from portal.actions.connections.stale_catalogs import mark_stale
from portal.actions.connections.user_connections import clear_call_failure, record_call_failure
from portal.base import jsontext, queue
from portal.base.database import UNAVAILABLE
from portal.base.jsontext import JsonObject
from portal.base.queue.subscriber import Subscriber
from portal.logic.calls.pending import Pending
from portal.logic.calls.progress import KEPT_REPORTS, stored_progress
from portal.logic.mcp.tracing import call_meta
from portal.models.calls import Call
from worker.jobs.calls.asking import OwnerAsker
from worker.jobs.calls.outcomes import (
    INTERNAL_ERROR,
    inspected_result,
    record_result,
    retry_while_database_is_down,
    write_best_effort,
)
from worker.jobs.calls.preparation import PreparedCall, call_deadline
from worker.jobs.connections.credentials import NeedsSignIn, record_refusal
from worker.mcp import AuthRefused, CallControl, ToolError
from worker.mcp.refusals import Refusal
from worker.net import RemoteError
from worker.runtime.lease_renewal import Lease

log = logging.getLogger(__name__)

SESSION_REPLACED = (
    "The earlier session with this server had ended, so this call ran in a new one. "
    "Whatever the server kept from earlier calls, such as an open page, may be gone."
)
PROGRESS_INTERVAL = 0.25
# A cancellation whose message is lost is noticed when the call's lease is next renewed.
cancellations = Subscriber(queue.INTERRUPT_CHANNEL, wake_on_reconnect=False)


class Sender:
    """Claims, sends and records one call. Once it is claimed, the send must not be repeated."""

    def __init__(
        self,
        call: Call,
        prepared: PreparedCall,
        answering: tuple[Pending, JsonObject] | None = None,
    ) -> None:
        self._call, self._prepared = call, prepared
        self._owner, self._target = prepared.permit.owner, prepared.permit.target
        self._control = CallControl(self._before_send, self._on_progress, self._on_tools_changed)
        self._control.meta = call_meta(call.id, call.traceparent)
        self._prepared_in = self._sent_in = prepared.client.session_id
        if self._target.spec.elicitation:
            self._control.asker = OwnerAsker(call, self._control)
        self._answering = answering
        self._ran_earlier = bool(answering and not answering[0].refused)
        if answering:
            self._control.warnings += answering[0].warnings
        self._send_count = 0
        self._cancelled = False
        self._next_progress_at = 0.0
        self._reports = deque[JsonObject](maxlen=KEPT_REPORTS)

    def run(self, claim: Callable[[], None]) -> bool:
        """Returns False if the call has moved on, so that `claim` failed."""
        self._lease = Lease(self._call, self._on_lease_lost)
        # Listen before the claim, so that no cancellation is missed in between.
        with cancellations.listening(self._call.id, self._cancel):
            try:
                claim()
            except StatusConflict:
                return False
            with self._lease:
                retry_while_database_is_down(self._send())
        return True

    def _cancel(self) -> None:
        self._cancelled = True
        self._control.cancel()

    def _on_lease_lost(self) -> None:
        """The call sends nothing more. Unless it was cancelled, it waits for a late answer."""
        call = load_call(self._call.id)
        if call is None or call.error_code == "cancelled":
            self._cancel()

    def _send(self) -> Callable[[], None]:
        """Send the call. Return a function that records its outcome and is safe to retry."""
        call, prepared = self._call, self._prepared
        record_failure = self._record_failure
        try:
            raw = prepared.client.call_tool(
                call.remote_name,
                prepared.arguments,
                prepared.input_schema,
                prepared.credential,
                call_deadline(self._target),
                self._control,
                self._target.tool.runs_as_task,
                self._answering,
            )
            if isinstance(raw, Pending):
                self._warn_of_new_session()
                raw.warnings = self._control.warnings
                return partial(parking.park, call, self._target.user_connection.id, raw)
            result = inspected_result(call, prepared.permit, raw)
        except ToolError as error:
            result = inspected_result(call, prepared.permit, error)
        except (AuthRefused, NeedsSignIn) as error:
            return partial(self._record_refusal, error)
        except RemoteError as error:
            of_call = isinstance(error, Refusal) and error.is_about_request
            return partial(record_failure, error.code, error.message, error.maybe_ran, of_call)
        except Exception:
            log.exception("A call failed inside the portal.")
            return partial(record_failure, "internal_error", INTERNAL_ERROR, self._send_count > 0)
        if self._target.user_connection.call_error_code:
            write_best_effort(partial(clear_call_failure, self._target.user_connection))
        self._warn_of_new_session()
        return partial(record_result, call, result, self._control.warnings)

    def _warn_of_new_session(self) -> None:
        """`_prepared_in` and `_sent_in` are its ids before the claim and at the request."""
        replaced = self._prepared_in not in (None, self._sent_in)
        if self._sent_in is not None:
            with suppress(*UNAVAILABLE):  # the conversation's next call is then the one told
                replaced |= record_use(self._call, jsontext.digest(self._sent_in))
        if replaced:
            self._control.warn(SESSION_REPLACED)

    def _before_send(self) -> None:
        if self._send_count:
            # The server asked for another round. Permission may have changed since the first.
            try:
                authorize_resend(self._call)
            except SendDenied as error:
                # The error's own message says to submit again, but an earlier round may have run.
                why = error.reason if isinstance(error, Paused) else "It was no longer allowed."
                message = f"The server asked for the call again, and the portal stopped it. {why}"
                raise RemoteError(error.code, message, False) from None
        elif self._prepared.permit.has_expired:
            message = "Its token or approval expired before the request could go out."
            raise RemoteError(SendDenied.code, message, False)
        # A process that was frozen must not send a call that others have marked uncertain.
        if self._cancelled or not self._lease.is_fresh:
            code = "cancelled" if self._cancelled else "worker_lost"
            raise RemoteError(code, "The call was stopped before a request could go out.", False)
        self._send_count += 1
        self._sent_in = self._prepared.client.session_id

    def _on_progress(self, progress: JsonObject) -> None:
        """Writes a short burst of reports at once, and from then on one in each interval."""
        self._reports.append(progress)
        if time.monotonic() > self._next_progress_at - KEPT_REPORTS * PROGRESS_INTERVAL:
            stored = stored_progress(self._reports)
            write_best_effort(partial(running.record_progress, self._call, stored))
            self._next_progress_at = max(self._next_progress_at, time.monotonic())
            self._next_progress_at += PROGRESS_INTERVAL

    def _on_tools_changed(self) -> None:
        if self._target.user_connection.fresh_until:
            self._target.user_connection.fresh_until = 0
            write_best_effort(partial(mark_stale, self._target.user_connection))

    def _record_failure(
        self, code: str, message: str, maybe_ran: bool, of_call: bool = False
    ) -> None:
        """`of_call` says that the failure shows nothing about the connection."""
        # OAuth follows a refusal up by itself, with a new sign-in.
        if not (of_call or (code == NeedsSignIn.code and self._target.spec.mode == "user_oauth")):
            record_call_failure(self._target.user_connection, code, message)
        # A server that gave up on its question has said that the tool did not finish.
        maybe_ran = maybe_ran or (self._ran_earlier and code != "input_required")
        message = " ".join([message, *self._control.warnings])
        running.record_failure(self._call, code, message, maybe_ran)

    def _record_refusal(self, error: AuthRefused | NeedsSignIn) -> None:
        message = record_refusal(self._owner, self._target.user_connection, error)
        maybe_ran = isinstance(error, AuthRefused) and error.maybe_ran
        self._record_failure(NeedsSignIn.code, message, maybe_ran)
