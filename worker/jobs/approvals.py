"""Storing when remembered destinations were used, off the path of a call."""

from portal.actions.approvals import destinations
from worker.runtime.registry import every


@every(5)
def record_destination_uses() -> None:
    destinations.record_uses()
