"""The Directory page: its health, its tokens, and the accounts that it does not manage."""

from flask import render_template
from flask.typing import ResponseReturnValue

from portal.access.actor import Actor, Scope, actor_by_email
from portal.access.people.directory import directory_counts, scim_tokens, unmanaged_users
from portal.access.people.directory_health import directory_problems
from portal.access.people.identities import likely_pairs
from portal.access.sign_in.tokens import scim_refusal, tokens_of_former_admins
from portal.actions.people.authorization import user_admin_transaction
from portal.actions.people.merge import merge_accounts
from portal.actions.sign_in.tokens import revoke_token
from portal.base.errors import found
from portal.logic.json_schemas import invalid_field
from portal.logic.people.validation import valid_email
from portal.logic.sign_in.lifetimes import token_choices
from portal.models.directory import DirectoryStatus
from portal.models.people import ApiToken, User
from portal.web.forms import form_text, redirect_with_success
from portal.web.forms.confirmation import confirmed
from portal.web.pages.routing import Permission, form_of, page
from portal.web.pages.sign_in.tokens import issue_token
from portal.web.scim.replies import url_of

PATH = "/admin/directory"
MAX_LISTED = 20


@page(PATH, Permission.ADMIN)
def show(actor: Actor) -> str:
    tenant_id = actor.tenant.id
    return render_template(
        "people/directory.html",
        status=DirectoryStatus.get_or_none(id=tenant_id),
        problems=directory_problems(tenant_id),
        counts=directory_counts(tenant_id),
        unmanaged=list(unmanaged_users(tenant_id).order_by(User.email).limit(MAX_LISTED)),
        pairs=likely_pairs(tenant_id),
        max_listed=MAX_LISTED,
        tokens=[(token, scim_refusal(token)) for token in scim_tokens(tenant_id)],
        orphaned=tokens_of_former_admins(tenant_id),
        lifetimes=token_choices(None),
        scim_url=url_of(),
    )


@form_of(show, recent=True)
def create_token(actor: Actor) -> ResponseReturnValue:
    return issue_token(actor, actor.user, [Scope.SCIM], cap=None)


@page(f"{PATH}/<token_id>/revoke", Permission.ADMIN, ["POST"])
def revoke(actor: Actor, token_id: str) -> ResponseReturnValue:
    token = found(scim_tokens(actor.tenant.id).where(ApiToken.id == token_id).first(), "token")
    note = "A directory that uses it can no longer disable people who leave."
    with (
        confirmed(actor, "Revoke this token?", note),
        user_admin_transaction(actor, token.user or actor.user),
    ):
        revoke_token(actor, actor.tenant.id, token.user_id, token.id)
    return redirect_with_success("The token is revoked.", PATH)


def _account(actor: Actor, field: str) -> User:
    email = valid_email(form_text(field), field)
    if (account := actor_by_email(actor.tenant.id, email)) is None:
        raise invalid_field(field, f"There is no account {email}.")
    return account.user


@form_of(show, "/merge", recent=True)
def merge(actor: Actor) -> ResponseReturnValue:
    duplicate, kept = _account(actor, "duplicate"), _account(actor, "kept")
    note = (
        f"{kept.email} gets the calls, evidence, roles and single sign-on of {duplicate.email}, "
        "and the connections that it lacks, with their credentials. The second account is then "
        "deleted. This cannot be undone, so be sure that they are one person."
    )
    with confirmed(actor, f"Merge {duplicate.email} into {kept.email}?", note):
        merge_accounts(actor, duplicate, kept)
    return redirect_with_success(f"{duplicate.email} is merged into {kept.email}.", PATH)
