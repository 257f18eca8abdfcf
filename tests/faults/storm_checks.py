"""Comparing the portal's calls with what the clients were told and the servers ran."""

import time
from collections import deque

from tests.faults.storm_clients import answer_to
from tests.faults.storm_http import patient
from tests.faults.storm_report import say
from tests.faults.storm_servers import ANSWERED
from tests.support.cluster import OPEN, all_calls

# A call counts as lost if it is still open when no other has settled for this long.
SETTLING_SECONDS = 240
NOT_SENT = ("failed", "rejected", "cancelled", "expired")


def _conversation_paths(user):
    query = ""
    while True:
        page = user.ok("GET", f"/conversations?limit=100{query}")
        yield from (f"/conversations/{each['id']}" for each in page["conversations"])
        if not page["nextCursor"]:
            return
        query = f"&cursor={page['nextCursor']}"


def portal_record(users):
    """Every call that each user can list, by label, once they have settled or time is up."""
    record, waiting = {}, deque()

    def note(user, call):
        answer = call["result"] and call["result"]["content"][0]["text"]
        kept = {"id": call["id"], "status": call["status"], "answer": answer, "user": user}
        kept["restored"] = (call["error"] or {}).get("code") == "restored"
        record[call["arguments"]["text"]] = kept
        if call["status"] in OPEN:
            waiting.append((user, call["id"]))
        for question in call["questions"]:
            patient(user).send("POST", f"/calls/{call['id']}/answer", answer_to(question))

    for user in users:
        for path in _conversation_paths(patient(user)):
            for call in all_calls(patient(user), path):
                note(user, call)
    end = time.monotonic() + SETTLING_SECONDS
    while waiting and time.monotonic() < end:
        user, call_id = waiting.popleft()
        note(user, call := patient(user).ok("GET", f"/calls/{call_id}?wait=1"))
        if call["status"] not in OPEN:
            end = time.monotonic() + SETTLING_SECONDS
    return record


def broken_promises(accepted, record, ran):
    def is_lost(label):
        call = record.get(label)
        return call is None or call["id"] != accepted[label] or call["status"] in OPEN

    def answers(label):
        return ran[label] > 0 and record[label]["answer"] == label

    completed = [label for label, call in record.items() if call["status"] == "completed"]
    sent = dict.fromkeys(label.removesuffix(ANSWERED) for label in ran)
    return {
        "run twice": [label for label, count in ran.items() if count > 1],
        "lost": [label for label in accepted if is_lost(label)],
        "reported as not sent that ran": [
            label for label in sent if label not in record or record[label]["status"] in NOT_SENT
        ],
        "given a wrong answer": [label for label in completed if not answers(label)],
    }


def unverified_logs(cluster, tenants):
    """What `audit verify` printed for each log that fails. A long log takes minutes."""
    commands = [cluster.start("audit", "verify", tenant) for tenant in tenants]
    for command in commands:
        command.popen.wait()
    for tenant, command in zip(tenants, commands, strict=True):
        say(f"audit verify {tenant}: {' '.join(command.output.split())[:500]}")
    return [command.output for command in commands if command.popen.returncode]


def reached_another_user(clients, record):
    """What a client was sent or could read, and what is listed for another user than its own."""
    users = {str(client.number): client.user for client in clients}
    listed = [
        label for label, call in record.items() if call["user"] is not users[label.split("-")[0]]
    ]
    return listed + [label for client in clients for label in client.leaks]
