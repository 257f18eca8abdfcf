"""The storm's requests. They use `http.client`, which takes much less CPU than `requests`."""

import http.client
import json
import threading
import time
from contextlib import closing, suppress
from dataclasses import dataclass
from email.message import Message
from urllib.parse import urlsplit

import requests

from tests.support.api import Api

#: Seconds for any one step: enough for a large database on a busy machine.
PATIENCE = 900
_AUDIT_FIELDS = ("action", "actor", "target", "targetId", "details")


@dataclass
class Reply:
    status: int
    headers: Message
    content: bytes

    def __bool__(self):
        return self.status < 400

    def json(self):
        return json.loads(self.content) if self.content else None


def connect(web, timeout):
    return http.client.HTTPConnection(urlsplit(web.url).netloc, timeout=timeout)


class Session:
    """Keeps a connection to each web process for each thread, and waits as long as a 429 asks."""

    def __init__(self, timeout):
        self._timeout, self._idle = timeout, {}

    def send(self, web, method, path, body, headers):
        """The reply is false after an error, and None if none came."""
        key = threading.get_ident(), web
        connection = self._idle.pop(key, None) or connect(web, self._timeout)
        try:
            data = None if body is None else json.dumps(body).encode()
            connection.request(method, path, data, headers)
            with closing(connection.getresponse()) as response:
                reply = Reply(response.status, response.headers, response.read())
        except (OSError, http.client.HTTPException):
            connection.close()
            return None
        self._idle[key] = connection
        if reply.status == 429:
            time.sleep(int(reply.headers["Retry-After"]))
        return reply

    def to_api(self, web, token, method, path, body=None, headers=None):
        usual = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
        return self.send(web, method, f"/api/v1{path}", body, usual | (headers or {}))

    def close(self):
        while self._idle:
            self._idle.popitem()[1].close()


def patient(api):
    """The same `Api`, but it repeats a request until the portal is able to answer it."""

    def send(*request):
        end = time.monotonic() + PATIENCE
        while time.monotonic() < end:
            with suppress(requests.RequestException):
                if (reply := api.transport(*request)).status not in (429, 503):
                    return reply
            time.sleep(1)
        return api.transport(*request)

    return Api(send, api.token)


def audit_log(admin):
    """Oldest first."""
    reply = patient(admin).send("GET", "/admin/audit.jsonl")
    assert reply.status == 200, reply.text
    entries = map(json.loads, reversed(reply.content.splitlines()))
    return [{name: entry[name] for name in _AUDIT_FIELDS} for entry in entries]
