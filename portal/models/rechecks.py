"""Waiting calls that a worker has yet to check after an edit."""

from peewee import ForeignKeyField

from portal.models.base import Row
from portal.models.people import Tenant


class DueRecheck(Row):
    """Its id is the call's. No foreign key: deleting a call must not fail the edit."""

    tenant = ForeignKeyField(Tenant, on_delete="CASCADE", backref="+")
