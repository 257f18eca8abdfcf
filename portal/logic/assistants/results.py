"""What an assistant is told about a call. Each `call` is a call as the API gives it."""

import base64
from collections.abc import Callable, Mapping, Sequence

from portal.base import jsontext
from portal.base.jsontext import JsonObject
from portal.logic.approvals.argument_rules.rule import ASK
from portal.logic.assistants.rpc import OLDEST_VERSION, TOLERATED_VERSION
from portal.logic.assistants.tools import NOTE
from portal.logic.calls import pauses
from portal.logic.mcp.messages import MODERN_VERSION
from portal.logic.tools.providers.outcomes import (
    DEFAULT_MAX_CHARACTERS,
    block_text,
    outcome_text,
    remarks,
    what_it_adds,
)

#: The key in a result's `_meta` under which the portal describes the call.
META_KEY = "mcp-portal/call"
_UNLISTED_DIFFER = (
    "No new call was made: this request differs from your earlier one only in ways that the tool "
    "does not describe. If they matter, send it again once you have this outcome. "
    "The earlier call has these arguments: "
)
_HELD = "The call is held until they resume. Tell the user, and do not make it again."
_NOTE_MISFIT = "The call ran. This is marked as an error only so that you read all of it."
_MISFIT = "The call ran, but its result does not fit the tool's output schema. Do not repeat it."


def text_block(text: str) -> JsonObject:
    return {"type": "text", "text": text}


def error_result(*paragraphs: str) -> JsonObject:
    return {"content": [text_block("\n\n".join(paragraphs))], "isError": True}


def described(result: JsonObject, call: JsonObject, joined: bool = False) -> JsonObject:
    about = {key: call[key] for key in ("id", "status", "approvalUrl", "createdAt", "updatedAt")}
    from_server = (call["result"] or {}).get("_meta", {})
    return result | {"_meta": from_server | {META_KEY: about | {"joined": joined}}}


def request_to_person(call: JsonObject) -> str | None:
    """What a person has to do before the call can go on, if anything."""
    if call["status"] == "pending_approval":
        rule = call["rule"]
        reason = f" {rule['reason']}" if rule and rule["then"] == ASK else ""
        return f"The call to {call['tool']} needs approval, and has not run yet.{reason}"
    if call["questions"]:
        return f"The server has a question for the user about the call to {call['tool']}."
    return None


def how_to_wait(call: JsonObject, next_round: int) -> str:
    arguments = jsontext.dumps({"call": call["id"], "round": next_round})
    step = f"Now call portal_wait with {arguments} to get the outcome. That makes no second call."
    if next_round > 1:
        return step
    # A program may give its model only some of the listed tools.
    return f"{step} If you lack that tool, call this one again with exactly the same arguments."


def _held_remarks(call: JsonObject) -> list[str]:
    reason = call["pauseReason"]
    return [pauses.explain(reason), _HELD] if reason else []


def waiting_paragraphs(call: JsonObject, next_round: int) -> list[str]:
    steps = [*_held_remarks(call), how_to_wait(call, next_round)]
    if request := request_to_person(call):
        return [request, f"Show the user this link: {call['approvalUrl']}", *steps]
    return [f"The call has not finished: it is {call['status']}.", *steps]


def link_elicitation(call: JsonObject) -> JsonObject:
    message = f"{request_to_person(call)} Open it in the portal."
    if call["status"] == "pending_approval":
        message += " Declining cancels the call."
    return {"mode": "url", "message": message, "url": call["approvalUrl"]}


def other_arguments_remark(call: JsonObject) -> str:
    proposed = jsontext.dumps_unescaped(call["proposedArguments"])
    return _UNLISTED_DIFFER + proposed[:DEFAULT_MAX_CHARACTERS]


def earlier_call_remark(call: JsonObject) -> str:
    verb = "ran, and finished" if call["status"] == "completed" else "ended"
    return (
        f"This is the outcome of your earlier call, which {verb} at {call['updatedAt']}. "
        "No new call was made."
    )


def outcome_result(
    call: JsonObject,
    media: Mapping[str, bytes],
    version: str,
    fits: Callable[[object], bool],
    first_remarks: Sequence[str],
) -> JsonObject:
    """A settled call's result, after the portal's remarks. `media` holds its files, by id.

    `fits` says whether the client will accept a value as the structured content.
    """
    result = call["result"]
    if call["status"] != "completed" or result is None:
        paragraphs = [*first_remarks, outcome_text(call, DEFAULT_MAX_CHARACTERS)]
        if call["status"] == "uncertain":
            paragraphs.append(f"Reason: {call['error']['message']}")
            paragraphs.append(f"Show the user this link: {call['approvalUrl']}")
        return error_result(*paragraphs)
    notes = [*first_remarks, *remarks(call, DEFAULT_MAX_CHARACTERS)]
    structured = noted = result["structuredContent"]
    if notes:
        noted = _with_note(structured, " ".join(notes))
    # The worker has checked the result, and leaves a warning on any that does not fit.
    fits_schema = not notes or result["isError"] or fits(noted)
    if not fits_schema:
        # The SDKs raise on such a result unless it is an error, which would hide that it ran.
        notes.insert(0, _NOTE_MISFIT if fits(structured) else _MISFIT)
    blocks = [_offered_block(block, media, version) for block in result["content"]]
    content = [text_block("\n\n".join(notes)), *blocks] if notes else blocks
    offered = {"content": content, "isError": result["isError"] or not fits_schema}
    if structured is None:
        return offered
    if fits_schema and noted is not None and (version == MODERN_VERSION or isinstance(noted, dict)):
        offered["structuredContent"] = noted
        if version > OLDEST_VERSION:
            return offered
    texts = (each["text"] for each in blocks if each["type"] == "text")
    if all(what_it_adds(structured, [text]) is not None for text in texts):
        content.append(text_block(jsontext.pretty(structured)))
    return offered


def _with_note(structured: object, note: str) -> JsonObject | None:
    """The note comes first, in case a client cuts the result, and a server cannot replace it."""
    return {NOTE: note} | structured | {NOTE: note} if isinstance(structured, dict) else None


def _offered_block(block: JsonObject, media: Mapping[str, bytes], version: str) -> JsonObject:
    kind = block["type"]
    if kind == "image" or (kind == "audio" and version != TOLERATED_VERSION):
        if (data := media.get(block["url"].rpartition("/")[2])) is None:
            return text_block(f"[{kind}, no longer kept]")
        kept = {key: value for key, value in block.items() if key != "url"}
        return kept | {"data": base64.b64encode(data).decode()}
    # A client refuses the whole result for one block that its version does not define.
    return block if _is_defined(block, version) else text_block(block_text(block))


def _is_defined(block: JsonObject, version: str) -> bool:
    match block:
        case {"type": "text"}:
            return True
        case {"type": "resource_link", "uri": str(), "name": str()}:
            return version > OLDEST_VERSION
        case {"type": "resource", "resource": {"uri": str()} as resource}:
            return isinstance(resource.get("text", resource.get("blob")), str)
    return False


def task(call: JsonObject) -> JsonObject:
    """The call as a task, without its result. Any outcome but a cancellation is `completed`."""
    status, message = "working", f"The call is {call['status']}."
    if request := request_to_person(call):
        message = f"{request} Open {call['approvalUrl']}"
    elif call["status"] == "running" and (call["progress"] or {}).get("message"):
        message = call["progress"]["message"]
    elif call["status"] not in ("queued", "running"):
        status = "cancelled" if call["status"] == "cancelled" else "completed"
    return {
        "taskId": call["id"],
        "status": status,
        "statusMessage": "\n\n".join([message, *_held_remarks(call)]),
        "createdAt": call["createdAt"],
        "lastUpdatedAt": call["updatedAt"],
        # Retention counts from a call's end, so no time from its creation can be promised.
        "ttlMs": None,
        "pollIntervalMs": 3000 if request or call["pauseReason"] else 1000,
    }
