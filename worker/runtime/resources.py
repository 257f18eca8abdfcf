"""A job's share of this process's memory and CPU, when a server sends it a lot to process.

These waits cannot deadlock. A job takes memory, then the CPU turn, then a database connection,
always in that order, and it holds none of them while it waits for a server.
"""

import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from portal.base import waits
from portal.base.database import release
from portal.base.errors import PortalError
from portal.base.settings import MIB, settings
from portal.base.shares import Owner, working_for
from worker.mcp.memory import Allowance, allowance
from worker.runtime.fair_shares import FairShares, Share

Item = TypeVar("Item")

TURN_SECONDS = 0.02
#: A response that needs this much memory takes long to parse, so it also waits for the CPU turn.
HEAVY_BYTES = 16 * MIB
_STOP_CHECK_SECONDS = 0.25

_memory = FairShares(lambda: settings().worker_memory_bytes)
# Threads share one interpreter lock, so each one that computes slows all the others.
_cpu = FairShares(lambda: 1)


class Stopped(PortalError):
    code = "cancelled"


class JobResources(Allowance):
    def __init__(self, tenant_id: str, user_id: str) -> None:
        self._owner = (tenant_id, user_id)
        #: At most one share of each resource, which may still be waiting to be granted.
        self._shares: dict[FairShares, Share] = {}
        #: Another thread sets this when the job's result is not wanted any more.
        self.stop = threading.Event()

    def reserve(self, size: int) -> None:
        self.unreserve()
        self._take(_memory, size)
        if size > HEAVY_BYTES:
            self._take(_cpu, 1)

    def unreserve(self) -> None:
        self.free()
        self._check_not_stopped()

    def free(self) -> None:
        self._give_back(_cpu)
        self._give_back(_memory)

    def in_turns(self, items: Iterable[Item]) -> Iterator[Item]:
        """Yields the items of a long computation, which takes turns with those of other jobs.

        A short one never waits. A long one keeps its last turn, to store what it has computed.
        """
        turn_ends = time.thread_time() + TURN_SECONDS
        for item in items:
            if time.thread_time() > turn_ends:
                self._take(_cpu, 1)
                turn_ends = time.thread_time() + TURN_SECONDS
            if _cpu in self._shares:
                time.sleep(0)  # hands the interpreter lock to any thread that runs a call
            yield item

    def _take(self, resource: FairShares, amount: int) -> None:
        self._give_back(resource)
        self._check_not_stopped()
        share = self._shares[resource] = resource.request(*self._owner, amount)
        while not waits.wait(share.granted, _STOP_CHECK_SECONDS):
            self._check_not_stopped()

    def _give_back(self, resource: FairShares) -> None:
        if share := self._shares.pop(resource, None):
            resource.give_back(share)

    def _check_not_stopped(self) -> None:
        if self.stop.is_set():
            raise Stopped("The connection changed while its tools were being listed.")


@contextmanager
def resources_for(tenant_id: str, user_id: str) -> Iterator[JobResources]:
    """Charge this thread's responses to the user, and free what they took at the end of the block.

    A nested block shares the outer one's resources, or it could wait for their memory for ever.
    """
    outer = allowance.get()
    resources = outer if isinstance(outer, JobResources) else JobResources(tenant_id, user_id)
    token = allowance.set(resources)
    release()  # The connection was not taken from the tenant's share.
    try:
        with working_for(Owner(tenant_id, user_id)):
            yield resources
    finally:
        resources.free()
        allowance.reset(token)
