"""Calls under a storm of faults, checked against the MCP server's own record.

python -m tests.faults.storm [--database postgresql] [--calls 10000] [--seed 1] [--workers 3]
"""

import argparse
import itertools
import random
import shutil
import signal
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from tests.faults import revocations
from tests.faults.storm_checks import (
    broken_promises,
    portal_record,
    reached_another_user,
    unverified_logs,
)
from tests.faults.storm_clients import ApiClient, McpClient
from tests.faults.storm_databases import DATABASES, signal_workers
from tests.faults.storm_http import PATIENCE, audit_log
from tests.faults.storm_memory import watch
from tests.faults.storm_pauses import Pauser, replay_pauses
from tests.faults.storm_report import Report, say
from tests.faults.storm_servers import StormServer
from tests.support.cluster import OPEN, Cluster, status_of
from tests.support.programs import eventually
from tests.support.remote import LEGACY, MODERN

TENANTS = ("north", "south")
USERS = [f"{tenant}/{name}" for tenant in TENANTS for name in ("owner", "teammate")]
# For each user and server. A second assistant would share the first one's token, and its blocks.
CLIENTS = (ApiClient, ApiClient, McpClient)
# These call in a third tenant, whose permissions keep being revoked.
REVOKED_CLIENTS = 8
# The other quotas have their defaults. This one would hold six users to 60 calls a second.
SETTINGS = {"lease_timeout": 4, "calls_per_minute": 12_000}


class FaultInjector:
    """Injects faults in shuffled rounds, so that each happens once before any happens twice."""

    def __init__(self, cluster, database, remotes, seed, longest_freeze):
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
            database.CRASH: lambda: database.crash(cluster),
            "connections cut": lambda: [remote.cut_connections() for remote in remotes],
            "sessions forgotten": lambda: [remote.sessions.clear() for remote in remotes],
        }
        self._children = [*cluster.webs, *cluster.workers]

    def run(self, accepted, calls, calls_between):
        """Paced by calls, not by the clock, so that faults meet traffic on a slow machine too."""
        while accepted() < calls:
            for name in self._rng.sample(list(self.faults), len(self.faults)):
                self._wait_for(accepted, accepted() + self._rng.uniform(0.5, 1.5) * calls_between)
                # In a thread, which an interrupt lets finish: nothing is left down.
                with ThreadPoolExecutor(1) as pool:
                    pool.submit(self.faults[name]).result()
                self.injected[name] += 1

    def wait_for_freezes(self):
        for timer in self._resume_timers:
            timer.join()

    def _wait_for(self, accepted, goal):
        """However slowly the calls come, unless they stop."""
        while (seen := accepted()) < goal:
            eventually(lambda seen=seen: self.restart_exited() or accepted() > seen, PATIENCE)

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


class Storm:
    """Starts the portal and its clients, which `stack` then stops."""

    def __init__(self, stack, folder, database, seed, longest_freeze, webs, workers):
        def closed_later(each):
            return stack.enter_context(closing(each))

        self.report, self._database, self._seed = Report(), database, seed
        self._servers = servers = {
            "modern": stack.enter_context(StormServer(MODERN, seed)),
            "legacy": stack.enter_context(StormServer(LEGACY, seed)),
        }
        self._cluster = cluster = stack.enter_context(Cluster(folder, database.url, **SETTINGS))
        self._users, self._stop = add_users(cluster, servers), threading.Event()
        cluster.run(webs, workers)
        self._revoker = closed_later(revocations.Revoker(cluster, servers["modern"].url, seed))
        self._admin = revocations.add_admin(cluster, TENANTS[0])
        connection = f"/admin/connections/{revocations.CONNECTION}"
        self._pausers = [
            closed_later(Pauser(cluster, self._admin, "/admin", seed)),
            closed_later(Pauser(cluster, self._revoker.admin, connection, seed + 1)),
        ]
        clients = make_clients(self._users, self._revoker.users, servers, cluster.webs, self._stop)
        self._clients = [closed_later(client) for client in clients]
        self._injector = FaultInjector(cluster, database, servers.values(), seed, longest_freeze)
        self._record = {}

    def run(self, calls, calls_between):
        self._make_calls(calls, calls_between)
        for step in (
            self._settle,
            self._check_calls,
            self._check_audit_logs,
            self._verify_seals,
            self._keep_evidence,
            self._check_restore,
        ):
            with self.report.step(name := step.__name__.strip("_").replace("_", " ")):
                say(f"step: {name}")
                step()
        return self.report

    def _count_accepted(self):
        return sum(len(client.accepted) for client in self._clients)

    def _make_calls(self, calls, calls_between):
        report, stop, clients, began = self.report, self._stop, self._clients, time.monotonic()

        def in_thread(name, function, *args):
            with report.step(name):
                return function(*args)

        with ThreadPoolExecutor(64) as pool:
            for client in clients:
                pool.submit(in_thread, f"client {client.number}", client.run)
            numbers = {client.user: client.number for client in clients}
            for user in self._revoker.users:
                pool.submit(in_thread, "revoker", self._revoker.run, user, numbers[user], stop)
            for pauser in self._pausers:
                pool.submit(in_thread, "pauser", pauser.run, stop)
            memory = pool.submit(
                in_thread, "watch", watch, self._cluster, self._count_accepted, stop
            )
            try:
                # An interrupt ends only the calls, so that those made so far are still checked.
                with report.step("faults"), suppress(KeyboardInterrupt):
                    self._injector.run(self._count_accepted, calls, calls_between)
                with report.step("snapshot"):
                    self._take_snapshot()
                # That takes several requests in a row, and a short storm may have broken them all.
                with report.step("revocations"):
                    eventually(lambda: self._revoker.has_revoked_token, PATIENCE)
            finally:
                stop.set()
        through_mcp = sum(len(each.accepted) for each in clients if isinstance(each, McpClient))
        say(f"{self._count_accepted()} calls accepted in {time.monotonic() - began:.0f} s")
        report.count("accepted", {"/mcp": through_mcp, "API": self._count_accepted() - through_mcp})
        report.count("faults", self._injector.injected)
        report.count("clients", sum((client.did for client in clients), Counter()))
        report.count("replies", sum((client.replies for client in clients), Counter()))
        say(f"resident memory in MiB{self._database.SPARED}:\n{memory.result()}")

    def _take_snapshot(self):
        """With the workers frozen meanwhile, so that it holds queued calls."""
        self._injector.wait_for_freezes()
        self._wait_until_ready()
        try:
            self._database.freeze_workers(self._cluster)
            eventually(self._database.has_queued_calls, PATIENCE)
            self._database.take_snapshot()
        finally:
            signal_workers(self._cluster, signal.SIGCONT)

    def _wait_until_ready(self):
        def all_ready():
            # One that started during the last outage may exit only after the faults have ended.
            self._injector.restart_exited()
            return all(status_of(f"{web.url}/readyz") == 200 for web in self._cluster.webs)

        eventually(all_ready, PATIENCE)

    def _settle(self):
        self._wait_until_ready()
        for each in (*self._pausers, self._revoker):
            each.finish()

    def _check_promises(self):
        accepted = {label: call for each in self._clients for label, call in each.accepted.items()}
        ran = sum((server.runs for server in self._servers.values()), Counter())
        self.report.check(broken_promises(accepted, self._record, ran))
        return accepted

    def _check_calls(self):
        self._record = record = portal_record(self._users + self._revoker.users)
        statuses = (record[label]["status"] for label in self._check_promises() if label in record)
        self.report.count("statuses", statuses)
        restored = [label for label, call in record.items() if call["restored"]]
        self.report.check({"ended for no restore": restored})
        self.report.check({"reached another user": reached_another_user(self._clients, record)})

    def _check_audit_logs(self):
        log = audit_log(self._revoker.admin)
        self.report.count("revocations", revocations.count_revocations(log))
        late = revocations.started_without_permission(log, self._revoker.tokens_of_calls)
        self.report.check({"started without permission": late})
        pauses, broken = replay_pauses([audit_log(self._admin), log])
        self.report.count("pauses", pauses)
        self.report.check(broken)

    def _verify_seals(self):
        failed = unverified_logs(self._cluster, (*TENANTS, revocations.TENANT))
        self.report.check({"audit logs that fail verification": failed})

    def _keep_evidence(self):
        if not self.report.passed:
            self._database.keep_copy()

    def _check_restore(self):
        """Unannounced, and under running processes. The calls that were open in it have run."""
        self._database.restore_snapshot(self._seed)
        self._wait_until_ready()
        record = portal_record(self._users)
        uncertain = sum(call["restored"] for call in record.values())
        self.report.count("restore", {"became uncertain": uncertain})
        still_open = [label for label, call in record.items() if call["status"] in OPEN]
        self.report.check({"left open by the restore": still_open})
        # Again, since a restore that went unnoticed would have run calls a second time.
        self._check_promises()


def storm(
    folder,
    database,
    calls,
    seed,
    calls_between=100,
    longest_freeze=15.0,
    webs=2,
    workers=3,
    durable=True,
):
    with ExitStack() as stack:
        under_test = stack.enter_context(closing(DATABASES[database](folder, durable)))
        started = Storm(stack, folder, under_test, seed, longest_freeze, webs, workers)
        return started.run(calls, calls_between)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--database", choices=list(DATABASES), default="postgresql")
    parser.add_argument("--calls", type=int, default=10_000, help="the least to submit")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--webs", type=int, default=2, help="web processes, at least 2")
    parser.add_argument("--workers", type=int, default=3, help="worker processes, at least 2")
    parser.add_argument("--calls-between", type=int, default=100, help="calls between two faults")
    options = parser.parse_args()
    if min(options.webs, options.workers) < 2:
        parser.error("The storm needs at least 2 web processes and 2 workers.")
    folder = Path(tempfile.mkdtemp(prefix="portal-storm-"))
    say(f"The logs are in {folder}, which is kept unless the storm passes.")
    report = storm(folder, **vars(options))
    print(report)
    if report.passed:
        shutil.rmtree(folder)
    return not report.passed


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the portal is stopped too
    sys.exit(main())
