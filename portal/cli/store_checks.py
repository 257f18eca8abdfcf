"""What `mcp-portal check` tries on PostgreSQL and Redis. Every write is undone."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Literal

import peewee

from portal.actions.redis_probe import first_redis_failure
from portal.base import queue
from portal.base.database import UNAVAILABLE, database, lock, schema_version, transaction
from portal.base.errors import Misconfigured
from portal.base.ids import new_id
from portal.base.queue.redis_errors import explain
from portal.base.settings import settings
from portal.cli.supervisor import find_redis_server
from portal.models.sign_in import AttemptCount

Level = Literal["ok", "warning", "error"]
Messages = Iterator[tuple[Level, str]]

OLDEST_POSTGRES = 12


class _RollBack(Exception):
    """Ends the trial transaction without a commit."""


def describe_postgres() -> str:
    pooled = ", through a connection pooler" if database.behind_pooler else ""
    return f"PostgreSQL {database.server_version // 10_000}{pooled}"


def check_postgres() -> Messages:
    """Connects, and yields only what is wrong."""
    try:
        database.connect()
    except UNAVAILABLE as error:
        if "unsupported startup parameter" in str(error):
            raise Misconfigured(
                "The connection pooler refuses a start-up option. Remove `options` from "
                "DATABASE_URL and PGOPTIONS, and use ALTER ROLE ... SET for those settings."
            ) from None
        raise
    needs_migration = bool(schema_version.pending())
    if database.server_version // 10_000 < OLDEST_POSTGRES:
        yield "warning", f"The portal is not tested on PostgreSQL before {OLDEST_POSTGRES}."
    if (encoding := _show("server_encoding")) != "UTF8":
        yield "error", f"The database's encoding is {encoding}. Create it with ENCODING 'UTF8'."
    for name in ("fsync", "synchronous_commit"):
        if _show(name) == "off":
            yield "warning", f"{name} is off, so after a crash a call could be lost or run twice."
    try:
        _try_writing(needs_migration)
    except peewee.DatabaseError as error:
        action = "create a table" if needs_migration else "write"
        yield "error", f"Could not {action} in a transaction: {str(error).splitlines()[0]}"


def _show(setting: str) -> str:
    return str(database.execute_sql("SELECT current_setting(%s)", [setting]).fetchone()[0])


def _try_writing(needs_migration: bool) -> None:
    probe_id = new_id()
    with suppress(_RollBack), transaction():
        lock(probe_id)
        if needs_migration:
            database.execute_sql(f'CREATE TABLE "probe_{probe_id}" (id TEXT)')
        else:
            AttemptCount.insert(id=probe_id, count=0, expires_at=0).execute()
        raise _RollBack


def check_redis() -> Messages:
    if not settings().redis_url:
        yield "ok", f"REDIS_URL is not set, so `up` runs {find_redis_server()}."
    elif failure := first_redis_failure():
        action, error = failure
        yield "error", f"Could not {action} with REDIS_URL. {explain(error)} ({error})"
    else:
        workers = queue.live_workers()
        yield "ok", f"It answers, and passes on jobs and messages. Workers running: {workers}."
