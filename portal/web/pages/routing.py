"""Declaring a page."""

from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any

from flask import current_app, request

from portal.web.guards import Permission, View, check_permission, session_actor

PAGES: list[tuple[str, str, Callable[..., Any], Sequence[str]]] = []


def page(
    path: str, permission: Permission, methods: Sequence[str] = ("GET",), csrf: bool = True
) -> Callable[[View], View]:
    """Unless the page is public, the view gets the actor first.

    Its endpoint is its module under `pages` and its name, such as `admin.users.invite`.
    """

    def register(view: View) -> View:
        @wraps(view)
        def guarded(**values: Any) -> Any:
            public = permission is Permission.PUBLIC
            actors = () if public else (check_permission(session_actor(), permission),)
            if (
                csrf
                and request.method not in ("GET", "HEAD")
                and current_app.config["WTF_CSRF_ENABLED"]
            ):
                current_app.extensions["csrf"].protect()
            return view(*actors, **values)

        guarded.permission = permission  # type: ignore[attr-defined]
        module = view.__module__.removeprefix("portal.web.pages.")
        PAGES.append((path, f"{module}.{view.__name__}", guarded, methods))
        return view

    return register
