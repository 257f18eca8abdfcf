"""What mail says, and what is said about it, holds when it is sent."""

import json
import time

import pytest

from portal.actions.audit import COMMAND_LINE
from portal.actions.notifications import password_mail
from portal.actions.sign_in import password_links
from portal.models.notifications import Delivery
from portal.models.people import Tenant

pytestmark = pytest.mark.usefixtures("mailbox")


@pytest.mark.parametrize("refusal", ["550 No such mailbox", "451 Try later"])
def test_nobody_is_invited_by_a_mail_that_was_refused(site, admin, mailbox, after, refusal):
    user = site.person("new@example.com").user
    path = f"/admin/users/{user.id}"
    mailbox.refusal = refusal
    password_mail.mail_new_link(COMMAND_LINE, user)
    after()
    assert admin.ok("GET", path)["status"] == "invitation_failed"
    for page in (path, "/admin/users"):
        assert "Invitation not delivered</span>" in admin.browser().get(page).text

    mailbox.refusal = None
    if refusal.startswith("5"):
        assert password_mail.mail_invitations(COMMAND_LINE, user.tenant_id) >= 1
    after()
    assert admin.ok("GET", path)["status"] == "invited"


def test_someone_whose_password_was_ended_is_not_invited(site, mailbox, after):
    user = site.person("ann@example.com", password_hash="x", last_sign_in_at=time.time()).user
    password_links.end_password(COMMAND_LINE, user)
    password_mail.mail_new_link(COMMAND_LINE, user)
    after()
    assert mailbox.take()[0][1].startswith("Reset your MCP Portal password")


def test_a_mail_that_an_earlier_release_stored_is_sent(owner, mailbox, after):
    password_mail.mail_new_link(COMMAND_LINE, owner.user)
    body = json.loads(Delivery.get().body) | {"about": []}
    Delivery.update(body=json.dumps(body)).execute()
    after()
    assert mailbox.take() == [(owner.email, body["message"]["title"])]


def test_a_notice_counts_what_waits_when_it_is_sent(chat, owner, mailbox, after):
    calls = [chat.submit() for _ in range(4)]
    mailbox.refusal = "451 Try later"
    after(11)
    for call in calls[:2]:
        owner.decide(call, "cancel")
    mailbox.refusal = None
    after(12)
    assert mailbox.take() == [(owner.email, "2 calls need approval at Acme")]

    for _ in range(3):
        chat.submit()
    after(120)
    assert "And 2 more." in mailbox.received[0].text
    assert mailbox.take() == [(owner.email, "5 calls need approval at Acme")]


def test_a_link_of_a_suspended_tenant_has_not_expired(site, owner):
    link = password_links.issue_link(COMMAND_LINE, owner.user)
    Tenant.update(suspended=True).execute()
    page = site.app.test_client().get(link.url).text
    assert "is suspended" in page and "expired" not in page
