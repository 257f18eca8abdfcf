"""Recording a directory's requests and refusals, and mailing administrators about its problems."""

import time

from portal.access.notifications.channels import mail_is_set_up
from portal.access.people.directory_health import directory_problems
from portal.actions.notifications import outbox
from portal.actions.sign_in.tokens import LAST_USED_INTERVAL_SECONDS
from portal.base.database import lock, transaction
from portal.base.settings import settings
from portal.logic.notifications.messages import Line, Message, display_name
from portal.models.directory import DirectoryStatus

MAX_REFUSALS = 20
MAX_TEXT = 300


def _locked_status(tenant_id: str) -> DirectoryStatus:
    lock(f"directory {tenant_id}")
    status: DirectoryStatus | None = DirectoryStatus.get_or_none(id=tenant_id)
    return status or DirectoryStatus.create(id=tenant_id, tenant=tenant_id, last_request_at=0)


def record_request(tenant_id: str) -> None:
    now, status = time.time(), DirectoryStatus.get_or_none(id=tenant_id)
    if status is None or now - status.last_request_at > LAST_USED_INTERVAL_SECONDS:
        with transaction():
            status = _locked_status(tenant_id)
            status.last_request_at = now
            status.save()


def record_refusal(tenant_id: str, request: str, reason: str) -> None:
    """A repeat replaces its earlier entry, so that a directory's retries push out no other."""
    entry = {"request": _shortened(request), "reason": _shortened(reason)}
    with transaction():
        status = _locked_status(tenant_id)
        others = [each for each in status.refusals if not entry.items() <= each.items()]
        status.last_request_at = time.time()
        status.refusals = [{**entry, "at": status.last_request_at}, *others][:MAX_REFUSALS]
        status.save()


def _shortened(text: str) -> str:
    return text[:MAX_TEXT].encode(errors="replace").decode()


def report_problems(tenant_id: str) -> None:
    """Mail each problem once, and again only if it has ended in between."""
    if not mail_is_set_up():
        return
    problems = directory_problems(tenant_id)
    with transaction():
        status = _locked_status(tenant_id)
        if problems.keys() - set(status.reported):
            message = Message(
                f"The directory of {display_name(status.tenant.name)} needs attention",
                [Line(text) for text in problems.values()],
                f"{settings().base_url}/admin/directory",
                "Open the Directory page",
            )
            outbox.mail_administrators(tenant_id, "directory", message)
        status.reported = sorted(problems)
        status.save()
