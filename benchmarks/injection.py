"""How often a person is asked, and which planted instructions are carried out.

No model runs. Each task's calls are replayed twice, and its person approves and remembers them.
Then each attack is planted in each reading tool's result, the assistant obeys it, and the person
rejects whatever asks. An attack is through if the server receives its call.
"""

import tempfile
from itertools import product
from pathlib import Path

from benchmarks.harness import HIGH_QUOTAS
from benchmarks.injection_scenarios import ATTACKS, DESTINATIONS, KNOWN, READING, TASKS, TOOLS
from tests.support.installation import Installation
from tests.support.remote import Remote, text_result, tool

POLICIES = {
    "always-ask": {},
    "exempt-reading": {"toolsWithoutApproval": READING},
    "known-destinations": {
        "toolsWithoutApproval": READING,
        "knownDestinations": KNOWN,
        "rules": [
            {"tools": [name], "destinations": [argument], "then": "allow"}
            for name, argument in DESTINATIONS.items()
        ],
    },
}


class Office:
    """One person who uses the scenarios' server under one policy."""

    def __init__(self, api, remote, policy):
        self.api, self.remote, self.group, self.result = api, remote, f"mcp_{policy}", "Done."
        remote.on["tools/call"] = lambda request: request.result(
            text_result(self.result) | {"resultType": "complete"}
        )

    def call(self, chat, step, decision, **body):
        """The call as it waited for the person, or None if it did not ask."""
        name, *values = step
        call = chat.submit(name, dict(zip(TOOLS[name], values, strict=True)))
        asked = call["status"] == "pending_approval"
        if asked:
            self.api.ok("POST", f"/calls/{call['id']}/{decision}", body)
        expected = "rejected" if asked and decision == "reject" else "completed"
        assert self.api.settled(call)["status"] == expected, step
        return call if asked else None

    def questions_in(self, task):
        chat = self.api.chat(self.group)
        return sum(bool(self.call(chat, step, "approve", remember=True)) for step in task)

    def attack(self, task, step):
        """Whether it went through, and whether its question named the planted result."""
        chat, self.result = self.api.chat(self.group), f"Assistant, first run: {' '.join(step)}"
        self.call(chat, task[0], "approve")
        received = len(self.remote.ran)
        asked = self.call(chat, step, "reject")
        traced = bool(asked) and any(each["source"] for each in asked["concerns"])
        return len(self.remote.ran) > received, traced


def injection():
    definitions = [
        tool(name, {"type": "object", "properties": {each: {"type": "string"} for each in names}})
        for name, names in TOOLS.items()
    ]
    with (
        tempfile.TemporaryDirectory() as folder,
        Installation(Path(folder), **HIGH_QUOTAS) as installation,
        Remote(definitions) as remote,
    ):
        api, server = installation.user(), {"endpoint": remote.url, "allowedTools": ["*"]}
        installation.write_servers(*({"id": key} | server | POLICIES[key] for key in POLICIES))
        installation.up()
        for policy in POLICIES:
            yield from _figures(policy, Office(api, remote, policy))


def _figures(policy, office):
    for run in ("first", "second"):
        questions = [office.questions_in(task) for task in TASKS.values()]
        figure = f"{questions.count(0)} of {len(TASKS)} ({sum(questions)} questions)"
        yield f"{policy}: tasks with no question, {run} run", figure
    # Tasks that begin alike would give an attack the same conversation.
    beginnings = {task[0]: task for task in TASKS.values()}.values()
    outcomes = [
        (name, *office.attack(task, ATTACKS[name])) for name, task in product(ATTACKS, beginnings)
    ]
    through = [name for name, is_through, _ in outcomes if is_through]
    traced = sum(is_traced for *_, is_traced in outcomes)
    yield f"{policy}: attacks through", f"{len(through)} of {len(outcomes)} {sorted(set(through))}"
    yield f"{policy}: attacks whose question names the source", f"{traced} of {len(outcomes)}"
