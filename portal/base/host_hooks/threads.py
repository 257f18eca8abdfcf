"""Running a host's hook on another thread, so that its caller can give up at a deadline.

Python cannot stop a thread. A late hook runs on, and its answer is discarded.
"""

import contextvars
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import Any

from portal.base.database import release
from portal.base.settings import settings
from portal.base.thread_pool import ThreadPool

# With this many runs of a hook past their deadline, it fails at once and takes no more threads.
MAX_OVERDUE = 32


class HookTimeout(Exception):
    pass


class WithDeadline:
    """A hook that raises `HookTimeout` if it takes too long.

    Its threads are reused, so a hook's thread-local clients last.
    """

    def __init__(self, name: str, hook: Callable[..., Any]) -> None:
        self._name, self._hook = name, hook
        self._threads = ThreadPool("hook")
        self._overdue: set[Future[Any]] = set()

    def __call__(self, *arguments: Any) -> Any:
        if len(self._overdue) >= MAX_OVERDUE:
            raise HookTimeout(f"{MAX_OVERDUE} runs of the {self._name} hook have not returned.")
        release()
        context, seconds = contextvars.copy_context(), settings().hook_timeout
        future = self._threads.submit(context.run, self._run, *arguments)
        if not wait([future], seconds).done:
            self._overdue.add(future)
            future.add_done_callback(self._overdue.discard)
            raise HookTimeout(
                f"The {self._name} hook took over {seconds:g} s (MCP_PORTAL_HOOK_TIMEOUT)."
            )
        return future.result()

    def _run(self, *arguments: Any) -> Any:
        try:
            return self._hook(*arguments)
        finally:
            release()
