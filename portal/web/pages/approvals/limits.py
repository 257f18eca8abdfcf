"""The fields that limit a standing approval."""

from flask import request

from portal.access.approvals.concerns import destination_arguments
from portal.access.tools.definitions import declared_arguments
from portal.access.tools.lookup import Target
from portal.actions.approvals.standing_approvals import StandingApprovalLimits
from portal.base.errors import Invalid
from portal.base.jsontext import JsonObject
from portal.logic.approvals.argument_form import MAX_FIELDS
from portal.logic.approvals.contents.likely import recipient_arguments
from portal.logic.invisible_characters import from_markers
from portal.web.forms import form_text

LIFETIMES = {
    "": "Until I revoke it",
    "3600": "For 1 hour",
    "86400": "For 1 day",
    "604800": "For 7 days",
    "2592000": "For 30 days",
}


def chosen_lifetime() -> int | None:
    if (lifetime := form_text("lifetime")) not in LIFETIMES:
        raise Invalid("Choose one of the listed durations.")
    return int(lifetime) if lifetime else None


def chosen_limits() -> StandingApprovalLimits | None:
    """None unless the person chose to always approve."""
    if "always" not in request.form:
        return None
    match = _ticked("match", "matching", "later calls must share")
    destinations = _ticked("destination", "known", "say where a call goes")
    return StandingApprovalLimits(match, chosen_lifetime(), destinations=destinations)


def _ticked(field: str, scope: str, purpose: str) -> list[str]:
    if form_text("scope") != scope:
        return []
    if field not in request.form:
        raise Invalid(f"Nothing was approved. Tick the arguments that {purpose}.")
    return [from_markers(name) for name in request.form.getlist(field)]


def wants_to_remember() -> bool:
    # The dialog's fields are sent with the other buttons too.
    if "always" in request.form:
        return form_text("scope") == "known" and "remember_these" in request.form
    return "remember" in request.form


def destination_choices(
    target: Target, arguments: JsonObject, concerns: list[JsonObject]
) -> dict[str, bool]:
    """By argument, whether it is likely to say where a call goes. The likely ones come first."""
    schema = declared_arguments(target.tool.definition_id)
    whole = {
        each["argument"]
        for each in concerns
        if arguments.get(each["argument"]) in (each["value"], [each["value"]])
    }
    named = destination_arguments(target)
    likely = named.union(recipient_arguments(schema), whole)
    nested = sorted(name for name in named if "." in name)
    names = sorted([*schema.members, *nested], key=lambda name: name not in likely)
    return {name: name in likely for name in names[:MAX_FIELDS]}
