"""What a long-running process needs from the operating system."""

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
