"""Service accounts: their owners, roles and tokens."""

import time

from flask import render_template, request
from flask.typing import ResponseReturnValue

from portal.access.actor import Actor
from portal.access.people.groups import role_names
from portal.access.people.service_accounts import (
    access_account,
    account_view,
    accounts_of,
    offered_tools,
)
from portal.access.sign_in.tokens import tokens_of
from portal.actions.people import service_accounts
from portal.actions.sign_in.tokens import revoke_token
from portal.logic.json_schemas import invalid_field
from portal.logic.people.validation import split_list
from portal.logic.sign_in.lifetimes import DAY, token_choices
from portal.web.forms import form_text, is_checked, redirect_with_success, unless_changed
from portal.web.forms.confirmation import confirmed
from portal.web.forms.submissions import redirect_showing
from portal.web.pages.people.users import delete_account, ticked_roles
from portal.web.pages.routing import Permission, form_of, page

PATH = "/admin/service-accounts"
OVERLAPS = {"0": "Now", "1": "In a day", "7": "In a week"}


def _fields(actor: Actor) -> tuple[str, list[str], list[str]]:
    return form_text("name"), split_list(form_text("owners")), ticked_roles(actor)


def _edited(actor: Actor, account_id: str) -> object:
    view = account_view(access_account(actor.tenant.id, account_id))
    return [view[key] for key in ("name", "owners", "roles", "disabled")]


def _lifetimes(actor: Actor) -> dict[str, str]:
    return token_choices(min(actor.tenant.token_days or 365, 365))


def _seconds(field: str, choices: dict[str, str]) -> int:
    if form_text(field) not in choices:
        raise invalid_field(field, "Choose one of the listed times.")
    return int(form_text(field)) * DAY


@page(PATH, Permission.ADMIN)
def index(actor: Actor) -> str:
    return render_template(
        "people/service_accounts/index.html",
        accounts=[account_view(each) for each in accounts_of(actor.tenant.id)],
        roles=role_names(actor.tenant.id),
    )


@form_of(index, recent=True)
def add(actor: Actor) -> ResponseReturnValue:
    with confirmed(actor, "Add this service account?"):
        account = service_accounts.add_account(actor, actor.tenant.id, *_fields(actor))
    return redirect_with_success(f"{account.email} is added.", f"{PATH}/{account.id}")


@page(f"{PATH}/<account_id>", Permission.ADMIN)
def show(actor: Actor, account_id: str) -> str:
    account = access_account(actor.tenant.id, account_id)
    as_actor = Actor(actor.tenant, account)
    return render_template(
        "people/service_accounts/show.html",
        account=account_view(account),
        audiences=sorted(as_actor.audiences),
        offered=offered_tools(as_actor),
        tokens=tokens_of(actor.tenant.id, account.id),
        roles=role_names(actor.tenant.id),
        edited=_edited(actor, account_id),
        lifetimes=_lifetimes(actor),
        overlaps=OVERLAPS,
        now=time.time(),
    )


@form_of(show, recent=True)
def update(actor: Actor, account_id: str) -> ResponseReturnValue:
    account = access_account(actor.tenant.id, account_id)
    with (
        confirmed(actor, f"Save the changes to {account.email}?"),
        unless_changed(lambda: _edited(actor, account_id)),
    ):
        service_accounts.update_account(actor, account, *_fields(actor), not is_checked("enabled"))
    return redirect_with_success(f"{account.email} is saved.", f"{PATH}/{account.id}")


@form_of(show, "/tokens", recent=True)
def create_token(actor: Actor, account_id: str) -> ResponseReturnValue:
    account = access_account(actor.tenant.id, account_id)
    lifetime = _seconds("days", _lifetimes(actor))
    name, tools = form_text("label") or account.name, request.form.getlist("tools")
    secret, _ = service_accounts.issue_token(actor, account, name, tools, lifetime)
    return redirect_showing(f"{PATH}/{account.id}", secret=secret)


@form_of(show, "/replace", recent=True)
def replace_token(actor: Actor, account_id: str) -> ResponseReturnValue:
    account = access_account(actor.tenant.id, account_id)
    times = _seconds("overlap", OVERLAPS), _seconds("new_days", _lifetimes(actor))
    with confirmed(actor, "Replace this token?"):
        secret, _ = service_accounts.replace_token(actor, account, form_text("token"), *times)
    return redirect_showing(f"{PATH}/{account.id}", secret=secret)


@form_of(show, "/revoke")
def revoke(actor: Actor, account_id: str) -> ResponseReturnValue:
    account = access_account(actor.tenant.id, account_id)
    with confirmed(actor, "Revoke this token?"):
        revoke_token(actor, actor.tenant.id, account.id, form_text("token"))
    return redirect_with_success("The token is revoked.", f"{PATH}/{account.id}")


@form_of(show, "/delete")
def delete(actor: Actor, account_id: str) -> ResponseReturnValue:
    account = access_account(actor.tenant.id, account_id)
    note = "Evidence of its calls stays. This cannot be undone."
    return delete_account(actor, account, note, PATH)
