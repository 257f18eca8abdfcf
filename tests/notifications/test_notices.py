"""Who is told about a call, and when."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from portal.access.calls.lookup import load_call
from portal.actions.calls import transitions
from portal.actions.calls.questions import open_questions
from portal.actions.notifications import channels, notices
from portal.base.database import release, transaction
from portal.logic.calls.states import Status
from portal.models.notifications import Delivery, PendingNotice
from portal.models.people import UserRole
from tests.support.programs import eventually
from tests.support.remote import tool

pytestmark = pytest.mark.usefixtures("mailbox")
HOUR = 3600


def running(chat, owner):
    call = chat.submit()
    owner.ok("POST", f"/calls/{call['id']}/approve", {})
    row = load_call(call["id"])
    assert transitions.try_change(row, Status.RUNNING)
    return row


def test_the_owner_is_told_after_ten_seconds_and_reminded_once(chat, owner, mailbox, after):
    call = chat.submit(arguments={"text": "s3cret"})
    PendingNotice.update(due_at=time.time() + 10).execute()
    after(5)
    assert mailbox.received == []
    after(11)
    (mail,) = mailbox.received
    assert f"echo on Notes, requested by {owner.email}, needs approval." in mail.text
    assert call["approvalUrl"] in mail.text and "s3cret" not in mail.text + mail.html
    assert mailbox.take() == [(owner.email, "echo needs approval at Acme")]
    after(HOUR / 2)
    assert mailbox.take() == []
    after(HOUR + 11)
    after(48 * HOUR)
    assert mailbox.take() == [(owner.email, "Reminder: echo needs approval at Acme")]
    assert not PendingNotice.select().exists()


def test_a_call_that_is_decided_in_time_tells_no_one(chat, owner, mailbox, after):
    approved, rejected, cancelled = (chat.submit() for _ in range(3))
    after(0)
    for call, decision in ((approved, "approve"), (rejected, "reject"), (cancelled, "cancel")):
        owner.ok("POST", f"/calls/{call['id']}/{decision}", {})
    after(11)
    after(2 * HOUR)
    assert mailbox.received == [] and not PendingNotice.select().exists()


def test_only_current_second_persons_are_told(site, chat, approver, mailbox, after):
    site.person("disabled@example.com", roles=["Finance"], disabled=True)
    site.person("foreign@example.org", tenant="rival", roles=["Finance"])
    leaver = site.person("leaver@example.com", roles=["Finance"])
    chat.submit("pay")
    after(0)
    UserRole.delete().where(UserRole.user == leaver.user.id).execute()
    after(11)
    assert "needs approval from Finance." in mailbox.received[0].text
    assert mailbox.take() == [(approver.email, "pay needs approval at Acme")]


@pytest.mark.parametrize(("decision", "verb"), [("approve", "approved"), ("reject", "rejected")])
def test_the_owner_learns_a_second_persons_decision(
    chat, owner, approver, mailbox, after, decision, verb
):
    approver.ok("POST", f"/calls/{chat.submit('pay')['id']}/{decision}", {})
    after(3)
    assert f"was {verb} by {approver.email}" in mailbox.received[0].text
    after(2 * HOUR)
    assert mailbox.take() == [(owner.email, f"pay was {verb} at Acme")]


def test_a_burst_is_one_notice_and_the_next_waits_a_minute(chat, owner, mailbox, after):
    calls = [chat.submit() for _ in range(12)]
    after(11)
    assert calls[0]["approvalUrl"] in mailbox.received[0].text
    assert "And 2 more." in mailbox.received[0].text
    assert mailbox.take() == [(owner.email, "12 calls need approval at Acme")]
    chat.submit(), chat.submit()
    after(11)
    assert mailbox.take() == []
    after(61)
    assert mailbox.take() == [(owner.email, "14 calls need approval at Acme")]
    after(HOUR + 11)
    assert mailbox.take() == [(owner.email, "Reminder: 14 calls need approval at Acme")]


def test_a_question_is_told_without_its_text(chat, owner, mailbox, after):
    question = {"mode": "url", "message": "s3cret", "url": "https://example.com/s3cret"}
    open_questions(running(chat, owner), {"key": question}, HOUR)
    after(3)
    assert "s3cret" not in mailbox.received[0].text
    assert mailbox.take() == [(owner.email, "echo has a question at Acme")]


def test_an_uncertain_call_is_told_until_it_is_acknowledged(chat, owner, mailbox, after):
    call = running(chat, owner)
    transitions.try_change(call, Status.UNCERTAIN)
    after(3)
    owner.ok("POST", f"/calls/{call.id}/acknowledge", {})
    after(2 * HOUR)
    assert mailbox.take() == [(owner.email, "echo has an uncertain outcome at Acme")]


def test_several_workers_send_one_notice(chat, mailbox, after):
    chat.submit(), chat.submit()

    def process(_):
        notices.process(time.time() + 11)
        release()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(process, range(4)))
    assert Delivery.select().count() == 1


def test_a_retry_is_dropped_once_the_call_is_decided(chat, owner, mailbox, after):
    call, mailbox.refusal = chat.submit(), "451 Later"
    after(11)
    assert Delivery.get().status == "pending"
    owner.ok("POST", f"/calls/{call['id']}/approve", {})
    mailbox.refusal = None
    after()
    assert Delivery.get().status == "dropped" and mailbox.received == []


def test_a_deleted_conversation_tells_no_one(chat, owner, mailbox, after):
    chat.submit("pay")
    after(0)
    owner.ok("DELETE", chat.path)
    after(2 * HOUR)
    assert mailbox.received == [] and not PendingNotice.select().exists()


def test_a_person_can_turn_mail_off_and_on(chat, owner, mailbox, after):
    owner.browser().submit("/notifications/mail", {"mail": "off"})
    chat.submit()
    after(11)
    assert not Delivery.select().exists()
    owner.browser().submit("/notifications/mail", {"mail": "on"})
    chat.submit()
    after(11)
    assert len(mailbox.received) == 1


def test_a_call_that_needs_no_approval_stores_no_notice(site, owner, serve, worker, monkeypatch):
    scheduled = []
    monkeypatch.setattr(notices, "schedule", lambda *arguments: scheduled.append(arguments))
    site.share(serve().url, approval="never")
    assert owner.chat("mcp_shared").submit()["status"] == "completed"
    assert scheduled == [] and not Delivery.select().exists()


def test_a_worker_sends_it_without_redis_having_heard(chat, owner, worker, mailbox, redis_server):
    chat.submit()
    with transaction():
        PendingNotice.update(due_at=time.time()).execute()
    redis_server.client.flushall()
    worker.start()
    assert eventually(lambda: mailbox.received)[0].recipient == owner.email


def test_an_edit_that_needs_a_second_person_tells_them(
    site, owner, approver, serve, worker, mailbox, after
):
    large = {"properties": {"amount": {"minimum": 1000}}, "required": ["amount"]}
    rule = {"tools": ["pay"], "when": large, "then": "ask", "approverRoles": ["Finance"]}
    pay = tool("pay", {"type": "object", "properties": {"amount": {}}})
    site.share(serve([pay]).url, rules=[rule])
    chat = owner.chat("mcp_shared")
    chat.tools()
    worker.stop()
    call = chat.submit("pay", {"amount": 5})
    after(11)
    assert mailbox.take() == [(owner.email, "pay needs approval at Acme")]
    owner.ok("POST", f"/calls/{call['id']}/approve", {"arguments": {"amount": 5000}})
    after(11)
    assert mailbox.take() == [(approver.email, "pay needs approval at Acme")]


@pytest.mark.parametrize("imported", [False, True])
def test_someone_who_gets_the_role_later_is_told(site, chat, admin, mailbox, after, imported):
    late = site.person("late@example.com")
    chat.submit("pay")
    after(11)
    after(2 * HOUR)
    mailbox.take()
    for roles, told in ((["Sales"], False), (["Finance"], True), (["Finance", "Legal"], False)):
        if imported:
            file = f"Email,Roles\n{late.email},{';'.join(roles)}"
            admin.ok("POST", "/admin/users/import", file.encode())
        else:
            admin.ok("PATCH", f"/admin/users/{late.user.id}", {"roles": roles})
        after(3 * HOUR)
        assert mailbox.take() == [(late.email, "pay needs approval at Acme")] * told


def test_someone_who_turns_mail_on_is_told_what_waits_for_them(chat, owner, mailbox, after):
    channels.choose_mail(owner.actor, False)
    chat.submit()
    transitions.try_change(running(chat, owner), Status.UNCERTAIN)
    after(11)
    assert mailbox.take() == []
    channels.choose_mail(owner.actor, True)
    after(11)
    after(2 * HOUR)
    assert mailbox.take() == [(owner.email, "2 calls have updates at Acme")]
    assert not PendingNotice.select().exists()
