"""The globals and filters that the templates rely on."""

import re
import secrets
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from functools import partial
from typing import Any

from flask import Flask, g
from markupsafe import Markup, escape
from werkzeug.local import LocalProxy

from portal.access.calls.lookup import count_waiting
from portal.access.notifications.channels import mail_is_set_up
from portal.base import jsontext
from portal.base.errors import PortalError
from portal.base.jsontext import format_json
from portal.logic import invisible_characters
from portal.web.forms.addresses import page_of_form
from portal.web.middleware.sessions import session_actor


def install(app: Flask) -> None:
    app.jinja_env.trim_blocks = app.jinja_env.lstrip_blocks = True
    app.context_processor(lambda: g.get("form_outcome", {}))
    app.jinja_env.globals.update(
        actor=LocalProxy(session_actor),
        mail_is_set_up=mail_is_set_up,
        new_form_id=partial(secrets.token_urlsafe, 16),
        page_of_form=page_of_form,
        waiting_count=count_waiting,
    )
    app.jinja_env.filters.update(
        attributes=attributes,
        claims=claims,
        counted=counted,
        digest=jsontext.digest,
        marked=marked,
        message_for=message_for,
        pretty_json=format_json,
        readable=readable,
        readable_text=invisible_characters.mark_deceptive,
        to_markers=invisible_characters.to_markers,
        thousands="{:,}".format,
        utc=utc,
        visible=visible,
    )


def attributes(values: Mapping[str, Any]) -> Markup:
    """HTML attributes: True gives the bare name; False and None leave it out."""
    return Markup().join(
        Markup(" {}" if value is True else ' {}="{}"').format(name.replace("_", "-"), value)
        for name, value in values.items()
        if value is not None and value is not False
    )


def claims(definition: Mapping[str, Any]) -> set[str]:
    """The annotation hints that a server has set to true on its tool."""
    annotations = definition.get("annotations")
    hints = ("readOnlyHint", "destructiveHint", "idempotentHint", "openWorldHint")
    return {
        hint for hint in hints if isinstance(annotations, dict) and annotations.get(hint) is True
    }


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def utc(at: float | str) -> datetime:
    """From seconds, or from a date or time as the API gives it."""
    return datetime.fromisoformat(at) if isinstance(at, str) else datetime.fromtimestamp(at, UTC)


def message_for(error: PortalError | str | None, field: str) -> str:
    """What to say beside a field. "auth.header" is the field `header`, and "scopes.2" `scopes`."""
    if not isinstance(error, PortalError):
        return error or ""
    return " ".join(
        each["message"]
        for each in error.details
        if field in (each["field"], each["field"].removeprefix("auth.").partition(".")[0])
    )


def visible(text: object) -> Markup:
    """Escape untrusted text, and replace each invisible character with a label."""
    return Markup(invisible_characters.HIDDEN.sub(lambda match: _label(match[0]), escape(text)))


def marked(text: str, values: Iterable[str]) -> Markup:
    """Like `visible`, with each of the values highlighted."""
    longest_first = sorted(filter(None, values), key=len, reverse=True)
    if not longest_first:
        return visible(text)
    pieces = re.split(f"({'|'.join(map(re.escape, longest_first))})", text)
    return Markup().join(
        Markup("<mark>{}</mark>").format(visible(piece)) if index % 2 else visible(piece)
        for index, piece in enumerate(pieces)
    )


def readable(text: object) -> Markup:
    """Like `visible`, but labels only what can deceive in prose or a name. Not for arguments."""
    return Markup(invisible_characters.mark_deceptive(str(escape(text)), _label))


def _label(character: str) -> str:
    return (
        f'<span class="unseen" title="{invisible_characters.name_of(character)}">'
        f"{invisible_characters.code_of(character)}</span>"
    )
