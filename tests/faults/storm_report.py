"""What a storm found. Each part is printed once it is known, so that no later error loses it."""

import time
import traceback
from collections import Counter
from contextlib import contextmanager


def say(text):
    print(f"{time.strftime('%X')} {text}", flush=True)


class Report:
    def __init__(self):
        #: By subject, what happened and how often.
        self.counts = {}
        #: The labels of the calls that broke each promise.
        self.broken = {}
        #: The steps of the storm itself that raised.
        self.failed_steps = []

    @property
    def passed(self):
        return not (self.failed_steps or any(self.broken.values()))

    def count(self, subject, counts):
        self.counts[subject] = counts = Counter(counts)
        listed = ", ".join(f"{name}: {count}" for name, count in sorted(counts.items()))
        say(f"{subject} ({counts.total()}): {listed}")

    def check(self, broken):
        self.broken |= broken
        for name, labels in broken.items():
            say(f"check: {len(labels)} {name}" + (f": {labels[:20]}" if labels else ""))

    @contextmanager
    def step(self, name):
        """An error fails the storm, but the steps after it still run."""
        try:
            yield
        except Exception:
            self.failed_steps.append(name)
            say(f"{name} raised:\n{traceback.format_exc()}")

    def __str__(self):
        lines = [
            ", ".join(f"{len(labels)} {name}" for name, labels in self.broken.items()),
            *(f"{name} raised" for name in self.failed_steps),
            "The storm passed." if self.passed else "The storm FAILED.",
        ]
        return "\n".join(lines)
