"""Password links by mail: asking for one's own, sending other people theirs, and the mail log."""

from flask import flash, redirect, render_template, request
from flask.typing import ResponseReturnValue

from portal.access.actor import Actor
from portal.access.notifications.channels import mail_deliveries, mail_is_set_up
from portal.access.people.accounts import access_user
from portal.actions.notifications import password_mail
from portal.base.errors import NotFound
from portal.web.forms import form_text, is_checked, redirect_with_success
from portal.web.pages.routing import Permission, form_of, page

FORGOT_PATH = "/forgot-password"
LOG_PATH = "/admin/mail"
PAGE_SIZE = 50


def _require_mail() -> None:
    if not mail_is_set_up():
        raise NotFound("This portal sends no mail. Ask an administrator for a reset link.")


@page(FORGOT_PATH, Permission.PUBLIC)
def forgot() -> str:
    _require_mail()
    return render_template("notifications/forgot_password.html")


@form_of(forgot)
def request_reset() -> ResponseReturnValue:
    _require_mail()
    password_mail.request_reset(form_text("email"), request.remote_addr)
    return redirect(f"{FORGOT_PATH}?asked", 303)


@page(LOG_PATH, Permission.ADMIN)
def log(actor: Actor) -> str:
    deliveries = mail_deliveries(actor, request.args.get("cursor"), PAGE_SIZE)
    return render_template("notifications/mail_log.html", deliveries=deliveries)


@page("/admin/users/<user_id>/mail-link", Permission.ADMIN, ["POST"], recent=True)
def mail_link(actor: Actor, user_id: str) -> ResponseReturnValue:
    user = access_user(actor.tenant.id, user_id)
    password_mail.mail_new_link(actor, user)
    return redirect_with_success(f"A mail to {user.email} is queued.", f"/admin/users/{user.id}")


@page(f"{LOG_PATH}/invitations", Permission.ADMIN, ["POST"], recent=True)
def mail_invitations(actor: Actor) -> ResponseReturnValue:
    if count := password_mail.mail_invitations(actor, actor.tenant.id, is_checked("replace")):
        return redirect_with_success(f"Invitations queued: {count:,}.", LOG_PATH)
    flash("No one needs a new link.", "error")
    return redirect(LOG_PATH, 303)
