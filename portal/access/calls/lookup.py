"""Reading calls. A user sees their own, and those that need them as the second approver.

The calls of a service account count as its owners' own.
"""

import base64
import time
from typing import Any

from peewee import SQL, fn

from portal.access.actor import Actor, Scope
from portal.access.paging import DEFAULT_LIMIT, Page, paginate
from portal.access.permission import connection_checks, refusal
from portal.base.database import tuples
from portal.base.database.prepared import Select, param
from portal.base.errors import NotFound
from portal.base.jsontext import JsonObject
from portal.logic.approvals.approvers import Approvers
from portal.logic.approvals.contents.concerns import for_second_person
from portal.logic.calls.states import UNFINISHED, Status
from portal.logic.tools.aliases import group_of
from portal.models.calls import Call, Conversation, Media
from portal.models.connections import Connection

_BY_ID = Select(Call, lambda: Call.id == param("id"))
_IS_ASKING = (Call.status == Status.RUNNING) & Call.questions.is_null(False)
_LARGE_FIELDS = (Call.proposed_arguments, Call.edited_arguments, Call.result)
_CONNECTION = Select(Connection, lambda: Connection.id == param("id"))


def no_such_call() -> NotFound:
    return NotFound("There is no such call.")


def load_call(call_id: str) -> Call | None:
    """Load a call with no access check. For jobs and actions, which do their own."""
    return _BY_ID.first(id=call_id)


def is_harmless(call: Call) -> bool:
    """Whether an administrator has said that the outcome of a call to this tool needs no check."""
    connection = _CONNECTION.first(id=call.connection_id)
    if connection is None or connection.generation != call.generation:
        return False
    return bool(connection.spec.is_harmless(call.remote_name))


def access_own_call(actor: Actor, call_id: str) -> Call:
    call = load_call(call_id)
    if call is None or not (actor.decides_for(call.user_id) and is_within_token(actor, call)):
        raise no_such_call()
    return as_own(actor, call)


def is_within_token(actor: Actor, call: Call) -> bool:
    """A service account's token sees another token's calls only if it has their tool too."""
    if actor.tools is None or call.token_id == actor.token_id:
        return True
    return bool(actor.tools & {call.tool_alias, group_of(call.connection_slug)})


def may_read_result(actor: Actor, call: Call) -> bool:
    """Owning a service account does not open a connection that is closed to the owner."""
    if call.user_id == actor.user.id:
        return True
    connection = _CONNECTION.first(id=call.connection_id)
    return bool(
        connection and not refusal(connection_checks(actor, connection, "call", call.remote_name))
    )


def as_own(actor: Actor, call: Call) -> Call:
    """Progress and warnings can quote the result. Questions and errors are needed to decide."""
    if not may_read_result(actor, call):
        call.result = call.progress = call.warnings = None
    return call


def access_call(actor: Actor, call_id: str) -> Call:
    """Return the actor's own call, or one that they may decide or decided, without its outcome."""
    call = load_call(call_id)
    if call is None or call.tenant_id != actor.tenant.id:
        raise no_such_call()
    if actor.decides_for(call.user_id) and is_within_token(actor, call):
        return as_own(actor, call)
    if not (Scope.APPROVE in actor.scopes and _is_second_person(actor, call)):
        raise no_such_call()
    return without_outcome(call)


def _is_second_person(actor: Actor, call: Call) -> bool:
    if call.user_id in actor.ownerships:
        return False
    if call.status == Status.PENDING_APPROVAL:
        return call.approvers.admit(actor.roles)
    if call.decided_by_id != actor.user.id:
        return False
    # The connection has the roles' present names, which may have changed since the decision.
    connection = _CONNECTION.first(id=call.connection_id)
    roles = connection.spec.all_approver_roles if connection else frozenset()
    return bool((roles | call.approvers.roles) & actor.roles)


def without_outcome(call: Call) -> Call:
    """Blank the result, and all else that may quote the server, such as an error or a question."""
    call.result = call.warnings = call.progress = call.note = call.finding = None
    call.error_code = call.error_message = call.questions = call.answers = None
    call.concerns = for_second_person(call.concerns)
    return call


def calls_of(
    conversation: Conversation,
    cursor: int | None = None,
    limit: int = DEFAULT_LIMIT,
    newest_first: bool = False,
) -> Page[Call]:
    calls = Call.select().where(Call.conversation == conversation.id)
    return paginate(calls, Call.seq, cursor, limit, newest_first, _LARGE_FIELDS)


def _awaiting_decision_query(actor: Actor) -> Any:
    pending = (Call.status == Status.PENDING_APPROVAL) & (Call.tenant_id == actor.tenant.id)
    decidable = Call.user_id.in_(actor.own_ids) & Call.approver_roles.is_null()
    if actor.roles:
        in_use = Call.select(Call.approver_roles).where(pending).distinct()
        held = [
            each for (each,) in tuples(in_use) if Approvers.from_stored(each).admit(actor.roles)
        ]
        others = Call.user_id.not_in([actor.user.id, *actor.ownerships])
        decidable |= others & Call.approver_roles.in_(held)
    return Call.select().where(pending, decidable)


def awaiting_decision(
    actor: Actor, cursor: str | None = None, limit: int = DEFAULT_LIMIT
) -> Page[Call]:
    """Oldest first."""
    page: Page[Call] = paginate(
        _awaiting_decision_query(actor), Call.id, cursor, limit, large_fields=_LARGE_FIELDS
    )
    for call in page.items:
        if not actor.decides_for(call.user_id):
            call.concerns = for_second_person(call.concerns)
    return page


def next_awaiting_decision(actor: Actor, other_than: Call) -> Call | None:
    """The oldest other call that waits for the actor. Only its id is loaded."""
    others = _awaiting_decision_query(actor).select(Call.id).where(Call.id != other_than.id)
    oldest: Call | None = others.order_by(Call.id).first()
    return oldest


def count_awaiting_decision(actor: Actor) -> int:
    return int(_awaiting_decision_query(actor).count())


def access_media(actor: Actor, media_id: str) -> Media:
    media = Media.get_or_none(Media.id == media_id, Media.user_id.in_(actor.own_ids))
    is_shared = media and (actor.user.is_service or media.user_id != actor.user.id)
    if media is None or (is_shared and not access_own_call(actor, media.call_id).result_size):
        raise NotFound("There is no such file. It may have been deleted.")
    return media


def _own(actor: Actor) -> Any:
    return Call.select().where(Call.tenant_id == actor.tenant.id, Call.user_id.in_(actor.own_ids))


def awaiting_answer(
    actor: Actor, cursor: str | None = None, limit: int = DEFAULT_LIMIT
) -> Page[Call]:
    """The user's calls that have an open question, oldest first."""
    page: Page[Call] = paginate(_own(actor).where(_IS_ASKING), Call.id, cursor, limit)
    return Page([as_own(actor, call) for call in page.items], page.next_cursor)


def count_waiting(actor: Actor) -> int:
    """How many calls wait for the user's decision, answer, or check of an uncertain outcome."""
    asking = _own(actor).where(_IS_ASKING)
    uncertain = _own(actor).where(Call.status == Status.UNCERTAIN)
    return count_awaiting_decision(actor) + int(asking.count() + uncertain.count())


def images_of(call: Call) -> dict[str, bytes]:
    """By id. `call` must be the reader's own."""
    images = Media.select(Media.id, Media.data).where(
        Media.call == call.id, Media.mime_type.startswith("image/")
    )
    return {media_id: bytes(data) for media_id, data in tuples(images)}


def result_with_media(call: Call) -> JsonObject:
    """The result with each image's and audio clip's `data`, as a server sends it."""
    stored = dict(tuples(Media.select(Media.id, Media.data).where(Media.call == call.id)))
    result: JsonObject = call.result or {}
    for block in result.get("content", ()):
        if block["type"] in ("image", "audio") and block.get("mediaId") in stored:
            block["data"] = base64.b64encode(stored[block["mediaId"]]).decode()
    return result


def count_unfinished() -> dict[str, int]:
    """By status, across all tenants. An index keeps finished calls out of the scan."""
    counts = Call.select(Call.status, fn.COUNT(SQL("*"))).where(Call.status.in_(UNFINISHED))
    return dict.fromkeys(UNFINISHED, 0) | dict(tuples(counts.group_by(Call.status)))


def longest_queued_seconds() -> float:
    not_held = (Call.status == Status.QUEUED) & Call.pause_reason.is_null()
    oldest = Call.select(fn.MIN(Call.updated_at)).where(not_held).scalar()
    return max(time.time() - oldest, 0) if oldest else 0
