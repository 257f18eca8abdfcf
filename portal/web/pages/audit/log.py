"""The audit log and its export."""

from datetime import datetime
from functools import partial
from itertools import chain

from flask import Response, render_template, request
from flask.typing import ResponseReturnValue

from portal.access.actor import Actor
from portal.access.audit.chain import read_chain
from portal.access.audit.log import CALL_KINDS, Search, actions_in_log
from portal.base.errors import Invalid, Misconfigured
from portal.base.jsontext import JsonObject
from portal.logic.approvals.argument_rules.conditions import conditions_of
from portal.logic.approvals.argument_rules.rule import parse_rules
from portal.logic.calls.states import outcome_of
from portal.web.api.audit.searches import LOG_FILTERS, export_log, read_filters, typed_filters
from portal.web.pages.routing import Permission, page

PAGE_SIZE = 50


def _last_verification(tenant_id: str) -> JsonObject:
    """Only these fields, since the chain also has its key."""
    try:
        sealed = read_chain(tenant_id)
    except Misconfigured as error:
        return {"at": None, "faults": [error.message]}
    since = sealed.started_at
    return {"at": sealed.verified_at, "faults": sealed.faults, "late": sealed.late, "since": since}


@page("/admin/audit", Permission.ADMIN)
def index(actor: Actor) -> ResponseReturnValue:
    cursor = request.args.get("cursor")
    render = partial(
        render_template,
        "audit/log.html",
        filters=typed_filters(request.args, LOG_FILTERS),
        actions=actions_in_log(actor.tenant.id),
        cursor=cursor,
        verified=_last_verification(actor.tenant.id),
        call_kinds=CALL_KINDS,
        parse_rules=parse_rules,
        conditions_of=conditions_of,
    )
    try:
        filters = read_filters(request.args, LOG_FILTERS)
    except Invalid as error:
        return render(error=error), error.status
    found = Search(actor.tenant.id, filters).rows(cursor, PAGE_SIZE)
    for entry in chain.from_iterable(found.items):
        entry["seconds"] = datetime.fromisoformat(entry["at"]).timestamp()
        # Entries of earlier releases call a denial a failure.
        entry["outcome"] = outcome_of(entry["outcome"], entry["details"].get("error"))
    cut_short = found.next_cursor is not None and len(found.items) < PAGE_SIZE
    return render(rows=found.items, older=found.next_cursor, cut_short=cut_short)


@page("/admin/audit.csv", Permission.ADMIN)
def export_csv(actor: Actor) -> Response:
    return export_log(actor, "csv", request.args)


@page("/admin/audit.jsonl", Permission.ADMIN)
def export_lines(actor: Actor) -> Response:
    return export_log(actor, "jsonl", request.args)
