"""Which requests still wait for their calls.

An undelivered call names the request that holds it. That request may have lost its client a moment
ago, or died with its process, and neither leaves a trace in the database. So a request that finds
an equal call asks its holder, through Redis if it is in another process. Only equal calls pay.
"""

import secrets
import threading
from collections.abc import Callable, Collection
from contextlib import ExitStack
from functools import partial

from portal.base import queue, waits
from portal.base.queue.subscriber import Subscriber

CHANNEL = "portal:holds"

_subscriber = Subscriber(CHANNEL, wake_on_reconnect=False)
# Pings arrive on the subscriber's thread, which must never wait for Redis.
_answers = queue.Batch(CHANNEL, 0)
_in_this_process: dict[str, "HeldRequest"] = {}


class HeldRequest:
    """A request that is held open for a call. It answers pings until `close`."""

    def __init__(
        self, key: str, has_disconnected: Callable[[], bool], cancel_key: str | None
    ) -> None:
        self.id = secrets.token_hex(12)
        #: Its `request_key`, which it shares with its repeats.
        self.key = key
        #: The call whose outcome it will deliver. Another request may hold that call too.
        self.call_id: str | None = None
        #: Whether the client has given up, so that nothing sent to it counts as delivered.
        self.abandoned = False
        #: The holders of equal calls that have confirmed that they have clients of their own.
        self.confirmed_holders: set[str] = set()
        #: Whether it has met an equal call, or one that may be equal.
        self.has_company = False
        #: Whether it has gone back once to join an equal call that it had not seen at first.
        self.looked_again = False
        self._has_disconnected = has_disconnected
        self._writing = self._written = False
        self._lock = threading.Lock()
        self._listeners = ExitStack()
        self._listeners.enter_context(_subscriber.listening(f"ask-{self.id}", self._answer_ping))
        if cancel_key:
            self._listeners.enter_context(_subscriber.listening(cancel_key, self._abandon))
        _in_this_process[self.id] = self

    def has_client(self) -> bool:
        with self._lock:
            # A client that has its answer may hang up, which is not giving up.
            if not (self.abandoned or self._writing) and self._has_disconnected():
                self.abandoned = True
            return not self.abandoned

    def ping_answer(self) -> bool | None:
        """`has_client`, or None if the client has hung up while the outcome is being written.

        Only the end of the write tells whether that client has it all.
        """
        with self._lock:
            if self._writing and not self._written and self._has_disconnected():
                return None
        return self.has_client()

    def begin_answer(self) -> None:
        """Call this just before the outcome is written."""
        self.has_client()
        self._writing = True

    def end_answer(self) -> None:
        """Call this once all of the outcome has been written."""
        with self._lock:
            self._written = True

    def close(self) -> None:
        _in_this_process.pop(self.id, None)
        self._listeners.close()

    def _abandon(self) -> None:
        self.abandoned = True

    def _answer_ping(self) -> None:
        if (has_client := self.ping_answer()) is not None:
            _answers.add(f"{'held' if has_client else 'gone'}-{self.id}")


def _answer_here(holder: str | None) -> bool | None:
    held = _in_this_process.get(holder or "")
    return held.ping_answer() if held else None


def is_held_here(holder: str | None) -> bool:
    """Whether the holder is in this process, and has a client."""
    return bool(_answer_here(holder))


def abandon(cancel_key: str) -> None:
    """Tell the request with this key, in any process, that its client has given up."""
    _subscriber.wake([cancel_key])
    queue.publish(CHANNEL, cancel_key)


class HolderPing(ExitStack):
    """Asks holders whether they still have a client."""

    def __init__(self, holders: Collection[str]) -> None:
        super().__init__()
        self._answers: dict[str, bool] = {}
        self._all_answered = threading.Event()
        self._expected = len(holders)
        for holder in holders:
            if (answer := _answer_here(holder)) is not None:
                self._record(holder, answer)
                continue
            for word, has_client in (("held", True), ("gone", False)):
                record = partial(self._record, holder, has_client)
                self.enter_context(_subscriber.listening(f"{word}-{holder}", record))

    def answer_of(self, holder: str) -> bool | None:
        """Whether the holder has a client. None until it has answered."""
        return self._answers.get(holder)

    def ask(self, holders: Collection[str], seconds: float) -> None:
        queue.publish(CHANNEL, " ".join(f"ask-{holder}" for holder in holders))
        waits.wait(self._all_answered, seconds)

    def _record(self, holder: str, has_client: bool) -> None:
        self._answers[holder] = has_client
        if len(self._answers) == self._expected:
            self._all_answered.set()
