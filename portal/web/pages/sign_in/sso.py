"""Signing in through a tenant's OpenID Connect provider."""

import hmac
import logging

from flask import redirect, render_template, request, session
from flask.typing import ResponseReturnValue

from portal.access.actor import Actor
from portal.access.sign_in.policy import sole_tenant
from portal.access.sign_in.sso import enabled_provider
from portal.actions.sign_in import sso_sign_in
from portal.actions.sign_in.sso_accounts import SINGLE_SIGN_ON
from portal.base.errors import Forbidden, PortalError
from portal.base.settings import settings
from portal.logic.sign_in import sso
from portal.logic.sign_in.redirects import local_path
from portal.logic.sign_in.sso_refusals import Cause, Refused, expired
from portal.models.sign_in import SsoAttempt, SsoProvider
from portal.web.forms import form_text
from portal.web.forms.reauthentication import CARRIED_FIELDS
from portal.web.middleware.sessions import own_cookies, session_actor, set_cookie, sign_in_as
from portal.web.pages.routing import Permission, page

log = logging.getLogger(__name__)

WAIT_SECONDS = 10
# Each attempt has a cookie of its own, so that tabs cannot overwrite one another's.
MAX_COOKIES = 20


@page("/sso", Permission.PUBLIC)
def choose() -> ResponseReturnValue:
    if slug := request.args.get("tenant", "").strip():
        return start(slug)
    return start(tenant.slug) if (tenant := sole_tenant()) else _form()


def _form(error: PortalError | None = None) -> ResponseReturnValue:
    context = {"error": error, "next": local_path(request.args.get("next"))}
    return render_template("sign_in/sso.html", **context), error.status if error else 200


@page("/sso/<slug>", Permission.PUBLIC)
def start(slug: str) -> ResponseReturnValue:
    try:
        provider = enabled_provider(slug)
    except PortalError as error:
        return _form(error)
    if not provider.authorization_endpoint:
        return _form(
            Forbidden("The provider has not answered yet. Try again, or ask an administrator.")
        )
    next_path = local_path(request.args.get("next"))
    auth_request = sso_sign_in.begin_attempt(provider, request.remote_addr, next_path=next_path)
    return _go_to(provider, auth_request, sso_sign_in.PROVIDER_SECONDS)


@page("/account/reauthenticate", Permission.USER, ["POST"], once=False)
def reauthenticate(actor: Actor) -> ResponseReturnValue:
    """The attempt keeps the form that needs the proof, and `callback` sends it on."""
    provider = enabled_provider(actor.tenant.slug)
    carried = {name: form_text(name) for name in CARRIED_FIELDS}
    carried["held_for"] = local_path(carried["held_for"])
    auth_request = sso_sign_in.begin_reauthentication(actor, provider, carried, request.remote_addr)
    return _go_to(provider, auth_request, sso_sign_in.REAUTHENTICATION_SECONDS, fresh=True)


def _go_to(
    provider: SsoProvider, auth_request: sso.AuthorizationRequest, seconds: int, fresh: bool = False
) -> str:
    callback = sso.callback_url(settings().base_url, provider.tenant.slug)
    url = sso.authorization_url(
        provider.authorization_endpoint or "",
        provider.client_id,
        provider.scopes,
        callback,
        auth_request,
        other_account="other_account" in request.args,
        fresh=fresh,
    )
    earlier = [name for name in own_cookies() if name.startswith(_cookie_name(""))]
    for name in earlier[: 1 - MAX_COOKIES]:
        set_cookie(name, "", 0)
    lifetime = seconds + sso_sign_in.ATTEMPT_SECONDS
    set_cookie(_cookie_name(auth_request.state), auth_request.secret, lifetime)
    # Redirect by meta refresh, since the CSP's form-action blocks an HTTP redirect after a form.
    return _redirect_page(f"Signing in to {provider.tenant.name}", url)


def _cookie_name(state: str) -> str:
    return f"sso-{state[:12]}"


def _redirect_page(title: str, url: str, pause: int = 0) -> str:
    return render_template("sign_in/redirecting.html", title=title, url=url, pause=pause)


def _own_attempt(slug: str) -> tuple[SsoAttempt, sso.AuthorizationRequest]:
    """The attempt that `state` names, if this browser began it, and for this tenant."""
    state = request.args.get("state", "")
    auth_request = sso.AuthorizationRequest(own_cookies().get(_cookie_name(state), ""))
    if not hmac.compare_digest(state.encode(), auth_request.state.encode()):
        raise expired()
    attempt = sso_sign_in.attempt_of(state)
    if attempt.tenant.slug != slug.lower():
        raise expired()
    return attempt, auth_request


def _refusal_page(slug: str, refusal: Refused, attempt: SsoAttempt | None) -> ResponseReturnValue:
    if refusal.cause is Cause.EXPIRED:
        if (actor := session_actor()) and actor.tenant.slug == slug.lower():
            # Back, or a reload, after a sign-in that worked.
            return redirect("/", 303)
        log.warning("Single sign-on to %r failed (expired): %r", slug[:64], refusal.message)
    html = render_template(
        "sign_in/sso_refused.html",
        heading=refusal.cause.heading,
        refusal=refusal,
        slug=slug,
        next=attempt.next_path if attempt else "/",
    )
    return html, refusal.status


@page("/sso/<slug>/callback", Permission.PUBLIC)
def callback(slug: str) -> ResponseReturnValue:
    attempt = None
    try:
        attempt, auth_request = _own_attempt(slug)
        sso_sign_in.submit_callback(attempt, auth_request, request.args.to_dict())
    except Refused as refusal:
        return _refusal_page(slug, refusal, attempt)
    if attempt.carried:
        carried = attempt.carried | {"sso_state": auth_request.state}
        return render_template("sign_in/resume.html", carried=carried)
    return redirect(f"/sso/{attempt.tenant.slug}/finish?state={auth_request.state}", 303)


@page("/sso/<slug>/finish", Permission.PUBLIC)
def finish(slug: str) -> ResponseReturnValue:
    attempt = None
    try:
        attempt, auth_request = _own_attempt(slug)
        if attempt.carried:
            raise expired()
        actor = sso_sign_in.wait_for_sign_in(attempt, WAIT_SECONDS)
    except Refused as refusal:
        return _refusal_page(slug, refusal, attempt)
    if actor is None:
        return _redirect_page("Checking your sign-in", request.full_path, pause=1)
    destination = sign_in_as(actor, SINGLE_SIGN_ON.label, attempt.next_path)
    session["authenticated_at"] = attempt.authenticated_at or 0
    set_cookie(_cookie_name(auth_request.state), "", 0)
    return redirect(destination, 303)
