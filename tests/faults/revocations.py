"""The part of the storm that takes permissions away while calls run, and checks the audit log."""

import itertools
import random
import time
from collections import Counter, defaultdict
from contextlib import suppress
from functools import partial

from tests.faults.storm_http import PATIENCE, Session
from tests.support.api import Api, over_http
from tests.support.programs import eventually

TENANT, CONNECTION, ROLE = "west", "guarded", "Staff"
EMAILS = ("owner@example.com", "teammate@example.com")
REVOKING = ("standing_approval.revoked", "user.disabled", "user.roles_changed", "token.revoked")


class Unavailable(Exception):
    """A fault got in the way of a request."""


def add_admin(cluster, tenant):
    cluster.cli("user", "add", tenant, "admin@example.com", "--admin")
    token = cluster.cli("token", "add", tenant, "admin@example.com", "--scope=admin")
    return Api(over_http(cluster.url), token)


class Revoker:
    """Runs a tenant whose users need an enabled account, a role and a standing approval."""

    def __init__(self, cluster, endpoint, seed):
        self._rng, self._webs = random.Random(seed), cluster.webs
        #: The id of the token that submitted each call, of the tokens that get revoked.
        self.tokens_of_calls = {}
        self.has_revoked_token = False
        self.users = [cluster.user(email, TENANT, [ROLE]) for email in EMAILS]
        self.admin, self._session = add_admin(cluster, TENANT), Session(timeout=2)
        rules = {"allowedTools": ["*"], "requiredRoles": [ROLE]}
        self.admin.ok(
            "POST", "/admin/connections", {"id": CONNECTION, "endpoint": endpoint} | rules
        )
        ids = {user["email"]: user["id"] for user in self.admin.ok("GET", "/admin/users")["users"]}
        self._paths = {
            user: f"/admin/users/{ids[email]}"
            for user, email in zip(self.users, EMAILS, strict=True)
        }

    def run(self, user, client_number, stop):
        """Revoke and restore in turn. The user's own clients grant the approval again."""
        labels = (f"{client_number}-token{count}" for count in itertools.count())
        revocations = [
            lambda: self._revoke_token_of_a_call(user, next(labels)),
            lambda: self._revoke_approvals(user),
            lambda: self._update(user, roles=[]),
            lambda: self._update(user, disabled=True),
        ]
        while not stop.is_set():
            for revoke in self._rng.sample(revocations, len(revocations)):
                time.sleep(self._rng.uniform(0.1, 0.6))
                with suppress(Unavailable):
                    revoke()
                time.sleep(0.1)
                with suppress(Unavailable):
                    self._update(user, disabled=False, roles=[ROLE])

    def finish(self):
        self.close()
        self._session = Session(timeout=PATIENCE)
        eventually(self._restore_all, PATIENCE, ignoring=[Unavailable])

    def close(self):
        self._session.close()

    def _restore_all(self):
        """Give everything back, and reject the calls that wait. True once none is left."""
        waiting = 0
        for user in self.users:
            self._update(user, disabled=False, roles=[ROLE])
            for call in self._send(user, "GET", "/approvals")["calls"]:
                self._send(user, "POST", f"/calls/{call['id']}/reject", {})
                waiting += 1
        return not waiting

    def _update(self, user, **fields):
        self._send(self.admin, "PATCH", self._paths[user], fields)

    def _revoke_approvals(self, user):
        for approval in self._send(user, "GET", "/standing-approvals")["standingApprovals"]:
            self._send(user, "DELETE", f"/standing-approvals/{approval['id']}")

    def _revoke_token_of_a_call(self, user, label):
        """The call waits for a worker or for approval, which it then gets."""
        token = self._send(self.admin, "POST", "/admin/applications", {"name": label})
        acting = {"X-Portal-User": EMAILS[self.users.index(user)]}
        application = partial(self._send, Api(None, token["token"]), headers=acting)
        chat = application("POST", "/conversations", {"selection": [f"mcp_{CONNECTION}"]})
        if self._rng.random() < 0.5:
            self._revoke_approvals(user)
        body = {"tool": f"{CONNECTION}__echo", "arguments": {"text": label}}
        try:
            call = application("POST", f"/conversations/{chat['id']}/calls", body)
            self.tokens_of_calls[call["id"]] = token["id"]
        finally:
            self._send(self.admin, "DELETE", f"/admin/applications/{token['id']}")
            self.has_revoked_token = True
        self._send(user, "POST", f"/calls/{call['id']}/approve", {})

    def _send(self, api, method, path, body=None, headers=None):
        web = self._rng.choice(self._webs)
        if not (reply := self._session.to_api(web, api.token, method, path, body, headers)):
            raise Unavailable
        return reply.json()


def count_revocations(entries):
    return Counter(
        entry["action"]
        for entry in entries
        if entry["action"] in REVOKING and entry["details"].get("removed", True)
    )


def started_without_permission(entries, tokens_of_calls):
    """Replay the audit log, and give the calls that started while a permission was missing."""
    emails, approvals, allowed_by = {}, {}, {}
    held, revoked_tokens, late = defaultdict(set), set(), []
    for entry in entries:
        target, details = entry["targetId"], entry["details"]
        match entry["action"]:
            case "user.created" | "user.enabled":
                emails[target] = entry["target"]
                held[entry["target"]].add("account")
            case "user.disabled":
                held[entry["target"]].discard("account")
            case "user.roles_changed":
                held[entry["target"]].update(details["added"])
                held[entry["target"]].difference_update(details["removed"])
            case "standing_approval.granted":
                held[entry["actor"]].add("standing_approval")
                approvals[entry["actor"]] = target
            # A new approval replaces the old one, so revoking the old one takes nothing away.
            case "standing_approval.revoked" if approvals[entry["actor"]] == target:
                held[entry["actor"]].discard("standing_approval")
            case "token.revoked":
                revoked_tokens.add(target)
            case "call.running" if tokens_of_calls.get(target) in revoked_tokens:
                late.append(target)
            case "call.queued":
                allowed_by[target] = details["allowedBy"]
            case "call.running":
                needed = {"account", ROLE, allowed_by[target]} - {"owner"}
                if not needed <= held[emails[details["userId"]]]:
                    late.append(target)
    return late
