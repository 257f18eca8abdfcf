"""Signing in with a password or a passkey, and signing out."""

import time
from urllib.parse import urlencode

from flask import flash, redirect, render_template, request, session
from flask.typing import ResponseReturnValue

from portal.access.actor import Actor, load_actor
from portal.access.sign_in.factors import PASSKEY
from portal.access.sign_in.policy import must_use_sso, sole_tenant
from portal.access.sign_in.sessions_and_links import has_administrator, offers_sso
from portal.actions.sign_in.sessions import (
    authenticate_passkey,
    authenticate_password,
    passkey_options,
)
from portal.base.errors import PortalError, RateLimited
from portal.logic.sign_in.redirects import local_path
from portal.logic.sign_in.sso_refusals import SsoRequired
from portal.web.forms import is_checked
from portal.web.middleware.sessions import (
    end_session,
    remember_destination,
    session_actor,
    sign_in_as,
)
from portal.web.pages.routing import Permission, page

TENANT_CHOICE_SECONDS = 300


def keeps_tokens() -> bool:
    """Whether a form for a new password listed the API tokens, and the person unticked them."""
    return is_checked("tokens_listed") and not is_checked("end_tokens")


def _next_path() -> str:
    return local_path(request.values.get("next"))


def _form(error: PortalError | None = None) -> ResponseReturnValue:
    tenant = sole_tenant()
    remember_destination(_next_path())
    html = render_template(
        "sign_in/form.html",
        error=error,
        next=_next_path(),
        is_set_up=has_administrator(),
        offers_sso=offers_sso(),
        passkey_options=passkey_options(),
        sso_first=(tenant and tenant.sso_required) or (error and error.code == "sso_required"),
    )
    if isinstance(error, RateLimited):
        return html, 429, {"Retry-After": str(error.retry_after)}
    return html, 403 if error else 200


@page("/sign-in", Permission.PUBLIC, ("GET", "POST"))
def form() -> ResponseReturnValue:
    if request.method != "POST":
        return redirect(_next_path()) if session_actor() else _form()
    email, password = request.form.get("email", ""), request.form.get("password", "")
    try:
        accounts = authenticate_password(email, password, request.remote_addr)
    except PortalError as error:
        return _form(error)
    if len(accounts) == 1:
        return redirect(sign_in_as(accounts[0], "password", _next_path()), 303)
    epochs = {account.user.id: account.user.session_epoch for account in accounts}
    session["choice"] = {"epochs": epochs, "until": time.time() + TENANT_CHOICE_SECONDS}
    return render_template("sign_in/choose_tenant.html", accounts=accounts, next=_next_path())


@page("/sign-in/tenant", Permission.PUBLIC, ("POST",))
def choose() -> ResponseReturnValue:
    """Finish signing in when the email and password matched accounts in several tenants."""
    choice = session.pop("choice", None)
    epochs = choice["epochs"] if choice and choice["until"] > time.time() else {}
    actor = load_actor(request.form.get("account", ""))
    if not (actor and actor.is_active and epochs.get(actor.user.id) == actor.user.session_epoch):
        return _form(PortalError("That took too long. Sign in again."))
    if must_use_sso(actor):
        return _form(SsoRequired(actor.tenant.name, actor.tenant.slug))
    return redirect(sign_in_as(actor, "password", _next_path()), 303)


@page("/sign-in/passkey", Permission.PUBLIC, ("POST",))
def by_passkey() -> ResponseReturnValue:
    try:
        actor = authenticate_passkey(request.form.get("passkey", ""), request.remote_addr)
    except PortalError as error:
        return _form(error)
    return redirect(sign_in_as(actor, PASSKEY, _next_path(), factor=PASSKEY), 303)


@page("/sign-out", Permission.USER, ("POST",))
def sign_out(actor: Actor) -> ResponseReturnValue:
    end_session(actor)
    flash("You are signed out.", "success")
    # This removes the service worker and so its push subscription, for the browser's next user.
    query = f"?{urlencode({'next': _next_path()})}" if "next" in request.form else ""
    return redirect(f"/sign-in{query}", 303), {"Clear-Site-Data": '"storage"'}
