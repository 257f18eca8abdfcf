"""A tenant's allowed clients, and every grant of its users."""

from flask import render_template, request
from flask.typing import ResponseReturnValue

from portal.access.actor import Actor
from portal.access.assistants.grants import (
    access_tenant_grant,
    allowed_clients,
    grants_of_tenant,
)
from portal.actions.assistants.grants import revoke_grant, set_allowed_clients
from portal.logic.assistants.redirects import destination, is_metadata_url
from portal.logic.people.validation import split_list
from portal.models.assistants import AssistantGrant
from portal.web.forms import NumberedPage, form_text, redirect_with_success, unless_changed
from portal.web.forms.confirmation import confirmed
from portal.web.pages.routing import Permission, form_of, page

PATH = "/admin/assistants"


@page(PATH, Permission.ADMIN)
def index(actor: Actor) -> str:
    grants = grants_of_tenant(actor.tenant.id, request.args.get("q", "").strip())
    shown = NumberedPage(grants.count())
    return render_template(
        "assistants/administration.html",
        grants=shown.of(grants.order_by(AssistantGrant.id.desc())),
        shown=shown,
        allowed=allowed_clients(actor.tenant.id),
        destination=destination,
        is_metadata_url=is_metadata_url,
    )


@form_of(index)
def save(actor: Actor) -> ResponseReturnValue:
    entries = split_list(form_text("allowedClients"))
    with (
        confirmed(actor, "Save the allowed clients?"),
        unless_changed(lambda: allowed_clients(actor.tenant.id)),
    ):
        revoked = set_allowed_clients(actor, entries)
    outside = f" Grants outside it were revoked: {revoked:,}." if revoked else ""
    return redirect_with_success(f"The list is saved.{outside}", PATH)


@page(f"{PATH}/<assistant_id>/revoke", Permission.ADMIN, ("POST",))
def revoke(actor: Actor, assistant_id: str) -> ResponseReturnValue:
    with confirmed(actor, "Revoke this grant?"):
        revoke_grant(actor, access_tenant_grant(actor, assistant_id).id)
    return redirect_with_success("The grant was revoked.", PATH)
