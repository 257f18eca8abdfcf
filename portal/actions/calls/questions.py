"""Opening, answering and closing the questions that a server asks during a call.

They are stored on the call, and any change of its status clears them.
"""

import time
from collections.abc import Collection, Mapping

from portal.access.actor import Actor, Principal
from portal.access.calls.lookup import access_own_call, as_own, load_call
from portal.access.calls.send_permission import Permit
from portal.actions import audit
from portal.actions.calls.running import hold_permit
from portal.actions.calls.transitions import add_event
from portal.actions.notifications import notices
from portal.base import queue
from portal.base.database import transaction
from portal.base.errors import Conflict
from portal.base.ids import new_id
from portal.base.jsontext import JsonObject
from portal.logic.calls.questions import ACTIONS, CANCEL, build_answer
from portal.logic.calls.states import Status
from portal.logic.json_schemas import OBJECT, Checker, choice, nullable, record, text
from portal.logic.notifications.notices import Kind
from portal.models.calls import Call, Conversation

RESUME_JOB = "worker.jobs.calls.resume.resume_call"
ANSWER = record(
    ["questionId", "action"], questionId=text(64), action=choice(ACTIONS), content=nullable(OBJECT)
)
_ANSWER = Checker(ANSWER)


class QuestionClosed(Conflict):
    code = "question_closed"

    def __init__(self) -> None:
        super().__init__("This question is not open. It was answered, withdrawn or cancelled.")


def lock_running(call: Call) -> Call | None:
    """Read the call again under its conversation's lock, which every change of status takes too.

    Returns None unless it is running.
    """
    unchanged = Conversation.update(last_seq=Conversation.last_seq)
    unchanged.where(Conversation.id == call.conversation_id).execute()
    current = load_call(call.id)
    return current if current and current.status == Status.RUNNING else None


def open_questions(call: Call, asked: Mapping[str, JsonObject], seconds: float) -> None:
    """Put questions, by key, to the call's owner. One that is open or answered is skipped."""
    with transaction():
        if (current := lock_running(call)) is None:
            return
        questions, answers = current.questions, current.answers
        known = {each["key"] for each in questions} | answers.keys()
        new = [
            question | {"id": new_id(), "key": key, "expiresAt": time.time() + seconds}
            for key, question in asked.items()
            if key not in known
        ]
        if not new:
            return
        _store(current, questions + new, answers)
        add_event(current)
        notices.schedule(current, Kind.QUESTION)
        for question in new:
            _audit(current, audit.SYSTEM, "asked", question)


def answer(
    actor: Actor, call_id: str, question_id: str, action: str, content: JsonObject | None = None
) -> Call:
    """Store the owner's answer. A worker sends it, if the call is still allowed by then."""
    _ANSWER.check({"questionId": question_id, "action": action, "content": content})
    call = access_own_call(actor, call_id)
    response = build_answer(find_open_question(call, question_id), action, content)
    with transaction():
        if (current := lock_running(call)) is None:
            raise QuestionClosed
        question = find_open_question(current, question_id)
        others = [each for each in current.questions if each["id"] != question_id]
        _store(current, others, current.answers | {question["key"]: response})
        _audit(current, actor, "answered", question, answer=action)
        if not others and current.lease_holder is None:
            queue.enqueue(queue.QueueName.CALLS, RESUME_JOB, call_id)
    return as_own(actor, current)


def find_open_question(call: Call, question_id: str) -> JsonObject:
    for question in call.questions:
        if question["id"] == question_id and question["expiresAt"] > time.time():
            return dict(question)
    raise QuestionClosed


def cancel_overdue_questions(call: Call) -> bool:
    """Answer `cancel` to each expired question, update `call`, and return whether there was one."""
    now = time.time()
    if all(each["expiresAt"] > now for each in call.questions):
        return False
    with transaction():
        if (current := lock_running(call)) is None:
            return False
        questions = current.questions
        overdue = [each for each in questions if each["expiresAt"] <= now]
        answers = current.answers | {each["key"]: CANCEL for each in overdue}
        _store(current, [each for each in questions if each["expiresAt"] > now], answers)
        for question in overdue:
            _audit(current, audit.SYSTEM, "expired", question)
    call.questions, call.answers = current.questions, current.answers
    return bool(overdue)


def keep_questions(call: Call, keys: Collection[str]) -> None:
    """Withdraw every other question, and drop any answer to it."""
    with transaction():
        if (current := lock_running(call)) is None:
            return
        questions, answers = current.questions, current.answers
        kept = [each for each in questions if each["key"] in keys]
        kept_answers = {key: each for key, each in answers.items() if key in keys}
        if (kept, kept_answers) != (questions, answers):
            _store(current, kept, kept_answers)
        for question in questions:
            if question["key"] not in keys:
                _audit(current, audit.SYSTEM, "withdrawn", question)


def claim_answers(call: Call, permit: Permit) -> JsonObject:
    """Take the stored answers. Only the worker that they are returned to may send them.

    Raises `AccessChanged` if `permit` is out of date.
    """
    with transaction():
        if (current := lock_running(call)) is None:
            return {}
        answers: JsonObject = current.answers
        _store(current, current.questions, {})
        hold_permit(permit)
    return answers


def _store(call: Call, questions: list[JsonObject], answers: JsonObject) -> None:
    call.questions, call.answers = questions, answers
    Call.update(questions=questions, answers=answers).where(Call.id == call.id).execute()
    queue.wake(call.id, call.conversation_id, call.tenant_id)


def _audit(
    call: Call, by: Principal, event: str, question: JsonObject, answer: str | None = None
) -> None:
    audit.record(
        call.tenant_id,
        by,
        f"question.{event}",
        call.tool_alias,
        call.id,
        userId=call.user_id,
        questionId=question["id"],
        mode=question["mode"],
        answer=answer,
    )
