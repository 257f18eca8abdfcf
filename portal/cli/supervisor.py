"""Running child processes, and restarting them, until this process is told to stop."""

import logging
import os
import signal
import subprocess
import threading
import time
from collections.abc import Callable
from contextlib import suppress

log = logging.getLogger(__name__)

RESTART_DELAY_SECONDS = 1.0


class Supervisor:
    def __init__(self, commands: dict[str, list[str]], cores: dict[str, list[int]]) -> None:
        """`cores` holds CPU affinities. The first command stops last, as the others may need it."""
        self._commands, self._cores = commands, cores
        self._children: dict[str, subprocess.Popen[bytes]] = {}
        self._started: dict[str, float] = {}
        self._stop = threading.Event()

    def run(self, announce_if_ready: Callable[[], bool]) -> None:
        for signum in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(signum, self._on_signal)
        announced = False
        try:
            while not self._stop.is_set():
                self._start_missing()
                announced = announced or announce_if_ready()
                self._stop.wait(0.1)
        finally:
            self._stop_children()

    def _on_signal(self, *_: object) -> None:
        if self._stop.is_set():
            # On a second signal, do not wait for running calls. They become uncertain.
            for child in self._children.values():
                child.kill()
        self._stop.set()

    def _start_missing(self) -> None:
        for name, command in self._commands.items():
            if child := self._children.get(name):
                if (
                    child.poll() is None
                    or time.monotonic() - self._started[name] < RESTART_DELAY_SECONDS
                ):
                    continue
                log.warning(
                    "%s ended with status %s, and is started again.", name, child.returncode
                )
            child = self._children[name] = subprocess.Popen(command, stdin=subprocess.DEVNULL)
            self._started[name] = time.monotonic()
            if name in self._cores:
                with suppress(OSError):  # a sandbox may forbid it, which costs only speed
                    os.sched_setaffinity(child.pid, self._cores[name])
                    # A woken thread then does not interrupt the one that holds the GIL.
                    os.sched_setscheduler(child.pid, os.SCHED_BATCH, os.sched_param(0))

    def _stop_children(self) -> None:
        children = list(self._children.values())
        for group in (children[1:], children[:1]):
            for child in group:
                child.terminate()
            for child in group:
                child.wait()
