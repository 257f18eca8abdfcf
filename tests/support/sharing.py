"""Connection files, hooks modules and large tenants, for the tests of shared connections."""

import textwrap
from contextlib import contextmanager
from itertools import count
from unittest.mock import patch

from peewee import chunked

from portal.base.database import database, transaction
from portal.base.ids import new_id
from portal.base.settings import settings
from portal.models.people import Audience, AudienceMember, Role, User, UserRole
from tests.support.installation import write_connection_file

_numbers = count()


def write_file(*servers, tenant="acme", text=None):
    return write_connection_file(settings().config_path, tenant, servers, text)


def use_hooks(site, source):
    path = site.folder / f"hooks{next(_numbers)}.py"
    path.write_text("from portal.hooks import *\n" + textwrap.dedent(source))
    site.configure(hooks=str(path))


@contextmanager
def statements():
    """The SQL that runs meanwhile."""
    ran, execute = [], database.obj.execute_sql

    def note(sql, params=None):
        ran.append(sql)
        return execute(sql, params)

    with patch.object(database.obj, "execute_sql", note):
        yield ran


def populate(site, users, connections, first=0):
    """Adds people in ten roles and ten audiences, and connections that ask for them."""
    tenant = site.tenant()
    with transaction():
        roles = [Role.get_or_create(tenant=tenant, name=f"role{n}")[0] for n in range(10)]
        for number, role in enumerate(roles):
            audience, _ = Audience.get_or_create(tenant=tenant, name=f"audience{number}")
            AudienceMember.get_or_create(tenant=tenant, audience=audience, role=role)
        for batch in chunked(range(first, first + users), 500):
            ids = {number: new_id() for number in batch}
            User.insert_many(
                {"id": key, "tenant": tenant.id, "email": f"user{number}@example.com"}
                for number, key in ids.items()
            ).execute()
            UserRole.insert_many(
                {"tenant": tenant.id, "user": key, "role": roles[number % 10].id}
                for number, key in ids.items()
            ).execute()
        for number in range(first, first + connections):
            who = {"audiences": [f"audience{number % 10}"]} if number % 2 else {}
            site.share(f"https://server{number}.example.com/mcp", f"server{number}", **who)
