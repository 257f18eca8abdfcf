"""The pages that one-time links open. A GET never uses up a link: mail scanners open links too."""

from flask import render_template, request
from flask.typing import ResponseReturnValue

from portal.access.sign_in.sessions_and_links import check_setup_link, owner_of_link
from portal.access.sign_in.tokens import tokens_of
from portal.actions.sign_in.password_links import redeem_link
from portal.actions.sign_in.setup import complete_setup
from portal.web.forms import form_text, new_password, redirect_with_success
from portal.web.middleware.sessions import remembered_destination, sign_in_as
from portal.web.pages.routing import Permission, form_of, page
from portal.web.pages.sign_in.password import keeps_tokens


@page("/setup", Permission.PUBLIC)
def setup() -> str:
    secret = request.values.get("token", "")
    check_setup_link(secret)
    return render_template("sign_in/setup.html", token=secret)


@form_of(setup)
def finish_setup() -> ResponseReturnValue:
    secret = request.values.get("token", "")
    organization, slug, email = map(form_text, ("organization", "slug", "email"))
    actor = complete_setup(secret, organization, slug, email, new_password())
    destination = sign_in_as(actor, "set-up link", "/")
    return redirect_with_success(
        "The portal is set up, and you are its host administrator.", destination
    )


@page("/set-password", Permission.PUBLIC)
def set_password() -> str:
    secret = request.values.get("token", "")
    owner = owner_of_link(secret)
    tokens = tokens_of(owner.tenant.id, owner.user.id)
    return render_template("sign_in/set_password.html", token=secret, owner=owner, tokens=tokens)


@form_of(set_password)
def save_password() -> ResponseReturnValue:
    secret = request.values.get("token", "")
    actor = redeem_link(secret, new_password(), keeps_tokens())
    destination = sign_in_as(actor, "one-time link", remembered_destination())
    return redirect_with_success("Your password is set.", destination)
