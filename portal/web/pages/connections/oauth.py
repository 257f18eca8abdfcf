"""The OAuth callback and its outcome page, and what the portal publishes about itself."""

from flask import redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue
from werkzeug import Response

from portal.access.actor import Actor
from portal.access.connections.oauth_records import kept_earlier_sign_in
from portal.actions.connections.discovery_waits import await_connection
from portal.actions.connections.oauth import accept_callback
from portal.base.crypto.identity_keys import public_key_set
from portal.base.errors import NotFound
from portal.base.settings import settings
from portal.logic.connections import oauth_client_metadata as metadata
from portal.web.api.routing import json_reply
from portal.web.pages.routing import Permission, page

WAIT_SECONDS = 3


@page(metadata.CALLBACK_PATH, Permission.USER)
def callback(actor: Actor) -> Response:
    user_connection = accept_callback(actor, request.args)
    # Takes the code out of the address bar, and makes reloading harmless.
    return redirect(url_for("connections.oauth.outcome", slug=user_connection.spec.slug), 303)


@page("/oauth/outcome/<slug>", Permission.USER)
def outcome(actor: Actor, slug: str) -> str:
    user_connection = await_connection(actor, slug, WAIT_SECONDS)
    return render_template(
        "connections/oauth_outcome.html",
        spec=user_connection.spec,
        user_connection=user_connection,
        still_signed_in=kept_earlier_sign_in(user_connection),
    )


@page(metadata.METADATA_PATH, Permission.PUBLIC)
def client_metadata() -> Response:
    client_id = metadata.metadata_url(settings().base_url, settings().client_metadata_url)
    if client_id is None:
        raise NotFound("No client metadata is published. See MCP_PORTAL_CLIENT_METADATA_URL.")
    fields = metadata.client_metadata(settings().base_url)
    response = json_reply({"client_id": client_id, **fields, "token_endpoint_auth_method": "none"})
    response.headers["Cache-Control"] = "public, max-age=3600"
    return response


@page("/.well-known/jwks.json", Permission.PUBLIC)
def key_set() -> ResponseReturnValue:
    """The public keys with which a server checks `X-Portal-Identity`."""
    return public_key_set()
