"""What rules know of the past: what was read, where people send, and running totals."""

import time

from peewee import BigIntegerField, CompositeKey, DoubleField, ForeignKeyField, TextField

from portal.models.assistants import Assistant
from portal.models.base import Table
from portal.models.calls import Conversation
from portal.models.connections import UserConnection
from portal.models.people import TenantRow


class ToolRead(Table):
    """A tool whose result was received, written when the calls that show this are deleted."""

    tenant_id = TextField()
    # The id of whichever of the two below is set. The row is deleted with that one.
    reader_id = TextField()
    conversation = ForeignKeyField(Conversation, null=True, on_delete="CASCADE", backref="+")
    assistant = ForeignKeyField(Assistant, null=True, on_delete="CASCADE", backref="+")
    connection_slug = TextField()
    tool_alias = TextField()
    read_at = DoubleField()
    last_read_at = DoubleField(null=True)  # null if it was not recorded

    class Meta:
        primary_key = CompositeKey("reader_id", "tool_alias")


class RememberedDestination(TenantRow):
    """Known to one user on one connection."""

    user_connection = ForeignKeyField(UserConnection, on_delete="CASCADE", backref="+", index=False)
    digest = TextField()  # of the `Destination.key`, which can be too long for an index
    value = TextField()
    created_at = DoubleField(default=time.time)
    last_used_at = DoubleField(null=True)  # see `record_uses`

    class Meta:
        indexes = ((("user_connection", "digest"), True),)


class RunningTotal(TenantRow):
    """For a rule with `over`. Its id is a digest of what it adds up, and for whom."""

    amount = TextField()  # the sum of its `CountedCall`s, expired ones too, as a `Fraction`
    argument = TextField(null=True)  # null if it counts calls
    version = BigIntegerField(null=True)  # the access version at which it had missed no call
    expires_at = DoubleField()  # after the last of its calls


class CountedCall(Table):
    """A call's part in a total. It outlives the call, so deleting calls resets nothing."""

    tenant_id = TextField()
    call_id = TextField()
    user_id = TextField()
    connection_id = TextField()
    remote_name = TextField()
    total = ForeignKeyField(RunningTotal, on_delete="CASCADE", backref="+", index=False)
    amount = TextField()
    total_before = TextField()
    counted_at = DoubleField()
    expires_at = DoubleField()

    class Meta:
        primary_key = CompositeKey("call_id", "total")
        indexes = ((("total", "expires_at"), False),)
