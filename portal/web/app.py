"""The Flask application factory."""

from datetime import timedelta
from functools import partial

from flask import Flask, Response
from flask_wtf import CSRFProtect
from werkzeug.middleware.proxy_fix import ProxyFix

from portal.base.crypto import keys
from portal.base.modules import import_all
from portal.base.settings import MIB, settings
from portal.web import templating
from portal.web.api.routing import ROUTES
from portal.web.mcp import endpoint as mcp_endpoint
from portal.web.middleware import error_handlers, guards, request_logging, request_shares, sessions
from portal.web.middleware.bounded_request import BoundedRequest
from portal.web.pages.routing import PAGES
from portal.web.scim import routes as scim_routes

_COMMON_HEADERS = {"X-Content-Type-Options": "nosniff", "Cache-Control": "no-store"}
_PAGE_HEADERS = _COMMON_HEADERS | {
    "Content-Security-Policy": (
        "default-src 'self'; base-uri 'none'; object-src 'none'; frame-ancestors 'none'; "
        "form-action 'self'"
    ),
    "Referrer-Policy": "same-origin",
    "X-Frame-Options": "DENY",
}


def create_app() -> Flask:
    """The database must be attached and migrated."""
    app = Flask("portal.web")
    app.request_class = BoundedRequest
    _configure(app)
    request_shares.install(app)
    sessions.install(app)
    CSRFProtect(app)
    templating.install(app)
    error_handlers.install(app)
    app.before_request(guards.require_declaration)
    app.after_request(_add_security_headers)
    _add_routes(app)
    mcp_endpoint.install(app)
    scim_routes.install(app)
    request_logging.install(app)
    if proxies := settings().trusted_proxies:
        app.wsgi_app = ProxyFix(app.wsgi_app, x_for=proxies, x_proto=proxies)  # type: ignore[method-assign]
    return app


def _configure(app: Flask) -> None:
    # Escaping can make a text six times as long in a request as it is in the arguments.
    max_body = max(6 * settings().max_argument_bytes + MIB, 4 * MIB)
    app.config.update(
        # For CSRF tokens. The oldest key is the one that all processes agree on when one is added.
        SECRET_KEY=keys.signing_keys("forms")[-1],
        SESSION_COOKIE_NAME="__Host-portal" if _is_https() else "portal",
        SESSION_COOKIE_SECURE=_is_https(),
        SESSION_COOKIE_SAMESITE="Lax",
        SESSION_REFRESH_EACH_REQUEST=False,
        PERMANENT_SESSION_LIFETIME=timedelta(days=14),
        MAX_CONTENT_LENGTH=max_body,
        MAX_FORM_MEMORY_SIZE=max_body,
        MAX_FORM_PARTS=20_000,
        # `page` checks the token after the permission, so an expired session leads to sign-in.
        WTF_CSRF_CHECK_DEFAULT=False,
        WTF_CSRF_TIME_LIMIT=None,
        # It compares Referer with Host, which a proxy may have rewritten.
        WTF_CSRF_SSL_STRICT=False,
    )


def _is_https() -> bool:
    return settings().base_url.startswith("https:")


def _add_routes(app: Flask) -> None:
    import_all("portal.web.api")
    import_all("portal.web.pages")
    app.url_map.merge_slashes = False
    add_rule = partial(app.add_url_rule, provide_automatic_options=False)
    for route in ROUTES:
        path = sessions.API_PREFIX + route.path
        add_rule(path, route.endpoint, route.view, methods=[route.method])
    for path, endpoint, view, methods in PAGES:
        add_rule(path, endpoint, view, methods=methods)


def _add_security_headers(response: Response) -> Response:
    is_json = response.content_type == "application/json"
    for name, value in (_COMMON_HEADERS if is_json else _PAGE_HEADERS).items():
        response.headers.setdefault(name, value)
    if _is_https():
        response.headers["Strict-Transport-Security"] = "max-age=31536000"
    return response
