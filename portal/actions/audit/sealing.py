"""Giving committed audit entries their places and seals, and deleting sealed ones in retention.

No job ever starts a chain: it would seal a log whose chain had been deleted to hide a change.
"""

import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import msgspec

from portal.access.actor import Principal
from portal.access.audit.chain import SEALED_COLUMNS, in_chain_order, read_chain
from portal.actions import audit, batches
from portal.actions.audit.retention import Retention
from portal.base.database import database, is_postgres, lock, transaction, tuples
from portal.base.errors import Misconfigured
from portal.base.ids import first_id_at
from portal.base.telemetry import metrics
from portal.logic.audit.chain import GRACE_SECONDS, Chain
from portal.models.audit import AuditChain, AuditEntry
from portal.models.people import Tenant

BATCH = 500
#: By tenant, when this process last saw no unsealed entry. Unlike a row, it cannot be rolled back.
_complete_at: dict[str, float] = {}


def start_chain(tenant: Tenant) -> None:
    chain = Chain(secrets.token_hex(32), tenant.slug, time.time())
    AuditChain.create(id=tenant.id, tenant=tenant.id, state=_encrypted(tenant.id, chain))


def _encrypted(tenant_id: str, chain: Chain) -> str:
    return AuditChain.state.seal(tenant_id, msgspec.json.encode(chain).decode())


@contextmanager
def chain_transaction(tenant_id: str) -> Iterator[None]:
    with transaction():
        if is_postgres():
            # Deleting the tenant locks its entries and its chain too, in an order of its own.
            database.execute_sql("SELECT 1 FROM tenant WHERE id = %s FOR KEY SHARE", [tenant_id])
            # With stale statistics, as after an upgrade, it could sort the log for every batch.
            database.execute_sql("SET LOCAL enable_sort = off")
        lock(f"audit chain {tenant_id}")
        yield


@contextmanager
def changing_chain(tenant_id: str) -> Iterator[Chain]:
    with chain_transaction(tenant_id):
        yield (chain := read_chain(tenant_id))
        AuditChain.update(state=_encrypted(tenant_id, chain)).where(
            AuditChain.id == tenant_id
        ).execute()


def raw_rows(query: Any) -> list[Any]:
    """Rows as they are stored, which is what a seal covers."""
    return list(database.execute_sql(*query.sql()).fetchall())


def tenants_to_seal() -> list[str]:
    now, waiting = time.time(), []
    unsealed = in_chain_order(Tenant.id, AuditEntry.id).where(AuditEntry.seq.is_null()).limit(1)
    for tenant_id, entry_id in raw_rows(Tenant.select(Tenant.id, unsealed)):
        if entry_id is None:
            _complete_at[tenant_id] = now
        else:
            waiting.append(tenant_id)
    return waiting


def seal_batch(tenant_id: str) -> bool:
    """Seal the oldest entries that have no place yet. Returns whether more may wait.

    An entry dated well before a time at which it was not there gets a seal that says so.
    """
    with changing_chain(tenant_id) as chain:
        now = time.time()
        known = (chain.complete_at, _complete_at.get(tenant_id, 0))
        complete_at = max((at for at in known if chain.started_at <= at <= now), default=0)
        earliest = complete_at - GRACE_SECONDS
        is_backdated = (AuditEntry.at < earliest) | (AuditEntry.id < first_id_at(earliest))
        unsealed = in_chain_order(tenant_id, is_backdated, *SEALED_COLUMNS[2:])
        rows = raw_rows(unsealed.where(AuditEntry.seq.is_null()).limit(BATCH))
        values: list[object] = []
        for backdated, *columns in rows:
            chain.seq += 1
            entry = (chain.seq, now, *columns)
            chain.seal = chain.seal_of(chain.seal, entry, bool(complete_at and backdated))
            values += (columns[0], chain.seq, chain.seal)
        if rows:
            listed = ", ".join([f"({', '.join([database.param] * 3)})"] * len(rows))
            database.execute_sql(
                f"UPDATE audit_entry SET sealed_at = {database.param}, seq = column2,"
                f" seal = column3 FROM (VALUES {listed}) AS seals WHERE id = column1",
                [now, *values],
            )
        if len(rows) < BATCH:
            chain.complete_at = now
    return len(rows) == BATCH


def reseal(by: Principal, tenant: Tenant) -> None:
    """Accept the log as it stands: begin a new chain, in which workers seal every entry again."""
    with chain_transaction(tenant.id):
        AuditChain.delete().where(AuditChain.id == tenant.id).execute()
    sealed = in_chain_order(tenant.id, AuditEntry.id).where(AuditEntry.seq.is_null(False))
    clear = AuditEntry.update(seq=None, seal=None, sealed_at=None)
    while True:
        with transaction():
            if not clear.where(AuditEntry.id.in_(sealed.limit(BATCH))).execute():
                start_chain(tenant)
                audit.record(tenant.id, by, "audit.resealed")
                return
        time.sleep(batches.PAUSE)


class AuditRetention(Retention):
    """Notes in the chain what it deletes, so that any other deletion shows.

    It keeps an entry whose seal does not hold, or ageing an entry would be a way to remove it.
    """

    def apply(self, now: float) -> Iterator[None]:
        if (expired := self.expired(now)) is None:
            return
        for (tenant_id,) in tuples(Tenant.select(Tenant.id)):
            old = AuditEntry.select(AuditEntry.id).where(AuditEntry.tenant == tenant_id, expired)
            old, after = old.order_by(AuditEntry.id).limit(batches.SIZE), ""
            with suppress(Misconfigured):  # Verification reports a chain that cannot be read.
                while ids := [key for (key,) in tuples(old.where(AuditEntry.id > after))]:
                    after = ids[-1]
                    deleted = _delete_intact(tenant_id, AuditEntry.id.in_(ids) & expired)
                    metrics.ROWS_CLEARED.add(self.kind, amount=deleted)
                    yield


def _delete_intact(tenant_id: str, condition: Any) -> int:
    before = AuditEntry.alias()
    is_before = (before.tenant == tenant_id) & (before.seq == AuditEntry.seq - 1)
    previous_seal = before.select(before.seal).where(is_before).limit(1)
    entries = AuditEntry.select(previous_seal, AuditEntry.seal, *SEALED_COLUMNS).where(condition)
    with changing_chain(tenant_id) as chain:
        ids, seals = [], {}
        for previous, seal, *entry in raw_rows(entries):
            if not isinstance(seq := entry[0], int):
                continue
            previous = previous or chain.kept_seal(seq - 1)
            if previous and seal == chain.seal_of(previous, entry):
                ids.append(entry[2])
                seals[seq] = seal
        chain.expire(seals)
        return int(AuditEntry.delete().where(AuditEntry.id.in_(ids)).execute())
