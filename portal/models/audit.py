"""The audit log."""

import time

from peewee import DoubleField, ForeignKeyField, TextField

from portal.models.base import Row
from portal.models.people import Tenant


class AuditEntry(Row):
    """Append-only, and ordered by id. Never holds arguments, results or secrets."""

    tenant = ForeignKeyField(Tenant, on_delete="CASCADE", backref="+", index=False)
    tenant_id: str
    at = DoubleField(default=time.time)
    actor = TextField()  # an email address, "command line" or "system"
    action = TextField()  # such as "call.completed" or "user.disabled"
    target = TextField(default="")
    target_id = TextField(null=True)
    outcome = TextField(default="ok")
    details = TextField(null=True)

    class Meta:
        indexes = ((("tenant", "id"), False),)
