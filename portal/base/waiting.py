"""Waiting for a row to change: one Redis subscriber for each process, no database connection."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TypeVar

import redis

from portal.base import queue
from portal.base.database import release
from portal.base.settings import settings

State = TypeVar("State")

# A wake-up can be lost, so a waiter also looks by itself now and then.
LOOK_AGAIN = 3.0


class _Subscriber:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._listeners: dict[str, dict[Callable[[], None], bool]] = {}
        self._thread: threading.Thread | None = None
        self.held = 0
        self.closing = False

    @contextmanager
    def listening(
        self, topic: str, callback: Callable[[], None], on_gap: bool = True
    ) -> Iterator[None]:
        """With `on_gap`, the callback also runs whenever a wake-up may have been missed."""
        with self._lock:
            self._listeners.setdefault(topic, {})[callback] = on_gap
            self.held += on_gap
            if self._thread is None:
                self._thread = threading.Thread(target=self._run, name="subscriber", daemon=True)
                self._thread.start()
        try:
            yield
        finally:
            with self._lock:
                self.held -= on_gap
                del self._listeners[topic][callback]
                if not self._listeners[topic]:
                    del self._listeners[topic]

    def wake(self, topics: list[str] | None = None) -> None:
        with self._lock:
            callbacks = [
                callback
                for topic in (self._listeners if topics is None else topics)
                for callback, on_gap in self._listeners.get(topic, {}).items()
                if on_gap or topics is not None
            ]
        for callback in callbacks:
            callback()

    def _run(self) -> None:
        while True:
            with suppress(redis.RedisError, OSError), queue.client().pubsub() as subscription:
                subscription.subscribe(queue.channel())
                while True:
                    if (message := subscription.get_message(timeout=30)) is None:
                        subscription.ping()
                    elif message["type"] == "message":
                        self.wake(message["data"].decode(errors="replace").split())
                    elif message["type"] == "subscribe":
                        # Whatever was published before this moment was missed.
                        self.wake()
            time.sleep(0.5)


_subscriber = _Subscriber()
listening = _subscriber.listening


def held() -> int:
    return _subscriber.held


def stop_holding() -> None:
    """Answer every held poll now, so that this process can stop."""
    _subscriber.closing = True
    _subscriber.wake()


def wait_for(
    topic: str, seconds: float, read: Callable[[], State], settled: Callable[[State], bool]
) -> State:
    """Return `read()` once it is settled or the time is up; at once if too many already wait."""
    if seconds <= 0 or _subscriber.held >= settings().max_held_polls:
        return read()
    end, woken = time.monotonic() + seconds, threading.Event()
    with listening(topic, woken.set):
        while True:
            woken.clear()
            state, left = read(), end - time.monotonic()
            if settled(state) or left <= 0 or _subscriber.closing:
                return state
            release()
            woken.wait(min(left, LOOK_AGAIN))
