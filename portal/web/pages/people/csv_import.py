"""Importing users from a CSV file, and inviting many at once."""

import base64
import binascii

from flask import Response, flash, redirect, render_template, request
from flask.typing import ResponseReturnValue

from portal.access.actor import Actor
from portal.access.people.accounts import find_users
from portal.access.people.csv_import import access_gained, plan_import
from portal.access.sharing.access_changes import changes_view
from portal.actions.people.csv_import import apply_plan
from portal.actions.sign_in.password_links import as_csv, invite_everyone
from portal.base.errors import Invalid
from portal.base.jsontext import JsonObject
from portal.web.forms import form_text, is_checked, is_stale, redirect_with_success
from portal.web.pages.routing import Permission, form_of, page

PATH = "/admin/users/import"
_PREVIEW = "people/users/import_preview.html"


@page(PATH, Permission.ADMIN)
def index(actor: Actor) -> str:
    counts = {
        status: find_users(actor.tenant.id, status=status).count()
        for status in ("not_invited", "invitation_failed", "invited")
    }
    counts["not_invited"] += counts.pop("invitation_failed")
    return render_template("people/users/import.html", **counts)


def _effects(actor: Actor, data: bytes) -> JsonObject:
    """The preview's context. Its `previewed` holds all that the import would do."""
    plan = plan_import(actor.tenant.id, data)
    changes = access_gained(actor.tenant.id, plan)
    rows = [vars(each) | {"entry": each.entry.line} for each in plan.changes]
    previewed = [rows, plan.new_roles, plan.new_audiences, changes_view(changes)]
    # The confirmation form posts the file back, so the import matches the preview.
    encoded = base64.urlsafe_b64encode(data).decode()
    return {"plan": plan, "changes": changes, "previewed": previewed, "encoded": encoded}


@form_of(index, "/preview", once=False)
def preview(actor: Actor) -> ResponseReturnValue:
    if not (upload := request.files.get("file")):
        raise Invalid("Choose a CSV file.")
    return render_template(_PREVIEW, **_effects(actor, upload.read()))


def _previewed_file() -> bytes:
    try:
        return base64.urlsafe_b64decode(form_text("file").encode())
    except binascii.Error:
        raise Invalid("The file did not arrive whole. Choose it again.") from None


@form_of(index)
def apply(actor: Actor) -> ResponseReturnValue:
    effects = _effects(actor, _previewed_file())
    if is_stale(effects["previewed"]):
        return render_template(_PREVIEW, is_outdated=True, **effects), 409
    counts = apply_plan(actor, actor.tenant.id, effects["plan"]).counts
    message = f"Imported: {counts['created']:,} new and {counts['updated']:,} updated."
    return redirect_with_success(message, PATH if counts["created"] else "/admin/users")


@page("/admin/users/invitations", Permission.ADMIN, ["POST"], recent=True)
def invitations(actor: Actor) -> ResponseReturnValue:
    if not (links := invite_everyone(actor, actor.tenant.id, is_checked("replace"))):
        flash("No one needs a new link.", "error")
        return redirect(PATH, 303)
    attachment = {"Content-Disposition": "attachment; filename=invitations.csv"}
    return Response(as_csv(links).encode("utf-8-sig"), mimetype="text/csv", headers=attachment)
