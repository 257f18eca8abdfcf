"""Tenants and people, connections and tools, conversations and calls, and the audit log."""

from typing import Any

import peewee as pw


def up(migrator: Any, db: Any) -> None:
    class Table(pw.Model):
        class Meta:
            database = db
            legacy_table_names = False

    class Tenant(Table):
        id = pw.TextField(primary_key=True)
        slug = pw.TextField(unique=True)
        name = pw.TextField()
        suspended = pw.BooleanField()
        mcp_enabled = pw.BooleanField()
        personal_connections = pw.BooleanField()
        personal_hosts = pw.TextField()
        created_at = pw.DoubleField()

    class User(Table):
        id = pw.TextField(primary_key=True)
        tenant = pw.ForeignKeyField(Tenant, on_delete="CASCADE", backref="+")
        email = pw.TextField(index=True)
        name = pw.TextField()
        password_hash = pw.TextField(null=True)
        is_admin = pw.BooleanField()
        is_host_admin = pw.BooleanField()
        disabled = pw.BooleanField()
        session_epoch = pw.IntegerField()
        created_at = pw.DoubleField()
        last_sign_in_at = pw.DoubleField(null=True)

        class Meta:
            table_name = "account"
            indexes = ((("tenant", "email"), True),)

    class Role(Table):
        id = pw.TextField(primary_key=True)
        tenant = pw.ForeignKeyField(Tenant, on_delete="CASCADE", backref="+")
        name = pw.TextField()

        class Meta:
            indexes = ((("tenant", "name"), True),)

    class UserRole(Table):
        id = pw.TextField(primary_key=True)
        tenant = pw.ForeignKeyField(Tenant, on_delete="CASCADE", backref="+")
        user = pw.ForeignKeyField(User, on_delete="CASCADE", backref="+", index=False)
        role = pw.ForeignKeyField(Role, on_delete="CASCADE", backref="+")
        from_sso = pw.BooleanField()

        class Meta:
            indexes = ((("user", "role"), True),)

    class Audience(Table):
        id = pw.TextField(primary_key=True)
        tenant = pw.ForeignKeyField(Tenant, on_delete="CASCADE", backref="+")
        name = pw.TextField()

        class Meta:
            indexes = ((("tenant", "name"), True),)

    class AudienceMember(Table):
        id = pw.TextField(primary_key=True)
        tenant = pw.ForeignKeyField(Tenant, on_delete="CASCADE", backref="+")
        audience = pw.ForeignKeyField(Audience, on_delete="CASCADE", backref="+")
        user = pw.ForeignKeyField(User, on_delete="CASCADE", backref="+", null=True)
        role = pw.ForeignKeyField(Role, on_delete="CASCADE", backref="+", null=True)
        domain = pw.TextField(index=True, null=True)

    class ApiToken(Table):
        id = pw.TextField(primary_key=True)
        tenant = pw.ForeignKeyField(Tenant, on_delete="CASCADE", backref="+")
        user = pw.ForeignKeyField(User, on_delete="CASCADE", backref="+", null=True)
        name = pw.TextField()
        digest = pw.TextField(unique=True)
        hint = pw.TextField()
        scopes = pw.TextField()
        created_at = pw.DoubleField()
        expires_at = pw.DoubleField(null=True)
        last_used_at = pw.DoubleField(null=True)

    class Connection(Table):
        id = pw.TextField(primary_key=True)
        tenant = pw.ForeignKeyField(Tenant, on_delete="CASCADE", backref="+")
        owner = pw.ForeignKeyField(User, on_delete="CASCADE", backref="+", index=False, null=True)
        slug = pw.TextField()
        source = pw.TextField()
        document = pw.TextField()
        revision = pw.IntegerField()
        generation = pw.TextField()
        suspended = pw.BooleanField()
        created_at = pw.DoubleField()

        class Meta:
            indexes = ((("owner", "slug"), True), (("tenant", "owner", "slug"), False))

    class Link(Table):
        id = pw.TextField(primary_key=True)
        tenant = pw.ForeignKeyField(Tenant, on_delete="CASCADE", backref="+")
        user = pw.ForeignKeyField(User, on_delete="CASCADE", backref="+", index=False)
        connection = pw.ForeignKeyField(Connection, on_delete="CASCADE", backref="+")
        status = pw.TextField(index=True)
        error_code = pw.TextField(null=True)
        error_message = pw.TextField(null=True)
        authorization_url = pw.TextField(null=True)
        providers = pw.TextField(null=True)
        attempt = pw.TextField()
        interactive = pw.BooleanField()
        claimed_until = pw.DoubleField()
        protocol_version = pw.TextField(null=True)
        listed_at = pw.DoubleField(null=True)
        fresh_until = pw.DoubleField()
        updated_at = pw.DoubleField()

        class Meta:
            indexes = ((("user", "connection"), True),)

    class ToolDefinition(Table):
        id = pw.TextField(primary_key=True)
        tenant = pw.ForeignKeyField(Tenant, on_delete="CASCADE", backref="+")
        body = pw.TextField()
        seen_at = pw.DoubleField()

    class Tool(Table):
        id = pw.TextField(primary_key=True)
        tenant = pw.ForeignKeyField(Tenant, on_delete="CASCADE", backref="+")
        link = pw.ForeignKeyField(Link, on_delete="CASCADE", backref="+", index=False)
        user_id = pw.TextField()
        name = pw.TextField()
        remote_name = pw.TextField()
        position = pw.IntegerField()
        definition_id = pw.TextField(index=True)
        previous_definition_id = pw.TextField(null=True)
        withheld = pw.TextField(null=True)

        class Meta:
            indexes = ((("link", "remote_name"), True), (("user_id", "name"), False))

    class SeenDefinition(Table):
        id = pw.TextField(primary_key=True)
        tenant = pw.ForeignKeyField(Tenant, on_delete="CASCADE", backref="+")
        connection = pw.ForeignKeyField(Connection, on_delete="CASCADE", backref="+", index=False)
        remote_name = pw.TextField()
        definition_id = pw.TextField()
        accepted = pw.BooleanField()
        created_at = pw.DoubleField()

        class Meta:
            indexes = ((("connection", "definition_id"), True),)

    class StandingApproval(Table):
        id = pw.TextField(primary_key=True)
        tenant = pw.ForeignKeyField(Tenant, on_delete="CASCADE", backref="+")
        link = pw.ForeignKeyField(Link, on_delete="CASCADE", backref="+", index=False)
        remote_name = pw.TextField()
        definition_id = pw.TextField()
        conditions = pw.TextField()
        uses = pw.IntegerField()
        created_at = pw.DoubleField()
        expires_at = pw.DoubleField(null=True)
        last_used_at = pw.DoubleField(null=True)

        class Meta:
            indexes = ((("link", "remote_name"), False),)

    class Secret(Table):
        id = pw.TextField(primary_key=True)
        tenant = pw.ForeignKeyField(Tenant, on_delete="CASCADE", backref="+")
        user = pw.ForeignKeyField(User, on_delete="CASCADE", backref="+", null=True)
        connection = pw.ForeignKeyField(Connection, on_delete="CASCADE", backref="+", null=True)
        name = pw.TextField()
        sealed = pw.TextField()
        revision = pw.TextField()
        updated_at = pw.DoubleField()

    class Conversation(Table):
        id = pw.TextField(primary_key=True)
        tenant = pw.ForeignKeyField(Tenant, on_delete="CASCADE", backref="+")
        user = pw.ForeignKeyField(User, on_delete="CASCADE", backref="+", index=False)
        title = pw.TextField()
        last_seq = pw.IntegerField()
        pending_count = pw.IntegerField()
        uncertain_count = pw.IntegerField()
        created_at = pw.DoubleField()
        updated_at = pw.DoubleField()
        selection = pw.TextField()
        local_tools = pw.TextField()

        class Meta:
            indexes = ((("user", "id"), False),)

    class Call(Table):
        id = pw.TextField(primary_key=True)
        tenant_id = pw.TextField()
        user_id = pw.TextField()
        conversation = pw.ForeignKeyField(
            Conversation, on_delete="CASCADE", backref="+", index=False
        )
        seq = pw.IntegerField()
        status = pw.TextField()
        connection_id = pw.TextField()
        connection_slug = pw.TextField()
        connection_name = pw.TextField()
        server = pw.TextField()
        generation = pw.TextField()
        tool_alias = pw.TextField()
        remote_name = pw.TextField()
        definition_id = pw.TextField()
        previous_definition_id = pw.TextField(null=True)
        idempotency_key = pw.TextField(null=True)
        application = pw.TextField(null=True)
        allowed_by = pw.TextField(null=True)
        allowed_by_id = pw.TextField(null=True)
        decided_by = pw.TextField(null=True)
        reason = pw.TextField(null=True)
        note = pw.TextField(null=True)
        finding = pw.TextField(null=True)
        error_code = pw.TextField(null=True)
        error_message = pw.TextField(null=True)
        progress = pw.TextField(null=True)
        warnings = pw.TextField(null=True)
        created_at = pw.DoubleField()
        updated_at = pw.DoubleField()
        due_at = pw.DoubleField(null=True)
        proposed_arguments = pw.TextField()
        edited_arguments = pw.TextField(null=True)
        result = pw.TextField(null=True)

        class Meta:
            indexes = ((("conversation", "seq"), True), (("status", "tenant_id", "user_id"), False))

    class Submission(Table):
        tenant_id = pw.TextField()
        user = pw.ForeignKeyField(User, on_delete="CASCADE", backref="+", index=False)
        at = pw.DoubleField()

        class Meta:
            primary_key = pw.CompositeKey("user", "at")

    class CallEvent(Table):
        tenant_id = pw.TextField()
        conversation = pw.ForeignKeyField(
            Conversation, on_delete="CASCADE", backref="+", index=False
        )
        seq = pw.IntegerField()
        call_id = pw.TextField()
        status = pw.TextField()

        class Meta:
            primary_key = pw.CompositeKey("conversation", "seq")

    class Media(Table):
        id = pw.TextField(primary_key=True)
        tenant_id = pw.TextField()
        user_id = pw.TextField()
        call = pw.ForeignKeyField(Call, on_delete="CASCADE", backref="+")
        mime_type = pw.TextField()
        data = pw.BlobField()

    class AuditEntry(Table):
        id = pw.TextField(primary_key=True)
        tenant = pw.ForeignKeyField(Tenant, on_delete="CASCADE", backref="+", index=False)
        at = pw.DoubleField()
        actor = pw.TextField()
        action = pw.TextField()
        target = pw.TextField()
        target_id = pw.TextField(null=True)
        outcome = pw.TextField()
        details = pw.TextField(null=True)

        class Meta:
            indexes = ((("tenant", "id"), False),)

    keyed = Call.idempotency_key.is_null(False)
    Call.add_index(Call.index(Call.conversation, Call.idempotency_key, unique=True, where=keyed))
    db.create_tables(Table.__subclasses__(), safe=False)
