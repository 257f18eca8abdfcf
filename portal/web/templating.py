"""The filters that the templates rely on."""

from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

from flask import Flask
from markupsafe import Markup, escape

from portal.base import jsontext
from portal.base.errors import PortalError
from portal.rules import unseen


def install(app: Flask) -> None:
    app.jinja_env.trim_blocks = app.jinja_env.lstrip_blocks = True
    app.jinja_env.filters.update(
        attributes=attributes,
        message_for=message_for,
        pretty_json=jsontext.pretty,
        spelled=unseen.spell,
        utc=lambda seconds: datetime.fromtimestamp(seconds, UTC),
        visible=visible,
    )


def attributes(values: Mapping[str, Any]) -> Markup:
    """HTML attributes: True gives the bare name; False and None leave it out."""
    return Markup().join(
        Markup(" {}" if value is True else ' {}="{}"').format(name.replace("_", "-"), value)
        for name, value in values.items()
        if value is not None and value is not False
    )


def message_for(error: PortalError | Mapping[str, str] | str | None, field: str) -> str:
    if isinstance(error, PortalError):
        return " ".join(each["message"] for each in error.details if each.get("field") == field)
    if isinstance(error, Mapping):
        return error.get(field, "")
    return error or ""


def visible(text: object) -> Markup:
    """Someone else's text, with each character that a reader could not see drawn as a label."""
    return Markup(unseen.HIDDEN.sub(lambda found: _label(found[0]), escape(text)))


def _label(character: str) -> str:
    return (
        f'<span class="unseen" title="{unseen.name_of(character)}">'
        f"{unseen.code_of(character)}</span>"
    )
