"""The calls that wait for this person, and deciding on several at once."""

from collections import defaultdict

from flask import flash, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from portal.access.actor import Actor
from portal.access.approvals.inbox import (
    blocked_conversations,
    own_titles,
    owners_of,
    uncertain_calls,
    with_arguments,
)
from portal.access.calls.lookup import (
    access_call,
    awaiting_answer,
    awaiting_decision,
    count_waiting,
)
from portal.access.people.first_steps import unfinished_first_steps
from portal.actions.approvals import decisions
from portal.base.errors import Invalid, PortalError
from portal.logic.calls.states import Status
from portal.web.forms import form_multiline_text
from portal.web.pages.calls.question_view import question_views
from portal.web.pages.calls.view import CallView
from portal.web.pages.live import render_if_changed, version_of
from portal.web.pages.routing import Permission, page

PAGE_SIZE = 50


@page("/", Permission.USER)
def home(actor: Actor) -> ResponseReturnValue:
    return redirect(url_for("approvals.inbox.show"))


@page("/approvals", Permission.USER)
def show(actor: Actor) -> ResponseReturnValue:
    return _render("approvals/inbox.html", actor, steps=unfinished_first_steps(actor))


@page("/approvals/live", Permission.USER)
def live(actor: Actor) -> ResponseReturnValue:
    return _render("approvals/inbox_live.html", actor)


@page("/approvals/count", Permission.USER)
def count(actor: Actor) -> ResponseReturnValue:
    return {"waiting": count_waiting(actor)}


@page("/approvals/decide", Permission.USER, ("POST",))
def decide(actor: Actor) -> ResponseReturnValue:
    """Decide only the calls that the form names, never one that arrived after it was rendered."""
    ids, decision = dict.fromkeys(request.form.getlist("call")), request.form.get("decision")
    if decision not in ("approve", "remember", "reject") or len(ids) > PAGE_SIZE:
        raise Invalid(f"Approve or reject up to {PAGE_SIZE} calls at a time.")
    decided, errors = 0, []
    for call_id in ids:
        try:
            if decision == "reject":
                decisions.reject(actor, call_id, form_multiline_text("reason"))
            else:
                _approve(actor, call_id, remember=decision == "remember")
            decided += 1
        except PortalError as error:
            errors.append(error.message)
    if decided:
        done = "Rejected" if decision == "reject" else "Approved"
        flash(f"{done} {decided} {'call' if decided == 1 else 'calls'}.", "success")
    # Flashed messages are stored in the session cookie, which is small.
    for message in list(dict.fromkeys(errors))[:3]:
        flash(message, "error")
    return redirect(url_for("approvals.inbox.show"))


def _approve(actor: Actor, call_id: str, remember: bool) -> None:
    call = access_call(actor, call_id)
    if blocked_conversations([call]):
        raise Invalid("While another call is uncertain, a call is approved on its own page.")
    # `approve` gives its own reason for a serious concern or a missing confirmation.
    view = CallView(call)
    if view.must_open_reason and not (view.has_serious_concern or view.needs_confirmation):
        raise Invalid("A call that the inbox cannot show in full is approved on its own page.")
    if decisions.approve(actor, call_id, remember=remember, in_bulk=True).status == Status.FAILED:
        raise Invalid("A call was not sent, because its tool or the access to it has changed.")


def _render(template: str, actor: Actor, **context: object) -> ResponseReturnValue:
    waiting = awaiting_decision(actor, request.args.get("cursor"), PAGE_SIZE)
    uncertain = uncertain_calls(actor, PAGE_SIZE)
    blocked = blocked_conversations(waiting.items)
    asking = awaiting_answer(actor, limit=PAGE_SIZE).items
    questions = [view for call in asking for view in question_views(call)][:PAGE_SIZE]
    ids = [call.id for call in waiting.items + uncertain] + [view.key for view in questions]
    reasons = [call.pause_reason for call in waiting.items]
    version = version_of(ids, reasons, waiting.next_cursor, sorted(blocked))

    def render() -> str:
        groups = defaultdict(list)
        for call in waiting.items:
            groups[call.conversation_id].append(CallView(call, call.conversation_id in blocked))
        return render_template(
            template,
            version=version,
            groups=groups,
            waiting_page=waiting,
            uncertain=uncertain,
            uncertain_views={call.id: CallView(call) for call in with_arguments(uncertain)},
            questions=questions,
            owners=owners_of(actor, waiting.items + uncertain + asking),
            titles=own_titles(actor, waiting.items + uncertain),
            **context,
        )

    return render_if_changed(version, render)
