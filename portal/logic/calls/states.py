"""A call's statuses and transitions. None leads back to `queued`, so nothing is sent twice."""

from enum import StrEnum


class Status(StrEnum):
    PENDING_APPROVAL = "pending_approval"
    QUEUED = "queued"
    RUNNING = "running"
    COMPLETED = "completed"
    FAILED = "failed"
    REJECTED = "rejected"
    CANCELLED = "cancelled"
    EXPIRED = "expired"
    UNCERTAIN = "uncertain"
    ACKNOWLEDGED = "acknowledged"


TRANSITIONS: dict[str, frozenset[Status]] = {
    Status.PENDING_APPROVAL: frozenset(
        {Status.QUEUED, Status.REJECTED, Status.CANCELLED, Status.EXPIRED, Status.FAILED}
    ),
    Status.QUEUED: frozenset({Status.RUNNING, Status.CANCELLED, Status.FAILED}),
    Status.RUNNING: frozenset({Status.COMPLETED, Status.FAILED, Status.UNCERTAIN}),
    # A worker whose lease expired may still report the outcome.
    Status.UNCERTAIN: frozenset({Status.ACKNOWLEDGED, Status.COMPLETED, Status.FAILED}),
    Status.COMPLETED: frozenset(),
    Status.FAILED: frozenset(),
    Status.REJECTED: frozenset(),
    Status.CANCELLED: frozenset(),
    Status.EXPIRED: frozenset(),
    Status.ACKNOWLEDGED: frozenset(),
}
WAITING = frozenset({Status.PENDING_APPROVAL, Status.QUEUED})
IN_FLIGHT = frozenset({Status.QUEUED, Status.RUNNING})
OPEN = WAITING | IN_FLIGHT
UNFINISHED = sorted(map(str, OPEN | {Status.UNCERTAIN}))
#: The stored `finding` of a call that the portal acknowledged, because of `harmlessTools`.
HARMLESS = "harmless"
#: The error code of an acknowledged call that then turned out to be unsent or refused.
FAILED_LATE = "failed_late"
DENIALS = frozenset({"access_denied", "denied_by_rule", "governed_endpoint"})


def outcome_of(status: str, error_code: str | None) -> str:
    """The audit log's word for a status. It tells a call that the portal denied from a failure."""
    return "denied" if status == Status.FAILED and error_code in DENIALS else status


def can_change(old: str, new: str, restoring: bool = False) -> bool:
    if restoring:
        # Any call that was open in a backup may have run since.
        return old in OPEN and new == Status.UNCERTAIN
    return new in TRANSITIONS[old]
