"""The routes under `/scim/v2`, and who may use them.

The SCIM library takes about 15 MB and 0.4 s to import. So the views are named here as text, and
imported by the first request that has a valid token.
"""

from collections.abc import Callable
from functools import cache
from importlib import import_module

from flask import Flask, Response, request

from portal.access.actor import Scope
from portal.access.sign_in.tokens import authenticate, authenticate_directory, scim_token
from portal.actions.people.directory_health import record_refusal, record_request
from portal.actions.sign_in.tokens import record_token_use
from portal.base.database import release
from portal.base.errors import Forbidden, NotFound, PortalError
from portal.models.people import User
from portal.web.middleware.guards import bearer_credentials
from portal.web.middleware.request_shares import count_for_user
from portal.web.middleware.sessions import SCIM_PREFIX

_ROUTES = (
    ("GET", "/ServiceProviderConfig", "discovery.configuration"),
    ("GET", "/ResourceTypes", "discovery.resource_types"),
    ("GET", "/ResourceTypes/<type_id>", "discovery.resource_types"),
    ("GET", "/Schemas", "discovery.schemas"),
    ("GET", "/Schemas/<schema_id>", "discovery.schemas"),
    ("POST", "/.search", "search.everything"),
    ("GET", "/Users", "search.users"),
    ("POST", "/Users/.search", "search.users"),
    ("POST", "/Users", "users.create"),
    ("GET", "/Users/<user_id>", "users.show"),
    ("PUT", "/Users/<user_id>", "users.replace"),
    ("PATCH", "/Users/<user_id>", "users.patch"),
    ("DELETE", "/Users/<user_id>", "users.delete"),
    ("GET", "/Groups", "search.groups"),
    ("POST", "/Groups/.search", "search.groups"),
    ("POST", "/Groups", "groups.create"),
    ("GET", "/Groups/<role_id>", "groups.show"),
    ("PUT", "/Groups/<role_id>", "groups.replace"),
    ("PATCH", "/Groups/<role_id>", "groups.patch"),
    ("DELETE", "/Groups/<role_id>", "groups.delete"),
)


def install(app: Flask) -> None:
    for method, path, name in _ROUTES:
        app.add_url_rule(
            SCIM_PREFIX + path,
            f"scim.{name}.{method.lower()}",
            _guarded(name),
            provide_automatic_options=False,
            methods=[method],
            strict_slashes=False,
        )


@cache
def _guarded(name: str) -> Callable[..., Response]:
    module, function = name.split(".")

    def view(**values: str) -> Response:
        secret, named_user = bearer_credentials()
        if (token := scim_token(secret)) is None:
            authenticate(secret, named_user)
            raise Forbidden("The token must have the scim scope.", "missing_scope")
        count_for_user(token.tenant_id, token.id)
        try:
            directory = authenticate_directory(token)
            record_token_use(token)
            release()
            target = getattr(import_module(f"{__package__}.{module}"), function)
            with import_module(f"{__package__}.parsing").scim_request():
                response: Response = target(directory, **values)
        except PortalError as error:
            # A 404 is how a directory learns that someone is gone.
            if not isinstance(error, NotFound):
                record_refusal(token.tenant_id, _describe(token.tenant_id, values), error.message)
            raise
        record_request(token.tenant_id)
        return response

    view.permission = (Scope.SCIM,)  # type: ignore[attr-defined]
    return view


def _describe(tenant_id: str, values: dict[str, str]) -> str:
    """The request, with the address of the user that it is about."""
    user = User.get_or_none(tenant=tenant_id, id=values.get("user_id", ""))
    path = f"/Users ({user.email})" if user else request.path.removeprefix(SCIM_PREFIX)
    return f"{request.method} {path}"
