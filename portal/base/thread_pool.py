"""A pool that starts a thread only when all of its threads are busy.

Since Python 3.12, `ThreadPoolExecutor` loses count of its idle threads, so a steady load takes it
up to its limit: hundreds of megabytes in a web process. It also keeps a process from exiting while
a task hangs, which these daemon threads do not.
"""

import math
import os
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from queue import SimpleQueue
from typing import Any

_Task = tuple[Future[Any], Callable[[], Any]]
#: Where an idle thread waits for its next task. None ends the thread.
_Inbox = SimpleQueue[_Task | None]


class ThreadPool:
    def __init__(self, name: str, limit: float = math.inf) -> None:
        self._name, self._limit = name, limit
        self._start_empty()
        # Threads do not survive a fork.
        os.register_at_fork(after_in_child=self._start_empty)

    def _start_empty(self) -> None:
        self._lock = threading.Lock()
        self._threads: list[threading.Thread] = []
        self._idle: list[_Inbox] = []
        self._waiting = deque[_Task]()
        self._is_shut_down = False

    def submit(self, function: Callable[..., Any], *arguments: Any) -> Future[Any]:
        """Raises `RuntimeError` if the system refuses a thread. The task then waits for one."""
        future: Future[Any] = Future()
        task = future, partial(function, *arguments)
        with self._lock:
            if self._idle:
                self._idle.pop().put(task)
                return future
            self._waiting.append(task)
            if len(self._threads) < self._limit:
                thread = threading.Thread(target=self._serve, name=self._name, daemon=True)
                thread.start()
                self._threads.append(thread)
        return future

    def shutdown(self, wait: bool = True) -> None:
        """End the threads once they have run all the tasks."""
        with self._lock:
            self._is_shut_down = True
            while self._idle:
                self._idle.pop().put(None)
        if wait:
            for thread in self._threads:
                thread.join()

    def _serve(self) -> None:
        inbox = _Inbox()
        while task := self._next_task(inbox):
            _run(*task)
            del task  # An idle thread must not keep a large result in memory.

    def _next_task(self, inbox: _Inbox) -> _Task | None:
        with self._lock:
            if self._waiting:
                return self._waiting.popleft()
            if self._is_shut_down:
                return None
            self._idle.append(inbox)
        return inbox.get()


def _run(future: Future[Any], function: Callable[[], Any]) -> None:
    try:
        result = function()
    except BaseException as error:
        future.set_exception(error)
    else:
        future.set_result(result)
