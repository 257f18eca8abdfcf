"""Usage: calls by day, connection, tool and person."""

from flask import Response

from portal.access.actor import Actor, Scope
from portal.access.audit.usage import Usage, uncounted_calls
from portal.base.jsontext import JsonObject
from portal.logic.audit.export import MEDIA_TYPES
from portal.logic.json_schemas import INTEGER, STRING, list_of, nullable, reply
from portal.models.usage import COUNTS
from portal.web.api.audit.searches import (
    USAGE_EXPORT_FILTERS,
    USAGE_FILTERS,
    export_usage,
    usage_filters,
)
from portal.web.api.routing import Section

api = Section("admin.usage", Scope.ADMIN)

_FIGURES = dict.fromkeys(COUNTS, INTEGER) | {"averageDecisionSeconds": nullable({"type": "number"})}
USAGE = reply(
    "Usage",
    since=STRING,
    until=STRING,
    uncounted=INTEGER,
    totals=reply(**_FIGURES),
    rows=list_of(reply(name=STRING, **_FIGURES)),
)


@api.route("GET", "/admin/usage", query=USAGE_FILTERS, replies={200: USAGE})
def get_usage(actor: Actor, /, **params: str | None) -> JsonObject:
    """Read the calls that have ended, by the day in UTC on which they were submitted.

    A row's `name` is its day, connection, tool or person, as `by` says. `uncounted` is how many of
    the tenant's calls have ended and are not in the figures yet.
    """
    filters = usage_filters(params)
    usage, by = Usage(actor.tenant.id, filters), filters["by"]
    return {
        "since": usage.since,
        "until": usage.until,
        "uncounted": uncounted_calls(actor.tenant.id),
        "totals": usage.totals(),
        "rows": [{"name": row.pop(by), **row} for row in usage.rows([by])],
    }


@api.route("GET", "/admin/usage.csv", query=USAGE_EXPORT_FILTERS, replies={200: MEDIA_TYPES["csv"]})
def export_usage_csv(actor: Actor, /, **params: str | None) -> Response:
    """Export usage as CSV. `by=all` gives a row for each day, connection, tool and person."""
    return export_usage(actor, params)
