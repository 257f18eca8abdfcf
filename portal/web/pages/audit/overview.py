"""The overview, which is the administrators' first page."""

from flask import render_template, request

from portal.access.actor import Actor
from portal.access.audit.overview import OUTCOMES, PERIODS, overview
from portal.access.people.directory_health import directory_problems
from portal.access.people.ownerships import ownerless_accounts
from portal.access.people.service_accounts import accounts_with_ending_tokens
from portal.access.sharing.shared_connections import source_problems
from portal.logic.audit.chart import stacked_bars
from portal.web.pages.routing import Permission, page


@page("/admin", Permission.ADMIN)
def show(actor: Actor) -> str:
    asked = request.args.get("period", "")
    period = asked if asked in PERIODS else "24h"
    summary = overview(actor, period)
    return render_template(
        "audit/overview.html",
        summary=summary,
        period=period,
        chart=stacked_bars([each.counts for each in summary.buckets]),
        totals={name: sum(each.counts[name] for each in summary.buckets) for name in OUTCOMES},
        ownerless=list(ownerless_accounts(actor.tenant.id)),
        ending=accounts_with_ending_tokens(actor.tenant.id),
        problems=source_problems(actor),
        directory_problems=directory_problems(actor.tenant.id),
    )
