"""Usage: calls by day, connection, tool and person."""

from flask import Response

from portal.access.actor import Actor, Scope
from portal.access.audit.log import require_still_admin
from portal.access.audit.usage import COLUMNS, GROUPS, Usage, uncounted_calls
from portal.access.paging import Page
from portal.actions import audit
from portal.base.database import transaction
from portal.base.jsontext import JsonObject
from portal.logic.audit.export import MEDIA_TYPES
from portal.logic.json_schemas import (
    INTEGER,
    STRING,
    Checker,
    choice,
    list_of,
    nullable,
    record,
    reply,
    text,
)
from portal.models.usage import COUNTS
from portal.web.api.audit.searches import Params, download, typed_filters
from portal.web.api.routing import Section

api = Section("admin.usage", Scope.ADMIN)

FILTERS = {
    "since": text(10, description="The first day, in UTC. By default the period has 30 days."),
    "until": text(10, description="The last day; by default today. At most 366 days."),
    "connection": text(100, description="A shared connection's id, or `(personal)`."),
    "tool": text(200, description="A tool's alias."),
    "person": text(320, description="An account's address, or `(deleted)`."),
    "by": choice(GROUPS) | {"default": "day"},
}
EXPORT_FILTERS = FILTERS | {"by": choice([*GROUPS, "all"]) | {"default": "day"}}
_FIGURES = dict.fromkeys(COUNTS, INTEGER) | {"averageDecisionSeconds": nullable({"type": "number"})}
USAGE = reply(
    "Usage",
    since=STRING,
    until=STRING,
    uncounted=INTEGER,
    totals=reply(**_FIGURES),
    rows=list_of(reply(name=STRING, **_FIGURES)),
)


def usage_filters(params: Params, offered: JsonObject = FILTERS) -> dict[str, str]:
    filters = {"by": "day"} | typed_filters(params, offered)
    Checker(record(**offered)).check(filters)
    return filters


@api.route("GET", "/admin/usage", query=FILTERS, replies={200: USAGE})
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


@api.route("GET", "/admin/usage.csv", query=EXPORT_FILTERS, replies={200: MEDIA_TYPES["csv"]})
def export_usage_csv(actor: Actor, /, **params: str | None) -> Response:
    """Export usage as CSV. `by=all` gives a row for each day, connection, tool and person."""
    return export_usage(actor, params)


def export_usage(actor: Actor, params: Params) -> Response:
    filters = usage_filters(params, EXPORT_FILTERS)
    usage = Usage(actor.tenant.id, filters)
    groups = GROUPS if filters["by"] == "all" else (filters["by"],)

    def read_page(cursor: str | None) -> Page[JsonObject]:
        require_still_admin(actor)
        if groups != GROUPS:
            return Page(usage.rows(groups), None)
        day = int(cursor or usage.days[0])
        return Page(usage.rows(groups, [day]), str(day + 1) if day + 1 in usage.days else None)

    with transaction():
        audit.record(actor.tenant.id, actor, "audit.usage_exported", "csv", filters=filters)
    return download(f"usage-{actor.tenant.slug}", "csv", (*groups, *COLUMNS), read_page)
