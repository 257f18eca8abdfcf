"""Waiting for a row to change, without holding a database connection."""

import logging
import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Protocol, TypeVar

from portal.base import queue, waits
from portal.base.queue.subscriber import Subscriber
from portal.base.shares import NOBODY, Owner, poll_slots, working_for

log = logging.getLogger(__name__)

State = TypeVar("State")

# A notification can be lost, so a waiter also reads the row this often.
POLL_SECONDS = 3.0
LOG_EVERY_SECONDS = 30

_subscriber = Subscriber(queue.WAKE_CHANNEL, wake_on_reconnect=True)
_closing = threading.Event()
_logged_at = -math.inf
listening = _subscriber.listening


class Poller(Protocol):
    """The user that a poll is held for."""

    @property
    def id(self) -> str: ...

    @property
    def tenant_id(self) -> str: ...


@contextmanager
def _slot(user: Poller | None) -> Iterator[bool]:
    """Yields whether the poll may be held. All who are not signed in count as one user."""
    owner = Owner(user.tenant_id, user.id) if user else NOBODY
    if not (may_wait := poll_slots.take(owner)):
        _log_refusal(owner.user_id)
    try:
        # A stream goes on polling after its request has ended, and with that its owner.
        with working_for(owner):
            yield may_wait
    finally:
        if may_wait:
            poll_slots.give_back(owner)


def _log_refusal(user_id: str) -> None:
    global _logged_at
    if time.monotonic() - _logged_at >= LOG_EVERY_SECONDS:
        _logged_at = time.monotonic()
        log.warning(
            "A long poll was answered at once: user %s or their tenant has used their share "
            "of MCP_PORTAL_MAX_HELD_POLLS.",
            user_id or "(not signed in)",
        )


def answer_all() -> None:
    """Answer every held poll now, so that this process can stop."""
    _closing.set()
    _subscriber.wake()


@contextmanager
def listening_ahead(topic: str, user: Poller) -> Iterator[Callable[[float], None]]:
    """Subscribe before a row is created. Yields a function that waits for a notification about it.

    That saves `wait_for` from reading a row that was only just written.
    """
    notified = threading.Event()

    def pause(seconds: float) -> None:
        with _slot(user) as may_wait:
            if may_wait and not _closing.is_set():
                waits.wait(notified, min(seconds, POLL_SECONDS))

    with listening(topic, notified.set):
        yield pause


def wait_for(
    topic: str,
    seconds: float,
    read: Callable[[], State],
    settled: Callable[[State], bool],
    user: Poller | None = None,
) -> State:
    """Return `read()` once it is settled or the time is up; at once if `user` has no slot."""
    if seconds <= 0:
        return read()
    deadline = time.monotonic() + seconds
    notified = threading.Event()
    with _slot(user) as may_wait, listening(topic, notified.set):
        while True:
            notified.clear()
            state = read()
            left = deadline - time.monotonic()
            if settled(state) or left <= 0 or not may_wait or _closing.is_set():
                return state
            waits.wait(notified, min(left, POLL_SECONDS))
