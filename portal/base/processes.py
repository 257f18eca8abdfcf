"""What a long-running process needs from the operating system."""

import gc
import resource
from contextlib import suppress

WANTED_FILES = 16_384


def allow_many_sockets() -> None:
    """A usual soft limit (256 or 1,024) is below the polls and calls that one process holds."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = WANTED_FILES if hard == resource.RLIM_INFINITY else min(WANTED_FILES, hard)
    if 0 <= soft < wanted:
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


def settle_memory() -> None:
    """Once start-up is over: what it made is kept for good, and need not be collected again."""
    gc.freeze()
    gc.set_threshold(20_000)
