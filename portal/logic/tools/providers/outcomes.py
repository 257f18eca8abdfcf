"""A call's outcome as the tool-result message that a model provider's API takes."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from portal.base import jsontext
from portal.base.jsontext import JsonObject
from portal.logic.calls.results import decode_base64
from portal.logic.calls.states import FAILED_LATE
from portal.logic.tools.providers.images import InlineImages

DEFAULT_MAX_CHARACTERS = 50_000
# A data URL, or base64 that begins like a PNG, JPEG, GIF, RIFF, MP3, Ogg, FLAC or PDF file.
_BASE64_MEDIA = re.compile(
    r"(?:(?<=;base64,)|iVBORw0K|\\?/9j\\?/|R0lGOD|UklGR|SUQz|T2dnUw|ZkxhQ|JVBERi)"
    # It may be wrapped, and may stand in JSON, which escapes line ends and sometimes slashes.
    r"(?:[A-Za-z0-9+/]|\\/){48,}+"
    r"(?:(?:\r?\n|(?:\\r)?\\n)(?:(?:[A-Za-z0-9+/]|\\/){48,}+|[A-Za-z0-9+/]++(?==)))*+=*"
)
_TEXT_TYPE = re.compile(r"text/|[^;]*[/+](json|xml|yaml|csv|sql|javascript)\s*(;|$)", re.IGNORECASE)
_LEFT_OUT = "[binary data left out]"
REPEATED = "[the same text as elsewhere in this result]"
# A shorter text costs little to repeat, and may be equal by chance.
MIN_REPEATED_LENGTH = 80
# Keys that say nothing about their value. An output schema must be an object, so SDKs add one.
_WRAPPER_KEYS = frozenset({"result", "content", "text", "output", "data", "value", "message"})
_MAY_HAVE_HAPPENED = "No answer to this call was recorded. It may have happened. Do not repeat it."
_FINDINGS = {
    "happened": "A person checked, and reports that it did happen.",
    "did_not_happen": (
        "A person checked, and reports that it did not happen. "
        "Try again only if the user asks you to."
    ),
}
_NEVER_SENT = {
    "rejected": "A person rejected this call, so it did not run.",
    "cancelled": "The call was cancelled before it was sent, so it did not run.",
    "expired": "Nobody approved this call in time, so it did not run.",
    "failed": "The call failed: it was never sent, or the server refused it.",
}


def outcome_message(
    call: JsonObject,
    provider: str,
    tool_call_id: str | None,
    max_characters: int = DEFAULT_MAX_CHARACTERS,
    stored_images: Mapping[str, bytes] | None = None,
) -> JsonObject:
    """`call` is a settled call as the API gives it; `tool_call_id` is the model's id for it.

    With `stored_images`, the call's images by id, they follow the text as the provider's blocks.
    """
    is_error = call["status"] != "completed" or bool((call["result"] or {}).get("isError"))
    # Anthropic takes only text in a result that is marked as an error.
    if is_error and provider == "anthropic":
        stored_images = None
    images = None if stored_images is None else InlineImages(provider, stored_images)
    text = outcome_text(call, max_characters, images)
    attached = images.blocks if images else []
    match provider:
        case "openai":
            return {"role": "tool", "tool_call_id": tool_call_id, "content": text}
        case "openai-responses":
            output = [{"type": "input_text", "text": text}, *attached] if attached else text
            return {"type": "function_call_output", "call_id": tool_call_id, "output": output}
        case "anthropic":
            content = [{"type": "text", "text": text}, *attached] if attached else text
            block = {"type": "tool_result", "tool_use_id": tool_call_id, "content": content}
            return {"role": "user", "content": [block | {"is_error": is_error}]}
    response = {"name": call["tool"], "response": {"error" if is_error else "output": text}}
    if attached:
        response["parts"] = attached
    identified = {"id": tool_call_id} if tool_call_id else {}
    return {"role": "user", "parts": [{"functionResponse": response | identified}]}


def outcome_text(call: JsonObject, max_characters: int, images: InlineImages | None = None) -> str:
    """The portal's own sentences come first, and are not truncated along with the result."""
    paragraphs = [*_status_sentences(call), *remarks(call, max_characters)]
    if call["status"] == "completed" or call["result"]:
        paragraphs.append(_truncate(_result_text(call["result"], images), max_characters))
    return "\n\n".join(paragraphs)


def remarks(call: JsonObject, max_characters: int) -> list[str]:
    """What the model must know beside the result: an edit of its arguments, and any warnings."""
    paragraphs = []
    if jsontext.digest(call["arguments"]) != jsontext.digest(call["proposedArguments"]):
        edited = _truncate(jsontext.dumps_unescaped(call["arguments"]), max_characters)
        paragraphs.append(f"A person edited the arguments before approving. They became: {edited}")
    if call["status"] == "completed" or call["result"]:
        paragraphs += [f"Warning: {warning}" for warning in call["warnings"]]
    return paragraphs


def _status_sentences(call: JsonObject) -> Iterator[str]:
    status, result, error = call["status"], call["result"], call["error"] or {}
    if status == "acknowledged" and error.get("code") == FAILED_LATE:
        yield from _late_failure_sentences(call)
    elif call.get("harmless"):
        # With a result, its answer came late, and nobody had to check on it.
        if not result:
            yield "No answer to this call was recorded, and it was not sent again."
            yield "An administrator lists this tool as harmless, so you may call it again."
    elif status == "acknowledged":
        yield from _finding_sentences(call.get("finding", ""), is_answered=bool(result))
        if call.get("note"):
            yield f"Their note: {call['note']}"
    elif status == "uncertain":
        yield _MAY_HAVE_HAPPENED
        yield "A person must check the remote service before calls can go on."
    elif status in _NEVER_SENT:
        yield _NEVER_SENT[status]
        if reason := call.get("reason") or error.get("message"):
            yield f"Reason: {reason}"
    if result and result.get("isError"):
        yield "The tool reported an error."


def _finding_sentences(finding: str, is_answered: bool) -> Iterator[str]:
    if not is_answered:
        yield _MAY_HAVE_HAPPENED
        yield _FINDINGS.get(finding, "A person chose to continue without knowing.")
        return
    yield "The server answered this call late, after a person had checked on it. Do not repeat it."
    if finding == "did_not_happen":
        yield (
            "The person reported that it did not happen, and the server's answer disagrees. "
            "Tell the user: if it was repeated, it may have happened twice."
        )
    elif finding == "happened":
        yield _FINDINGS[finding]


def _late_failure_sentences(call: JsonObject) -> Iterator[str]:
    yield _NEVER_SENT["failed"]
    yield f"Reason: {call['error']['message']}"
    if call.get("finding") == "happened":
        yield (
            "Before that was known, a person reported that it did happen, which disagrees. "
            "Tell the user, and try again only if they ask you to."
        )
    if call.get("note"):
        yield f"The note of the person who checked: {call['note']}"


def _result_text(result: JsonObject | None, images: InlineImages | None) -> str:
    if result is None:
        return "The call ran, but its result is no longer kept."
    blocks = result["content"]
    texts = [str(block["text"]) for block in blocks if block["type"] == "text"]
    seen = set(texts)
    parts = []
    for block in blocks:
        resource = block.get("resource")
        if attached := images and _attach(block, images):
            parts.append(attached)
        elif block["type"] == "resource" and isinstance(resource, dict):
            text = _resource_text(resource)
            is_repeat = len(text) >= MIN_REPEATED_LENGTH and text in seen
            parts.append(_labelled(resource, REPEATED if is_repeat else text))
            texts.append(text)
            seen.add(text)
        else:
            parts.append(block_text(block))
    if (structured := what_it_adds(result.get("structuredContent"), texts)) is not None:
        parts.append(jsontext.dumps_unescaped(structured))
    text = _BASE64_MEDIA.sub(_LEFT_OUT, "\n\n".join(filter(None, parts)))
    return text or "The call ran, and returned nothing."


def _attach(block: JsonObject, images: InlineImages) -> str | None:
    if block["type"] == "image":
        return images.attach(images.stored.get(block["url"].rpartition("/")[2], b""))
    resource = block.get("resource")
    if block["type"] == "resource" and isinstance(resource, dict) and resource.get("text") is None:
        attached = images.attach(decode_base64(resource.get("blob")))
        return attached and _labelled(resource, attached)
    return None


def _labelled(resource: JsonObject, text: str) -> str:
    return f"[resource: {_labels(resource)}]\n{text}"


def block_text(block: JsonObject) -> str:
    kind, resource = block["type"], block.get("resource")
    if kind == "text":
        return str(block["text"])
    if kind in ("image", "audio"):
        return f"[{kind} ({block['mimeType']}), not included. The user can open {block['url']}]"
    if kind == "resource_link":
        return f"[link to a resource, not fetched: {_labels(block)}]"
    if kind == "resource" and isinstance(resource, dict):
        return _labelled(resource, _resource_text(resource))
    return jsontext.dumps_unescaped(
        {key: value for key, value in block.items() if key not in ("data", "blob")}
    )


def _resource_text(resource: JsonObject) -> str:
    if resource.get("text") is not None:
        return str(resource["text"])
    if _TEXT_TYPE.match(str(resource.get("mimeType"))):
        return jsontext.clean_text(
            decode_base64(resource.get("blob")).decode("utf-8-sig", "replace")
        )
    return _LEFT_OUT


def _labels(resource: JsonObject) -> str:
    keys = ("uri", "name", "title", "description", "mimeType")
    return jsontext.dumps_unescaped({key: resource[key] for key in keys if resource.get(key)})


def _truncate(text: str, limit: int) -> str:
    if len(text) <= limit:
        return text
    return f"{text[:limit]}\n[Cut: these are the first {limit:,} of {len(text):,} characters.]"


def what_it_adds(structured: Any, texts: list[str]) -> Any:
    """Servers often repeat `content` in `structuredContent`. A model needs it once.

    Returns `structured` without the long strings that are in `texts`. None if it only repeats them.
    """
    if structured is None or _only_repeats(structured, texts):
        return None
    long_texts = {text for text in texts if len(text) >= MIN_REPEATED_LENGTH}
    return _replace(structured, long_texts) if long_texts else structured


def _only_repeats(structured: Any, texts: list[str]) -> bool:
    parsed = [_parsed(text) for text in texts]
    if structured in parsed:
        return True
    if not (isinstance(structured, dict) and len(structured) == 1):
        return False
    ((key, value),) = structured.items()
    if key not in _WRAPPER_KEYS or not texts:
        return False
    blocks = [{"type": "text", "text": text} for text in texts]
    return value in (*texts, *parsed, texts, parsed, blocks, "\n".join(texts))


def _parsed(text: str) -> Any:
    try:
        return jsontext.loads(text)
    except (ValueError, RecursionError):
        return text


def _replace(value: Any, texts: set[str]) -> Any:
    if isinstance(value, dict):
        return {key: _replace(each, texts) for key, each in value.items()}
    if isinstance(value, list):
        return [_replace(each, texts) for each in value]
    return REPEATED if isinstance(value, str) and value in texts else value
