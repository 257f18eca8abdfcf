"""A waiting call's concerns, and the earlier result in which a destination first appeared."""

import time
from collections.abc import Iterator
from itertools import product

from peewee import Case

from portal.access.approvals.destinations import known_on
from portal.access.approvals.standing_approvals import standing_approvals_for
from portal.access.tools.definitions import declared_arguments
from portal.access.tools.lookup import Target
from portal.base.database import release, stored_bytes
from portal.base.database.prepared import Prepared, Select, param
from portal.base.jsontext import JsonObject
from portal.logic.approvals.argument_rules.decision import Decision
from portal.logic.approvals.contents.concerns import UNKNOWN_DESTINATION, Mention, concerns_in
from portal.logic.approvals.contents.known import Known
from portal.logic.approvals.contents.walk import Contents
from portal.models.calls import Call, Conversation
from portal.models.people import Tenant

# Results are searched from the newest, a window of events at a time. A call has three or four.
_WINDOW, _MAX_WINDOWS = 1000, 10
_MAX_SECONDS = 1
# A larger result is read by itself, so that a window takes little memory.
_SMALL_RESULT_BYTES = 32 * 1024


def _conversations_query() -> object:
    own = Conversation.alias()
    assistant_id = own.select(own.assistant_id).where(own.id == param("id"))
    return Conversation.select(Conversation.id, Conversation.last_seq).where(
        (Conversation.id == param("id")) | (Conversation.assistant_id == assistant_id)
    )


def _window_query() -> object:
    small = Case(None, [(stored_bytes(Call.result) <= _SMALL_RESULT_BYTES, Call.result)])
    return Call.select(Call.created_at, Call.id, Call.tool_alias, small).where(
        Call.conversation == param("conversation"),
        Call.seq > param("after"),
        Call.seq <= param("until"),
        Call.updated_at <= param("before"),
        Call.result.is_null(False),
    )


_CONVERSATIONS, _RESULTS = Prepared(_conversations_query), Prepared(_window_query)
_RESULT = Prepared(lambda: Call.select(Call.result).where(Call.id == param("id")))
_TENANT = Select(Tenant, lambda: Tenant.id == param("id"))


def destination_arguments(target: Target) -> set[str]:
    """Those that the tool's rules, or the caller's standing approvals, say hold destinations."""
    tenant = _TENANT.first(id=target.connection.tenant_id)
    rules = target.spec.rules_for(target.tool.remote_name, tenant.parsed_rules if tenant else ())
    approvals = standing_approvals_for(target.connection, target.tool)
    named = {name for rule in rules for name in rule.destinations or ()}
    return named.union(*(each.conditions.get("destinations", ()) for each in approvals))


def find_concerns(
    target: Target,
    arguments: JsonObject,
    decision: Decision,
    conversation_id: str,
    stored: Call | None = None,
) -> list[JsonObject]:
    """For a new call, or again for a `stored` one, which keeps the sources that it has."""
    spec, named = target.spec, destination_arguments(target)
    contents = Contents(arguments, declared_arguments(target.tool.definition_id))
    # What the caller has remembered is private, and is no reason for a second person to trust.
    known = (
        Known(spec.known_destinations)
        if decision.approvers
        else known_on(spec, target.user_connection.id)
    )
    release()
    concerns = concerns_in(contents, named, known)
    unknown = [each for each in concerns if each["kind"] == UNKNOWN_DESTINATION and each["value"]]
    sources = {each["value"]: each["source"] for each in (stored.concerns if stored else ())}
    if new := [each["value"] for each in unknown if each["value"] not in sources]:
        sources |= _sources(conversation_id, new, stored.created_at if stored else time.time())
    for each in unknown:
        each["source"] = sources.get(each["value"])
    return concerns


def _sources(conversation_id: str, values: list[str], before: float) -> dict[str, JsonObject]:
    """The first call with each value in its result, in all of an assistant's conversations."""
    mentions, found = [(value, Mention(value)) for value in values], []
    for created_at, call_id, tool, small in _earlier_results(conversation_id, before):
        result = (small or _RESULT.value(id=call_id) or "").lower()
        found += [
            (created_at, call_id, tool, value) for value, each in mentions if each.is_in(result)
        ]
    latest_first = sorted(found, reverse=True)
    return {value: {"callId": call_id, "tool": tool} for _, call_id, tool, value in latest_first}


def _earlier_results(conversation_id: str, before: float) -> Iterator[tuple[float, str, str, str]]:
    conversations, deadline = _CONVERSATIONS.rows(id=conversation_id), time.time() + _MAX_SECONDS
    for window, (key, last_seq) in product(range(_MAX_WINDOWS), conversations):
        until = last_seq - window * _WINDOW
        if until > 0 and not (window and time.time() > deadline):
            yield from _RESULTS.rows(
                conversation=key, after=until - _WINDOW, until=until, before=before
            )
