"""Negotiates the protocol version, and opens a session if the server is a legacy one."""

from contextlib import suppress

from portal.base.jsontext import JsonObject
from portal.logic.mcp import messages
from portal.logic.mcp.messages import LEGACY_VERSIONS, MODERN_VERSION, Session
from portal.logic.mcp.sse import EventReader
from worker.mcp import refusals
from worker.mcp.channel import Channel
from worker.mcp.contract import AuthRefused
from worker.mcp.refusals import Refusal
from worker.mcp.rpc_request import RpcRequest
from worker.net import RemoteError

# Characters. The text goes into a model's prompt.
MAX_INSTRUCTIONS = 16_000
# We never request this version, but some servers answer with it, and its tool messages match.
_TOLERATED_VERSION = "2024-11-05"
# Legacy servers do not know `server/discover`, and may fail it in any of these ways.
_FALLBACK_ERROR_CODES = {
    "server_refused",
    "server_error",
    "unauthorized",
    "insufficient_scope",
    "protocol_error",
    "answer_lost",
    "timeout",
    "redirect",
}
_MODERN_ERRORS = (messages.HEADER_MISMATCH, messages.MISSING_CAPABILITY)
_STATUSES_UNRELATED_TO_VERSION = (403, 404, 405, 429, 502, 503, 504)


def handshake(channel: Channel, last_version: str | None) -> Session:
    """`last_version` worked last time. If it is a legacy one, `server/discover` is skipped."""
    if last_version in LEGACY_VERSIONS:
        with suppress(Refusal):
            return _initialize(channel, last_version)
    try:
        # A server that ignores the probe must leave time for `initialize`.
        discovered = _discover(channel.within(channel.deadline.remaining() / 2))
    except RemoteError as error:
        is_modern = isinstance(error, Refusal) and error.rpc_code in _MODERN_ERRORS
        if is_modern or error.code not in _FALLBACK_ERROR_CODES:
            raise
        return _fall_back_to_legacy(channel, error)
    return _choose_version(channel, discovered)


def read_instructions(channel: Channel, result: JsonObject) -> str:
    """From the result of `initialize` or `server/discover`. Blank if there are none."""
    text = result.get("instructions")
    cleaned: str = channel.credentials.sanitize(text) if isinstance(text, str) else ""
    return cleaned.strip()[:MAX_INSTRUCTIONS]


def _discover(channel: Channel, retry: bool = True) -> JsonObject:
    """Probes with `server/discover`. The result lists the versions that the server supports."""
    try:
        return RpcRequest(channel, Session(MODERN_VERSION)).send("server/discover", {})
    except Refusal as refusal:
        if refusal.rpc_code != messages.UNSUPPORTED_VERSION or not refusal.supported:
            raise
        if MODERN_VERSION in refusal.supported and retry:
            return _discover(channel, retry=False)
        return {"supportedVersions": [each for each in refusal.supported if each != MODERN_VERSION]}


def _choose_version(channel: Channel, discovered: JsonObject) -> Session:
    offered = refusals.version_list(discovered.get("supportedVersions"))
    if MODERN_VERSION in offered:
        return Session(MODERN_VERSION, instructions=read_instructions(channel, discovered))
    common = [version for version in LEGACY_VERSIONS if version in offered]
    if offered and not common:
        raise refusals.no_common_version(offered)
    return _negotiate(channel, common or list(LEGACY_VERSIONS))


def _fall_back_to_legacy(channel: Channel, probe_error: RemoteError) -> Session:
    try:
        return _negotiate(channel, list(LEGACY_VERSIONS))
    except Refusal as refusal:
        if probe_error.code == "timeout":  # it may be a modern server that was slow to start
            return _choose_version(channel, _discover(channel))
        if isinstance(probe_error, AuthRefused) or MODERN_VERSION in refusal.supported:
            raise probe_error from None
        if refusal.status in (400, 404, 405) and _uses_old_transport(channel):
            raise refusals.old_transport() from None
        raise


def _negotiate(channel: Channel, versions: list[str]) -> Session:
    """Tries each version in turn, since some servers refuse one instead of proposing another."""
    first_refusal: Refusal | None = None
    for version in versions:
        try:
            return _initialize(channel, version)
        except Refusal as refusal:
            first_refusal = first_refusal or refusal
            if refusal.status in _STATUSES_UNRELATED_TO_VERSION:
                break
    assert first_refusal
    raise first_refusal


def _initialize(channel: Channel, version: str) -> Session:
    session = Session(None)
    params = {
        "protocolVersion": version,
        "capabilities": messages.capabilities(False, channel.elicitation),
        "clientInfo": messages.CLIENT_INFO,
    }
    result = RpcRequest(channel, session).send("initialize", params)
    agreed = result.get("protocolVersion") or version
    if agreed not in (*LEGACY_VERSIONS, _TOLERATED_VERSION):
        raise refusals.no_common_version(refusals.version_list([agreed]))
    session.version, session.instructions = agreed, read_instructions(channel, result)
    match result:
        case {"capabilities": {"tasks": {"requests": {"tools": {"call": dict()}}}}}:
            session.offers_tasks = True
    initialized = messages.notification("notifications/initialized")
    with suppress(Refusal):  # if the session is unusable, the next request will say so
        channel.notify(session, initialized, channel.deadline)
    return session


def _uses_old_transport(channel: Channel) -> bool:
    transfer = channel.best_effort_transfer()
    with suppress(RemoteError), channel.get_events(Session(None), transfer) as stream:
        first = next(EventReader().events(stream.chunks()), None)
        return first is not None and first.type == "endpoint"
    return False
