import time

import pytest
import standardwebhooks

from portal.actions.notifications import outbox
from portal.base.database import transaction
from portal.logic.notifications.webhooks import RETRY_DELAYS
from portal.models.connections import Secret
from portal.models.notifications import Delivery, Webhook
from tests.support.programs import eventually
from tests.support.retention import expire
from worker.jobs.notifications import send_due


class Hook:
    """A webhook of the administrator's, and the server that receives it."""

    def __init__(self, admin, serve, **fields):
        self.admin, self.server = admin, serve()
        self.answer(204)
        made = admin.ok("POST", "/admin/webhooks", {"url": self.server.url, **fields})
        self.id, self.secret, self.path = (
            made["id"],
            made["secret"],
            f"/admin/webhooks/{made['id']}",
        )

    def answer(self, status, **headers):
        self.server.route = lambda request: request.reply(status, b"", headers)

    def verified(self, secret=None):
        verifier = standardwebhooks.Webhook(secret or self.secret)
        return [verifier.verify(each.body, dict(each.headers)) for each in self.server.received]

    def send_test(self):
        self.admin.ok("POST", f"{self.path}/test")
        return self.attempt()

    def attempt(self):
        """Send now whatever is pending, and give the newest delivery."""
        with transaction():
            Delivery.update(next_attempt_at=0).where(Delivery.status == "pending").execute()
        send_due(self.id)
        return self.admin.ok("GET", f"{self.path}/deliveries")["deliveries"][0]


@pytest.fixture
def hook(admin, serve):
    return Hook(admin, serve)


def test_a_calls_changes_arrive_signed_and_without_its_data(hook, owner, outsider, worker, serve):
    foreign, choosy = Hook(outsider, serve), Hook(hook.admin, serve, events=["call.uncertain"])
    remote = serve()
    chat = owner.chat(owner.connect(remote.url))
    done = chat.run(arguments={"text": "s3cret"})
    remote.on["tools/call"] = lambda request: request.hang_up()
    chat.run()
    eventually(lambda: len(hook.server.received) == 4 and choosy.server.received)
    events = sorted(hook.verified(), key=lambda event: event["data"]["seq"])
    kinds = [event["type"] for event in events]
    assert kinds == ["call.waiting", "call.settled", "call.waiting", "call.uncertain"]
    assert events[1]["data"] == {
        "tenant": "acme",
        "user": owner.email,
        "conversationId": chat.id,
        "callId": done["id"],
        "seq": 4,
        "status": "completed",
        "approvalUrl": done["approvalUrl"],
        "tool": done["tool"],
        "connection": done["connection"],
    }
    assert choosy.verified() == events[3:] and foreign.server.received == []


def test_a_message_outlives_redis(hook, redis_server, request):
    hook.admin.ok("POST", f"{hook.path}/test")
    redis_server.client.flushall()
    request.getfixturevalue("worker")
    assert eventually(hook.verified)[0]["type"] == "webhook.test"


def test_failures_back_off_then_end_and_can_be_sent_again(hook):
    hook.answer(500)
    hook.admin.ok("POST", f"{hook.path}/test")
    for delay in RETRY_DELAYS:
        before = time.time()
        assert hook.attempt()["status"] == "pending"
        assert before + delay <= Delivery.get().next_attempt_at <= time.time() + delay * 1.2
    last = hook.attempt()
    assert (last["status"], last["lastResult"], last["nextAttemptAt"]) == (
        "failed",
        "HTTP 500",
        None,
    )
    hook.answer(200)
    hook.admin.ok("POST", f"{hook.path}/deliveries/{last['id']}/resend")
    assert hook.attempt()["status"] == "delivered"
    assert {each.headers["webhook-id"] for each in hook.server.received} == {last["id"]}


def test_a_receiver_can_ask_for_a_pause_or_for_no_more(hook):
    hook.answer(429, **{"Retry-After": "3600"})
    hook.send_test()
    send_due(hook.id)
    assert Delivery.get().next_attempt_at > time.time() + 3000 and len(hook.server.received) == 1
    hook.answer(410)
    hook.attempt()
    assert hook.attempt()["attempts"] == 2
    assert hook.admin.ok("GET", hook.path)["enabled"] is False


def test_a_message_is_leased_to_one_worker(hook):
    hook.admin.ok("POST", f"{hook.path}/test")
    assert outbox.claim_next(hook.id)
    assert outbox.claim_next(hook.id) is None


def test_the_network_policy_applies_when_saving_and_when_sending(site, hook):
    site.configure(allow_http=False)
    refused = hook.admin.send("POST", "/admin/webhooks", {"url": hook.server.url})
    assert refused.refusal == (422, "network_policy")
    assert "ALLOW_HTTP" in hook.send_test()["lastResult"] and hook.server.received == []


def test_a_replaced_secret_signs_for_a_while(hook):
    new = hook.admin.ok("POST", f"{hook.path}/secret")["secret"]
    hook.send_test()
    assert hook.verified() == hook.verified(new) != []
    Webhook.update(old_secret_until=time.time()).execute()
    hook.send_test()
    assert len(hook.verified(new)) == 2
    with pytest.raises(standardwebhooks.WebhookVerificationError):
        hook.verified()


def test_only_its_administrators_see_or_remove_a_webhook(hook, owner, outsider):
    hook.send_test()
    assert hook.secret not in hook.admin.send("GET", "/admin/webhooks").text
    for method, path in [
        ("GET", "/deliveries"),
        ("POST", "/secret"),
        ("PATCH", ""),
        ("DELETE", ""),
    ]:
        statuses = [each.send(method, hook.path + path).status for each in (owner, outsider)]
        assert statuses == [403, 404]
    hook.admin.ok("DELETE", hook.path)
    assert not Delivery.select().exists() and not Secret.select().exists()


def test_old_messages_are_forgotten(hook):
    hook.send_test()
    expire(Delivery, days=6.9)
    assert Delivery.select().exists()
    expire(Delivery, days=7.1)
    assert not Delivery.select().exists()


def test_a_2xx_is_a_delivery_however_long_its_body(hook):
    hook.server.route = lambda request: request.reply(200, bytes(2 << 20))
    assert hook.send_test()["status"] == "delivered"
