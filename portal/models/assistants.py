"""The programs that use the MCP endpoint, and the OAuth server's clients, codes and grants."""

import time

from peewee import BooleanField, DoubleField, ForeignKeyField, IntegerField, TextField

from portal.models.base import Row, Table
from portal.models.calls import Call
from portal.models.json_field import JsonField
from portal.models.people import ApiToken, TenantRow, User


class Assistant(TenantRow):
    """One API token and user or, without a token, one OAuth grant. Deleting it revokes it."""

    user = ForeignKeyField(User, on_delete="CASCADE", backref="+")
    user_id: str
    token = ForeignKeyField(ApiToken, null=True, on_delete="CASCADE", backref="+", index=False)
    token_id: str | None
    name = TextField()
    # Groups and aliases. None allows every connection that the user has enabled.
    selection = JsonField(null=True)
    connection_ids = JsonField(default=dict)  # see `actions.tools.selections`
    created_at = DoubleField(default=time.time)
    last_used_at = DoubleField(null=True)
    # Its person's word that it has forgotten earlier results, which `after` rules then ignore.
    started_afresh_at = DoubleField(null=True)

    class Meta:
        indexes = ((("token", "user"), True),)


class UndeliveredCall(Table):
    """A call whose outcome its assistant has not received, and which a repeat therefore joins."""

    call = ForeignKeyField(Call, primary_key=True, on_delete="CASCADE", backref="+")
    call_id: str
    tenant_id = TextField()
    # A digest of the assistant, the tool and the arguments.
    request_key = TextField(index=True)
    # The request that last waited for the call, unless that request is known to have ended.
    holder = TextField(null=True)


class AssistantClient(Row):
    """An OAuth client. It exists before anyone signs in, and so belongs to no tenant.

    Its id is the digest of its `client_id`.
    """

    # Random for a registered client. Otherwise the URL of its metadata document.
    client_id = TextField()
    metadata = JsonField(empty=dict)  # empty until a metadata document has been read
    secret_digest = TextField(null=True)
    # For a metadata document: whether a worker is to fetch it, and how the last fetch went.
    fetch_wanted = BooleanField(default=False)
    fetch_error = TextField(null=True)
    fresh_until = DoubleField(default=0)
    expires_at = DoubleField(index=True)


class AllowedClient(TenantRow):
    """A redirect host or metadata URL that a tenant accepts. With none, it accepts any client."""

    entry = TextField()


class AuthorizationCode(TenantRow):
    """A user's consent, which a client may exchange once for a grant. Its id is a digest."""

    user = ForeignKeyField(User, on_delete="CASCADE", backref="+")
    user_id: str
    # Of the session that consented. If that has ended, the code is void.
    session_epoch = IntegerField()
    client = ForeignKeyField(AssistantClient, on_delete="CASCADE", backref="+")
    client_id: str
    redirect_uri = TextField()
    # Whether the request named the URI, in which case the token request must repeat it.
    redirect_uri_given = BooleanField()
    code_challenge = TextField()
    selection = JsonField()
    connection_ids = JsonField(default=dict)  # see `actions.tools.selections`
    # The assistant that it was exchanged for. A second exchange revokes that one.
    assistant_id = TextField(null=True)
    expires_at = DoubleField(index=True)


class AssistantGrant(TenantRow):
    """The OAuth side of an assistant. Its id is the assistant's."""

    assistant = ForeignKeyField(Assistant, on_delete="CASCADE", backref="+", unique=True)
    assistant_id: str
    client = ForeignKeyField(AssistantClient, backref="+")
    client_id: str
    redirect_uri = TextField()
    # The digest of the part that all its refresh tokens share. By this, one that was rotated out
    # long ago is still recognized, though it is not stored.
    family = TextField(unique=True)
    expires_at = DoubleField(index=True)


class AssistantToken(TenantRow):
    """An access token or a refresh token. Its id is a digest."""

    grant = ForeignKeyField(AssistantGrant, on_delete="CASCADE", backref="+")
    grant_id: str
    is_refresh = BooleanField()
    # A refresh token that has been replaced, and is in its grace period.
    rotated = BooleanField(default=False)
    expires_at = DoubleField()
