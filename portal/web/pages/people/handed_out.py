"""A user's access page: what they have handed out, for an administrator to end."""

import time

from flask import render_template, request, url_for
from flask.typing import ResponseReturnValue

from portal.access.actor import Actor
from portal.access.people.accounts import access_user
from portal.access.people.handed_out import handed_out
from portal.access.sign_in.tokens import application_tokens_made_by
from portal.actions.people import handed_out as actions
from portal.logic.assistants.redirects import destination
from portal.web.forms import form_text, redirect_with_success
from portal.web.forms.confirmation import confirmed
from portal.web.pages.routing import Permission, page

PATH = "/admin/users/<user_id>/access"
_SHOW = "people.handed_out.show"


@page(PATH, Permission.ADMIN)
def show(actor: Actor, user_id: str) -> str:
    cursors = request.args.get("approvals"), request.args.get("destinations")
    found = handed_out(actor, user_id, *cursors)
    return render_template(
        "people/users/access.html",
        found=found,
        made_tokens=application_tokens_made_by(found.user),
        destination=destination,
        now=time.time(),
    )


@page(f"{PATH}/end", Permission.ADMIN, ("POST",))
def end_one(actor: Actor, user_id: str) -> ResponseReturnValue:
    user = access_user(actor.tenant.id, user_id, or_service=True)
    with confirmed(actor, f"End this access of {user.email}?"):
        actions.end_one(actor, user, form_text("kind"), form_text("id"))
    return redirect_with_success("It has ended.", url_for(_SHOW, user_id=user.id))


@page(f"{PATH}/end-all", Permission.ADMIN, ("POST",))
def end_all(actor: Actor, user_id: str) -> ResponseReturnValue:
    user = access_user(actor.tenant.id, user_id, or_service=True)
    note = "The account can hand out access again. To prevent that, disable it."
    with confirmed(actor, f"End all that {user.email} has handed out?", note):
        actions.end_all(actor, user)
    return redirect_with_success("All of it has ended.", url_for(_SHOW, user_id=user.id))
