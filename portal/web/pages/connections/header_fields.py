"""What the personal and the shared form show and read under "Headers and sessions"."""

from collections.abc import Mapping
from contextlib import suppress

from flask import request

from portal.access.actor import Actor
from portal.base import jsontext
from portal.base.crypto import keys
from portal.base.errors import Misconfigured
from portal.base.jsontext import JsonObject
from portal.logic.connections.custom_headers import HEADER_NAME
from portal.logic.connections.document import CODE
from portal.logic.json_schemas import invalid_field
from portal.models.connections import Connection
from portal.web.forms import form_text
from portal.web.forms.typed_secrets import address_was_refused

COMMON_KEYS = ("headers", "session", "elicitation")
_TYPED = ("headers", "secretHeaderReferences", "clientCertificate", "harmlessTools")
_CHOSEN = ("session", "elicitation", "forwardIdentity")


def _seal_context(actor: Actor) -> str:
    return jsontext.digest(["header form", actor.user.id, request.path])


def _with_carried_values(actor: Actor, typed: dict[str, str]) -> dict[str, str]:
    """A blank value is filled in from an earlier step of the form, if it was for this endpoint."""
    carried: dict[str, str] = {}
    with suppress(ValueError, Misconfigured):
        sealed = request.form.get("carriedHeaders", "")
        typed_for, values = jsontext.loads(keys.unseal(sealed, _seal_context(actor)))
        carried = values if typed_for in (None, form_text("endpoint").strip()) else {}
    return {name: value or carried.get(name, "") for name, value in typed.items()}


def posted_fields(actor: Actor, shared: bool) -> JsonObject:
    """The keys for the API's request. Raises `Invalid` for a line that is not a header."""
    form = request.form
    fields: JsonObject = {
        "headers": _parse_header_lines(form.get("headers", ""), "headers"),
        "session": "conversation" if form.get("session") == "conversation" else None,
        "elicitation": bool(form.get("elicitation")),
    }
    secrets = {}
    if "secretHeaders" in form:
        typed = _parse_header_lines(form["secretHeaders"], "secretHeaders")
        secrets["secretHeaders"] = _with_carried_values(actor, typed)
    if shared:
        references = form.get("secretHeaderReferences", "")
        harmless = (line.strip() for line in form.get("harmlessTools", "").splitlines())
        fields |= {
            "secretHeaderReferences": _parse_header_lines(references, "secretHeaderReferences"),
            "clientCertificate": form.get("clientCertificate", "").strip(),
            "forwardIdentity": bool(form.get("forwardIdentity")),
            "harmlessTools": list(dict.fromkeys(filter(None, harmless))),
        }
    # Only those that differ from their defaults, so that saving a form adds no keys.
    return {key: value for key, value in fields.items() if value} | secrets


def shown_fields(actor: Actor, connection: Connection | None) -> JsonObject:
    """The values for the template: those posted, or else those saved. Secret values are sealed."""
    saved_names = connection.secret_header_names if connection else []
    if request.method != "POST":
        document = connection.spec.document if connection else {}
        return {key: document.get(key) for key in (*_TYPED, *_CHOSEN)} | {
            "headers": _header_lines(document.get("headers", {})),
            "secretHeaderReferences": _header_lines(document.get("secretHeaderReferences", {})),
            "harmlessTools": "\n".join(document.get("harmlessTools", ())),
            "secretHeaders": _header_lines(dict.fromkeys(saved_names, "")),
        }
    lines, typed = _hide_header_values(request.form.get("secretHeaders", ""))
    secrets = jsontext.clean(_with_carried_values(actor, typed))
    shown: JsonObject = {key: request.form.get(key) for key in (*_TYPED, *_CHOSEN)}
    shown["secretHeaders"] = lines
    if any(secrets.values()):
        typed_for = None if address_was_refused() else form_text("endpoint").strip()
        carried = jsontext.dumps([typed_for, secrets])
        shown["carriedHeaders"] = keys.seal(carried, _seal_context(actor))
    return shown


def _parse_header_lines(typed: str, field: str) -> dict[str, str]:
    """Read `Name: value` lines. An error names the line but never quotes it: it may be a secret."""
    headers: dict[str, str] = {}
    for number, line in enumerate(typed.splitlines(), 1):
        name, colon, value = (part.strip() for part in line.partition(":"))
        if name and not colon:
            raise invalid_field(field, f"Write line {number} as Name: value.", CODE)
        if name in headers:
            raise invalid_field(field, f"Line {number} repeats a header's name.", CODE)
        if colon:
            headers[name] = value
    return headers


def _header_lines(headers: Mapping[str, str]) -> str:
    return "\n".join(f"{name}: {value}" for name, value in headers.items())


def _hide_header_values(typed: str) -> tuple[str, dict[str, str]]:
    """The text without its values, and those values by name.

    Any part of a line that is not `Name: value` may be a secret, so such a line comes back blank.
    """
    lines, values = [], dict[str, str]()
    for line in typed.splitlines():
        name, colon, value = (part.strip() for part in line.partition(":"))
        is_header = colon and HEADER_NAME.fullmatch(name)
        if is_header:
            values.setdefault(name, value)
        lines.append(f"{name}: " if is_header else "")
    return "\n".join(lines), values
