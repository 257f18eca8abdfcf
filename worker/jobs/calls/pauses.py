"""Keeping each open call's `pause_reason` in step with the pauses in force."""

from portal.access.calls.pauses import outdated_holds
from portal.actions.calls.pauses import update_holds
from worker.runtime.registry import every


@every(2)
def hold_and_release_calls() -> None:
    update_holds(outdated_holds())
