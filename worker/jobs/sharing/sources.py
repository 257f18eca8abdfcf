"""Watching the tenants' connection files and the `servers` hook.

A process writes only when it sees a source change, so that during a rolling deploy the old
processes do not overwrite what the new ones wrote.
"""

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

from portal.access.sharing import sources
from portal.access.sharing.sources import MISSING, SourceContents
from portal.actions.sharing.sources import apply_source
from portal.base.database import UNAVAILABLE
from portal.base.database.prepared import Prepared
from portal.base.errors import Misconfigured
from portal.base.host_hooks import hooks
from portal.base.settings import Settings, settings
from portal.models.people import Tenant
from worker.runtime.registry import every

log = logging.getLogger(__name__)

# Some file systems round times to a second or two, so a file written this recently may change again
# without a new timestamp.
RECENT_WRITE_SECONDS = 3
_TENANTS = Prepared(lambda: Tenant.select(Tenant.id, Tenant.slug))


@dataclass
class _LastApplied:
    fingerprint: object
    contents: SourceContents
    conflicts: dict[str, str]
    failed_once: bool = False


class Watcher:
    """Keeps the database in step with one kind of source, for every tenant.

    `poll` takes a tenant's slug. It returns a cheap fingerprint of the source, and a function that
    reads it in full, which is called only when the fingerprint changes.
    """

    def __init__(
        self, source: str, poll: Callable[[str], tuple[object, Callable[[], SourceContents]]]
    ) -> None:
        self._source, self._poll = source, poll
        self._applied: dict[str, _LastApplied] = {}

    def run_once(self) -> None:
        try:
            hooks()
        except Misconfigured as error:
            _log_once(error.message)
            return
        tenants = dict(_TENANTS.rows())
        self._applied = {key: last for key, last in self._applied.items() if key in tenants}
        for tenant_id, slug in tenants.items():
            try:
                self._sync(tenant_id, slug)
            except UNAVAILABLE:
                raise
            except Exception as error:
                _log_once(f"The connections of {slug} were not read: {type(error).__name__}.")

    def _sync(self, tenant_id: str, slug: str) -> None:
        last = self._applied.get(tenant_id)
        fingerprint, read = self._poll(slug)
        contents = last.contents if last and fingerprint == last.fingerprint else read()
        if last and contents == last.contents and not self._conflicts_changed(tenant_id, last):
            last.fingerprint, last.failed_once = fingerprint, False
        elif (
            last and contents.documents is None and not contents.exception and not last.failed_once
        ):
            # An editor may be halfway through saving the file, so wait for the next poll.
            last.failed_once = True
        else:
            conflicts = apply_source(tenant_id, slug, self._source, contents)
            self._applied[tenant_id] = _LastApplied(fingerprint, contents, conflicts)

    def _conflicts_changed(self, tenant_id: str, last: _LastApplied) -> bool:
        documents = last.contents.documents or []
        return bool(last.conflicts) and last.conflicts != sources.conflicting_ids(
            tenant_id, self._source, documents
        )


@lru_cache(maxsize=256)
def _log_once(message: str) -> None:
    log.exception(message)


def poll_file(slug: str) -> tuple[object, Callable[[], SourceContents]]:
    fingerprint: object = object()  # Never equal to the last one, so the file is read.
    try:
        stat = (sources.tenants_folder() / slug / sources.FILE_NAME).stat()
        if abs(time.time() - stat.st_ctime) > RECENT_WRITE_SECONDS:
            fingerprint = stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns
    except FileNotFoundError:
        return None, lambda: MISSING
    except OSError:
        pass
    return fingerprint, lambda: sources.read_file(slug)


def poll_hook(slug: str) -> tuple[object, Callable[[], SourceContents]]:
    result = sources.call_servers_hook(slug)
    return result, lambda: sources.parse_hook_result(result)


@lru_cache(maxsize=2)
def _watcher(source: str, _: Settings) -> Watcher:
    return Watcher(source, poll_file if source == "file" else poll_hook)


@every(0.5, before_jobs=True)
def sync_files() -> None:
    _watcher("file", settings()).run_once()


# This has its own timer, so that a slow hook does not delay the files.
@every(2, before_jobs=True)
def sync_code() -> None:
    _watcher("code", settings()).run_once()
