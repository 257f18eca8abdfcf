"""Usage figures, which outlive the calls that they count."""

from peewee import CompositeKey, DoubleField, ForeignKeyField, IntegerField, TextField

from portal.models.base import Table
from portal.models.people import Tenant

#: The `user_id` of the rows that add up all users. Most reports read only those.
EVERYONE = ""
#: The `connection` and `tool` of all personal connections, whose names are not kept.
PERSONAL = "(personal)"
OUTCOMES = ("completed", "failed", "denied", "rejected", "expired", "cancelled", "uncertain")
COUNTS = ("calls", "asked", *OUTCOMES, "decisions")
FIGURES = (*COUNTS, "decision_seconds")


class DailyUsage(Table):
    """The calls that a user submitted to a tool on one day. Each has one of `OUTCOMES`."""

    tenant = ForeignKeyField(Tenant, on_delete="CASCADE", backref="+", index=False)
    day = IntegerField()  # since 1970, in UTC
    user_id = TextField()  # no foreign key: the figures outlive the account
    connection = TextField()  # its slug
    tool = TextField()  # its alias
    calls = IntegerField()
    asked = IntegerField()
    completed = IntegerField()
    failed = IntegerField()
    denied = IntegerField()
    rejected = IntegerField()
    expired = IntegerField()
    cancelled = IntegerField()
    uncertain = IntegerField()
    # The approvals and rejections whose time is known, and the sum of the waits for them.
    decisions = IntegerField()
    decision_seconds = DoubleField()

    class Meta:
        primary_key = CompositeKey("tenant", "day", "user_id", "connection", "tool")
