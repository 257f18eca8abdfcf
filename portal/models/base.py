"""What every table has in common."""

import peewee

from portal.base.database import database
from portal.base.ids import new_id


class Table(peewee.Model):
    class Meta:
        database = database
        legacy_table_names = False
        only_save_dirty = True


class Row(Table):
    id = peewee.TextField(primary_key=True, default=new_id)
