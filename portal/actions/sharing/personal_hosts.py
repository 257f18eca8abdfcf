"""Blocking a host for personal connections. Those that exist are kept, and stop working."""

from portal.access.actor import Actor
from portal.actions import audit
from portal.actions.people.authorization import admin_transaction
from portal.base.errors import Invalid
from portal.logic.json_schemas import invalid_field
from portal.logic.network import literal_address
from portal.logic.people.access_checks import canonical_host
from portal.logic.people.validation import valid_hosts
from portal.models.people import Tenant

MAX_BLOCKED = 500


def set_blocked(actor: Actor, given: str, blocked: bool) -> str:
    """Return the host as it is stored."""
    host, tenant_id = _valid_host(given), actor.tenant.id
    with admin_transaction(actor, tenant_id):
        before = set(Tenant.get_by_id(tenant_id).blocked_hosts.split())
        after = before | {host} if blocked else before - {host}
        if len(after) > MAX_BLOCKED:
            raise invalid_field("host", f"At most {MAX_BLOCKED} hosts can be blocked.")
        if after != before:
            update = Tenant.update(blocked_hosts=" ".join(sorted(after)))
            update.where(Tenant.id == tenant_id).execute()
            action = "tenant.host_blocked" if blocked else "tenant.host_unblocked"
            audit.record(tenant_id, actor, action, host, tenant_id)
    return host


def _valid_host(given: str) -> str:
    host = canonical_host(given.strip())
    try:
        return str(literal_address(host) or valid_hosts([host])[0])
    except Invalid:
        message = "Give a host name alone, such as mcp.example.com or *.example.com."
        raise invalid_field("host", message) from None
