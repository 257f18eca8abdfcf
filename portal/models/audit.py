"""The audit log, and the evidence of calls."""

import time

from peewee import BigIntegerField, DoubleField, ForeignKeyField, TextField

from portal.models.base import Row
from portal.models.encrypted import EncryptedField
from portal.models.json_field import JsonField
from portal.models.people import Tenant, TenantRow


class AuditEntry(Row):
    """Append-only, and ordered by id. Never holds arguments, results or secrets."""

    tenant = ForeignKeyField(Tenant, on_delete="CASCADE", backref="+", index=False)
    tenant_id: str
    at = DoubleField(default=time.time)
    actor = TextField()  # an email address, "command line" or "system"
    actor_id = TextField(null=True)  # the user's, who may be deleted or in another tenant
    action = TextField()  # such as "call.completed" or "user.disabled"
    target = TextField(default="")
    target_id = TextField(null=True, index=True)
    outcome = TextField(default="ok")
    details = JsonField(empty=dict)
    # A worker sets these after the commit. From then on, any change fails verification.
    seq = BigIntegerField(null=True)  # its place in the tenant's chain
    seal = TextField(null=True)
    sealed_at = DoubleField(null=True)

    class Meta:
        indexes = ((("tenant", "id"), False), (("tenant", "seq", "id"), False))


class AuditChain(TenantRow):
    """Its id is the tenant's."""

    state = EncryptedField()  # JSON: a `portal.logic.audit.chain.Chain`


class Evidence(Row):
    """What a call asked for and who allowed it. Its id is the call's.

    It refers only to its tenant, so that it outlives the call, the connection and the account.
    The columns in the clear hold no more than the audit log does.
    """

    tenant = ForeignKeyField(Tenant, on_delete="CASCADE", backref="+", index=False)
    tenant_id: str
    status = TextField()
    error_code = TextField(null=True)
    requested_by_id = TextField(null=True)
    decided_by_id = TextField(null=True)
    # Their addresses at the time.
    requested_by = TextField()
    decided_by = TextField(null=True)
    connection_slug = TextField()
    connection_name = TextField()
    tool_alias = TextField()
    created_at = DoubleField()
    updated_at = DoubleField()
    expires_at = DoubleField(index=True)
    sealed = EncryptedField(label="evidence ")  # JSON: the arguments, the definition and the notes

    class Meta:
        indexes = ((("tenant", "id"), False),)
