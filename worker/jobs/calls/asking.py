"""Putting a legacy server's questions to the call's owner, while a thread holds the stream."""

from collections.abc import Collection
from contextlib import suppress

from portal.access.calls.lookup import load_call
from portal.access.calls.send_permission import (
    PermissionUnknown,
    Permit,
    SendDenied,
    authorize_resend,
)
from portal.actions.access_versions import AccessChanged
from portal.actions.calls import questions
from portal.base.database import UNAVAILABLE
from portal.base.jsontext import JsonObject
from portal.base.settings import settings
from portal.logic.calls.questions import CANCEL
from portal.logic.calls.states import Status
from portal.models.calls import Call
from worker.jobs.calls.outcomes import retry_while_database_is_down, write_best_effort
from worker.mcp import CallControl
from worker.runtime.tenant_limits import draining

UNANSWERED = "A question from the server was not answered in time, so it was cancelled."
_NOT_ALLOWED = "A question from the server was cancelled, because the call had lost its permission."
_STOPPING = "A question from the server was cancelled, because the portal was restarting."


class OwnerAsker:
    def __init__(self, call: Call, control: CallControl) -> None:
        self._call, self._control = call, control
        self._permit: Permit | None = None

    def ask(self, key: str, question: JsonObject, seconds: float) -> None:
        seconds = min(seconds, settings().question_timeout)
        retry_while_database_is_down(
            lambda: questions.open_questions(self._call, {key: question}, seconds)
        )

    def keep_only(self, keys: Collection[str]) -> None:
        write_best_effort(lambda: questions.keep_questions(self._call, keys))

    def answers(self, keys: Collection[str]) -> JsonObject:
        try:
            with suppress(PermissionUnknown, AccessChanged, *UNAVAILABLE):  # until the next check
                if answers := self._take_answers(keys):
                    return answers
        except SendDenied:
            return self._cancel(keys, _NOT_ALLOWED)
        # A worker that is stopping waits for its calls, and must not wait for a person.
        return self._cancel(keys, _STOPPING) if draining.is_set() else {}

    def _take_answers(self, keys: Collection[str]) -> JsonObject:
        call = load_call(self._call.id)
        if call is None or call.status != Status.RUNNING:
            return dict.fromkeys(keys, CANCEL)
        if questions.cancel_overdue_questions(call):
            self._control.warn(UNANSWERED)
        if call.answers or self._permit is None or not self._permit.version.is_current():
            self._permit = authorize_resend(call)
        return questions.claim_answers(call, self._permit) if call.answers else {}

    def _cancel(self, keys: Collection[str], warning: str) -> JsonObject:
        self._control.warn(warning)
        self.keep_only(())
        return dict.fromkeys(keys, CANCEL)
