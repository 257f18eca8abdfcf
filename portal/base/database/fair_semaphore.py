"""A semaphore at which tenants take turns, as do the users of each. A user's threads keep order.

With Python's own locks, semaphores and queues, a running thread can take a permit before the woken
one, which then goes to the back. Under load, a few threads time out while the rest hardly wait.
"""

import threading
import time
from collections import Counter, deque

from portal.base.shares import Owner, current_owner

#: For this long after two tenants have asked for permits, neither gets more than its share.
#: Taking turns is not enough: each thread that runs slows the others, since they share the GIL.
SHARED_SECONDS = 1.0


class FairSemaphore:
    """The thread that acquired a permit must be the one to release it."""

    def __init__(self, permits: int) -> None:
        self._free = permits
        # Half of a small pool, or one slow query would hold up all of its tenant's others.
        self._share = permits // 4 if permits >= 8 else max(permits // 2, 1)
        self._lock = threading.Lock()
        #: By tenant and user, each in the order of their turns: a held lock for each waiting
        #: thread. Releasing it hands that thread a permit.
        self._waiters: dict[str, dict[str, deque[threading.Lock]]] = {}
        self.waiting = 0
        self._held = Counter[str]()
        self._holder = threading.local()
        self._last_tenant, self._shared_until = "", 0.0

    def acquire(self, timeout: float = -1) -> bool:
        """False if no permit came in time. As with a lock, a timeout of -1 means no limit."""
        tenant, user = owner = current_owner.get()
        with self._lock:
            self._notice(tenant)
            if self._free and tenant not in self._waiters and self._has_room(tenant):
                self._take(tenant)
                self._holder.tenant = tenant
                return True
            if timeout == 0:
                # It will not wait, so it must not count as `waiting` even for a moment.
                return False
            waiter = threading.Lock()
            waiter.acquire()
            self._waiters.setdefault(tenant, {}).setdefault(user, deque()).append(waiter)
            self.waiting += 1
            self._hand_over()
        if not waiter.acquire(timeout=timeout):
            with self._lock:
                # A permit may have been handed over since the wait ended.
                if not waiter.acquire(blocking=False):
                    self._remove(owner, waiter)
                    return False
        self._holder.tenant = tenant
        return True

    def release(self) -> None:
        with self._lock:
            self._free += 1
            self._held[self._holder.tenant] -= 1
            self._hand_over()

    def _notice(self, tenant: str) -> None:
        if tenant and tenant != self._last_tenant:
            if self._last_tenant:
                self._shared_until = time.monotonic() + SHARED_SECONDS
            self._last_tenant = tenant

    def _has_room(self, tenant: str) -> bool:
        is_below_share = self._held[tenant] < self._share
        return is_below_share or not tenant or time.monotonic() > self._shared_until

    def _take(self, tenant: str) -> None:
        self._free -= 1
        self._held[tenant] += 1

    def _hand_over(self) -> None:
        while self._free and self._waiters:
            if (tenant := next(filter(self._has_room, self._waiters), None)) is None:
                return
            # Both go to the back.
            users = self._waiters[tenant] = self._waiters.pop(tenant)
            user = next(iter(users))
            users[user] = users.pop(user)
            waiter = users[user][0]
            self._remove(Owner(tenant, user), waiter)
            self._take(tenant)
            waiter.release()

    def _remove(self, owner: Owner, waiter: threading.Lock) -> None:
        users = self._waiters[owner.tenant_id]
        users[owner.user_id].remove(waiter)
        self.waiting -= 1
        if not users[owner.user_id]:
            del users[owner.user_id]
        if not users:
            del self._waiters[owner.tenant_id]
