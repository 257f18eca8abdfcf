"""The overview, and the pages that filter and export: the audit log, usage and evidence."""

from collections.abc import Callable
from itertools import chain

from flask import Response, render_template, request
from flask.typing import ResponseReturnValue

from portal.access.actor import Actor
from portal.access.audit import overview as summaries
from portal.access.audit.chain import read_chain
from portal.access.audit.log import CALL_KINDS, Search, actions_in_log
from portal.access.audit.usage import GROUPS, Usage, date_of, uncounted_calls
from portal.access.people.directory_health import directory_problems
from portal.access.people.ownerships import ownerless_accounts
from portal.access.people.service_accounts import accounts_with_ending_tokens
from portal.access.sharing.shared_connections import all_shared, source_problems, summarize_shared
from portal.actions.audit import evidence_reads
from portal.base.errors import Invalid, Misconfigured
from portal.base.jsontext import JsonObject
from portal.logic.approvals import differences
from portal.logic.approvals.argument_rules.rule import parse_rules
from portal.logic.audit.chart import stacked_bars
from portal.logic.calls.states import Status, outcome_of
from portal.models.usage import OUTCOMES
from portal.web.api.audit import searches
from portal.web.pages.calls.view import display_value
from portal.web.pages.routing import Permission, page

PAGE_SIZE = 50
STATUSES = [("", "Any"), *((str(each), each.replace("_", " ").capitalize()) for each in Status)]


@page("/admin", Permission.ADMIN)
def overview(actor: Actor) -> str:
    asked = request.args.get("period", "")
    period = asked if asked in summaries.PERIODS else "24h"
    summary = summaries.overview(actor, period)
    calls = summary["calls"]
    return render_template(
        "audit/overview.html",
        summary=summary,
        period=period,
        chart=stacked_bars({each["start"]: each for each in calls}, summaries.OUTCOMES),
        totals={name: sum(each[name] for each in calls) for name in summaries.OUTCOMES},
        shared=summarize_shared(actor, all_shared(actor.tenant.id)),
        ownerless=list(ownerless_accounts(actor.tenant.id)),
        ending=accounts_with_ending_tokens(actor.tenant.id),
        problems=source_problems(actor),
        directory_problems=directory_problems(actor.tenant.id),
    )


def _search_page(
    template: str, offered: JsonObject, search: Callable[[], JsonObject], **context: object
) -> ResponseReturnValue:
    """Show the filters as they were typed, with what `search` finds or why it refuses them."""
    filters, cursor = searches.typed_filters(request.args, offered), request.args.get("cursor")
    try:
        found, status = search(), 200
    except Invalid as error:
        found, status = {"error": error}, error.status
    return render_template(template, filters=filters, cursor=cursor, **context, **found), status


@page("/admin/audit", Permission.ADMIN)
def log(actor: Actor) -> ResponseReturnValue:
    def search() -> JsonObject:
        filters = searches.read_filters(request.args, searches.LOG_FILTERS)
        found = Search(actor.tenant.id, filters).rows(request.args.get("cursor"), PAGE_SIZE)
        for entry in chain.from_iterable(found.items):
            # Entries of earlier releases call a denial a failure.
            entry["outcome"] = outcome_of(entry["outcome"], entry["details"].get("error"))
        cut_short = found.next_cursor is not None and len(found.items) < PAGE_SIZE
        return {"rows": found.items, "older": found.next_cursor, "cut_short": cut_short}

    return _search_page(
        "audit/log.html",
        searches.LOG_FILTERS,
        search,
        actions=actions_in_log(actor.tenant.id),
        verified=_last_verification(actor.tenant.id),
        call_kinds=CALL_KINDS,
        parse_rules=parse_rules,
    )


def _last_verification(tenant_id: str) -> JsonObject:
    """Only these fields, since the chain also has its key."""
    try:
        sealed = read_chain(tenant_id)
    except Misconfigured as error:
        return {"at": None, "faults": [error.message]}
    since = sealed.started_at
    return {"at": sealed.verified_at, "faults": sealed.faults, "late": sealed.late, "since": since}


@page("/admin/audit.csv", Permission.ADMIN)
def log_csv(actor: Actor) -> Response:
    return searches.export_log(actor, "csv", request.args)


@page("/admin/audit.jsonl", Permission.ADMIN)
def log_lines(actor: Actor) -> Response:
    return searches.export_log(actor, "jsonl", request.args)


@page("/admin/usage", Permission.ADMIN)
def usage(actor: Actor) -> ResponseReturnValue:
    def search() -> JsonObject:
        filters = searches.usage_filters(request.args)
        found = Usage(actor.tenant.id, filters)
        by, days = filters["by"], {row["day"]: row for row in found.rows(["day"])}
        every_day = {day: days.get(day, {}) for day in map(date_of, found.days)}
        return {
            "usage": found,
            "by": by,
            "uncounted": uncounted_calls(actor.tenant.id),
            "totals": found.totals(),
            "rows": list(reversed(days.values())) if by == "day" else found.rows([by]),
            "chart": stacked_bars(every_day, OUTCOMES),
        }

    offered = searches.USAGE_FILTERS
    return _search_page("audit/usage.html", offered, search, groups=GROUPS, outcomes=OUTCOMES)


@page("/admin/usage.csv", Permission.ADMIN)
def usage_csv(actor: Actor) -> Response:
    return searches.export_usage(actor, request.args)


@page("/evidence", Permission.AUDITOR)
def evidence(actor: Actor) -> ResponseReturnValue:
    def search() -> JsonObject:
        wanted = searches.read_filters(request.args, searches.EVIDENCE_FILTERS)
        found = evidence_reads.search(actor, wanted, request.args.get("cursor"), PAGE_SIZE)
        return {"rows": found.items, "older": found.next_cursor}

    offered = searches.EVIDENCE_FILTERS
    return _search_page("audit/evidence/index.html", offered, search, statuses=STATUSES)


@page("/evidence/<call_id>", Permission.AUDITOR)
def evidence_of_call(actor: Actor, call_id: str) -> str:
    kept = evidence_reads.view(actor, call_id)
    return render_template(
        "audit/evidence/show.html",
        kept=kept,
        values=[display_value(name, value) for name, value in kept["arguments"].items()],
        edits=differences.between(kept["proposedArguments"], kept["arguments"]),
    )


@page("/evidence.csv", Permission.AUDITOR)
def evidence_csv(actor: Actor) -> Response:
    return searches.export_evidence(actor, "csv", request.args)


@page("/evidence.jsonl", Permission.AUDITOR)
def evidence_lines(actor: Actor) -> Response:
    return searches.export_evidence(actor, "jsonl", request.args)
