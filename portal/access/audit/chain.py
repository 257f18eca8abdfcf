"""Reading a tenant's audit chain, and its entries in the order of their places."""

from typing import Any

import msgspec

from portal.base.database import tuples
from portal.base.errors import Misconfigured
from portal.logic.audit.chain import Chain
from portal.models.audit import AuditChain, AuditEntry

#: What a seal covers. Stored seals depend on this list and its order.
SEALED_COLUMNS = [
    getattr(AuditEntry, name)
    for name in (
        "seq", "sealed_at", "id", "at", "actor", "actor_id", "action", "target", "target_id",
        "outcome", "details",
    )
]  # fmt: skip


def read_chain(tenant_id: str) -> Chain:
    stored = AuditChain.select(AuditChain.state).where(AuditChain.id == tenant_id).scalar()
    try:
        return msgspec.json.decode(AuditChain.state.unseal(tenant_id, stored or ""), type=Chain)
    except (Misconfigured, ValueError):
        raise Misconfigured(
            "The audit log's chain was removed or altered, or needs an encryption key that the "
            "portal no longer has. Until the host restores it, nothing is sealed.",
            "unreadable_chain",
        ) from None


def in_chain_order(tenant_id: Any, *columns: Any) -> Any:
    """The order is that of the index, which also lists unsealed entries by id."""
    entries = AuditEntry.select(*columns).where(AuditEntry.tenant == tenant_id)
    return entries.order_by(AuditEntry.seq, AuditEntry.id)


def seal_at(tenant_id: str, chain: Chain, seq: int) -> str | None:
    """None if the entry has gone, and its seal with it."""
    found = tuples(in_chain_order(tenant_id, AuditEntry.seal).where(AuditEntry.seq == seq).limit(1))
    return found[0][0] if found else chain.kept_seal(seq)
