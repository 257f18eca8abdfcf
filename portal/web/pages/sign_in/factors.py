"""A person's own second factors, and the step of signing in that asks for one."""

import time
from urllib.parse import urlencode

import segno
from flask import flash, redirect, render_template, request, session
from flask.typing import ResponseReturnValue

from portal.access.actor import Actor
from portal.access.sign_in.factors import APP, PASSKEY, RECOVERY_CODE, factors_of, has_factor
from portal.access.sign_in.policy import requires_factor
from portal.actions.sign_in import factors, proofs
from portal.actions.sign_in.factors import PAGE
from portal.base.crypto import keys
from portal.logic.sign_in import codes
from portal.logic.sign_in.redirects import local_path
from portal.web.forms import form_text, redirect_with_success
from portal.web.forms.confirmation import confirmed
from portal.web.forms.submissions import redirect_showing
from portal.web.middleware.sessions import (
    SECOND_STEP,
    keep_session,
    pending_sign_in,
    sign_in_as,
)
from portal.web.pages.routing import Permission, form_of, page

NEW_APP_SECONDS = 3600
_SIGN_IN = "sign in"


def _new_app_secret(actor: Actor) -> str:
    """It stays the same for a while, since a phone may reload the page after opening the app."""
    binding = f"new app of {actor.user_id}"
    if session.get("new_app", {}).get("until", 0) < time.time():
        sealed = keys.seal(codes.new_app_secret(), binding)
        session["new_app"] = {"sealed": sealed, "until": time.time() + NEW_APP_SECONDS}
    return keys.unseal(session["new_app"]["sealed"], binding)


def _offer(actor: Actor) -> dict[str, str | None]:
    """What the macros of enrolment.html need."""
    secret = _new_app_secret(actor)
    qr_code = segno.make_qr(codes.app_uri(secret, factors.account_name(actor)))
    return {
        "passkey_options": factors.new_passkey_options(actor),
        "secret": secret,
        "qr_code": qr_code.svg_inline(scale=4, light="#fff", title="QR code"),
    }


def _enrol(actor: Actor) -> tuple[str, list[str]]:
    """Add what the form holds. Return its kind, and any new recovery codes."""
    if "passkey" in request.form:
        return PASSKEY, factors.add_passkey(actor, form_text("name"), form_text("passkey"))
    recovery_codes = factors.add_app(actor, _new_app_secret(actor), form_text("code"))
    del session["new_app"]
    return APP, recovery_codes


@page(PAGE, Permission.USER)
def index(actor: Actor) -> str:
    return render_template(
        "sign_in/factors.html",
        passkeys=factors_of(actor.user, PASSKEY),
        apps=factors_of(actor.user, APP),
        codes_left=len(factors_of(actor.user, RECOVERY_CODE)),
        is_required=requires_factor(actor),
        offer=_offer(actor),
    )


@form_of(index, recent=True)
def add(actor: Actor) -> ResponseReturnValue:
    kind, recovery_codes = _enrol(actor)
    keep_session(actor)
    flash(f"The {kind} is added.", "success")
    return redirect_showing(PAGE, recovery_codes=recovery_codes)


@form_of(index, "/remove", recent=True)
def remove(actor: Actor) -> ResponseReturnValue:
    note = "Your other sessions end."
    with confirmed(actor, "Remove this second factor?", note, own=True):
        factor = factors.remove(actor, form_text("factor"))
    keep_session(actor)
    return redirect_with_success(f"The {factor.kind} is removed.", PAGE)


@form_of(index, "/recovery-codes", recent=True)
def replace_recovery_codes(actor: Actor) -> ResponseReturnValue:
    with confirmed(actor, "Make new recovery codes?", own=True) as effects:
        effects["Codes that stop working"] = ["All your earlier recovery codes"]
        recovery_codes = factors.replace_recovery_codes(actor)
    return redirect_showing(PAGE, recovery_codes=recovery_codes)


def _destination() -> str:
    return local_path(request.args.get("next"))


def _start_again() -> ResponseReturnValue:
    if request.method == "POST":
        flash("That sign-in has ended. Sign in again.", "error")
    return redirect(f"/sign-in?{urlencode({'next': _destination()})}", 303)


@page(SECOND_STEP, Permission.PUBLIC)
def second_step() -> ResponseReturnValue:
    if not (pending := pending_sign_in()):
        return _start_again()
    prompt = proofs.prompt(pending.actor.user, _SIGN_IN)
    return render_template(
        "sign_in/second_step.html",
        account=pending.actor,
        prompt=prompt,
        offer=None if prompt else _offer(pending.actor),
        query=urlencode({"next": _destination()}),
    )


@form_of(second_step)
def finish_sign_in() -> ResponseReturnValue:
    if not (pending := pending_sign_in()):
        return _start_again()
    actor, method = pending
    if has_factor(actor.user):
        kind = proofs.prove(actor, _SIGN_IN, request.form, request.remote_addr)
        destination = sign_in_as(actor, method, _destination(), kind)
        if kind == RECOVERY_CODE:
            flash("That recovery code is used up. Replace a lost device under Account.", "info")
        return redirect(destination, 303)
    kind, recovery_codes = _enrol(actor)
    destination = sign_in_as(actor, method, _destination(), kind)
    return redirect_showing(PAGE, recovery_codes=recovery_codes, destination=destination)
