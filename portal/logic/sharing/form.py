"""Turning the shared connection form into a document, and building its table of tools."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Protocol
from urllib.parse import quote, unquote

from portal.base.jsontext import JsonObject
from portal.logic.connections.spec import HOST_MODES
from portal.logic.connections.tool_patterns import INACTIVE

TOOL_LISTS = ("allowedTools", "deniedTools", "toolsWithoutApproval")
NAME_LISTS = ("requiredRoles", "audiences", "approverRoles")
EVERY_TOOL = "*"
#: For each list of tools, the field in which more names and patterns are typed.
_MORE_TOOLS = dict(zip(TOOL_LISTS, ("moreTools", "moreDenied", "moreExempt"), strict=True))
#: For each mode: the form's field for its secret, and the request's key for it.
SECRET_FIELDS = {
    "bearer": ("bearerToken", "bearerToken"),
    "user_oauth": ("oauthClientSecret", "oauthClientSecret"),
    "host_secret": ("hostSecret", "hostSecret"),
    "client_credentials": ("clientKey", "hostSecret"),
}
_OAUTH_SWITCHES = {
    "user_oauth": ("oauthPinScopes", "oauthAssumePkce", "oauthOmitResource", "oauthOfflineAccess"),
    "client_credentials": ("oauthOmitResource",),
}
# Splits pasted text: "Name <address>" from a mail program, or a row or column of a spreadsheet.
_ADDRESS = re.compile(r"[^\s,;<>\"]+")


class Form(Protocol):
    def get(self, key: str, default: str, /) -> str: ...
    def getlist(self, key: str, /) -> list[str]: ...


def form_value(name: str) -> str:
    """Percent-encode a name. Browsers rewrite line ends in form values."""
    return quote(name, safe="*")


def document_from(form: Form) -> JsonObject:
    """The document as entered, not validated, without the fields that its mode does not use."""
    mode = form.get("mode", "") or "anonymous"
    auth = {"mode": mode}
    if mode in HOST_MODES:
        auth["secretReference"] = form.get("auth.secretReference", "").strip()
    if mode in ("bearer", "host_secret"):
        auth["header"] = form.get("auth.header", "").strip()
    given: JsonObject = {
        key: form.get(key, "").strip() for key in ("id", "displayName", "endpoint", "approval")
    }
    given["auth"] = {key: value for key, value in auth.items() if value}
    given |= {
        key: _int_or_text(form.get(key, "")) for key in ("revision", "callTimeout", "evidenceDays")
    }
    given |= {key: _unique(map(unquote, form.getlist(key))) for key in TOOL_LISTS + NAME_LISTS}
    for key, field in _MORE_TOOLS.items():
        given[key] = _unique([*given[key], *map(str.strip, form.get(field, "").splitlines())])
    given["allowedUsers"] = _addresses(form.get("allowedUsers", ""))
    given |= {key: bool(form.get(key, "")) for key in ("includeInAll", "allowPersonal")}
    if mode in _OAUTH_SWITCHES:
        given |= {
            key: form.get(key, "").strip()
            for key in ("oauthClientId", "oauthIssuer", "oauthResource")
        }
        given["oauthScopes"] = _unique(re.split(r"[\s,]+", form.get("oauthScopes", "")))
        given |= {key: bool(form.get(key, "")) for key in _OAUTH_SWITCHES[mode]}
    filled = {key: value for key, value in given.items() if value or type(value) is int}
    return filled | inactive_from(form)


def inactive_from(form: Form) -> JsonObject:
    """The patterns that stay inactive. A form that showed none decides nothing about them."""
    ticked = form.getlist(INACTIVE)
    return {INACTIVE: _unique(map(unquote, ticked))} if ticked else {}


def _unique(names: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(filter(None, names)))


def _int_or_text(typed: str) -> Any:
    return int(typed) if re.fullmatch(r"\s*[0-9]{1,10}\s*", typed) else typed.strip()


def _addresses(typed: str) -> list[str]:
    """The addresses in the text. A line without one is kept: an empty list allows everyone."""
    found = []
    for line in typed.splitlines():
        words = _ADDRESS.findall(line)
        found += [word for word in words if "@" in word] or words
    return _unique(found)


@dataclass(frozen=True)
class ToolRow:
    name: str
    #: None for a name that the document lists and the server was not seen to offer.
    definition: JsonObject | None
    ticked: frozenset[str]


def tool_rows(document: JsonObject, tools: list[JsonObject]) -> list[ToolRow]:
    """The wildcard's row, then one for each tool. A listed name always has a row, so it is kept."""
    lists = {key: set(document.get(key, ())) for key in TOOL_LISTS}
    # Ticking a tool that a server named `*_*` would save a pattern.
    offered = {tool["name"]: tool for tool in tools if "*" not in tool["name"]}
    names = _unique([EVERY_TOOL, *offered, *sorted(set().union(*lists.values()))])
    return [
        ToolRow(name, offered.get(name), frozenset(key for key in lists if name in lists[key]))
        for name in names
    ]
