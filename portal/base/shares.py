"""Whose work a thread is doing, and how a web process's threads are divided among them.

The database's pool and SQLite's writer read `current_owner` to let tenants take turns.
"""

import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

from portal.base.settings import settings

# The shares are multiples of the slots that are still free, so they shrink as the process fills
# and leave room for a newcomer. Alone, a user can take half of the slots and a tenant 8 in 9.
USER_SHARE, TENANT_SHARE = 1, 8
#: Threads that long polls can never take. Most hold requests that wait for their tenant's turn.
SPARE_THREADS = 1024


class Owner(NamedTuple):
    #: Blank for the portal's own work, and for a request that is not yet authenticated.
    tenant_id: str
    user_id: str


NOBODY = Owner("", "")
current_owner = ContextVar("current_owner", default=NOBODY)


@contextmanager
def working_for(owner: Owner) -> Iterator[None]:
    token = current_owner.set(owner)
    try:
        yield
    finally:
        current_owner.reset(token)


class Slots:
    def __init__(self, capacity: Callable[[], int]) -> None:
        self.capacity = capacity
        self._lock = threading.Lock()
        self._taken = 0
        self._by_user: Counter[str] = Counter()
        self._by_tenant: Counter[str] = Counter()

    def take(self, owner: Owner) -> bool:
        """False if the user or the tenant has used their share."""
        with self._lock:
            free = self.capacity() - self._taken
            of_tenant = self._by_tenant[owner.tenant_id] if owner.tenant_id else 0
            if self._by_user[owner.user_id] < free * USER_SHARE and of_tenant < free * TENANT_SHARE:
                self._count(owner, 1)
                return True
            return False

    def give_back(self, owner: Owner) -> None:
        with self._lock:
            self._count(owner, -1)

    def _count(self, owner: Owner, change: int) -> None:
        self._taken += change
        for counts, key in ((self._by_user, owner.user_id), (self._by_tenant, owner.tenant_id)):
            counts[key] += change
            if not counts[key]:
                del counts[key]


poll_slots = Slots(lambda: settings().max_held_polls)
request_slots = Slots(lambda: settings().max_held_polls + SPARE_THREADS)
