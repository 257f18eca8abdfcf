"""All that runs without asking a person, and the destinations that they have remembered."""

from flask import render_template, request, url_for
from flask.typing import ResponseReturnValue

from portal.access.actor import Actor
from portal.access.approvals.destinations import remembered_by
from portal.access.approvals.standing_approvals import standing_approvals_of, unexpired_approvals
from portal.access.approvals.unasked import allowances_for
from portal.actions.approvals import destinations, standing_approvals
from portal.logic.approvals.standing_approvals import admitted_arguments
from portal.models.connections import StandingApproval
from portal.web.forms import redirect_with_success
from portal.web.pages.calls.view import DisplayValue, display_value, truncated
from portal.web.pages.routing import Permission, page


@page("/standing-approvals", Permission.USER)
def show(actor: Actor) -> str:
    found = standing_approvals_of(actor, request.args.get("cursor"))
    rows = [(each, _matched_values(each)) for each in found.items]
    return render_template(
        "approvals/standing_approvals.html",
        rows=rows,
        older=found.next_cursor,
        allowances=allowances_for(actor),
        remembered=remembered_by(actor, request.args.get("destinations")),
        admitted_arguments=admitted_arguments,
    )


@page("/standing-approvals/<approval_id>/revoke", Permission.USER, ("POST",))
def revoke(actor: Actor, approval_id: str) -> ResponseReturnValue:
    revoked = standing_approvals.revoke(actor, approval_id)
    if request.accept_mimetypes.best == "application/json":
        return "", 204
    return redirect_with_success(
        f"Revoked. {_what_still_runs(revoked)}", url_for("approvals.standing_approvals.show")
    )


@page("/standing-approvals/destinations/<destination_id>/forget", Permission.USER, ("POST",))
def forget(actor: Actor, destination_id: str) -> ResponseReturnValue:
    destinations.forget(actor, destination_id)
    message = "The destination is no longer remembered."
    return redirect_with_success(message, url_for("approvals.standing_approvals.show"))


def _what_still_runs(revoked: StandingApproval) -> str:
    user_connection, name = revoked.user_connection, revoked.remote_name
    spec = user_connection.spec
    if spec.may_skip_approval(name):
        return "The connection's own settings may still let calls to this tool run without asking."
    others = [each for each in unexpired_approvals(user_connection) if each.remote_name == name]
    if not (others and spec.allows_standing_approvals):
        return "Calls that it covered ask for approval again."
    if any(each.covers_any_arguments for each in others):
        return "Its calls still run without asking: another approval of this tool covers them all."
    return "Calls that match another of your approvals of this tool still run without asking."


def _matched_values(approval: StandingApproval) -> list[DisplayValue]:
    stored = approval.conditions
    values = stored["values"]
    return [
        truncated(display_value(name, values[name]))
        if name in values
        else DisplayValue(name, "not sent", is_text=False)
        for name in stored["match"]
    ]
