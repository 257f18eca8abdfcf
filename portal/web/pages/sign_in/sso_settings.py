"""A tenant's single sign-on settings."""

import re
from collections.abc import Collection

from flask import render_template, request
from flask.typing import ResponseReturnValue

from portal.access.actor import Actor
from portal.access.people.groups import ids_by_name
from portal.access.sign_in.sso import group_roles, provider_of, sso_view
from portal.actions.sign_in import sso_settings
from portal.base.jsontext import JsonObject
from portal.base.settings import settings
from portal.logic.json_schemas import invalid_field
from portal.logic.people.validation import MAX_NAME, split_list
from portal.logic.sign_in.sso import DEFAULT_SCOPES, DISCOVERY_PATH, callback_url
from portal.models.people import Role
from portal.web.forms import form_text, is_checked, redirect_with_success, unless_changed
from portal.web.forms.confirmation import confirmed
from portal.web.forms.typed_secrets import TypedSecret
from portal.web.pages.routing import Permission, form_of, page

PATH = "/admin/sso"
CHECK_WAIT_SECONDS = 5
_DEFAULTS = {
    "enabled": True,
    "scopes": DEFAULT_SCOPES,
    "emailClaim": "email",
    "groupsClaim": "groups",
}


def _split_line(line: str, saved: set[tuple[str, ...]], roles: Collection[str]) -> tuple[str, str]:
    """Both names may hold `=`. Prefer a saved pair, then ` = `, a known role, and the last `=`."""
    best = (False, False, False), ("", "")
    # A role's name is short, which bounds the work.
    for equals in list(re.finditer("=", line))[-MAX_NAME - 1 :]:
        pair = line[: equals.start()].strip(), line[equals.end() :].strip()
        is_spaced = line[equals.start() - 1 : equals.end() + 1] == " = "
        if (rank := (pair in saved, is_spaced, pair[1] in roles)) >= best[0]:
            best = rank, pair
    return best[1]


def _parse_group_mapping(tenant_id: str) -> list[JsonObject]:
    """Parse the `group = role` lines."""
    saved, roles = {tuple(pair) for pair in group_roles(tenant_id)}, ids_by_name(Role, tenant_id)
    pairs = []
    for number, line in enumerate(form_text("groups").splitlines(), 1):
        group, role = _split_line(line, saved, roles)
        if group and role:
            pairs.append({"group": group, "role": role})
        elif line.strip():
            raise invalid_field("groups", f"Write line {number} as: group = role")
    return pairs


def _submitted_values() -> JsonObject:
    return {
        **{name: form_text(name) for name in ("issuer", "clientId", "emailClaim", "groupsClaim")},
        **{name: split_list(form_text(name)) for name in ("scopes", "newUserDomains")},
        **{name: is_checked(name) for name in ("enabled", "trustEmails")},
    }


def _edited(tenant_id: str) -> object:
    """Renaming or deleting a role changes the mapping, and not the revision."""
    provider = provider_of(tenant_id)
    return [provider and provider.revision, [list(pair) for pair in group_roles(tenant_id)]]


def _typed_secret(actor: Actor) -> TypedSecret:
    issuer = form_text("issuer").strip().removesuffix(DISCOVERY_PATH)
    return TypedSecret(actor, "clientSecret", [issuer, form_text("clientId").strip()])


@page(PATH, Permission.ADMIN)
def index(actor: Actor) -> str:
    tenant, is_refused = actor.tenant, request.method == "POST"
    edited = _edited(tenant.id)
    provider = provider_of(tenant.id)
    saved = sso_view(tenant, provider) if provider else None
    return render_template(
        "sign_in/sso_settings.html",
        saved=saved,
        edited=edited,
        secret=_typed_secret(actor) if is_refused else None,
        form=_submitted_values() if is_refused else saved or _DEFAULTS,
        callback=callback_url(settings().base_url, tenant.slug),
    )


@form_of(index, recent=True)
def save(actor: Actor) -> ResponseReturnValue:
    tenant = actor.tenant
    secret = _typed_secret(actor)
    values = _submitted_values() | {
        "clientSecret": secret.value or "",
        "groups": _parse_group_mapping(tenant.id),
    }
    with confirmed(actor, "Save single sign-on?"), unless_changed(lambda: _edited(tenant.id)):
        secret.check()
        sso_settings.save_provider(actor, tenant.id, values)
    sso_settings.wait_for_provider_check(tenant.id, CHECK_WAIT_SECONDS)
    return redirect_with_success("Single sign-on is saved.", PATH)


@page(f"{PATH}/remove", Permission.ADMIN, ["POST"], recent=True)
def remove(actor: Actor) -> ResponseReturnValue:
    with confirmed(actor, "Remove single sign-on?", "People without a password cannot sign in."):
        sso_settings.remove_provider(actor, actor.tenant.id)
    return redirect_with_success("Single sign-on is removed.", PATH)
