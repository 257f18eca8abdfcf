"""A tenant's overview: calls, failing connections and workers."""

from portal.access.actor import Actor, Scope
from portal.access.audit.overview import OUTCOMES, PERIODS, overview
from portal.access.people.ownerships import ownerless_accounts
from portal.access.sharing.shared_connections import all_shared, summarize_shared
from portal.base.jsontext import JsonObject
from portal.logic.json_schemas import (
    INTEGER,
    OBJECT,
    STRING,
    TIME,
    choice,
    list_of,
    nullable,
    reply,
)
from portal.web.api.routing import Section
from portal.web.api.sharing.shared_connections import FAILURE, PROBLEM, problems_view

api = Section("admin.overview", Scope.ADMIN)

_CALLS = reply(
    count=INTEGER,
    oldest=list_of(reply(id=STRING, user=STRING, connection=STRING, tool=STRING, since=TIME)),
)
OVERVIEW = reply(
    "Overview",
    calls=list_of(reply(start=TIME, **dict.fromkeys(OUTCOMES, INTEGER))),
    approvals=reply(asked=INTEGER, unasked=INTEGER, edited=INTEGER, rejected=INTEGER),
    waiting=_CALLS,
    uncertain=_CALLS,
    queued=INTEGER,
    running=INTEGER,
    failingShared=list_of(reply(connection=STRING, failures=list_of(FAILURE))),
    failingPersonal=reply(
        count=INTEGER, newest=list_of(reply(user=STRING, connection=STRING, code=STRING))
    ),
    problems=list_of(PROBLEM),
    ownerlessServiceAccounts=list_of(STRING),
    workers=nullable(INTEGER),
    queues=nullable(OBJECT),
)


@api.route(
    "GET",
    "/admin/overview",
    query={"period": choice(PERIODS) | {"default": "24h"}},
    replies={200: OVERVIEW},
)
def get_overview(actor: Actor, period: str) -> JsonObject:
    """Read calls over time, open calls, failing connections and workers.

    `workers` is null while Redis is down. `queues` is null except for a host administrator.
    """
    return overview(actor, period) | {
        "failingShared": [
            {"connection": each.spec.slug, "failures": [vars(f) for f in each.failures]}
            for each in summarize_shared(actor, all_shared(actor.tenant.id))
            if each.failures
        ],
        "problems": problems_view(actor),
        "ownerlessServiceAccounts": [each.email for each in ownerless_accounts(actor.tenant.id)],
    }
