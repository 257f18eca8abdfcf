"""The usage page and its export."""

from functools import partial

from flask import Response, render_template, request
from flask.typing import ResponseReturnValue

from portal.access.actor import Actor
from portal.access.audit.usage import GROUPS, Usage, date_of, uncounted_calls
from portal.base.errors import Invalid
from portal.base.settings import DAY
from portal.logic.audit.chart import stacked_bars
from portal.models.usage import OUTCOMES
from portal.web.api.audit.searches import typed_filters
from portal.web.api.audit.usage import FILTERS, export_usage, usage_filters
from portal.web.pages.routing import Permission, page


@page("/admin/usage", Permission.ADMIN)
def show(actor: Actor) -> ResponseReturnValue:
    render = partial(
        render_template, "audit/usage.html", filters=typed_filters(request.args, FILTERS)
    )
    try:
        filters = usage_filters(request.args)
        usage = Usage(actor.tenant.id, filters)
    except Invalid as error:
        return render(error=error), error.status
    by, days = filters["by"], {row["day"]: row for row in usage.rows(["day"])}
    counts = {
        day * DAY: {name: days.get(date_of(day), {}).get(name, 0) for name in OUTCOMES}
        for day in usage.days
    }
    return render(
        usage=usage,
        groups=GROUPS,
        by=by,
        uncounted=uncounted_calls(actor.tenant.id),
        totals=usage.totals(),
        rows=list(reversed(days.values())) if by == "day" else usage.rows([by]),
        outcomes=OUTCOMES,
        buckets=[{"start": start, "counts": each} for start, each in counts.items()],
        chart=stacked_bars(list(counts.values())),
    )


@page("/admin/usage.csv", Permission.ADMIN)
def export_csv(actor: Actor) -> Response:
    return export_usage(actor, request.args)
