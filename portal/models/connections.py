"""Connections, each user's state on one, and the tools found there."""

import time
from contextlib import suppress
from functools import lru_cache
from typing import Any

from peewee import (
    BooleanField,
    CompositeKey,
    DoubleField,
    ForeignKeyField,
    IntegerField,
    TextField,
)

from portal.base import jsontext
from portal.base.errors import Misconfigured
from portal.base.ids import new_id
from portal.base.jsontext import JsonObject
from portal.logic.connections.oauth_record import SIGN_IN_LIFETIME
from portal.logic.connections.spec import ConnectionSpec, spec_of
from portal.logic.connections.states import ConnectionStatus
from portal.logic.connections.url_keys import without_keys
from portal.models.base import Leased, Table
from portal.models.encrypted import EncryptedField
from portal.models.json_field import JsonField
from portal.models.people import TenantRow, User

#: For a foreign key to `UserConnection`, whose table is named `link`.
LINK_COLUMN: dict[str, Any] = {"column_name": "link_id", "object_id_name": "user_connection_id"}

_MAX_INLINE_DESTINATIONS = 100


class DocumentRow(TenantRow):
    """Holds a connection's document. Write it with `set_document`, and read it through `spec`."""

    document = TextField()  # with any key in its endpoint masked
    sealed_endpoint = EncryptedField(null=True)  # null unless it holds a key

    @property
    def spec(self) -> ConnectionSpec:
        return spec_of(self._unsealed_document())

    def _unsealed_document(self) -> str:
        """Its endpoint stays masked if it cannot be decrypted. No request is then sent to it."""
        if self.sealed_endpoint:
            with suppress(Misconfigured):
                endpoint = _unseal_endpoint(type(self), self.id, self.sealed_endpoint)
                return _with_endpoint(self.document, endpoint)
        return self.document

    def set_document(self, document: JsonObject) -> None:
        url = document["endpoint"]
        masked, field = without_keys(url), type(self).sealed_endpoint
        # An endpoint that cannot be decrypted is kept, since its encryption key may come back.
        if not (self.sealed_endpoint and url == self.spec.endpoint):
            self.sealed_endpoint = field.seal(self.id, url) if masked != url else None
        self.document = jsontext.dumps(document | {"endpoint": masked})


@lru_cache(maxsize=4096)
def _unseal_endpoint(model: type[DocumentRow], row_id: str, sealed: str) -> str:
    return model.sealed_endpoint.unseal(row_id, sealed)


@lru_cache(maxsize=64)
def _with_endpoint(document: str, endpoint: str) -> str:
    return jsontext.dumps(jsontext.loads(document) | {"endpoint": endpoint})


class Connection(DocumentRow):
    """Personal if it has an owner. Those from a file or code are copied here when they change."""

    owner = ForeignKeyField(User, null=True, on_delete="CASCADE", backref="+", index=False)
    owner_id: str | None
    slug = TextField()  # the document's `id`
    source = TextField()  # personal, admin, file or code
    revision = IntegerField(default=1)
    # Changes whenever the discovered tools and the approvals so far become invalid.
    generation = TextField()
    # Set while its file is missing or its hook raises. It cannot be used, but its data is kept.
    suspended = BooleanField(default=False)
    pause = JsonField(empty=dict)  # see `logic.calls.pauses`
    created_at = DoubleField(default=time.time)
    secret_header_names = JsonField(empty=list)  # their values are in a `Secret`
    # What a file last said, if an import made it: `name`, masked `document`, `headers` (the secret
    # ones' names) and `reasons` for disabling it.
    imported = JsonField(empty=dict)
    # Null unless it has a `DestinationList`. New with each change of the document.
    destination_list_version = TextField(null=True)
    _unsaved_list: list[str] | None = None

    class Meta:
        indexes = ((("owner", "slug"), True), (("tenant", "owner", "slug"), False))

    @classmethod
    def shared_in(cls, tenant_id: str, *columns: Any) -> Any:
        return cls.select(*columns).where(cls.tenant == tenant_id, cls.owner.is_null())

    @property
    def shared(self) -> bool:
        return self.owner_id is None

    @property
    def spec(self) -> ConnectionSpec:
        if version := self.destination_list_version:
            return _spec_with_list(self.id, version, self._unsealed_document())
        return super().spec

    def set_document(self, document: JsonObject) -> None:
        """Read `spec` again only after `save`."""
        rest = dict(document)
        is_long = len(rest.get("knownDestinations", ())) > _MAX_INLINE_DESTINATIONS
        entries = rest.pop("knownDestinations") if is_long else []
        super().set_document(rest)
        self._unsaved_list = entries if is_long or self.destination_list_version else None
        self.destination_list_version = new_id() if is_long else None

    def save(self, *args: Any, **kwargs: Any) -> Any:
        saved = super().save(*args, **kwargs)
        if self._unsaved_list is not None:
            DestinationList.delete().where(DestinationList.connection == self.id).execute()
        if self._unsaved_list:
            DestinationList.insert(connection=self.id, entries=self._unsaved_list).execute()
        self._unsaved_list = None
        return saved


class DestinationList(Table):
    """A long `knownDestinations`. It is kept out of the document, which every call reads."""

    connection = ForeignKeyField(Connection, primary_key=True, on_delete="CASCADE", backref="+")
    entries = JsonField()


@lru_cache(maxsize=64)
def _spec_with_list(connection_id: str, version: str, document: str) -> ConnectionSpec:
    """A row that was read just before a change gets the newer list, or none."""
    stored = DestinationList.get_or_none(DestinationList.connection == connection_id)
    listed = {"knownDestinations": stored.entries if stored else []}
    return spec_of(jsontext.dumps(jsontext.loads(document) | listed))


class UserConnection(TenantRow, Leased):
    """One user's state on one connection. A server may offer each user different tools.

    It is not saved until its first use.
    """

    user = ForeignKeyField(User, on_delete="CASCADE", backref="+", index=False)
    user_id: str
    connection = ForeignKeyField(Connection, on_delete="CASCADE", backref="+")
    connection_id: str
    status = TextField(default=ConnectionStatus.DISCONNECTED, index=True)
    error_code = TextField(null=True)
    error_message = TextField(null=True)
    # Why the last call failed at the server. A listing leaves it; an answered call clears it.
    call_error_code = TextField(null=True)
    call_error_message = TextField(null=True)
    authorization_url = EncryptedField(null=True)  # its `resource` may hold the endpoint's key
    # The sign-in providers to choose from, when the server advertises several.
    providers = JsonField(empty=list)
    # Changes with every status write. A discovery that started under an older value discards its
    # result.
    attempt = TextField(default="")
    # Whether the user asked for this discovery, and so is present to sign in.
    interactive = BooleanField(default=False)
    protocol_version = TextField(null=True)
    listed_at = DoubleField(null=True)
    fresh_until = DoubleField(default=0)
    updated_at = DoubleField(default=time.time)
    # The server's advice on using its tools.
    instructions = TextField(null=True)

    class Meta:
        table_name = "link"
        indexes = ((("user", "connection"), True),)

    @property
    def spec(self) -> ConnectionSpec:
        return self.connection.spec

    @property
    def same_attempt(self) -> Any:
        """A condition that matches this row until its status is next written."""
        return (UserConnection.id == self.id) & (UserConnection.attempt == self.attempt)

    @property
    def sign_in_url(self) -> str | None:
        """None once it has expired, since its callback would be refused."""
        has_expired = self.updated_at < time.time() - SIGN_IN_LIFETIME
        return None if has_expired else UserConnection.authorization_url.read(self)


class ToolDefinition(TenantRow):
    """A tool's definition as JSON. It is immutable: the id is a hash of the tenant and the body."""

    body = TextField()
    seen_at = DoubleField(default=time.time)
    # Whose discovery stored it, and the bytes that count against the quotas. Both are null in a
    # row from before the quotas, so that an upgrade puts no one over theirs.
    added_by = TextField(null=True)
    size = IntegerField(null=True)

    class Meta:
        indexes = ((("tenant", "added_by", "size"), False),)


class Tool(TenantRow):
    user_connection = ForeignKeyField(
        UserConnection, on_delete="CASCADE", backref="+", index=False, **LINK_COLUMN
    )
    user_connection_id: str
    # Repeats that of `user_connection`, so that an alias is found in one index.
    user_id = TextField()
    name = TextField()  # the alias
    remote_name = TextField()
    position = IntegerField()
    definition_id = TextField(index=True)
    # The definition before the tool changed. Kept until a call to the tool is next approved.
    previous_definition_id = TextField(null=True)
    withheld = TextField(null=True)  # why it cannot be used
    # From 2025-11-25's `taskSupport`. It is no part of the definition, so it needs no new approval.
    runs_as_task = BooleanField(default=False)
    meta = JsonField(empty=dict)  # what assistants get of its `_meta`, which needs none either

    class Meta:
        indexes = ((("user_connection", "remote_name"), True), (("user_id", "name"), False))


class SeenDefinition(TenantRow):
    """A definition seen on a shared connection. Only accepted ones are exempt from approval."""

    connection = ForeignKeyField(Connection, on_delete="CASCADE", backref="+", index=False)
    connection_id: str
    remote_name = TextField()
    definition_id = TextField()
    accepted = BooleanField()
    created_at = DoubleField(default=time.time)

    class Meta:
        indexes = ((("connection", "definition_id"), True),)


class StandingApproval(TenantRow):
    user_connection = ForeignKeyField(
        UserConnection, on_delete="CASCADE", backref="+", index=False, **LINK_COLUMN
    )
    user_connection_id: str
    remote_name = TextField()
    definition_id = TextField()
    # {"match": [argument names], "values": {those that were present}}, and perhaps
    # "onlyArguments": [the names that a call may pass] and "destinations": [as in a rule]
    conditions = JsonField()
    created_at = DoubleField(default=time.time)
    expires_at = DoubleField(null=True)
    # Not columns: `standing_approvals_of` adds them up from `ApprovalUseCounter`.
    uses: int
    last_used_at: float | None

    class Meta:
        indexes = ((("user_connection", "remote_name"), False),)

    @property
    def covers_any_arguments(self) -> bool:
        conditions = self.conditions
        return not (conditions["match"] or conditions.keys() & {"onlyArguments", "destinations"})


class ApprovalUseCounter(Table):
    """A part of a standing approval's use count. See `count_use`."""

    approval = ForeignKeyField(StandingApproval, on_delete="CASCADE", backref="+", index=False)
    slot = IntegerField()
    uses = IntegerField()
    last_used_at = DoubleField(null=True)

    class Meta:
        primary_key = CompositeKey("approval", "slot")


class Secret(TenantRow):
    """A credential, or other state that is all secret. See `SecretLocation`."""

    user = ForeignKeyField(User, null=True, on_delete="CASCADE", backref="+")
    user_id: str | None
    connection = ForeignKeyField(Connection, null=True, on_delete="CASCADE", backref="+")
    connection_id: str | None
    name = TextField()
    sealed = EncryptedField(label="")
    # Changes when the value changes, but not when it is re-encrypted with a new key.
    revision = TextField()
    updated_at = DoubleField(default=time.time)
