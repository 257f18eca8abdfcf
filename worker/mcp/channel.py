"""Sends the HTTP requests of one MCP operation, with its credential, deadline and limits."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace

from portal.base import jsontext
from portal.base.errors import PortalError, TooLarge
from portal.base.jsontext import JsonObject
from portal.base.settings import Settings
from portal.logic.mcp import messages
from portal.logic.mcp.messages import Session
from portal.logic.mcp.value_count import has_more_values_than
from worker.mcp.contract import AuthRefused
from worker.mcp.cookies import updated_cookies
from worker.mcp.credentials import Credentials
from worker.mcp.memory import allowance
from worker.mcp.refusals import Refusal
from worker.net import ByteLimit, Deadline, Outbound, RemoteError, Stream, Transfer
from worker.net.errors import redirected

# Limits for I/O that cannot change the outcome, such as a notification or an error's body.
BEST_EFFORT_SECONDS = 2.0
BEST_EFFORT_BYTES = 64 * 1024

EVENT_STREAM = "text/event-stream"
_POST_HEADERS = {"Content-Type": "application/json", "Accept": f"application/json, {EVENT_STREAM}"}


@dataclass(frozen=True, slots=True)
class Channel:
    outbound: Outbound
    endpoint: str
    limits: Settings
    credentials: Credentials
    deadline: Deadline
    elicitation: bool = False

    def within(self, seconds: float) -> "Channel":
        return replace(self, deadline=self.deadline.within(seconds))

    def response_byte_limit(self) -> ByteLimit:
        return ByteLimit(self.limits.max_response_bytes, "MCP_PORTAL_MAX_RESPONSE_BYTES")

    def best_effort_transfer(self) -> Transfer:
        return Transfer(self.deadline.within(BEST_EFFORT_SECONDS), ByteLimit(BEST_EFFORT_BYTES))

    def post(
        self, session: Session, message: JsonObject, headers: Mapping[str, str], transfer: Transfer
    ) -> Stream:
        method = {"Mcp-Method": message["method"]} if "method" in message else {}
        headers = {**_POST_HEADERS, **method, **session.headers(), **headers}
        stream = self._open("POST", headers, jsontext.dumps(message).encode(), transfer)
        if not session.modern and (lines := stream.headers.getlist("Set-Cookie")):
            session.cookies = updated_cookies(session.cookies, self.endpoint, lines)
        return stream

    def notify(self, session: Session, message: JsonObject, deadline: Deadline) -> None:
        """Sends a notification, or a response to the server's request. Any 2xx is success."""
        transfer = Transfer(deadline, ByteLimit(BEST_EFFORT_BYTES))
        with self.post(session, message, {}, transfer) as stream:
            stream.drain()

    def try_notify(self, session: Session, message: JsonObject, deadline: Deadline) -> bool:
        try:
            self.notify(session, message, deadline)
        except (RemoteError, PortalError):  # the second is from renewing the credential
            return False
        return True

    def get_events(self, session: Session, transfer: Transfer, last_id: bytes = b"") -> Stream:
        headers = session.headers() | {"Accept": EVENT_STREAM}
        if last_id:
            headers["Last-Event-ID"] = last_id.decode("latin-1")
        return self._open("GET", headers, None, transfer)

    def end_session(self, session: Session) -> None:
        with self._open("DELETE", session.headers(), None, self.best_effort_transfer()) as stream:
            stream.drain()

    def _open(
        self, http_method: str, headers: Mapping[str, str], body: bytes | None, transfer: Transfer
    ) -> Stream:
        """Returns a 2xx response or raises. Retries only after a 401 and a token renewal."""
        allowance.get().unreserve()
        while True:
            sent_headers = {**self.credentials.headers, **headers}
            stream = self.outbound.open(http_method, self.endpoint, sent_headers, body, transfer)
            if stream.status < 300:
                return stream
            # Only after a 5xx or a 303 (See Other) may the server have processed the request.
            transfer.sent = stream.status >= 500 or stream.status == 303
            with stream:
                failure = self._error_for_status(stream)
            if not (isinstance(failure, AuthRefused) and self.credentials.renew(failure)):
                raise failure

    def _error_for_status(self, stream: Stream) -> RemoteError:
        if stream.status < 400:
            location = self.credentials.redact(stream.headers.get("Location", ""))
            return redirected(self.endpoint, location)
        challenge = stream.headers.get("WWW-Authenticate", "")
        if stream.status == 401 or (stream.status == 403 and "insufficient_scope" in challenge):
            return AuthRefused(stream.status, self.credentials.redact_headers(challenge))
        error: JsonObject = {}
        with suppress(RemoteError):  # report the status even if the body cannot be read
            body = stream.read_with_limits(BEST_EFFORT_SECONDS, BEST_EFFORT_BYTES)
            error = self._parse_error_body(body.decode(errors="replace"), stream.media_type)
        return Refusal(stream.status, error, self.credentials.redact)

    def _parse_error_body(self, text: str, media_type: str) -> JsonObject:
        if media_type == EVENT_STREAM:
            text = text.partition("data:")[2].partition("\n")[0]
        for body in parse_messages(text, self.limits):
            if messages.has_error(body):
                return dict(body["error"])
            # Gateways and web frameworks have error shapes of their own.
            candidates = (
                body.get(key) for key in ("error_description", "message", "detail", "error")
            )
            return {"message": next((each for each in candidates if isinstance(each, str)), None)}
        return {} if text.lstrip().startswith("<") else {"message": text}


def check_value_count(text: str, limits: Settings) -> None:
    if has_more_values_than(text, limits.max_response_values):
        raise RemoteError(
            "too_large",
            f"The server's answer has more than {limits.max_response_values:,} JSON values. "
            "The host can raise MCP_PORTAL_MAX_RESPONSE_VALUES.",
        )


def parse_messages(text: str, limits: Settings) -> list[JsonObject]:
    """Parses a body or an SSE event. A batch gives several messages, and invalid JSON none."""
    check_value_count(text, limits)
    try:
        value = jsontext.parse(text.replace("\0", "\ufffd"), limits.max_json_depth, lenient=True)
    except TooLarge as error:
        raise RemoteError("too_large", f"The server's answer was refused. {error}") from None
    except PortalError:
        return []
    items = value if isinstance(value, list) else [value]
    return [item for item in items if isinstance(item, dict)]
