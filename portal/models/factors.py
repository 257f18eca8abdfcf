"""Second factors."""

import time

from peewee import BigIntegerField, DoubleField, ForeignKeyField, TextField

from portal.models.encrypted import EncryptedField
from portal.models.people import TenantRow, User


class Factor(TenantRow):
    """A passkey, an authenticator app, or one unused recovery code."""

    user = ForeignKeyField(User, on_delete="CASCADE", backref="+")
    user_id: str
    kind = TextField()
    name = TextField(default="")
    # A passkey's credential id, or a recovery code's digest.
    identifier = TextField(null=True, unique=True)
    public_key = TextField(default="")
    secret = EncryptedField(null=True)  # an app's
    # A passkey's signature counter, or the time step of the app's last accepted code.
    counter = BigIntegerField(default=0)
    created_at = DoubleField(default=time.time)
    last_used_at = DoubleField(null=True)
