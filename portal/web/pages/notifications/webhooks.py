"""Webhooks and their deliveries."""

from flask import render_template, request
from flask.typing import ResponseReturnValue

from portal.access.actor import Actor
from portal.access.notifications.webhooks import access_webhook, deliveries_of, webhooks_of
from portal.actions.notifications import webhooks
from portal.base.jsontext import JsonObject
from portal.logic.notifications.webhooks import STANDARD
from portal.web.forms import is_checked, redirect_with_success, unless_changed
from portal.web.forms.confirmation import confirmed
from portal.web.forms.submissions import redirect_showing
from portal.web.pages.routing import Permission, form_of, page

ALL = "/admin/webhooks"
ONE = f"{ALL}/<webhook_id>"
PAGE_SIZE = 25


def _fields() -> JsonObject:
    return {
        "url": request.form.get("url", ""),
        "format": request.form.get("format", STANDARD),
        "events": request.form.getlist("events"),
    }


@page(ALL, Permission.ADMIN)
def index(actor: Actor) -> str:
    rows = [(each, deliveries_of(each, limit=1).items) for each in webhooks_of(actor)]
    return render_template("notifications/webhooks/index.html", rows=rows)


@form_of(index, recent=True)
def add(actor: Actor) -> ResponseReturnValue:
    secret, webhook = webhooks.create_webhook(actor, _fields())
    return redirect_showing(f"{ALL}/{webhook.id}", secret=secret)


@page(ONE, Permission.ADMIN)
def show(actor: Actor, webhook_id: str) -> str:
    webhook = access_webhook(actor, webhook_id)
    return render_template(
        "notifications/webhooks/show.html",
        webhook=webhook,
        deliveries=deliveries_of(webhook, request.args.get("cursor"), PAGE_SIZE),
        edited=webhooks.settings_of(webhook),
        has_current_format=webhooks.has_current_format,
    )


@form_of(show, recent=True)
def save(actor: Actor, webhook_id: str) -> ResponseReturnValue:
    fields = _fields() | {"enabled": is_checked("enabled")}
    with unless_changed(lambda: webhooks.settings_of(access_webhook(actor, webhook_id))):
        was_for_chat = access_webhook(actor, webhook_id).format != STANDARD
        webhook = webhooks.update_webhook(actor, webhook_id, fields)
    if was_for_chat and webhook.format == STANDARD:
        # A program needs the signing secret, and a chat channel's is never shown.
        secret, _ = webhooks.replace_secret(actor, webhook_id)
        return redirect_showing(f"{ALL}/{webhook_id}", secret=secret)
    return redirect_with_success("Saved.", f"{ALL}/{webhook_id}")


@page(f"{ONE}/secret", Permission.ADMIN, ["POST"], recent=True)
def replace_secret(actor: Actor, webhook_id: str) -> ResponseReturnValue:
    with confirmed(actor, "Replace the signing secret?") as effects:
        effects["Secrets that stop signing after a day"] = [access_webhook(actor, webhook_id).url]
        secret, _ = webhooks.replace_secret(actor, webhook_id)
    return redirect_showing(f"{ALL}/{webhook_id}", secret=secret)


@page(f"{ONE}/test", Permission.ADMIN, ["POST"])
def send_test(actor: Actor, webhook_id: str) -> ResponseReturnValue:
    webhooks.send_test(actor, webhook_id)
    return redirect_with_success("A test message is on its way.", f"{ALL}/{webhook_id}")


@page(f"{ONE}/deliveries/<delivery_id>/resend", Permission.ADMIN, ["POST"])
def resend(actor: Actor, webhook_id: str, delivery_id: str) -> ResponseReturnValue:
    webhooks.send_again(actor, webhook_id, delivery_id)
    return redirect_with_success("The message is on its way again.", f"{ALL}/{webhook_id}")


@page(f"{ONE}/remove", Permission.ADMIN, ["POST"])
def remove(actor: Actor, webhook_id: str) -> ResponseReturnValue:
    with confirmed(actor, "Remove this webhook?"):
        webhooks.remove_webhook(actor, webhook_id)
    return redirect_with_success("The webhook is removed.", ALL)
