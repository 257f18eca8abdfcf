"""Declaring a page, and the forms that it holds."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial, wraps
from typing import Any

from flask import current_app, flash, g, make_response, redirect, request
from flask_wtf.csrf import CSRFError

from portal.access.actor import Actor
from portal.base.errors import Conflict, Forbidden, Invalid, RateLimited, TooLarge, Unauthenticated
from portal.logic.sign_in.redirects import local_path
from portal.web.forms import confirmation, reauthentication, submissions
from portal.web.middleware.guards import Permission, View, check_permission
from portal.web.middleware.sessions import session_actor

__all__ = ["PAGES", "REFUSALS", "Permission", "form_of", "page"]

PAGES: list[tuple[str, str, Callable[..., Any], Sequence[str]]] = []
#: The errors after which a form is shown again, as it was typed.
REFUSALS = (Conflict, Forbidden, Invalid, RateLimited, TooLarge)
#: Whether a form needs a recent sign-in, or a function that tells for the actor and the request.
Recent = bool | Callable[[Actor], bool]


def page(
    path: str,
    permission: Permission,
    methods: Sequence[str] = ("GET",),
    csrf: bool = True,
    once: bool = True,
    recent: Recent = False,
) -> Callable[[View], View]:
    """Unless the page is public, the view gets the actor first.

    Its endpoint is its module under `pages` and its name, such as `people.users.invite`. A form
    that is sent twice reaches the view once; `once=False` is for one whose repeat does no harm.
    With `recent`, a person who has not signed in lately proves who they are before it acts.
    """

    def register(view: View) -> View:
        def act(*actors: Any, **values: Any) -> Any:
            if recent(*actors) if callable(recent) else recent:
                reauthentication.require_recent(*actors)
            return view(*actors, **values)

        @wraps(view)
        def guarded(**values: Any) -> Any:
            public = permission is Permission.PUBLIC
            is_form = csrf and request.method not in ("GET", "HEAD")
            try:
                actors = () if public else (check_permission(session_actor(), permission),)
            except (Unauthenticated, Forbidden):
                if is_form and (response := _earlier_redirect()):
                    return response
                raise
            if is_form and current_app.config["WTF_CSRF_ENABLED"]:
                try:
                    current_app.extensions["csrf"].protect()
                except CSRFError:
                    # Signing in changes the token, so a second click on that form has the old one.
                    if public and (actor := session_actor()) and "form_id" in request.form:
                        flash(f"You are already signed in as {actor.email}.", "info")
                        return redirect(local_path(request.values.get("next")), 303)
                    raise
            if is_form and (once or recent):
                return _answer_form(partial(act, *actors, **values))
            if not (is_form or public):
                g.form_outcome = submissions.shown_once()
            return view(*actors, **values)

        guarded.takes_forms = csrf  # type: ignore[attr-defined]
        guarded.permission = permission  # type: ignore[attr-defined]
        guarded.recent = recent  # type: ignore[attr-defined]
        view.declaration = path, permission  # type: ignore[attr-defined]
        module = view.__module__.removeprefix("portal.web.pages.")
        PAGES.append((path, f"{module}.{view.__name__}", guarded, methods))
        return view

    return register


def _restore_form() -> None:
    reauthentication.restore_form()
    confirmation.restore_form()


def _earlier_redirect() -> Any:
    """A receipt is for the form as its view got it, and not for the page that carried it."""
    with suppress(Invalid):
        _restore_form()
    return submissions.earlier_redirect()


def _answer_form(act: Callable[[], Any]) -> Any:
    try:
        _restore_form()
        return submissions.act_once(act)
    except confirmation.Unconfirmed as asked:
        return confirmation.ask(asked)
    except reauthentication.Unproved as unproved:
        return reauthentication.ask(unproved)


def form_of(
    page_view: Callable[..., Any], suffix: str = "", once: bool = True, recent: Recent = False
) -> Callable[[View], View]:
    """A form that posts to its page's path plus `suffix`, with that page's permission.

    If the view raises one of `REFUSALS`, the page is shown again, and its template gets `error`.
    """
    path, permission = page_view.declaration  # type: ignore[attr-defined]

    def register(view: View) -> View:
        @wraps(view)
        def submit(*actors: Any, **values: Any) -> Any:
            try:
                return view(*actors, **values)
            except REFUSALS as error:
                g.form_outcome = {"error": error}
                response = make_response(page_view(*actors, **values), error.status)
                if isinstance(error, RateLimited):
                    response.headers["Retry-After"] = str(error.retry_after)
                return response

        page(path + suffix, permission, ["POST"], once=once, recent=recent)(submit)
        return view

    return register
