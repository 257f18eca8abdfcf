"""The pauses in force, and the calls that they hold. It reads no arguments."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from peewee import SQL, fn

from portal.access.actor import Actor
from portal.access.sharing.shared_connections import access_shared, all_shared
from portal.base import jsontext
from portal.base.database import tuples
from portal.base.jsontext import JsonObject
from portal.logic.calls.pauses import ALL_TOOLS, reason_for
from portal.logic.calls.states import OPEN, WAITING, Status
from portal.logic.name_matching import matches_wildcard
from portal.models.calls import Call
from portal.models.connections import Connection, Tool, UserConnection
from portal.models.people import Tenant

#: A call that has not been sent, or that has a person's answers to send.
CAN_BE_HELD = Call.status.in_(sorted(WAITING)) | (
    (Call.status == Status.RUNNING) & Call.answers.is_null(False)
)


@dataclass
class Pausable:
    """A shared connection, or without one the whole tenant."""

    tenant: Tenant
    connection: Connection | None = None

    @property
    def row(self) -> Tenant | Connection:
        return self.connection or self.tenant

    @property
    def pause(self) -> JsonObject:
        return dict(self.row.pause)

    def covered(self, *columns: Any) -> list[Any]:
        """Rows of these columns and `remote_name`, with `calls`: how many of them it holds."""
        grouped, pause = (Call.remote_name, *columns), self.pause
        calls = Call.select(*grouped, fn.COUNT(SQL("*")).alias("calls")).group_by(*grouped)
        calls = calls.where(Call.tenant_id == self.tenant.id, CAN_BE_HELD).order_by(*grouped)
        if self.connection:
            calls = calls.where(Call.connection_id == self.connection.id)
        return [each for each in calls.namedtuples() if reason_for(each.remote_name, pause)]

    @cached_property
    def held(self) -> list[Any]:
        return self.covered(Call.connection_slug, Call.requested_by, Call.status)

    @cached_property
    def unknown_tools(self) -> list[str]:
        """The entries of `tools` that match nothing which anyone has listed, such as typos."""
        if not (entries := [each for each in self.pause["tools"] if each != ALL_TOOLS]):
            return []
        listed = Tool.select(Tool.remote_name).distinct().where(Tool.tenant == self.tenant.id)
        if self.connection:
            listed = listed.join(UserConnection).where(UserConnection.connection == self.connection)
        names = [name for (name,) in tuples(listed)]
        return [each for each in entries if not any(matches_wildcard(each, n) for n in names)]


def access_pausable(actor: Actor, slug: str | None) -> Pausable:
    if slug is None:
        return Pausable(Tenant.get_by_id(actor.tenant.id))
    return Pausable(actor.tenant, access_shared(actor, slug))


def pauses_in_force(actor: Actor) -> list[Pausable]:
    """The tenant's comes first."""
    scopes = (Pausable(actor.tenant, each) for each in [None, *all_shared(actor.tenant.id)])
    return [each for each in scopes if each.pause]


def outdated_holds(*conditions: Any) -> Iterator[tuple[Call, str | None]]:
    """Each open call whose `pause_reason` is out of date, and the right one."""
    pauses = Connection.pause, Tenant.pause
    open_calls = Call.select().where(Call.status.in_(sorted(OPEN)), *conditions)
    kinds = (
        open_calls.select(
            Call.connection_id, Call.remote_name, Call.pause_reason, CAN_BE_HELD, *pauses
        )
        .join(Connection, on=Call.connection_id == Connection.id)
        .join(Tenant)
        .where(fn.COALESCE(Call.pause_reason, *pauses).is_null(False))
        .distinct()
    )
    for connection_id, name, stored, can_be_held, *texts in tuples(kinds):
        in_force = [jsontext.loads(text) for text in texts if text and can_be_held]
        if (reason := reason_for(name, *in_force)) != stored:
            calls = open_calls.select(Call.id, Call.conversation).where(
                Call.connection_id == connection_id,
                Call.remote_name == name,
                Call.pause_reason == stored,
                CAN_BE_HELD if can_be_held else ~CAN_BE_HELD,
            )
            yield from ((call, reason) for call in list(calls.order_by(Call.id)))
