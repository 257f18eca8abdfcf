"""Approve ahead: letting a connection's tools run without asking, before their first call."""

from flask import render_template, request, url_for
from flask.typing import ResponseReturnValue

from portal.access.actor import Actor
from portal.access.approvals.unasked import candidates_on
from portal.access.connections.lookup import access_connection
from portal.actions.approvals.standing_approvals import approve_ahead
from portal.web.forms import form_text, redirect_with_success
from portal.web.pages.approvals.limits import LIFETIMES, chosen_lifetime
from portal.web.pages.routing import Permission, form_of, page
from portal.web.templating import counted


@page("/tools/connections/<slug>/approve-ahead", Permission.USER)
def show(actor: Actor, slug: str) -> str:
    user_connection = access_connection(actor, slug)
    return render_template(
        "approvals/ahead.html",
        user_connection=user_connection,
        candidates=candidates_on(actor, user_connection),
        lifetimes=LIFETIMES,
    )


@form_of(show)
def approve(actor: Actor, slug: str) -> ResponseReturnValue:
    user_connection = access_connection(actor, slug)
    ticked = set(request.form.getlist("selection"))
    approve_ahead(actor, user_connection, form_text("generation"), ticked, chosen_lifetime())
    message = f"Approved {counted(len(ticked), 'tool')} ahead."
    return redirect_with_success(message, url_for("approvals.standing_approvals.show"))
