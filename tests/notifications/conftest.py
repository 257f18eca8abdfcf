import time

import pytest

from portal.actions.notifications import notices, outbox
from portal.base.database import transaction
from portal.models.notifications import Delivery
from tests.support.mailbox import Mailbox
from tests.support.remote import tool
from worker.jobs.notifications import send_due


@pytest.fixture
def mailbox(site, tmp_path):
    with Mailbox(tmp_path) as server:
        site.configure(**server.settings)
        yield server


@pytest.fixture
def after(site):
    """Does what a worker would do so many seconds from now, and tries every pending delivery."""

    def run(seconds=0):
        notices.process(time.time() + seconds)
        with transaction():
            Delivery.update(next_attempt_at=0).where(Delivery.status == "pending").execute()
        for (channel_id,) in list(outbox.due_channels().tuples()):
            send_due(channel_id)

    return run


@pytest.fixture
def approver(site):
    return site.person("approver@example.com", roles=["Finance"])


@pytest.fixture
def chat(site, owner, approver, serve, worker):
    """The owner's, with `echo` to approve alone and `pay` for Finance. The worker is stopped."""
    site.share(serve([tool("pay")]).url, "bank", displayName="Bank", approverRoles=["Finance"])
    site.share(serve().url, "notes", displayName="Notes")
    conversation = owner.chat("mcp_bank", "mcp_notes")
    conversation.tools()
    worker.stop()
    return conversation
