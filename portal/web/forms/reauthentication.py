"""Asking a signed-in person to prove who they are, before a form acts.

The page that asks carries the form encrypted, and posts it to the form's own address with the
proof. The view then gets the form as it was first sent, so it still acts once.
"""

import time

from flask import g, render_template, request, session
from flask.typing import ResponseReturnValue
from werkzeug.datastructures import ImmutableMultiDict

from portal.access.actor import Actor
from portal.actions.sign_in import reauthentication, sessions
from portal.base import jsontext
from portal.base.errors import PortalError
from portal.base.jsontext import JsonObject
from portal.web.forms import confirmation, form_text

RECENT_SECONDS = 10 * 60
#: The fields that carry a form through the page that asks, and through the provider's.
CARRIED_FIELDS = ("held_form", "held_for", "purpose", "came_from")


class Unproved(PortalError):
    """`page` answers it with the page that asks."""

    def __init__(self, actor: Actor, call: JsonObject | None, problem: PortalError | None) -> None:
        super().__init__("Confirm who you are.")
        self.actor, self.call, self.problem = actor, call, problem


def require_recent(actor: Actor) -> None:
    # A provider can sign someone in without asking them anything, so its own time counts.
    signed_in_at = 0 if session["by_sso"] else session["began_at"]
    if max(signed_in_at, session.get("authenticated_at", 0)) < time.time() - RECENT_SECONDS:
        sessions.record_sign_in(actor, prove(actor), request.remote_addr)
        session["authenticated_at"] = time.time()


def prove(actor: Actor, call: JsonObject | None = None) -> str:
    """Use up the proof that came with this form, and return its method. Raises `Unproved`.

    `call` has the `tool` and `arguments` that the proof must have been given for.
    """
    purpose, ip = _purpose(call), request.remote_addr
    if "proof" not in g or g.proof.get("purpose") != purpose:
        raise Unproved(actor, call, None)
    try:
        # An approval is decided again if it loses a race for a running total.
        if "proved_by" not in g:
            g.proved_by = reauthentication.verify(actor, purpose, bool(call), g.proof, ip)
    except PortalError as error:
        raise Unproved(actor, call, error) from None
    return str(g.proved_by)


def _purpose(call: JsonObject | None) -> str:
    return jsontext.digest([request.path, call])


def ask(asked: Unproved) -> ResponseReturnValue:
    address, purpose = request.full_path.removesuffix("?"), _purpose(asked.call)
    values = confirmation.seal_form(), address, purpose, confirmation.way_back()
    html = render_template(
        "sign_in/reauthenticate.html",
        call=asked.call,
        error=asked.problem,
        methods=reauthentication.methods_of(asked.actor, purpose, for_call=bool(asked.call)),
        carried=dict(zip(CARRIED_FIELDS, values, strict=True)),
    )
    return html, asked.problem.status if asked.problem else 200


def restore_form() -> None:
    """Give the view the form that was carried, and set the proof aside."""
    if sealed := form_text("held_form"):
        g.proof, request.form = request.form, ImmutableMultiDict(confirmation.open_form(sealed))
