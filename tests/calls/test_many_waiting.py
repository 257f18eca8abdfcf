"""An edit checks any number of waiting calls with the same statements, and the same outcome."""

import json
import threading
from collections import Counter

import pytest
from peewee import chunked

from portal.access.calls import stopped_calls, waiting_batch
from portal.actions.calls import waiting_calls
from portal.base.database import backends, transaction, tuples
from portal.base.ids import new_id
from portal.models.audit import AuditEntry, Evidence
from portal.models.calls import Call, CallEvent, Conversation
from portal.models.connections import Tool, UserConnection
from portal.models.notifications import Delivery, PendingNotice
from portal.models.people import ApiToken, Role, User, UserRole
from portal.models.rechecks import DueRecheck
from tests.support.html_forms import effects_in
from tests.support.people import hidden
from tests.support.programs import eventually
from tests.support.remote import tool

CALLS_EACH = 4
IS_BIG = {"properties": {"text": {"pattern": "^big"}}, "required": ["text"]}
DENY_BIG = {"tools": ["*"], "when": IS_BIG, "then": "deny", "reason": "Too big."}
DENY_SECOND = {"tools": ["*"], "over": {"max": 0, "seconds": 60}, "then": "deny"}


class Crowd:
    """A tenant in which copies of one real call wait, a few for each of many people."""

    def __init__(self, site, url, tenant, calls, **shared):
        self.site, self.tenant, self.url = site, tenant, url
        self.admin = site.person("admin@example.com", tenant, ["Finance", "Legal"], is_admin=True)
        first = site.person("first@example.com", tenant, ["Staff"])
        self.shared = {"requiredRoles": ["Staff"], "approverRoles": ["Finance"]} | shared
        self.share()
        call_id = first.chat("mcp_shared").submit("echo", {"text": "big@example.net"})["id"]
        self.tenant_id = first.user.tenant_id
        self._multiply(first.user, Call.get_by_id(call_id), calls - 1)

    def _multiply(self, user, call, count):
        rows = {}

        def clone(row, **changes):
            data = row.__data__ | ({"id": new_id()} if "id" in row.__data__ else {}) | changes
            rows.setdefault(type(row), []).append(data)
            return data.get("id")

        state, role = UserConnection.get(user=user), UserRole.get(user=user)
        echo, token = Tool.get(user_id=user.id), ApiToken.get(user=user)
        for numbers in chunked(range(count), CALLS_EACH):
            user_id = clone(user, email=f"user{numbers[0]}@example.com")
            clone(role, user=user_id)
            clone(echo, user_id=user_id, user_connection=clone(state, user=user_id))
            own = {"user_id": user_id, "token_id": clone(token, user=user_id, digest=new_id())}
            counts = {"last_seq": len(numbers), "pending_count": len(numbers)}
            conversation = clone(call.conversation, user=user_id, **counts)
            for seq, _ in enumerate(numbers, 1):
                clone(call, conversation=conversation, seq=seq, **own)
        with transaction():
            for model in filter(rows.get, (User, UserRole, UserConnection, Tool, ApiToken)):
                model.insert_many(rows[model]).execute()
            for model in filter(rows.get, (Conversation, Call)):
                for batch in chunked(rows[model], 500):
                    model.insert_many(batch).execute()

    def share(self, **changes):
        self.shared |= changes
        self.site.share(self.url, tenant=self.tenant, **self.shared)

    def set_rules(self, *rules):
        self.admin.ok("PUT", "/admin/rules", {"rules": list(rules)})

    def rename_role(self, old, new):
        role = Role.get(tenant=self.tenant_id, name=old)
        self.admin.ok("PATCH", f"/admin/roles/{role.id}", {"name": new})

    def preview_rules(self, *rules):
        browser, path = self.admin.browser(), "/admin/rules"
        form = {"rules": json.dumps(rules), "revision": hidden(browser.get(path), "revision")}
        return browser, browser.submit(path, form | {"step": "save"}, confirm=False)

    def confirm_rules(self, *rules):
        browser, asked = self.preview_rules(*rules)
        assert browser.answer(asked).status_code == 303

    def count(self, field):
        calls = Call.select(field).where(Call.tenant_id == self.tenant_id)
        return Counter(value for (value,) in tuples(calls))


@pytest.fixture
def crowd(site, serve, worker):
    url = serve([tool("echo")]).url
    return lambda tenant, calls, **shared: Crowd(site, url, tenant, calls, **shared)


@pytest.fixture
def statements_of(monkeypatch):
    execute, sent, test_thread = backends._Database.execute_sql, [], threading.current_thread()

    def note(db, sql, *params):
        if threading.current_thread() is test_thread:
            sent.append(sql[:60])
        return execute(db, sql, *params)

    monkeypatch.setattr(backends._Database, "execute_sql", note)

    def count(action, *arguments):
        sent.clear()
        action(*arguments)
        return len(sent)

    return count


@pytest.mark.parametrize("cancel", [True, False])
def test_a_pause_takes_the_same_statements_for_any_number(crowd, worker, statements_of, cancel):
    few, many = crowd("few", 2), crowd("many", 60)
    worker.stop()

    def pause_and_resume(each):
        each.admin.ok("POST", "/admin/pause", {"reason": "Why"})
        assert set(each.count(Call.pause_reason)) == {"Why"}
        resumed = each.admin.ok("POST", "/admin/resume", {"cancelHeld": cancel})
        assert resumed["cancelled"] == each.count(Call.status)["cancelled"]

    assert statements_of(pause_and_resume, few) >= statements_of(pause_and_resume, many)
    assert many.count(Call.status) == {"cancelled" if cancel else "pending_approval": 60}
    assert (None in many.count(Call.approval_expires_at)) == cancel
    logged = AuditEntry.select().where(AuditEntry.action == "call.cancelled")
    by_admin = logged.where(AuditEntry.actor_id == many.admin.user.id)
    assert (by_admin.count(), logged.count()) == (60 * cancel, 62 * cancel)
    for each in Conversation.select():
        calls = Call.select().where(Call.conversation == each.id).count()
        assert (each.last_seq, each.pending_count) == (3 * calls, 0 if cancel else calls)


KEEPING = (
    lambda crowd: crowd.rename_role("Staff", "Employees"),
    lambda crowd: crowd.rename_role("Finance", "Accounts"),
    lambda crowd: crowd.set_rules({"tools": ["*"], "destinations": [], "then": "ask"}),
    lambda crowd: crowd.set_rules(DENY_SECOND),
)
ENDING = {
    "a rule, on its page": lambda crowd: crowd.confirm_rules(DENY_BIG),
    "who may use it": lambda crowd: crowd.share(requiredRoles=["Legal"]),
}


@pytest.mark.parametrize("ending", ENDING)
def test_an_edit_runs_as_many_statements_with_2000_waiting_as_with_20(
    crowd, worker, statements_of, ending
):
    few, many = crowd("few", 20), crowd("many", 2000)
    worker.stop()
    for edit in KEEPING if ending == "a rule, on its page" else ():
        assert statements_of(edit, few) == statements_of(edit, many)
        assert many.count(Call.status) == {"pending_approval": 2000}
    assert statements_of(ENDING[ending], few) == statements_of(ENDING[ending], many)
    assert many.count(Call.status) == {"failed": 2000}
    assert {each.pending_count for each in Conversation.select()} == {0}
    ended = AuditEntry.select().where(AuditEntry.action == "call.failed")
    assert (ended.count(), CallEvent.filter(status="failed").count()) == (2020, 2020)


def written(crowd):
    """What the checks left behind, without ids and times."""
    tenant, fields = crowd.tenant_id, ("error_code", "error_message", "rule", "approver_roles")
    calls = Call.select().where(Call.tenant_id == tenant).order_by(Call.id)
    return [
        (
            [getattr(call, name) for name in ("status", "concerns", *fields)],
            (call.approval_expires_at is None, call.updated_at > call.created_at + 0.001),
            (call.conversation.last_seq, call.conversation.pending_count),
            [(e.seq, e.status) for e in CallEvent.filter(call_id=call.id).order_by(CallEvent.seq)],
            [
                (e.action, e.actor, e.target, e.outcome, e.details | {"userId": call.user_id == by})
                for e in AuditEntry.filter(target_id=call.id).order_by(AuditEntry.id)
                for by in [e.details["userId"]]
            ],
            [each.kind for each in PendingNotice.filter(call_id=call.id, recipient_id="")],
        )
        for call in calls
    ]


@pytest.mark.parametrize(
    "edit",
    [
        lambda crowd: crowd.set_rules(DENY_BIG),
        lambda crowd: crowd.set_rules({"tools": ["*"], "then": "ask", "reason": "Look."}),
        lambda crowd: crowd.share(approverRoles=["Legal"]),
        lambda crowd: crowd.share(approverRoles=[]),
        lambda crowd: crowd.share(allowedTools=["other"]),
        lambda crowd: crowd.share(knownDestinations=["big@example.net"]),
    ],
)
def test_a_batch_ends_as_its_calls_would_one_at_a_time(crowd, worker, monkeypatch, edit):
    together, singly = crowd("together", 7), crowd("singly", 7)
    worker.stop()
    PendingNotice.delete().execute()
    before = written(together)
    monkeypatch.setattr(waiting_batch, "BATCH_SIZE", 4)
    edit(together)
    changes_to = waiting_calls._changes_to
    monkeypatch.setattr(
        waiting_calls, "_changes_to", lambda call, batch=None: None if batch else changes_to(call)
    )
    edit(singly)
    assert written(together) == written(singly) != before


def test_a_call_that_changes_during_the_check_is_checked_again(crowd, worker, monkeypatch):
    few, change_all = crowd("few", 3), waiting_calls.change_all
    worker.stop()

    def after_two_changes(tenant_id, changes):
        cancelled, approved = (call.id for call, _ in changes[:2])
        Call.update(status="cancelled").where(Call.id == cancelled).execute()
        Call.update(status="queued").where(Call.id == approved).execute()
        return change_all(tenant_id, changes)

    monkeypatch.setattr(waiting_calls, "change_all", after_two_changes)
    few.set_rules(DENY_BIG)
    assert few.count(Call.status) == {"cancelled": 1, "failed": 2}
    assert CallEvent.filter(status="failed").count() == 2


@pytest.mark.parametrize("reason", ["a total", "large arguments", "evidence", "a webhook"])
def test_a_worker_checks_the_calls_that_need_statements_of_their_own(
    crowd, worker, serve, monkeypatch, reason
):
    some = crowd("some", 12, **({"evidenceDays": 30} if reason == "evidence" else {}))
    worker.stop()
    if reason == "large arguments":
        monkeypatch.setattr(waiting_batch, "SMALL_BYTES", 5)
    if reason == "a webhook":
        some.admin.ok("POST", "/admin/webhooks", {"url": serve().url})
    some.set_rules(DENY_SECOND if reason == "a total" else DENY_BIG)
    assert DueRecheck.select().count() == 12
    worker.start()
    eventually(lambda: some.count(Call.status) == {"failed": 12})
    assert DueRecheck.select().count() == 0
    assert Evidence.filter(status="failed").count() == 12 * (reason == "evidence")
    assert Delivery.filter(event="call.settled").count() == 12 * (reason == "a webhook")


def test_a_preview_says_when_it_has_not_decided_every_call(crowd, monkeypatch):
    few = crowd("few", 1)
    listed = lambda: effects_in(few.preview_rules(DENY_SECOND)[1].text)  # noqa: E731
    assert listed()["Waiting calls that fail"] == ["1 to shared__echo · first@example.com"]
    monkeypatch.setattr(stopped_calls, "FEW", 0)
    assert listed()["Waiting calls that fail"] == ["Up to 1 to shared__echo · first@example.com"]
