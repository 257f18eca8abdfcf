"""Finding, inviting and changing users."""

from collections.abc import Callable
from functools import partial

from flask import flash, render_template, request
from flask.typing import ResponseReturnValue
from werkzeug import Response

from portal.access.actor import Actor
from portal.access.effects import Scope, everything_in
from portal.access.people.accounts import access_user, find_users, roles_by_user, summarize_users
from portal.access.people.directory import is_managed_user, role_states
from portal.access.people.groups import role_names
from portal.access.sign_in.factors import factors_of
from portal.access.sign_in.sessions_and_links import unused_links_issued_by
from portal.access.sign_in.sso import may_be_recreated, uses_sso
from portal.access.sign_in.tokens import application_tokens_made_by
from portal.actions.notifications.password_mail import mail_link
from portal.actions.people import accounts
from portal.actions.people.authorization import already_authorized
from portal.actions.people.email_change import change_email
from portal.actions.sign_in import factors, password_links, sso_accounts
from portal.actions.sign_in.password_links import IssuedLink
from portal.actions.sign_in.tokens import revoke_application_tokens_of
from portal.base.database import transaction
from portal.logic.json_schemas import invalid_field
from portal.logic.people.validation import abbreviate_list
from portal.models.people import User
from portal.web.forms import (
    NumberedPage,
    form_text,
    is_checked,
    redirect_with_success,
    unless_changed,
)
from portal.web.forms.confirmation import confirmed
from portal.web.forms.submissions import redirect_showing
from portal.web.pages.routing import Permission, form_of, page

PATH = "/admin/users"
ITEM_PATH = f"{PATH}/<user_id>"


def redirect_showing_link(path: str, link: IssuedLink | None) -> Response:
    shown = link and {"email": link.email, "url": link.url, "expires_at": link.expires_at}
    return redirect_showing(path, link=shown)


def ticked_roles(actor: Actor) -> list[str]:
    """The actions create a role that is missing, which a page with an old list must not do."""
    ticked = request.form.getlist("roles")
    if gone := set(ticked) - set(role_names(actor.tenant.id)):
        message = f"There is no role {abbreviate_list(gone)} any more. Tick the roles again."
        raise invalid_field("roles", message)
    return ticked


def _edited(user: User) -> object:
    roles = list(roles_by_user([user.id])[user.id])
    return [user.name, user.is_admin, user.is_auditor, user.is_host_admin, roles]


@page(PATH, Permission.ADMIN)
def index(actor: Actor) -> str:
    text, role, status = map(request.args.get, ("q", "role", "status"))
    if status == "admin":
        query = find_users(actor.tenant.id, text, role, admin=True)
    elif status == "directory":
        query = find_users(actor.tenant.id, text, role).where(is_managed_user())
    elif status == "local":
        query = find_users(actor.tenant.id, text, role).where(~is_managed_user(), ~User.disabled)
    else:
        query = find_users(actor.tenant.id, text, role, status)
    paging = NumberedPage(query.count())
    users = summarize_users(paging.of(query.order_by(User.email)))
    return render_template(
        "people/users/index.html", users=users, paging=paging, roles=role_names(actor.tenant.id)
    )


@page(f"{PATH}/invite", Permission.ADMIN)
def invite(actor: Actor) -> str:
    return render_template("people/users/invite.html", roles=role_names(actor.tenant.id))


@form_of(invite, recent=True)
def send_invitation(actor: Actor) -> ResponseReturnValue:
    fields = form_text("email"), form_text("name"), ticked_roles(actor), is_checked("admin")
    with transaction():
        user, link = accounts.invite(actor, actor.tenant, *fields)
        if link is None:
            message = f"{user.email} is added, and can sign in with single sign-on."
            return redirect_with_success(message, f"{PATH}/{user.id}")
        if is_checked("mail"):
            mail_link(link)
            message = f"An invitation to {user.email} is queued."
            return redirect_with_success(message, f"{PATH}/{user.id}")
    return redirect_showing_link(f"{PATH}/{user.id}", link)


@page(ITEM_PATH, Permission.ADMIN)
def show(actor: Actor, user_id: str) -> str:
    user = access_user(actor.tenant.id, user_id)
    return render_template(
        "people/users/show.html",
        summary=summarize_users([user])[0],
        audiences=sorted(Actor(actor.tenant, user).audiences),
        roles=role_names(actor.tenant.id),
        uses_sso=uses_sso(user.id),
        factors=factors_of(user),
        directory_roles=role_states(actor.tenant.id),
        edited=_edited(user),
        issued_links=unused_links_issued_by(user),
        made_tokens=application_tokens_made_by(user),
    )


@form_of(show)
def update(actor: Actor, user_id: str) -> ResponseReturnValue:
    user = access_user(actor.tenant.id, user_id)
    # A host administrator's form has no such switch.
    admin = None if user.is_host_admin else is_checked("admin")
    demoted = user.is_admin and admin is False
    with (
        confirmed(actor, f"Save the changes to {user.email}?"),
        unless_changed(lambda: _edited(access_user(actor.tenant.id, user_id))),
    ):
        accounts.update_user(actor, user, roles=ticked_roles(actor))
        accounts.update_user(actor, user, form_text("name"), admin, auditor=is_checked("auditor"))
    return redirect_with_success(
        f"{user.email} is saved.",
        "/" if demoted and user.id == actor.user.id else f"{PATH}/{user.id}",
    )


@form_of(show, "/email", recent=True)
def update_email(actor: Actor, user_id: str) -> ResponseReturnValue:
    user = access_user(actor.tenant.id, user_id)
    old = user.email
    with (
        confirmed(actor, f"Change the address of {old}?"),
        unless_changed(lambda: access_user(actor.tenant.id, user_id).email),
    ):
        still_named_by = change_email(actor, user, form_text("email"))
    if still_named_by:
        names = abbreviate_list(still_named_by)
        flash(f"A file or code still allows {old} on: {names}. Change it there.", "error")
    return redirect_with_success(f"The address is {user.email}.", f"{PATH}/{user.id}")


def _button(
    name: str,
    action: Callable[[Actor, User], IssuedLink | None],
    question: str,
    message: str = "",
    note: str = "",
    permission: Permission = Permission.ADMIN,
    recent: bool = False,
) -> None:
    """Declare a button on a user's page. It shows the link that it made, or else the message."""

    def press(actor: Actor, user_id: str) -> ResponseReturnValue:
        user = access_user(actor.tenant.id, user_id)
        with confirmed(actor, question.format(user.email), note):
            link = action(actor, user)
        if link:
            return redirect_showing_link(f"{PATH}/{user.id}", link)
        return redirect_with_success(message.format(user.email), f"{PATH}/{user.id}")

    press.__name__ = name.replace("-", "_")
    page(f"{ITEM_PATH}/{name}", permission, ["POST"], recent=recent)(press)


_NEW_LINK = "You get a link for a new password."
_button("link", password_links.issue_link, "Make a link for {}?", recent=True)
_button(
    "end-password",
    password_links.end_password,
    "End the password of {}?",
    note=_NEW_LINK,
    recent=True,
)
_button("enable", partial(accounts.set_disabled, disabled=False), "Enable {}?", "{} is enabled.")
_button("disable", partial(accounts.set_disabled, disabled=True), "Disable {}?", "{} is disabled.")
_button(
    "end-sessions", accounts.sign_out_everywhere, "Sign out {}?", "{} is signed out everywhere."
)
_button(
    "reset-factors",
    factors.reset,
    "Reset the second factors of {}?",
    "The second factors of {} are removed.",
    "Their password alone then signs in, or adds a new factor. Be sure that they asked for this.",
    recent=True,
)
_button(
    "unlink",
    sso_accounts.unlink,
    "Unlink {} from single sign-on?",
    "{} is unlinked from the provider.",
    "Whoever next signs in there with this address gets the account and its conversations.",
    recent=True,
)
_button(
    "end-application-tokens",
    revoke_application_tokens_of,
    "Revoke the application tokens that {} made?",
    "The application tokens that {} made are revoked.",
)
_button(
    "promote",
    accounts.make_host_admin,
    "Make {} a host administrator?",
    note=_NEW_LINK,
    permission=Permission.HOST_ADMIN,
    recent=True,
)
_button(
    "demote",
    accounts.demote_host_admin,
    "Remove {} as host administrator?",
    "{} is no longer a host administrator.",
    permission=Permission.HOST_ADMIN,
)


@form_of(show, "/delete")
def delete(actor: Actor, user_id: str) -> ResponseReturnValue:
    user = access_user(actor.tenant.id, user_id)
    note = "Evidence of their calls stays. This cannot be undone."
    if may_be_recreated(user):
        note += (
            " Deleting does not keep them out: their next single sign-on makes a new account."
            " A disabled account stays closed."
        )
    return delete_account(actor, user, note, PATH)


def delete_account(actor: Actor, user: User, note: str, list_path: str) -> Response:
    with confirmed(actor, f"Delete {user.email}?", note) as effects:
        effects["Accounts that are deleted"] = [user.email]
        effects |= everything_in(Scope(user.tenant_id, user.id))
        if is_checked("end_tokens"):
            revoke_application_tokens_of(actor, user)
        accounts.set_disabled(actor, user, True)
    accounts.delete_user(already_authorized(actor) if user.id == actor.user.id else actor, user)
    return redirect_with_success(f"{user.email} is deleted.", list_path)
