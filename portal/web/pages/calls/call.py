"""The page of one call: its approval form, its progress and its outcome."""

from collections.abc import Callable

from flask import (
    flash,
    get_template_attribute,
    redirect,
    render_template,
    request,
    url_for,
)
from flask.typing import ResponseReturnValue

from portal.access.actor import Actor
from portal.access.approvals.approvers import second_persons
from portal.access.approvals.inbox import (
    UNCERTAIN_WARNING,
    blocked_conversations,
    own_titles,
    owners_of,
)
from portal.access.calls.lookup import (
    access_call,
    access_own_call,
    may_read_result,
    next_awaiting_decision,
)
from portal.access.tools.lookup import find_target
from portal.actions.approvals import decisions
from portal.actions.calls import questions
from portal.actions.calls.submit import validate_and_serialize_arguments
from portal.actions.calls.transitions import StatusConflict
from portal.actions.calls.waiting_calls import recheck_call
from portal.actions.sign_in.reauthentication import methods_of
from portal.base.errors import Invalid, NotFound, PortalError, TooLarge
from portal.base.jsontext import JsonObject
from portal.logic import invisible_characters
from portal.logic.approvals.argument_rules.rule import ASK
from portal.logic.approvals.standing_approvals import MAX_UNATTENDED_LIST_AGE
from portal.logic.calls.states import Status
from portal.models.calls import Call
from portal.web.forms import form_multiline_text
from portal.web.forms.confirmation import confirmed
from portal.web.forms.reauthentication import Unproved, prove
from portal.web.pages.approvals.argument_editor import ArgumentEditor
from portal.web.pages.approvals.limits import (
    LIFETIMES,
    chosen_limits,
    destination_choices,
    wants_to_remember,
)
from portal.web.pages.calls.question_view import QuestionView, question_views
from portal.web.pages.calls.view import CallView
from portal.web.pages.live import render_if_changed
from portal.web.pages.routing import Permission, page

POST = ("POST",)
_ANSWERED = {"accept": "accepted", "decline": "declined", "cancel": "cancelled"}


@page("/calls/<call_id>", Permission.USER, ("GET", "POST"), once=False)
def show(actor: Actor, call_id: str) -> ResponseReturnValue:
    """A POST stores nothing. It carries unsaved edits between the form view and the JSON view."""
    call = access_call(actor, call_id)
    if actor.decides_for(call.user_id):
        call = recheck_call(call)
    editor = _editor(call).switch_view(request.form["view"]) if "view" in request.form else None
    return _render("calls/show.html", actor, call, editor)


@page("/calls/<call_id>/live", Permission.USER)
def live(actor: Actor, call_id: str) -> ResponseReturnValue:
    call = access_call(actor, call_id)
    return render_if_changed(
        CallView(call).version, lambda: _render("calls/live.html", actor, call)
    )


@page("/calls/<call_id>/preview", Permission.USER, POST, once=False)
def preview(actor: Actor, call_id: str) -> ResponseReturnValue:
    call = access_own_call(actor, call_id)
    editor = _editor(call)
    try:
        validate_and_serialize_arguments(call.definition_id, editor.read())
    except PortalError as error:
        editor.with_errors(error)
    return {
        "errors": {
            key: invisible_characters.to_markers(message) for key, message in editor.errors.items()
        },
        "edits": get_template_attribute("approvals/argument_editor.html", "edits")(editor),
        "matches": get_template_attribute("approvals/argument_editor.html", "matches")(editor),
    }


@page("/calls/<call_id>/approve", Permission.USER, POST)
def approve(actor: Actor, call_id: str) -> ResponseReturnValue:
    call = access_call(actor, call_id)
    editor = _editor(call)
    pending = call.status == Status.PENDING_APPROVAL
    if pending and "warned" not in request.form and blocked_conversations([call]):
        # The other call became uncertain after this form was shown.
        flash("Nothing was approved. Read the new warning, and then decide.", "error")
        return _render("calls/show.html", actor, call, editor), 409

    def confirm(arguments: JsonObject) -> str:
        return prove(actor, {"tool": call.tool_alias, "arguments": arguments})

    try:
        chosen = editor.read(), chosen_limits(), form_multiline_text("note"), wants_to_remember()
        decisions.approve(actor, call_id, *chosen, confirm=confirm)
    except Unproved:
        raise
    except StatusConflict as error:
        flash(error.message, "error")
    except PortalError as error:
        if error.status == 403:
            flash(error.message, "error")
        else:
            editor.with_errors(error)
        return _render("calls/show.html", actor, access_call(actor, call_id), editor), error.status
    return _redirect_to_call(actor, call_id)


@page("/calls/<call_id>/reject", Permission.USER, POST)
def reject(actor: Actor, call_id: str) -> ResponseReturnValue:
    return _decide(decisions.reject, actor, call_id, form_multiline_text("reason"))


@page("/calls/<call_id>/cancel", Permission.USER, POST)
def cancel(actor: Actor, call_id: str) -> ResponseReturnValue:
    return _decide(_cancel_if_confirmed, actor, call_id)


def _cancel_if_confirmed(actor: Actor, call_id: str) -> Call:
    note = "The server may already have done the work."
    with confirmed(actor, "Cancel the call?", note, own=True) as effects:
        if (call := decisions.cancel(actor, call_id)).status == Status.UNCERTAIN:
            effects["Calls whose outcome becomes uncertain"] = [call.tool_alias]
    return call


@page("/calls/<call_id>/acknowledge", Permission.USER, POST)
def acknowledge(actor: Actor, call_id: str) -> ResponseReturnValue:
    note, finding = form_multiline_text("note"), request.form.get("finding")
    return _decide(decisions.acknowledge, actor, call_id, note, finding)


def _decide(
    action: Callable[..., Call], actor: Actor, call_id: str, *typed: str | None
) -> ResponseReturnValue:
    try:
        action(actor, call_id, *typed)
    except (StatusConflict, Invalid) as error:
        flash(error.message, "error")
    return _redirect_to_call(actor, call_id)


@page("/calls/<call_id>/answer", Permission.USER, POST)
def answer(actor: Actor, call_id: str) -> ResponseReturnValue:
    call = access_own_call(actor, call_id)
    question_id, action = request.form.get("question", ""), request.form.get("answer", "")
    try:
        view = QuestionView(call, questions.find_open_question(call, question_id), request.form)
        content = view.read() if action == "accept" else None
        questions.answer(actor, call_id, question_id, action, content)
        flash(f"You {_ANSWERED[action]} the question.", "success")
    except questions.QuestionClosed as error:
        flash(error.message, "error")
    except (Invalid, TooLarge) as error:
        view.add_errors(error)
        return _render("calls/show.html", actor, call, refused=view), error.status
    if "from_inbox" in request.form:
        return redirect(url_for("approvals.inbox.show"))
    return redirect(url_for("calls.call.show", call_id=call_id))


def _editor(call: Call) -> ArgumentEditor:
    view = CallView(call)
    return ArgumentEditor.from_form(view.definition["inputSchema"], view.arguments, request.form)


def _redirect_to_call(actor: Actor, call_id: str) -> ResponseReturnValue:
    try:
        access_call(actor, call_id)
    except NotFound:  # A second approver loses access once someone else ends the call.
        return redirect(url_for("approvals.inbox.show"))
    return redirect(url_for("calls.call.show", call_id=call_id))


def _render(
    template: str,
    actor: Actor,
    call: Call,
    editor: ArgumentEditor | None = None,
    refused: QuestionView | None = None,
) -> str:
    own, pending = actor.decides_for(call.user_id), call.status == Status.PENDING_APPROVAL
    target = find_target(call.user_id, call.tool_alias) if own and pending else None
    rule, view, editor = call.rule or {}, CallView(call), editor or _editor(call)
    editor.concerns = view.concerns
    return render_template(
        template,
        view=view,
        questions=question_views(call, refused),
        own=own,
        hides_result=own and call.status == Status.COMPLETED and not may_read_result(actor, call),
        owner=owners_of(actor, [call])[call.user_id],
        title=own_titles(actor, [call]).get(call.conversation_id),
        approvers=call.approvers,
        rule=rule,
        can_confirm=pending and view.needs_confirmation and methods_of(actor, "", for_call=True),
        nobody_can_approve=pending and call.approvers and not second_persons(call),
        may_always_approve=bool(
            target
            and target.spec.allows_standing_approvals
            and not call.approvers
            and rule.get("then") != ASK
        ),
        destination_choices=target and destination_choices(target, view.arguments, view.concerns),
        editor=editor,
        evidence_days=max(call.evidence_days or 0, (target and target.spec.evidence_days) or 0),
        lifetimes=LIFETIMES,
        max_list_age=MAX_UNATTENDED_LIST_AGE,
        next_call=next_awaiting_decision(actor, call),
        uncertain_warning=pending and blocked_conversations([call]) and UNCERTAIN_WARNING,
    )
