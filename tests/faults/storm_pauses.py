"""The part of the storm that pauses a tenant and a connection, and checks the audit log."""

import random
import time
from collections import Counter

from tests.faults.storm_http import PATIENCE, Session
from tests.support.programs import eventually


class Pauser:
    """Pauses and resumes what `path` names. Nothing else is paused in its tenant."""

    def __init__(self, cluster, admin, path, seed):
        self._rng, self._webs, self._path = random.Random(seed), cluster.webs, path
        self._admin, self._session = admin, Session(timeout=4)

    def run(self, stop):
        while not stop.wait(self._rng.uniform(2, 5)):
            self._post("pause", {"reason": "Storm"})
            time.sleep(self._rng.uniform(0.2, 2))
            while not (self._post("resume", {}) or stop.wait(0.1)):
                pass

    def finish(self):
        self.close()
        self._session = Session(timeout=PATIENCE)
        eventually(lambda: self._post("resume", {}), PATIENCE)

    def close(self):
        self._session.close()

    def _post(self, action, body):
        web, path = self._rng.choice(self._webs), f"{self._path}/{action}"
        return bool(self._session.to_api(web, self._admin.token, "POST", path, body))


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
