"""Turn any exception into an error response: JSON for programs, a page for browsers."""

import logging
from urllib.parse import urlencode

from flask import Flask, flash, make_response, redirect, render_template, request
from flask_wtf.csrf import CSRFError
from werkzeug import Response
from werkzeug.exceptions import HTTPException, MethodNotAllowed, RequestEntityTooLarge

from portal.base.database import UNAVAILABLE
from portal.base.errors import Invalid, PortalError, RateLimited, TooLarge, Unauthenticated
from portal.web.api.routing import json_reply
from portal.web.forms.addresses import is_reopened_form, page_of_button, page_of_form, sending_page
from portal.web.middleware.sessions import API_PREFIX, SCIM_PREFIX
from portal.web.scim.replies import error_reply as scim_error_reply

log = logging.getLogger(__name__)

# When a button is refused with one of these, its own page says why.
_REFUSALS = (403, 404, 409, 422, 429)
_SESSION_ENDED = (
    "Your session has ended, so nothing was done. Sign in to return to the page and try again. "
    "What you typed is kept, apart from secrets, URLs and files."
)


def _with_status(status: int, code: str, message: str) -> PortalError:
    error = PortalError(message, code)
    error.status = status
    return error


def _as_portal_error(error: Exception) -> PortalError:
    if isinstance(error, PortalError):
        return error
    if isinstance(error, CSRFError):
        return PortalError("This form has expired, so nothing was done. Send it again.", "csrf")
    if isinstance(error, RequestEntityTooLarge):
        limit = request.max_content_length
        return TooLarge(f"The request is larger than {limit} bytes, or has too many fields.")
    if isinstance(error, HTTPException):
        code = error.name.lower().replace(" ", "_")
        return _with_status(error.code or 500, code, error.description or error.name)
    if (
        isinstance(error, UnicodeEncodeError)
        and "surrogate" in error.reason
        and request.method != "GET"
    ):
        # Only a JSON escape in a body can bring one in. Names and notes are cleaned as they are
        # stored, but a secret or an address must not be changed silently.
        return Invalid("The request holds half of a surrogate pair, which is not text.")
    if isinstance(error, UNAVAILABLE):
        log.error("The database is unavailable.", exc_info=error)
        return _with_status(503, "unavailable", "The database is unavailable. Try again shortly.")
    log.error("A request failed.", exc_info=error)
    return _with_status(500, "internal_error", "The portal failed. Its log has the details.")


def _redirect_to_sign_in() -> Response:
    """Signing in leads back to the page, where static/js/drafts.js restores what was typed."""
    if request.method == "GET":
        return redirect(f"/sign-in?{urlencode({'next': request.full_path.rstrip('?')})}")
    if (path := sending_page()) is None or request.path == "/sign-out":
        return redirect("/sign-in")
    flash(_SESSION_ENDED, "error")
    return redirect(f"/sign-in?{urlencode({'next': path})}", 303)


def _handle_error(raised: Exception) -> Response:
    is_scim = request.path.startswith(SCIM_PREFIX)
    if not is_scim and is_reopened_form(raised):
        return redirect(page_of_form(), 303)
    error = _as_portal_error(raised)
    if is_scim:
        response: Response = scim_error_reply(error)
    elif request.path.startswith(API_PREFIX) or (
        request.authorization and "Cookie" not in request.headers
    ):
        body = {"code": error.code, "message": error.message, "details": error.details}
        response = json_reply({"error": body}, error.status)
        if error.status == 401:
            response.headers["WWW-Authenticate"] = "Bearer"
    elif isinstance(error, Unauthenticated):
        return _redirect_to_sign_in()
    elif error is raised and error.status in _REFUSALS and (path := page_of_button()):
        gone = " It may have been removed already." if error.status == 404 else ""
        flash(error.message + gone, "error")
        return redirect(path, 303)
    else:
        context: dict[str, object] = {
            "status": error.status,
            "code": error.code,
            "message": error.message,
            "form_page": sending_page(),
        }
        if error.status >= 500 or error.status == 429:
            # Rendering the navigation needs the database, which may be what failed or is busy.
            context["actor"] = None
        response = make_response(render_template("error.html", **context), error.status)
    if isinstance(error, RateLimited) or error.status == 503:
        response.headers["Retry-After"] = str(getattr(error, "retry_after", 2))
    if isinstance(raised, MethodNotAllowed):
        response.headers["Allow"] = ", ".join(raised.valid_methods or ())
    return response


def install(app: Flask) -> None:
    app.register_error_handler(Exception, _handle_error)
