"""The pages of tokens: a person's own, and the applications'."""

import time
from collections.abc import Iterable

from flask import render_template, request
from flask.typing import ResponseReturnValue

from portal.access.actor import Actor, Scope
from portal.access.sign_in.tokens import (
    USER_HEADER,
    tokens_of,
    tokens_of_former_admins,
    withheld_scopes,
)
from portal.actions.sign_in.tokens import create_token, revoke_token
from portal.base.settings import settings
from portal.logic.json_schemas import invalid_field
from portal.logic.sign_in.lifetimes import DAY, token_choices
from portal.models.people import User
from portal.web.forms import form_text, redirect_with_success
from portal.web.forms.confirmation import confirmed
from portal.web.forms.submissions import redirect_showing
from portal.web.pages.routing import Permission, form_of, page

APPLICATIONS_PATH = "/admin/applications"
SCOPES = {
    Scope.CHAT: "List tools, submit calls and read their results. It cannot approve.",
    Scope.APPROVE: "Approve and reject calls as you. Keep it away from anything a model controls.",
    Scope.CONNECTIONS: "Add, change and connect your connections.",
    Scope.ADMIN: "Everything that you can do as an administrator.",
    Scope.AUDIT: "Search, read and export evidence, as an auditor.",
    Scope.AUDIT_LOG: "Follow the feed of the audit log, and nothing else.",
}


def _offered_scopes(actor: Actor) -> list[Scope]:
    return [scope for scope in SCOPES if scope not in withheld_scopes(actor)]


def _render(actor: Actor, template: str, usual_days: int, **context: object) -> str:
    cap = actor.tenant.token_days
    usual = str(min(usual_days, cap or usual_days))
    return render_template(
        template, lifetimes=token_choices(cap), usual_days=usual, now=time.time(), **context
    )


def issue_token(
    actor: Actor, owner: User | None, scopes: Iterable[str], cap: int | None
) -> ResponseReturnValue:
    if (days := form_text("days")) not in token_choices(cap):
        raise invalid_field("days", "Choose one of the listed times.")
    name, lifetime = form_text("name"), int(days) * DAY if days else None
    secret, token = create_token(actor, actor.tenant.id, owner, name, scopes, lifetime)
    return redirect_showing(request.path, secret=secret, issued={"name": token.name})


@page("/tokens", Permission.USER)
def show(actor: Actor) -> str:
    return _render(
        actor,
        "sign_in/tokens.html",
        usual_days=90,
        tokens=tokens_of(actor.tenant.id, actor.user.id),
        scopes=[(str(scope), str(scope), SCOPES[scope]) for scope in _offered_scopes(actor)],
        api_url=f"{settings().base_url}/api/v1",
    )


@form_of(show, recent=True)
def create(actor: Actor) -> ResponseReturnValue:
    if not set(_offered_scopes(actor)).issuperset(scopes := request.form.getlist("scopes")):
        raise invalid_field("scopes", "Choose from the listed scopes.")
    return issue_token(actor, actor.user, scopes, actor.tenant.token_days)


@page("/tokens/<token_id>/revoke", Permission.USER, ["POST"])
def revoke(actor: Actor, token_id: str) -> ResponseReturnValue:
    with confirmed(actor, "Revoke this token?", own=True):
        revoke_token(actor, actor.tenant.id, actor.user.id, token_id)
    return redirect_with_success("The token is revoked.", "/tokens")


@page(APPLICATIONS_PATH, Permission.ADMIN)
def applications(actor: Actor) -> str:
    return _render(
        actor,
        "sign_in/applications.html",
        usual_days=365,
        tokens=tokens_of(actor.tenant.id, None),
        orphaned=tokens_of_former_admins(actor.tenant.id),
        header=USER_HEADER,
    )


@form_of(applications, recent=True)
def create_for_application(actor: Actor) -> ResponseReturnValue:
    return issue_token(actor, None, request.form.getlist("scopes"), actor.tenant.token_days)


@page(f"{APPLICATIONS_PATH}/<token_id>/revoke", Permission.ADMIN, ["POST"])
def revoke_for_application(actor: Actor, token_id: str) -> ResponseReturnValue:
    with confirmed(actor, "Revoke this token?"):
        revoke_token(actor, actor.tenant.id, None, token_id)
    return redirect_with_success("The token is revoked.", APPLICATIONS_PATH)
