"""Copies of a database's claim marks, kept where a restore of the database does not reach.

Memory outlasts a loss of Redis, Redis reaches other processes, and a file outlasts a restart. A
copy is written only after the commit, so one that is lost or stale never raises a false alarm.
"""

import struct
import threading
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from redis.client import Pipeline

from portal.base import queue
from portal.base.settings import settings

#: Claims in different slots do not wait for each other's commit.
SLOTS = 64
_TIME = struct.Struct("<d")

#: A time for each slot.
Marks = list[float]


class MarkCopies:
    def __init__(self, identity: str) -> None:
        self._memory = [0.0] * SLOTS
        self._key = f"portal:claims:{identity}"
        # The latest mark is a file's name, which an old folder copied over this one leaves alone.
        self._folder = settings().data_path / f"claims-{identity}"
        self._filed, self._filing = (0.0, 0), threading.Lock()

    def read(self) -> Marks:
        """The highest marks in memory and in Redis."""
        return list(map(max, self._memory, self._in_redis()))

    def read_all(self) -> Marks:
        """With the file's mark, which a process needs when it starts."""
        marks = self.read()
        # With PostgreSQL, the data folder may be missing or read-only.
        with suppress(OSError):
            self._folder.mkdir(0o700, exist_ok=True)
            found = sorted(self._in_folder())
            for at, slot in found:
                marks[slot] = max(marks[slot], at)
            for at, slot in found[:-1]:
                (self._folder / f"{at}_{slot}").unlink(missing_ok=True)
        return marks

    def write(self, marks: dict[int, float]) -> None:
        def save(pipeline: Pipeline) -> None:
            for slot, at in marks.items():
                pipeline.setrange(self._key, slot * _TIME.size, _TIME.pack(at))

        for slot, at in marks.items():
            self._memory[slot] = max(self._memory[slot], at)
        queue.send("save the claim marks", save)
        with suppress(OSError):
            self._file(max((at, slot) for slot, at in marks.items()))

    def _file(self, mark: tuple[float, int]) -> None:
        """Each process renames a file of its own. `read_all` deletes all but the latest."""
        with self._filing:
            if mark < self._filed:
                return
            old, new = (f"{self._folder}/{at}_{slot}" for at, slot in (self._filed, mark))
            try:
                Path(old).rename(new)
            except FileNotFoundError:
                Path(new).touch()
            self._filed = mark

    def refresh(self, stored: Marks) -> None:
        """Bring the copies that were lost up to the database's marks."""
        lowest = list(map(min, self._memory, self._in_redis()))
        if behind := {slot: at for slot, at in enumerate(stored) if at > lowest[slot]}:
            self.write(behind)

    def _in_redis(self) -> Marks:
        replies = queue.send("read the claim marks", lambda redis: redis.get(self._key))
        packed = b"".join(filter(None, replies)).ljust(SLOTS * _TIME.size, b"\0")
        return [at for (at,) in _TIME.iter_unpack(packed)]

    def _in_folder(self) -> list[tuple[float, int]]:
        names = (file.name.partition("_") for file in self._folder.iterdir())
        return [(float(at), int(slot)) for at, _, slot in names if slot.isdigit()]


@lru_cache(maxsize=4)
def copies_for(identity: str) -> MarkCopies:
    return MarkCopies(identity)
