"""A person's own name, password and sessions."""

from flask import render_template, request
from flask.typing import ResponseReturnValue

from portal.access.actor import Actor
from portal.access.sign_in.factors import has_factor
from portal.access.sign_in.tokens import tokens_of
from portal.actions.people import accounts
from portal.actions.sign_in import passwords
from portal.web.forms import form_text, new_password, redirect_with_success
from portal.web.middleware.sessions import renew_session
from portal.web.pages.routing import Permission, form_of, page
from portal.web.pages.sign_in.password import keeps_tokens

PATH = "/account"


@page(PATH, Permission.USER)
def show(actor: Actor) -> str:
    tokens = tokens_of(actor.tenant.id, actor.user.id)
    return render_template("people/account.html", tokens=tokens)


@form_of(show)
def rename(actor: Actor) -> ResponseReturnValue:
    accounts.rename(actor, actor.user, form_text("name"))
    return redirect_with_success("Your name is saved.", PATH)


# Without a factor, the current password in the form is all the proof that there is.
@form_of(show, "/password", recent=lambda actor: has_factor(actor.user))
def change_password(actor: Actor) -> ResponseReturnValue:
    passwords.change_password(
        actor, form_text("current"), new_password(), request.remote_addr, keeps_tokens()
    )
    renew_session(actor)
    return redirect_with_success(
        "Your password is changed, and your other sessions have ended.", PATH
    )


@page(f"{PATH}/end-sessions", Permission.USER, ["POST"])
def end_other_sessions(actor: Actor) -> ResponseReturnValue:
    passwords.sign_out_elsewhere(actor)
    renew_session(actor)
    return redirect_with_success("Your other sessions have ended.", PATH)
