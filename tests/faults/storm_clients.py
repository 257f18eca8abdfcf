"""The storm's clients. Each call has a label, such as "3-17": its client's number, and its own."""

import itertools
import json
import random
import re
import threading
import time
from collections import Counter
from contextlib import closing, suppress

from tests.faults.storm_http import PATIENCE, Session, connect
from tests.support.assistant import TASKS, Assistant, about, text_of
from tests.support.cluster import OPEN
from tests.support.remote import LEGACY, MODERN

# Of the calls, the share that asks a question, runs as a task, and is given up and repeated.
QUESTIONS, AS_TASKS, GIVEN_UP = 0.05, 0.05, 0.3
# Without this wait, clients would spend each pause sending requests as fast as they can.
REFUSED_SECONDS = 0.3


def answer_to(question):
    return {
        "questionId": question["id"],
        "action": "accept",
        "content": {"text": question["message"]},
    }


class Client:
    """`others` are the clients of other users, whose calls this one now and then tries to read."""

    def __init__(self, number, user, connection, server, webs, stop):
        self.number, self.user, self.others = number, user, []
        self.accepted, self.latest = {}, None
        self.replies, self.did = Counter(), Counter()
        #: The labels for which this client got, or could read, what was not its own.
        self.leaks = []
        self._connection, self._server, self._stop = connection, server, stop
        self._rng, self._api = random.Random(number), Session(timeout=4)
        self._webs = itertools.islice(itertools.cycle(webs), number, None)
        self._web = next(self._webs)
        self._tools = user.chat(f"mcp_{connection}").tools()
        if server is None:
            # The check of revocations follows one standing approval for each user.
            self._tools = {"echo": self._tools["echo"]}

    def _calls(self):
        """Yields a label and an alias for each call, until it is time to stop."""
        weights = {"echo": 1 - QUESTIONS - AS_TASKS, "ask": QUESTIONS, "task": AS_TASKS}
        for count in itertools.takewhile(lambda _: not self._stop.is_set(), itertools.count()):
            [name] = self._rng.choices(list(self._tools), [weights[each] for each in self._tools])
            other = self._rng.choice(self.others).latest
            if count % 10 == 1 and other:
                self.did["reads of another's call"] += 1
                if self._can_read(other[1]):
                    self.leaks.append(other[0])
            self.did[f"calls to {name}"] += 1
            yield f"{self.number}-{count}", self._tools[name]["name"]

    def _accept(self, label, call_id):
        self.accepted[label], self.latest = call_id, (label, call_id)

    def _check(self, label, text):
        if text != label:
            self.leaks.append(label)

    def _can_read(self, call_id):
        return bool(self._try("GET", f"/calls/{call_id}"))

    def _answer_question(self, label, call_id):
        """Tried once: the end of the storm answers a question that is still open."""
        reply = self._try("GET", f"/calls/{call_id}?wait=3")
        for question in reply.json()["questions"] if reply else ():
            self._check(label, question["message"])
            self._try("POST", f"/calls/{call_id}/answer", answer_to(question))

    def _try(self, method, path, body=None, headers=None):
        """One request to the API. The reply is false after an error, and None if none came."""
        reply = self._api.to_api(self._web, self.user.token, method, path, body, headers)
        if reply is not None:
            self.replies[reply.status] += 1
        return reply

    def close(self):
        self._api.close()

    def _fail_over(self, seconds=0.1):
        self._web = next(self._webs)
        time.sleep(seconds)


class ApiClient(Client):
    """A chat client that repeats a request, with its key, until it is accepted or refused."""

    def run(self):
        calls, selection = self._calls(), {"selection": [f"mcp_{self._connection}"]}
        while made := self._post_with_retries("/conversations", selection):
            path = f"/conversations/{made.json()['id']}/calls?wait=1"
            for label, alias in calls:
                body = {"tool": alias, "arguments": {"text": label}}
                reply = self._post_with_retries(path, body, {"Idempotency-Key": label})
                # An uncertain call has blocked the conversation, or it is time to stop.
                if not reply:
                    break
                self._follow(label, reply.json())

    def _follow(self, label, call):
        self._accept(label, call["id"])
        if call["status"] == "completed":
            self._check(label, text_of(call["result"]))
        elif call["status"] == "pending_approval":
            # Tried once: the end of the storm rejects a call that is still waiting.
            self._try("POST", f"/calls/{call['id']}/approve", {"always": True})
        elif call["status"] in OPEN and call["tool"].endswith("ask"):
            self._answer_question(label, call["id"])

    def _post_with_retries(self, path, body, headers=None):
        while not self._stop.is_set():
            reply = self._try("POST", path, body, headers)
            refused = reply is not None and reply.status == 409
            if reply or (refused and reply.json()["error"]["code"] != "paused"):
                return reply
            self._fail_over(REFUSED_SECONDS if refused else 0.1)
        return None


class McpClient(Client):
    """An assistant at /mcp. It has no key, and repeats a call until it has the outcome."""

    def __init__(self, number, user, *rest):
        super().__init__(number, user, *rest)
        version, capabilities = [(MODERN, TASKS), (MODERN, {}), (LEGACY, {})][number % 3]
        self._assistant = Assistant(user, version, capabilities=capabilities)
        # Longer than any freeze and hold together, so that only `_give_up` hangs up.
        self._mcp = Session(timeout=PATIENCE)

    def close(self):
        super().close()
        self._mcp.close()

    def run(self):
        for label, alias in self._calls():
            params = {"name": alias, "arguments": {"text": label}}
            if self._rng.random() < GIVEN_UP:
                self._give_up(label, params)
            while not (self._stop.is_set() or self._is_over(label, params)):
                self._fail_over()

    def _give_up(self, label, params):
        """Hang up before the server answers, since a written outcome counts as delivered."""
        self._server.delays[label] = hung_up = threading.Event()
        message, headers = self._assistant.message("tools/call", params)
        with suppress(OSError), closing(connect(self._web, PATIENCE)) as connection:
            connection.request("POST", "/mcp", json.dumps(message).encode(), headers)
            time.sleep(self._rng.choice([0, 0.01, 0.1, 0.3]))
            self.did["requests given up"] += 1
        hung_up.set()
        del self._server.delays[label]
        self._web = next(self._webs)

    def _is_over(self, label, params):
        if not (result := self._ask("tools/call", params)):
            return False
        if "taskId" in result and not (result := self._await_task(label, result)):
            return True
        call = about(result) if "mcp-portal/call" in result.get("_meta", {}) else None
        if call:
            self._accept(label, call["id"])
            self.did["repeats joined"] += call["joined"]
            if call["status"] in OPEN:
                self._answer_question(label, call["id"])
                return False
        if not result["isError"]:
            # A warning, as of a new session, comes first.
            self._check(label, result["content"][-1]["text"])
            return True
        # These are uncertain calls, which block the tool.
        for call_id in re.findall(r"/calls/(\w+)", text_of(result)):
            self._try("POST", f"/calls/{call_id}/acknowledge", {})
        if not call:
            time.sleep(REFUSED_SECONDS)
        return True

    def _await_task(self, label, task):
        self._accept(label, task_id := task["taskId"])
        while not self._stop.is_set():
            self._answer_question(label, task_id)
            if result := (self._ask("tasks/get", {"taskId": task_id}) or {}).get("result"):
                return result
            self._fail_over()
        return None

    def _can_read(self, call_id):
        if self._assistant.capabilities:
            return bool(self._ask("tasks/get", {"taskId": call_id}))
        return super()._can_read(call_id)

    def _ask(self, method, params):
        """The result, or None after an error."""
        reply = self._mcp.send(self._web, "POST", "/mcp", *self._assistant.message(method, params))
        if reply is None:
            return None
        self.replies[reply.status] += 1
        return _result_in(reply) if reply.status == 200 else None


def _result_in(reply):
    """A request that is held for long is answered in a stream, which a fault may cut short."""
    body = reply.content
    if reply.headers.get_content_type() == "text/event-stream":
        events = [line for line in body.splitlines() if line.startswith(b"data:")]
        body = events[-1].removeprefix(b"data:").strip() if events else b""
    return json.loads(body).get("result") if body else None
