"""Conversations, their calls, and each call's events and media."""

import time

from peewee import (
    SQL,
    BlobField,
    BooleanField,
    CompositeKey,
    DoubleField,
    ForeignKeyField,
    IntegerField,
    TextField,
)

from portal.base.jsontext import JsonObject
from portal.logic.approvals.approvers import Approvers
from portal.logic.calls.states import OPEN
from portal.logic.tools.selection import selection_of
from portal.models.base import Leased, Row, Table
from portal.models.connections import LINK_COLUMN, UserConnection
from portal.models.encrypted import EncryptedField
from portal.models.json_field import JsonField
from portal.models.people import Tenant, TenantRow, User


class Conversation(TenantRow):
    user = ForeignKeyField(User, on_delete="CASCADE", backref="+", index=False)
    user_id: str
    title = TextField(default="")
    # Every change to a call first updates this row. That numbers its events without gaps, keeps
    # the two counts correct, and gives all writers one lock order.
    last_seq = IntegerField(default=0)
    pending_count = IntegerField(default=0)
    uncertain_count = IntegerField(default=0)
    created_at = DoubleField(default=time.time)
    updated_at = DoubleField(default=time.time)
    selection = JsonField()
    connection_ids = JsonField(default=dict)  # see `actions.tools.selections`
    local_tools = JsonField(default=list)
    # An assistant has one conversation for each connection, so an uncertain call blocks no other.
    assistant_id = TextField(null=True)
    connection_slug = TextField(null=True)

    class Meta:
        indexes = ((("user", "id"), False),)

    @property
    def selected(self) -> frozenset[str]:
        return selection_of(Conversation.selection.text(self))

    @property
    def status(self) -> str:
        if self.uncertain_count:
            return "uncertain"
        return "waiting_approval" if self.pending_count else "active"


Conversation.add_index(
    Conversation.index(
        Conversation.assistant_id,
        Conversation.connection_slug,
        unique=True,
        where=Conversation.assistant_id.is_null(False),
    )
)


class Call(Row, Leased):
    """`tenant_id` and `user_id` are copied from the conversation, whose deletion cascades here.

    A running call without a lease is parked. One whose lease expires is never run again.
    """

    tenant_id = TextField()
    user_id = TextField()
    conversation = ForeignKeyField(Conversation, on_delete="CASCADE", backref="+", index=False)
    conversation_id: str
    seq = IntegerField()  # of its first event
    status = TextField()

    # Copied from the connection and tool, because a call's record outlives them.
    connection_id = TextField()
    connection_slug = TextField()
    connection_name = TextField()
    shared_name = TextField(null=True)  # `tenant/connection` by their slugs; null if personal
    server = TextField()  # host and port
    generation = TextField()
    tool_alias = TextField()
    remote_name = TextField()
    definition_id = TextField()
    previous_definition_id = TextField(null=True)

    idempotency_key = TextField(null=True)
    # The API token that submitted it. No foreign key: the record outlives the token. Blank in a
    # call from before tokens were recorded, until one that could have submitted it is revoked.
    token_id = TextField(null=True)
    application = TextField(null=True)  # the name of the application token that submitted it
    assistant_id = TextField(null=True)  # no foreign key: the record outlives the assistant
    assistant_name = TextField(null=True)
    allowed_by = TextField(null=True)  # owner, second_person, standing_approval or host_rule
    allowed_by_id = TextField(null=True)  # the person's or the standing approval's
    confirmed_with = TextField(null=True)  # how its approver proved who they are, if they did
    decided_by_id = TextField(null=True)  # no foreign key: the record outlives the account
    # Their addresses at the time, which are only shown. People are compared by id.
    decided_by = TextField(null=True)
    requested_by = TextField(null=True)
    approver_roles = TextField(null=True)  # see `approvers`; calls are selected by this text
    rule = JsonField(null=True)  # the `Decision` of the rule that decided
    concerns = JsonField(empty=list)  # if it has waited for a person; as the API gives them
    tools_read = JsonField(empty=dict)  # by then, of the tools that rules name in `after`
    evidence_days = IntegerField(null=True)  # null unless an `Evidence` row follows this call
    approval_note = TextField(null=True)
    reason = TextField(null=True)
    note = TextField(null=True)
    finding = TextField(null=True)  # given when an uncertain call is acknowledged
    error_code = TextField(null=True)
    error_message = TextField(null=True)
    progress = JsonField(null=True)
    warnings = JsonField(empty=list)
    # Only while running: the server's open questions, oldest first, each with its `id`, `key` and
    # `expiresAt`; and the answers that are not yet sent, by their questions' keys.
    questions = JsonField(empty=list)
    answers = JsonField(empty=dict)
    traceparent = TextField(null=True)  # W3C Trace Context, as submitted
    # Null until the call is in the usage figures, and false while it is there as uncertain.
    outcome_counted = BooleanField(null=True)

    created_at = DoubleField(default=time.time)
    updated_at = DoubleField(default=time.time)
    approval_expires_at = DoubleField(null=True)  # only while pending
    # Of the pause that holds it, for views and timers. Sending checks the pause itself.
    pause_reason = TextField(null=True)

    proposed_arguments = JsonField()
    edited_arguments = JsonField(null=True)
    result = JsonField(null=True)

    class Meta:
        indexes = (
            (("conversation", "seq"), True),
            (("status", "tenant_id", "user_id"), False),
        )

    @property
    def arguments(self) -> JsonObject:
        """Those that are sent."""
        edited = self.edited_arguments
        return dict(self.proposed_arguments if edited is None else edited)

    @property
    def held_because(self) -> str | None:
        """A call that has ended may keep its `pause_reason`."""
        return self.pause_reason if self.status in OPEN else None

    @property
    def result_size(self) -> int:
        """0 without a result. It does not parse it."""
        return len(Call.result.text(self))

    @property
    def approvers(self) -> Approvers:
        """Empty unless a second person must decide."""
        return Approvers.from_stored(self.approver_roles)


Call.add_index(
    Call.index(
        Call.conversation,
        Call.idempotency_key,
        unique=True,
        where=Call.idempotency_key.is_null(False),
    )
)

#: Calls that have ended and are not in the usage figures, or are there as uncertain and have had
#: a late outcome. It is literal SQL, because a partial index serves only its own condition.
UNCOUNTED = SQL(
    "(outcome_counted IS NULL AND status NOT IN ('pending_approval', 'queued', 'running')"
    " OR NOT outcome_counted AND"
    " (status IN ('completed', 'failed') OR result IS NOT NULL OR error_code = 'failed_late'))"
)
Call.add_index(Call.index(Call.tenant_id, Call.created_at, where=UNCOUNTED))


class ParkedCall(Leased):
    """What a worker needs to continue a running call that waits for an answer or for a task.

    The row outlives its call, so that the task can still be cancelled. A worker then deletes it.
    """

    call_id = TextField(primary_key=True)
    tenant = ForeignKeyField(Tenant, on_delete="CASCADE", backref="+")
    tenant_id: str
    user_connection = ForeignKeyField(
        UserConnection, null=True, on_delete="SET NULL", backref="+", **LINK_COLUMN
    )
    user_connection_id: str | None
    conversation_id = TextField()
    generation = TextField()
    state = EncryptedField()  # a `Pending`, as JSON
    parked_at = DoubleField()
    wake_at = DoubleField()


class CallEvent(Table):
    tenant_id = TextField()
    conversation = ForeignKeyField(Conversation, on_delete="CASCADE", backref="+", index=False)
    conversation_id: str
    seq = IntegerField()
    call_id = TextField()
    status = TextField()

    class Meta:
        primary_key = CompositeKey("conversation", "seq")


class Media(Row):
    tenant_id = TextField()
    user_id = TextField()
    call = ForeignKeyField(Call, on_delete="CASCADE", backref="+")
    call_id: str
    mime_type = TextField()
    data = BlobField()
