"""Pausing a shared connection or the whole tenant, seeing what is held, and resuming."""

from flask import render_template
from flask.typing import ResponseReturnValue

from portal.access.actor import Actor
from portal.access.calls.pauses import access_pausable, pauses_in_force
from portal.access.sharing.shared_connections import all_shared
from portal.actions.calls import pauses
from portal.base.errors import StaleRevision
from portal.web.forms import form_text, is_checked, is_stale, redirect_with_success
from portal.web.pages.routing import Permission, form_of, page

PATH = "/admin/pauses"


@page(PATH, Permission.ADMIN)
def index(actor: Actor) -> str:
    return render_template(
        "calls/pauses.html", in_force=pauses_in_force(actor), shared=all_shared(actor.tenant.id)
    )


@form_of(index)
def pause(actor: Actor) -> ResponseReturnValue:
    given = {"reason": form_text("reason"), "tools": form_text("tools").replace(",", " ").split()}
    pauses.pause(actor, form_text("connection") or None, given)
    return redirect_with_success("Paused.", PATH)


@page(f"{PATH}/resume", Permission.ADMIN, ["POST"])
def resume(actor: Actor) -> ResponseReturnValue:
    scope = access_pausable(actor, form_text("paused") or None)
    if is_stale(scope.pause):
        raise StaleRevision
    cancelled = pauses.resume(actor, scope, is_checked("cancel_held"))
    note = f" Held calls that were cancelled: {cancelled:,}." if cancelled else ""
    return redirect_with_success(f"Resumed.{note}", PATH)
