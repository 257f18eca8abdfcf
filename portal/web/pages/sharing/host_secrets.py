"""The tenant's store of secrets for shared connections."""

from collections.abc import Mapping
from functools import partial

from flask import g, render_template, request
from flask.typing import ResponseReturnValue

from portal.access.actor import Actor
from portal.access.sharing.host_secrets import secret_uses
from portal.actions.sharing import host_secrets
from portal.web.forms import redirect_with_success
from portal.web.forms.confirmation import confirmed
from portal.web.forms.typed_secrets import TypedSecret
from portal.web.pages.routing import REFUSALS, Permission, page

ALL = "/admin/secrets"
_VALUE_FIELDS = {"client_credentials": "key", "client_certificate": "certificate"}


def _destination(given: Mapping[str, str]) -> dict[str, str]:
    keys = ("reference", "mode", "endpoint", "oauthIssuer")
    return {key: value for key in keys if (value := given.get(key, "").strip())}


@page(ALL, Permission.ADMIN)
def index(actor: Actor) -> str:
    return render_template("sharing/host_secrets/index.html", uses=secret_uses(actor.tenant.id))


@page(f"{ALL}/enter", Permission.ADMIN)
def enter(actor: Actor) -> str:
    given = _destination(request.args)
    named = given.get("reference"), given.get("mode"), given.get("endpoint")
    users = [
        connection.slug
        for use in secret_uses(actor.tenant.id)
        if (use.reference, use.destination.mode, use.destination.masked_endpoint) == named
        for connection in use.connections
    ]
    return render_template(
        "sharing/host_secrets/enter.html", given=given, users=users, known_users=users
    )


@page(f"{ALL}/enter", Permission.ADMIN, ["POST"], recent=True)
def save(actor: Actor) -> ResponseReturnValue:
    given = _destination(request.form)
    field = _VALUE_FIELDS.get(given.get("mode", ""), "value")
    secret = TypedSecret(actor, field, [field, given.get("endpoint"), given.get("oauthIssuer")])
    known_users = request.form.get("knownUsers", "").split()
    render = partial(render_template, "sharing/host_secrets/enter.html", given=given, secret=secret)
    try:
        secret.check()
        saved = host_secrets.save_secret(actor, given | {"value": secret.value or ""}, known_users)
    except host_secrets.SecretInUse as error:
        return render(users=error.slugs, known_users=known_users + error.slugs), error.status
    except REFUSALS as error:
        g.form_outcome = {"error": error}
        return render(), error.status
    use = "Nothing uses it yet: no connection has this name, server URL and kind."
    if saved.connections:
        use = "It is in use from now on."
    return redirect_with_success(f"Saved {saved.reference}. {use}", ALL)


@page(f"{ALL}/<secret_id>/delete", Permission.ADMIN, ["POST"], recent=True)
def delete(actor: Actor, secret_id: str) -> ResponseReturnValue:
    with confirmed(actor, "Delete this secret?") as effects:
        if users := host_secrets.delete_secret(actor, secret_id):
            heading = "Connections that stop working, unless the host supplies the secret"
            effects[heading] = sorted(each.slug for each in users)
    return redirect_with_success("The secret was deleted.", ALL)
