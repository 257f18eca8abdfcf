"""Pausing a shared connection or a tenant, and resuming it.

`authorize_send` and the access version are what stop a call. A call's `pause_reason` follows
afterwards, and a timer corrects any that a race or a crash has left out of date.
"""

import time
from collections.abc import Iterable
from itertools import islice
from typing import Any

from portal.access.actor import Actor
from portal.access.calls.pauses import CAN_BE_HELD, Pausable, access_pausable, outdated_holds
from portal.access.notifications.recipients import calls_without_content
from portal.actions import audit, batches
from portal.actions.access_versions import raise_access_version
from portal.actions.approvals.decisions import try_cancel
from portal.actions.calls.batch_changes import change_all, set_holds
from portal.actions.people.authorization import admin_transaction
from portal.base import jsontext
from portal.base.errors import StaleRevision
from portal.base.jsontext import JsonObject
from portal.logic.calls.pauses import ALL_TOOLS
from portal.logic.calls.states import WAITING, Status
from portal.logic.json_schemas import Checker, invalid_field, list_of, record, text
from portal.models.calls import Call

MAX_TOOLS = 100
PAUSE = record(["reason"], reason=text(500), tools=list_of(text(200), MAX_TOOLS))
_PAUSE = Checker(PAUSE)


def pause(actor: Actor, slug: str | None, given: JsonObject) -> Pausable:
    """Without a slug, the tenant. A second pause adds its tools, so that it never resumes any."""
    _PAUSE.check(given)
    if not (reason := _clean(given["reason"])):
        raise invalid_field("reason", "Give a reason, which the people it affects will read.")
    tools = set(filter(None, map(_clean, given.get("tools", ())))) or {ALL_TOOLS}
    with admin_transaction(actor, actor.tenant.id):
        scope = access_pausable(actor, slug)
        tools.update(scope.pause.get("tools", ()))
        names = [ALL_TOOLS] if ALL_TOOLS in tools else sorted(tools)
        if len(names) > MAX_TOOLS:
            raise invalid_field("tools", f"A pause lists at most {MAX_TOOLS} tools. Use a *.")
        since = scope.pause.get("since", time.time())
        scope.row.pause = {"reason": reason, "tools": names, "by": actor.email, "since": since}
        _save(actor, scope, "pause.started", reason=reason, tools=names)
    _update_first_holds(actor)
    return scope


def resume(actor: Actor, scope: Pausable, cancel_held: bool = False) -> int:
    """Return how many calls were cancelled. That comes first, since they would otherwise start."""
    if not scope.pause:
        return 0
    held = scope.covered(Call.id) if cancel_held else []
    cancelled = sum(_cancel_all(actor, ids) for ids in batches.batches(each.id for each in held))
    with admin_transaction(actor, actor.tenant.id):
        current = access_pausable(actor, scope.connection.slug if scope.connection else None)
        if current.pause not in ({}, scope.pause):
            raise StaleRevision
        if current.pause:
            current.row.pause = {}
            _save(actor, current, "pause.ended", cancelled=cancelled or None)
    _update_first_holds(actor)
    return cancelled


def _clean(value: str) -> str:
    return jsontext.clean_text(value).strip()


def _save(actor: Actor, scope: Pausable, action: str, **details: Any) -> None:
    scope.row.save()
    raise_access_version(actor.tenant.id, scope.connection.id if scope.connection else None)
    kind = "connection" if scope.connection else "tenant"
    audit.record(actor.tenant.id, actor, action, scope.row.slug, scope.row.id, of=kind, **details)


def _cancel_all(actor: Actor, ids: list[str]) -> int:
    waiting = [call for call in calls_without_content(ids).values() if call.status in WAITING]
    changes = [(call, {"status": str(Status.CANCELLED)}) for call in waiting]
    done = {call.id for call in waiting} - change_all(actor.tenant.id, changes, actor)
    return len(done) + sum(_cancel(actor, each) for each in ids if each not in done)


def _cancel(actor: Actor, call_id: str) -> bool:
    while call := Call.get_or_none(Call.id == call_id, CAN_BE_HELD):
        if try_cancel(call, actor):
            return True
    return False


def _update_first_holds(actor: Actor) -> None:
    """The timer does the rest, so that a large backlog does not keep the administrator waiting."""
    update_holds(islice(outdated_holds(Call.tenant_id == actor.tenant.id), batches.SIZE))


def update_holds(outdated: Iterable[tuple[Call, str | None]]) -> None:
    for batch in batches.batches(outdated):
        for reason in {reason for _, reason in batch}:
            set_holds([call for call, wanted in batch if wanted == reason], reason)
