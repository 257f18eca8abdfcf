"""Checking many of a tenant's waiting calls, with the same few statements for any number."""

import time
from collections import defaultdict
from collections.abc import Iterator, Set
from copy import copy
from typing import Any

from peewee import Case, Tuple

from portal.access.actor import Actor
from portal.access.approvals.argument_rules import decide_call, rules_of
from portal.access.calls.send_permission import check_loaded, token_columns
from portal.access.sharing.access_changes import AccessSnapshot, load_audiences
from portal.access.sign_in.tokens import token_tools
from portal.access.tools.definitions import declared_arguments
from portal.access.tools.lookup import Target
from portal.base import jsontext
from portal.base.caching import lazy
from portal.base.database import stored_bytes, tuples
from portal.base.database.prepared import Reader
from portal.logic.approvals.argument_rules.decision import Decision
from portal.logic.approvals.contents.concerns import concerns_in
from portal.logic.approvals.contents.known import Known
from portal.logic.approvals.contents.walk import Contents
from portal.logic.calls.states import WAITING
from portal.models.approvals import RememberedDestination
from portal.models.assistants import Assistant
from portal.models.calls import Call
from portal.models.connections import Connection, StandingApproval, Tool, UserConnection
from portal.models.people import AudienceMember, Role, Tenant, User, UserRole

#: Both databases limit a statement's parameters, of which a call takes up to ten.
BATCH_SIZE = 3000
#: Larger arguments are not loaded, so that a batch takes little memory.
SMALL_BYTES = 16 * 1024
#: An edit checks this many calls one at a time itself, and leaves any more to a worker.
FEW = 10
_read_call = Reader(Call)


def waiting_batches(tenant_id: str, *conditions: Any) -> Iterator["WaitingBatch"]:
    is_small = stored_bytes(Call.proposed_arguments, Call.edited_arguments) <= SMALL_BYTES
    columns = [
        Case(None, [(is_small, field)]) if field.name.endswith("_arguments") else field
        for field in Call._meta.sorted_fields
    ]
    calls = Call.select(*columns, *token_columns(Call.token_id, Call.assistant_id))
    calls = calls.where(Call.tenant_id == tenant_id, Call.status.in_(sorted(WAITING)), *conditions)
    last_id = ""
    while rows := tuples(calls.where(Call.id > last_id).order_by(Call.id).limit(BATCH_SIZE)):
        batch = WaitingBatch(tenant_id, rows)
        last_id = batch.calls[-1].id
        yield batch


def _by_id(model: Any, ids: Any) -> dict[str, Any]:
    return {row.id: row for row in model.select().where(model.id.in_(list(set(ids))))}


class WaitingBatch:
    """What the checks read is loaded after the calls, so it is never older than they are."""

    def __init__(self, tenant_id: str, rows: list[Any]) -> None:
        self.calls = calls = [_read_call(row) for row in rows]
        self._tokens = {call.id: row[-2:] for call, row in zip(calls, rows, strict=True)}
        self.owners = _load_owners(tenant_id, list({call.user_id for call in calls}))
        self._assistants = _by_id(Assistant, (call.assistant_id for call in calls))
        named = Call.select(Call.user_id, Call.tool_alias).where(Call.id.in_(list(self._tokens)))
        tools = list(Tool.select().where(Tuple(Tool.user_id, Tool.name).in_(named)))
        self._states = _by_id(UserConnection, (tool.user_connection_id for tool in tools))
        # Not joined, which would repeat a large document for each user.
        connections = _by_id(Connection, (call.connection_id for call in calls))
        self._targets = {}
        for tool in tools:
            state = self._states.get(tool.user_connection_id)
            if state and state.connection_id in connections:
                state.connection = connections[state.connection_id]
                self._targets[tool.user_id, tool.name] = Target(state, tool)

    def current_target(self, call: Call) -> tuple[Actor, Target]:
        """Like the function of that name."""
        expires_at, tools = self._tokens[call.id]
        if owner := copy(self.owners.get(call.user_id)):
            owner.tools = token_tools(owner, tools)
        target = self._targets.get((call.user_id, call.tool_alias))
        assistant = self._assistants.get(call.assistant_id or "")
        return check_loaded(call, owner, target, assistant, expires_at)

    def decision(self, call: Call, owner: Actor, target: Target) -> Decision | None:
        """None if that takes more reads: of large arguments, a total, or earlier results."""
        read = call.tools_read
        needs_history = any(
            rule.over or rule.reads.keys() - read.keys() for rule in rules_of(owner, target)
        )
        if needs_history or not Call.proposed_arguments.text(call):
            return None
        known = self._known(target, bool(target.spec.approver_roles))
        return decide_call(owner, target, call.arguments, read, call.id, known)

    def has_same_concerns(self, call: Call, owner: Actor, target: Target, to_second: bool) -> bool:
        """Whether `find_concerns` would give what is stored."""
        named = {name for rule in rules_of(owner, target) for name in rule.destinations or ()}
        named |= self._standing[target.user_connection.id, call.definition_id]
        contents = Contents(call.arguments, declared_arguments(call.definition_id))
        found = concerns_in(contents, named, self._known(target, to_second))
        return found == [each | {"source": None} for each in call.concerns]

    def _known(self, target: Target, only_listed: bool) -> Known:
        listed, state_id = target.spec.known_destinations, target.user_connection.id

        def find_remembered(keys: Set[str]) -> Set[str]:
            return {key for key in keys if (state_id, jsontext.digest(key)) in self._remembered}

        return Known(listed) if only_listed else Known(listed, find_remembered)

    @lazy
    def _remembered(self) -> set[tuple[str, str]]:
        state = RememberedDestination.user_connection
        rows = RememberedDestination.select(state, RememberedDestination.digest)
        return set(tuples(rows.where(state.in_(list(self._states)))))

    @lazy
    def _standing(self) -> defaultdict[tuple[str, str], set[str]]:
        """The arguments that hold destinations, by user connection and definition."""
        named = defaultdict(set)
        for each in StandingApproval.select().where(
            StandingApproval.user_connection.in_(list(self._states)),
            StandingApproval.conditions.contains('"destinations"'),
            StandingApproval.expires_at.is_null() | (StandingApproval.expires_at > time.time()),
        ):
            key = each.user_connection_id, each.definition_id
            named[key].update(each.conditions.get("destinations", ()))
        return named


def _load_owners(tenant_id: str, user_ids: list[str]) -> dict[str, Actor]:
    users, roles = _by_id(User, user_ids), defaultdict(set)
    held = UserRole.select(UserRole.user, Role.name).join(Role).where(UserRole.user.in_(user_ids))
    for user_id, name in tuples(held):
        roles[user_id].add(name)
    by_email = {user.email: frozenset(roles[user.id]) for user in users.values()}
    may_include = AudienceMember.user.is_null() | AudienceMember.user.in_(user_ids)
    audiences = load_audiences((AudienceMember.tenant == tenant_id) & may_include)
    people = AccessSnapshot(by_email, audiences, {}).people
    tenant, owners = Tenant.get_by_id(tenant_id), {}
    for user, person in zip(users.values(), people, strict=True):
        owners[user.id] = owner = Actor(tenant, user)
        owner.roles, owner.audiences = person.roles, person.audiences
    return owners
