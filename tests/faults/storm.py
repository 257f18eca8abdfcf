"""Calls under a storm of faults, checked against the MCP server's own record.

python -m tests.faults.storm [--calls 10000] [--seed 1] [--webs 2] [--workers 3]
"""

import argparse
import itertools
import random
import signal
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

from tests.faults import revocations
from tests.faults.storm_checks import broken_promises, portal_record, reached_another_user
from tests.faults.storm_clients import ApiClient, McpClient
from tests.faults.storm_memory import watch_memory
from tests.faults.storm_pauses import Pauser, replay_pauses
from tests.faults.storm_servers import StormServer
from tests.support.cluster import OPEN, Cluster, status_of
from tests.support.programs import Postgres, eventually
from tests.support.remote import LEGACY, MODERN

TENANTS = ("north", "south")
USERS = [f"{tenant}/{name}" for tenant in TENANTS for name in ("owner", "teammate")]
# For each user and server. A second assistant would share the first one's token, and its blocks.
CLIENTS = (ApiClient, ApiClient, McpClient)
# These call in a third tenant, whose permissions keep being revoked.
REVOKED_CLIENTS = 8
LEASE_SECONDS = 4


@dataclass
class Report:
    accepted: int
    through_mcp: int
    open_in_snapshot: int
    statuses: Counter
    faults: Counter
    revocations: Counter
    pauses: Counter
    replies: Counter
    did: Counter
    memory: str
    seconds: float
    # The labels of the calls that broke each promise.
    broken: dict[str, list[str]] = field(default_factory=dict)

    def __str__(self):
        def listed(counts):
            return ", ".join(f"{count} {name}" for name, count in sorted(counts.items()))

        lines = [
            f"{self.accepted} calls accepted in {self.seconds:.0f} s: {listed(self.statuses)}",
            f"{self.through_mcp} of them through /mcp; the clients made {listed(self.did)}",
            f"{self.faults.total()} faults: {listed(self.faults)}",
            f"{self.revocations.total()} revocations: {listed(self.revocations)}",
            listed(self.pauses),
            f"{self.open_in_snapshot} calls became uncertain in the unannounced restore",
            f"replies by HTTP status: {dict(sorted(self.replies.items()))}",
            f"resident memory in MiB (web 1 and worker 1 are never killed):\n{self.memory}",
            *(f"{name}: {labels[:20]}" for name, labels in self.broken.items() if labels),
            ", ".join(f"{len(labels)} {name}" for name, labels in self.broken.items()),
        ]
        return "\n".join(lines)


class FaultInjector:
    """Injects faults in shuffled rounds, so that each happens once before any happens twice."""

    def __init__(self, cluster, postgres, remotes, seed, longest_freeze):
        self.injected = Counter()
        self._rng = rng = random.Random(seed)
        self._longest_freeze = longest_freeze
        self._resume_timers = []
        self.faults = {
            # The first of each is spared, so that a leak would show in its memory.
            "web killed": lambda: self._restart(rng.choice(cluster.webs[1:])),
            "worker killed": lambda: self._restart(rng.choice(cluster.workers[1:])),
            "web frozen": lambda: self._freeze(rng.choice(cluster.webs)),
            "worker frozen": lambda: self._freeze(rng.choice(cluster.workers)),
            "Redis restarted": lambda: (cluster.redis.process.kill(), cluster.redis.start_again()),
            "Redis emptied": cluster.redis.client.flushall,
            "PostgreSQL crashed": lambda: (postgres.crash(), postgres.start_again()),
            "connections cut": lambda: [remote.cut_connections() for remote in remotes],
            "sessions forgotten": lambda: [remote.sessions.clear() for remote in remotes],
        }
        self._children = [*cluster.webs, *cluster.workers]

    def run(self, accepted, calls, calls_between):
        """Paced by calls, not by the clock, so that faults meet traffic on a slow machine too."""
        while accepted() < calls:
            for name in self._rng.sample(list(self.faults), len(self.faults)):
                goal = accepted() + self._rng.uniform(0.5, 1.5) * calls_between
                eventually(lambda goal=goal: self.restart_exited() or accepted() >= goal, 240)
                self.faults[name]()
                self.injected[name] += 1
        for timer in self._resume_timers:
            timer.join()

    def restart_exited(self):
        """As a supervisor would: a process that starts while the database is down exits."""
        for child in self._children:
            if child.popen.poll() is not None:
                child.kill()
                child.start()

    def _restart(self, child):
        child.kill()
        time.sleep(self._rng.uniform(0, 0.5))
        child.start()

    def _freeze(self, child):
        child.signal_group(signal.SIGSTOP)
        seconds = self._rng.uniform(0.1, 1) * self._longest_freeze
        self._resume_timers.append(threading.Timer(seconds, child.signal_group, [signal.SIGCONT]))
        self._resume_timers[-1].start()


def take_snapshot(cluster, postgres):
    """With the workers frozen meanwhile, so that it holds queued calls."""
    for worker in cluster.workers:
        worker.signal_group(signal.SIGSTOP)
    try:
        postgres.take_snapshot()
    finally:
        for worker in cluster.workers:
            worker.signal_group(signal.SIGCONT)


def add_users(cluster, servers):
    connections = {
        slug: {"endpoint": each.url, "elicitation": True} for slug, each in servers.items()
    }
    users = cluster.add_users(*USERS, **connections)
    for tenant in TENANTS:
        cluster.cli("tenant", "set", tenant, "--assistants")
    return users


def make_clients(users, revoked_users, servers, webs, stop):
    places = [(kind, user, slug) for kind in CLIENTS for user in users for slug in servers]
    revoked = itertools.islice(itertools.cycle(revoked_users), REVOKED_CLIENTS)
    places += [(ApiClient, user, revocations.CONNECTION) for user in revoked]
    clients = [
        kind(number, user, slug, servers.get(slug), webs, stop)
        for number, (kind, user, slug) in enumerate(places)
    ]
    for client in clients:
        client.others = [other for other in clients if other.user is not client.user]
    return clients


def storm(folder, postgres, calls, seed, calls_between=100, longest_freeze=15.0, webs=2, workers=3):
    with (
        StormServer(MODERN, seed) as modern,
        StormServer(LEGACY, seed) as legacy,
        Cluster(
            folder, postgres.url(postgres.new_database()), lease_timeout=LEASE_SECONDS
        ) as cluster,
        ThreadPoolExecutor(64) as pool,
    ):
        servers, stop = {"modern": modern, "legacy": legacy}, threading.Event()
        users = add_users(cluster, servers)
        cluster.run(webs, workers)
        revoker = revocations.Revoker(cluster, modern.url, seed)
        pausers = [
            Pauser(cluster, TENANTS[0], "/admin", seed),
            Pauser(
                cluster,
                revocations.TENANT,
                f"/admin/connections/{revocations.CONNECTION}",
                seed + 1,
            ),
        ]
        clients = make_clients(users, revoker.users, servers, cluster.webs, stop)
        injector = FaultInjector(cluster, postgres, (modern, legacy), seed, longest_freeze)

        def count_accepted():
            return sum(len(client.accepted) for client in clients)

        began, running = time.monotonic(), [pool.submit(client.run) for client in clients]
        numbers = {client.user: client.number for client in clients}
        running += [pool.submit(revoker.run, user, numbers[user], stop) for user in revoker.users]
        running += [pool.submit(pauser.run, stop) for pauser in pausers]
        memory = pool.submit(watch_memory, cluster, count_accepted, stop)
        try:
            injector.run(count_accepted, calls, calls_between)
            take_snapshot(cluster, postgres)
        finally:
            stop.set()
        for each in running:
            each.result()
        seconds = time.monotonic() - began

        def all_ready():
            # One that started during the last outage may exit only after the faults have ended.
            injector.restart_exited()
            return all(status_of(f"{web.url}/readyz") == 200 for web in cluster.webs)

        eventually(all_ready, 90)
        for pauser in pausers:
            pauser.finish()
        eventually(revoker.restore_all, 90, ignoring=[revocations.Unavailable])
        record = portal_record(users + revoker.users)
        audit_log = revoker.audit_log()
        pauses, broken_by_pauses = replay_pauses(pauser.audit_log() for pauser in pausers)

        # Unannounced, and under running processes. The calls that were open in it have since run.
        postgres.restore_snapshot(as_replica=seed % 2 == 0)
        eventually(all_ready, 90)
        restored = portal_record(users)
    accepted = {label: call for client in clients for label, call in client.accepted.items()}
    broken = broken_promises(accepted, record, modern.runs + legacy.runs) | {
        "started without permission": revocations.started_without_permission(
            audit_log, revoker.tokens_of_calls
        ),
        **broken_by_pauses,
        "ended for no restore": [label for label, call in record.items() if call["restored"]],
        "left open by the restore": [
            label for label, call in restored.items() if call["status"] in OPEN
        ],
        "reached another user": reached_another_user(clients, record),
    }
    return Report(
        accepted=len(accepted),
        through_mcp=sum(len(each.accepted) for each in clients if isinstance(each, McpClient)),
        open_in_snapshot=sum(call["restored"] for call in restored.values()),
        statuses=Counter(record[label]["status"] for label in accepted if label in record),
        faults=injector.injected,
        revocations=revocations.count_revocations(audit_log),
        pauses=pauses,
        replies=sum((client.replies for client in clients), Counter()),
        did=sum((client.did for client in clients), Counter()),
        memory=memory.result(),
        seconds=seconds,
        broken=broken,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--calls", type=int, default=10_000, help="the least to submit")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--webs", type=int, default=2, help="web processes, at least 2")
    parser.add_argument("--workers", type=int, default=3, help="worker processes, at least 2")
    parser.add_argument("--calls-between", type=int, default=100, help="calls between two faults")
    options = parser.parse_args()
    if min(options.webs, options.workers) < 2:
        parser.error("The storm needs at least 2 web processes and 2 workers.")
    folder = Path(tempfile.mkdtemp(prefix="portal-storm-"))
    print(f"Logs are in {folder}.", flush=True)
    with closing(Postgres(durable=True)) as postgres:
        report = storm(folder, postgres, **vars(options))
    print(report)
    return any(report.broken.values())


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the portal is stopped too
    sys.exit(main())
