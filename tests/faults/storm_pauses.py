"""The part of the storm that pauses a tenant and a connection, and checks the audit log."""

import json
import random
import time
from collections import Counter
from contextlib import suppress

import requests

from tests.support.api import Api, over_http
from tests.support.programs import eventually


class Pauser:
    """Pauses and resumes what `path` names. Nothing else is paused in its tenant."""

    def __init__(self, cluster, tenant, path, seed):
        self._rng, self._webs, self._path = random.Random(seed), cluster.webs, path
        cluster.cli("user", "add", tenant, "pauser@example.com", "--admin")
        token = cluster.cli("token", "add", tenant, "pauser@example.com", "--scope=admin")
        self._admin = Api(over_http(cluster.url), token)

    def run(self, stop):
        while not stop.wait(self._rng.uniform(2, 5)):
            self._post("pause", {"reason": "Storm"})
            time.sleep(self._rng.uniform(0.2, 2))
            while not (self._post("resume", {}) or stop.wait(0.1)):
                pass

    def finish(self):
        eventually(lambda: self._post("resume", {}), 90)

    def audit_log(self):
        """Oldest first."""
        lines = self._admin.send("GET", "/admin/audit.jsonl").text.splitlines()
        return [json.loads(line) for line in reversed(lines)]

    def _post(self, action, body):
        url = f"{self._rng.choice(self._webs).url}/api/v1{self._path}/{action}"
        headers = {"Authorization": f"Bearer {self._admin.token}"}
        with suppress(requests.RequestException):
            return requests.post(url, json=body, headers=headers, timeout=4).ok
        return False


def replay_pauses(logs):
    """From each tenant's audit log: what happened, and the calls that broke each promise."""
    counts, started, ended = Counter(), [], []
    for entries in logs:
        paused, waiting, held = False, set(), set()
        for entry in entries:
            action, target, details = entry["action"], entry["targetId"], entry["details"]
            if action == "pause.started":
                paused = True
                counts[f"{details['of']} pauses"] += 1
            elif action == "pause.ended":
                paused = False
                held |= waiting
            elif action in ("call.pending_approval", "call.queued"):
                waiting.add(target)
            elif action.startswith("call."):
                if paused and action in ("call.running", "call.resumed"):
                    started.append(target)
                if target in waiting and details.get("error") == "paused":
                    ended.append(target)
                counts["held calls that then ran"] += action == "call.running" and target in held
                waiting.discard(target)
    return counts, {"started during a pause": started, "ended by a pause": ended}
