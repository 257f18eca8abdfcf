"""How long each table's rows live. Workers apply this list in order, every ten minutes."""

from typing import Any

from peewee import SQL, fn

from portal.access.assistants.calls import JOIN_SECONDS, is_joinable
from portal.access.notifications.channels import MAILED_LINK
from portal.actions import audit
from portal.actions.assistants.grants import revoke_grant
from portal.actions.audit.retention import Retention, calls_retention
from portal.actions.audit.sealing import AuditRetention
from portal.actions.form_receipts import RECEIPT_SECONDS
from portal.base.ids import first_id_at
from portal.base.settings import DAY, settings
from portal.logic.calls.states import UNFINISHED
from portal.models.approvals import RunningTotal
from portal.models.assistants import (
    AssistantClient,
    AssistantGrant,
    AuthorizationCode,
    UndeliveredCall,
)
from portal.models.audit import AuditEntry, Evidence
from portal.models.calls import Call, Media
from portal.models.connections import Secret, StandingApproval
from portal.models.forms import FormReceipt
from portal.models.notifications import Delivery
from portal.models.sharing import Discovery
from portal.models.sign_in import EndedSession, SsoAttempt

DELIVERY_SECONDS = 7 * DAY


def _no_call(call_id: Any, condition: Any) -> Any:
    return ~fn.EXISTS(Call.select(SQL("1")).where(Call.id == call_id, condition))


def _old_media(now: float) -> Any:
    """Only finished calls have media, so their status needs no check."""
    days = settings().media_retention_days
    return Media.id < first_id_at(now - days * DAY) if days else None


def _old_calls(now: float) -> Any:
    """Age counts from a call's end, so one that waited long can still be read."""
    if not (days := settings().call_retention_days):
        return None
    before = now - days * DAY
    is_old = (Call.id < first_id_at(before)) & (Call.updated_at < before)
    return is_old & Call.status.not_in(UNFINISHED)


def _old_audit_entries(now: float) -> Any:
    if not (days := settings().audit_retention_days):
        return None
    is_old = AuditEntry.id < first_id_at(now - days * DAY)
    return is_old & _no_call(AuditEntry.target_id, Call.status.in_(UNFINISHED))


def _unused_clients(now: float) -> Any:
    with_grants = AssistantGrant.select(AssistantGrant.client)
    return (AssistantClient.expires_at <= now) & AssistantClient.id.not_in(with_grants)


def _delete_approval(approval_id: str, tenant_id: str, remote_name: str) -> int:
    if not StandingApproval.delete().where(StandingApproval.id == approval_id).execute():
        return 0
    audit.record(tenant_id, audit.SYSTEM, "standing_approval.expired", remote_name, approval_id)
    return 1


def _delete_grant(grant_id: str) -> int:
    revoke_grant(audit.SYSTEM, grant_id, "its tokens expired")
    return 1


RETAINED_TABLES = (
    # An expired approval has no effect, but may hold argument values.
    Retention(
        "standing_approvals",
        StandingApproval,
        lambda now: StandingApproval.expires_at <= now,
        _delete_approval,
        (StandingApproval.tenant, StandingApproval.remote_name),
    ),
    Retention("evidence", Evidence, lambda now: Evidence.expires_at <= now),
    Retention("totals", RunningTotal, lambda now: RunningTotal.expires_at <= now),
    Retention("codes", AuthorizationCode, lambda now: AuthorizationCode.expires_at <= now),
    Retention(
        "grants", AssistantGrant, lambda now: AssistantGrant.expires_at <= now, _delete_grant
    ),
    Retention("assistant_clients", AssistantClient, _unused_clients),
    Retention("ended_sessions", EndedSession, lambda now: EndedSession.expires_at < now),
    # A job deletes an unfinished attempt, with its code.
    Retention(
        "sso_attempts",
        SsoAttempt,
        lambda now: (SsoAttempt.expires_at <= now) & SsoAttempt.status.in_(["begun", "done"]),
    ),
    Retention("receipts", FormReceipt, lambda now: FormReceipt.created_at < now - RECEIPT_SECONDS),
    Retention(
        "discoveries",
        Discovery,
        lambda now: (Discovery.created_at < now - DAY) & (Discovery.status != "connecting"),
    ),
    Retention(
        "deliveries", Delivery, lambda now: Delivery.id < first_id_at(now - DELIVERY_SECONDS)
    ),
    # The link of a mail that was never sent, as in a suspended tenant.
    Retention(
        "mailed_links",
        Secret,
        lambda now: (Secret.name == MAILED_LINK) & (Secret.updated_at < now - DELIVERY_SECONDS),
    ),
    Retention(
        "undelivered_calls",
        UndeliveredCall,
        lambda now: _no_call(UndeliveredCall.call, is_joinable(now - JOIN_SECONDS)),
    ),
    # These can take long, so they come last.
    Retention("media", Media, _old_media),
    calls_retention(_old_calls),
    AuditRetention("audit", AuditEntry, _old_audit_entries),
)
