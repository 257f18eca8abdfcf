"""Adding a personal connection, and changing its settings."""

from flask import flash, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from portal.access.actor import Actor
from portal.access.connections.lookup import access_personal
from portal.access.secrets import client_secret_location, has_secret, token_location
from portal.actions.connections import personal_connections, user_connections
from portal.base.errors import Forbidden, RateLimited
from portal.base.jsontext import JsonObject
from portal.base.settings import settings
from portal.logic.connections.document import OAUTH_FIELDS, secret_destination
from portal.logic.connections.oauth_client_metadata import callback_url
from portal.logic.connections.states import ConnectionStatus
from portal.logic.sharing.form import inactive_from
from portal.models.connections import UserConnection
from portal.web.forms.confirmation import confirmed
from portal.web.forms.typed_secrets import TypedSecret
from portal.web.pages.connections.header_fields import COMMON_KEYS, posted_fields, shown_fields
from portal.web.pages.routing import Permission, form_of, page

_OAUTH_TEXT_FIELDS = ("oauthClientId", "oauthIssuer", "oauthResource")
_SECRET_FIELDS = {"bearer": "bearerToken", "user_oauth": "oauthClientSecret"}
_TOOL_FILTERS = ("allowedTools", "deniedTools")
_OAUTH_CHECKBOXES = ("oauthPinScopes", "oauthAssumePkce", "oauthOmitResource", "oauthOfflineAccess")


@page("/tools/add", Permission.USER)
def add(actor: Actor) -> str:
    return _render_form(actor, None, {"mode": "anonymous"})


@form_of(add)
def create(actor: Actor) -> ResponseReturnValue:
    saved = personal_connections.add_connection(actor, _checked_document(actor, None))
    return _connect(actor, saved)


@page("/tools/connections/<slug>/settings", Permission.USER)
def edit(actor: Actor, slug: str) -> str:
    user_connection = access_personal(actor, slug)
    chosen = {"mode": "bearer"} if "token" in request.args else {}
    return _render_form(actor, user_connection, _form_values(user_connection) | chosen)


@form_of(edit)
def update(actor: Actor, slug: str) -> ResponseReturnValue:
    document = _checked_document(actor, access_personal(actor, slug))
    document["revision"] = request.form.get("revision", 0, int)
    with confirmed(actor, "Save these settings?", own=True):
        saved = personal_connections.update_connection(actor, slug, document)
    return _connect(actor, saved)


def _typed_secret(actor: Actor, document: JsonObject) -> TypedSecret:
    field = _SECRET_FIELDS.get(document["auth"]["mode"], "")
    return TypedSecret(actor, field, secret_destination(document))


def _checked_document(actor: Actor, old: UserConnection | None) -> JsonObject:
    document = _posted_document(old) | posted_fields(actor, shared=False)
    secret = _typed_secret(actor, document)
    secret.check()
    return document | ({secret.field: secret.value} if secret.field else {})


def _connect(actor: Actor, saved: UserConnection) -> ResponseReturnValue:
    if saved.status == ConnectionStatus.DISABLED:
        flash("Saved. The connection is still disabled.", "success")
    else:
        try:
            user_connections.connect(actor, saved.spec.slug)
        except (Forbidden, RateLimited) as error:
            flash(f"Saved, but not connected. {error.message}", "error")
    return redirect(url_for("connections.user_connections.show", slug=saved.spec.slug))


def _posted_document(old: UserConnection | None) -> JsonObject:
    """Merge the form into the stored document, which keeps the keys that only the API sets."""
    form, stored = request.form, old.spec.masked_document if old else {}
    mode = form.get("mode", "anonymous")
    document = {
        key: value for key, value in stored.items() if key not in (*OAUTH_FIELDS, *COMMON_KEYS)
    }
    for key in _TOOL_FILTERS:
        if key in form:
            document[key] = [line.strip() for line in form[key].splitlines() if line.strip()]
    document |= inactive_from(form)
    document |= {key: form.get(key, "") for key in ("displayName", "endpoint")}
    document["auth"] = {"mode": mode}
    if mode == "bearer":
        if header := form.get("header", "").strip():
            document["auth"]["header"] = header
    elif mode == "user_oauth":
        document |= {key: form.get(key) for key in _OAUTH_TEXT_FIELDS}
        document |= {key: key in form for key in _OAUTH_CHECKBOXES}
        document["oauthScopes"] = form.get("oauthScopes", "").replace(",", " ").split()
    return document


def _form_values(user_connection: UserConnection) -> JsonObject:
    document = user_connection.spec.masked_document
    scopes = " ".join(document.get("oauthScopes", ()))
    return (
        document
        | dict(document["auth"])
        | {key: "\n".join(document[key]) for key in _TOOL_FILTERS}
        | {"oauthScopes": scopes}
    )


def _saved_secrets(user_connection: UserConnection | None) -> list[str]:
    """The fields for which a secret is stored."""
    if user_connection is None:
        return []
    locations = {
        "bearerToken": token_location(user_connection),
        "oauthClientSecret": client_secret_location(user_connection.connection),
    }
    return [field for field, location in locations.items() if has_secret(location)]


def _render_form(actor: Actor, user_connection: UserConnection | None, values: JsonObject) -> str:
    is_refused = request.method == "POST"
    return render_template(
        "connections/settings.html",
        user_connection=user_connection,
        form=request.form if is_refused else values,
        saved=_saved_secrets(user_connection),
        secret=_typed_secret(actor, _posted_document(user_connection)) if is_refused else None,
        shown=shown_fields(actor, user_connection.connection if user_connection else None),
        callback_url=callback_url(settings().base_url),
    )
