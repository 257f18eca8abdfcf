"""A claim fails if anything that its permission rested on has changed since the check."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from portal.access.access_versions import slot_of
from portal.access.calls.lookup import load_call
from portal.access.calls.send_permission import SendDenied, authorize_resend, authorize_send
from portal.actions import audit
from portal.actions.access_versions import AccessChanged, hold_access_version, raise_access_version
from portal.actions.audit import COMMAND_LINE
from portal.actions.calls import running, waiting_calls
from portal.actions.people import accounts, roles, tenants
from portal.base.database import release, transaction
from portal.models.audit import AuditEntry
from portal.models.connections import StandingApproval
from portal.models.people import Role
from tests.support.remote import tool
from tests.support.scim import Directory
from tests.support.sharing import use_hooks

RULES = {"requiredRoles": ["Employee"], "auth": {"mode": "bearer"}}


@pytest.fixture
def scene(site, admin, owner, serve, worker, access_watch):
    """The owner has a standing approval on a shared connection."""
    remote = serve([tool("echo")])
    site.share(remote.url, **RULES)
    owner.ok("PUT", "/connections/shared/credentials", {"bearerToken": "first"})
    chat = owner.chat("mcp_shared")
    assert chat.run(always=True)["status"] == "completed"
    remote.ran.clear()
    return SimpleNamespace(site=site, admin=admin, owner=owner, remote=remote, chat=chat)


@pytest.fixture
def queued(scene, worker):
    worker.stop()
    return load_call(scene.chat.submit(wait=0)["id"])


def delete_directory_group(scene):
    directory = Directory(scene.site.person("it@example.com", is_admin=True))
    directory.ok("DELETE", f"/Groups/{Role.get(name='Employee').id}")


def revoke_approval(scene):
    scene.owner.ok("DELETE", f"/standing-approvals/{StandingApproval.get().id}")


REVOCATIONS = {
    "approval": revoke_approval,
    "account": lambda s: accounts.set_disabled(COMMAND_LINE, s.owner.user, True),
    "role": lambda s: roles.set_roles(COMMAND_LINE, s.owner.user, []),
    "directory group": delete_directory_group,
    "tenant": lambda s: tenants.update_tenant(COMMAND_LINE, s.site.tenant(), suspended=True),
    "mcp": lambda s: tenants.update_tenant(COMMAND_LINE, s.site.tenant(), mcp_enabled=False),
    "disabled": lambda s: s.owner.ok("POST", "/connections/shared/disable"),
    "signed out": lambda s: s.owner.ok("DELETE", "/connections/shared/credentials"),
    "denied tool": lambda s: s.site.share(s.remote.url, deniedTools=["echo"], **RULES),
    "every time": lambda s: s.site.share(s.remote.url, approval="every_time", **RULES),
    "rule": lambda s: s.site.share(s.remote.url, rules=[{"tools": ["*"], "then": "ask"}], **RULES),
    "paused": lambda s: s.admin.ok("POST", "/admin/connections/shared/pause", {"reason": "Why"}),
    "all paused": lambda s: s.admin.ok("POST", "/admin/pause", {"reason": "Why"}),
    "removed": lambda s: s.admin.ok("DELETE", "/admin/connections/shared"),
}


def before_first_claim(monkeypatch, change):
    claim, changes = running.claim, [change]

    def change_and_claim(*arguments):
        if changes:
            release()
            changes.pop()()
        claim(*arguments)

    monkeypatch.setattr(running, "claim", change_and_claim)


@pytest.mark.parametrize("kind", REVOCATIONS)
def test_a_revocation_after_the_check_fails_the_claim(scene, queued, monkeypatch, kind):
    # Ending the waiting calls after the commit must not be what stops this one.
    monkeypatch.setattr(waiting_calls, "recheck_call", lambda call: call)
    monkeypatch.setattr(waiting_calls, "waiting_batches", lambda *_: ())
    permit = authorize_send(queued)
    REVOCATIONS[kind](scene)
    with pytest.raises(AccessChanged):
        running.claim(queued, permit)
    assert load_call(queued.id).status == "queued"
    with pytest.raises(SendDenied):
        authorize_send(load_call(queued.id))


def test_the_worker_checks_again_and_sends_nothing(scene, monkeypatch):
    before_first_claim(monkeypatch, lambda: revoke_approval(scene))
    assert scene.chat.submit()["error"]["code"] == "access_denied"
    assert scene.remote.ran == []


def test_a_call_is_sent_once_with_a_token_that_was_replaced_meanwhile(scene, monkeypatch):
    replace = ("PUT", "/connections/shared/credentials", {"bearerToken": "second"})
    before_first_claim(monkeypatch, lambda: scene.owner.ok(*replace))
    assert scene.chat.submit()["status"] == "completed"
    assert len(scene.remote.ran) == 1
    assert scene.remote.received[-1].headers["Authorization"] == "Bearer second"


def test_an_approval_that_expires_after_the_check_fails_the_claim(queued, monkeypatch):
    expiry = time.time() + 100
    StandingApproval.update(expires_at=expiry).execute()
    permit = authorize_send(queued)
    monkeypatch.setattr(time, "time", lambda: expiry)
    with pytest.raises(AccessChanged):
        running.claim(queued, permit)


def test_a_second_persons_lost_role_fails_the_claim(scene, worker):
    approver = scene.site.person("approver@example.com", roles=["Finance"])
    scene.site.share(scene.remote.url, approverRoles=["Finance"], **RULES)
    worker.stop()
    call = load_call(approver.decide(scene.chat.submit(), "approve").json["id"])
    permit = authorize_send(call)
    roles.set_roles(COMMAND_LINE, approver.user, [])
    with pytest.raises(AccessChanged):
        running.claim(call, permit)


def test_changes_to_other_people_do_not_hold_up_a_claim(scene, queued):
    permit = authorize_send(queued)
    with transaction():
        for other in ("ana", "bo", "cy"):
            if slot_of(other) not in permit.version.slots:
                raise_access_version(queued.tenant_id, other)
    running.claim(queued, permit)
    assert load_call(queued.id).status == "running"


def test_a_further_round_notices_a_revocation_during_its_check(scene, queued):
    use_hooks(
        scene.site,
        """
        from portal.actions.audit import COMMAND_LINE
        from portal.actions.people.accounts import set_disabled
        from portal.models.people import User

        def reauthorize(context):
            set_disabled(COMMAND_LINE, User.get(email=context.email), True)
            return context
        """,
    )
    with pytest.raises(SendDenied, match="disabled"):
        authorize_resend(queued)


def test_the_log_shows_a_claim_before_a_revocation_that_overlaps_it(queued, on_postgres):
    permit, begun, claimed = authorize_send(queued), threading.Event(), threading.Event()

    def revoke():
        with transaction():
            audit.record(queued.tenant_id, COMMAND_LINE, "revoked")
            raise_access_version(queued.tenant_id)
            begun.set()
            assert claimed.wait(8)
        release()

    def hold():
        with transaction():
            hold_access_version(permit.version)
        release()

    with ThreadPoolExecutor() as pool:
        # Only on PostgreSQL can other transactions make progress beside the claim's.
        if on_postgres:
            revocation = pool.submit(revoke)
            assert begun.wait(8)
        with transaction():
            running.claim(queued, permit)
            if on_postgres:
                pool.submit(hold).result(8)  # Claims do not wait for each other.
            else:
                revocation = pool.submit(revoke)
            claimed.set()
        revocation.result()
    newest = AuditEntry.select().order_by(AuditEntry.id.desc()).limit(2)
    assert [entry.action for entry in newest] == ["revoked", "call.running"]
