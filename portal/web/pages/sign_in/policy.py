"""A tenant's sign-in policy."""

from flask import render_template, request
from flask.typing import ResponseReturnValue

from portal.access.actor import Actor
from portal.access.sign_in.policy import policy_view, why_sso_cannot_be_required
from portal.actions.sign_in.policy import update_policy
from portal.base.jsontext import JsonObject
from portal.logic.json_schemas import invalid_field
from portal.models.people import Tenant
from portal.web.forms import form_text, is_checked, redirect_with_success, unless_changed
from portal.web.forms.confirmation import confirmed
from portal.web.middleware.sessions import session_is_allowed
from portal.web.pages.routing import Permission, form_of, page

PATH = "/admin/sign-in-policy"


def _cap(name: str) -> int | None:
    typed = form_text(name).strip()
    try:
        return int(typed) if typed else None
    except ValueError:
        raise invalid_field(name, "Enter a whole number, or leave it blank.") from None


@page(PATH, Permission.ADMIN)
def index(actor: Actor) -> str:
    saved = policy_view(actor.tenant)
    return render_template(
        "sign_in/policy.html",
        saved=saved,
        form=request.form if request.method == "POST" else saved,
        obstacle=None if saved["requireSso"] else why_sso_cannot_be_required(actor.tenant.id),
    )


@form_of(index, recent=True)
def save(actor: Actor) -> ResponseReturnValue:
    tenant_id = actor.tenant.id
    caps = {name: _cap(name) for name in ("sessionHours", "tokenDays", "grantDays")}
    given: JsonObject = {"requireSso": is_checked("requireSso"), **caps}
    given["requireFactor"] = form_text("requireFactor") or actor.tenant.factor_required_of
    with (
        confirmed(actor, "Save the sign-in policy?"),
        unless_changed(lambda: policy_view(Tenant.get_by_id(tenant_id))),
    ):
        tenant = update_policy(actor, tenant_id, given)
    if session_is_allowed(Actor(tenant, actor.user)):
        return redirect_with_success("The sign-in policy is saved.", PATH)
    message = "The sign-in policy is saved, and it has ended your session. Sign in again."
    return redirect_with_success(message, f"/sign-in?next={PATH}")
