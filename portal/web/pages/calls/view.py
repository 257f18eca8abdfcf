"""A call as the inbox, the timeline and its own page show it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from portal.access.audit.evidence import kept_until
from portal.access.tools.definitions import definition
from portal.base import jsontext
from portal.base.jsontext import JsonObject, format_json
from portal.logic import invisible_characters
from portal.logic.approvals import differences
from portal.logic.approvals.contents.concerns import UNKNOWN_DESTINATION, forbids_bulk_approval
from portal.logic.calls.results import embedded_media
from portal.logic.calls.states import OPEN, TRANSITIONS, Status
from portal.models.calls import Call
from portal.web.forms import NumberedPage
from portal.web.pages.live import version_of

# A list shows this much of a call's arguments. A call with more is approved on its own page.
PREVIEW_ARGUMENTS = 8
PREVIEW_LENGTH = 300
PREVIEW_LINES = 8
# A timeline does not parse a longer result, since it renders many calls at once.
MAX_TIMELINE_RESULT = 256 * 1024


@dataclass(frozen=True)
class DisplayValue:
    name: str
    text: str
    is_text: bool
    is_truncated: bool = False


def display_value(name: str, value: Any) -> DisplayValue:
    if isinstance(value, str):
        return DisplayValue(name, value, is_text=True)
    return DisplayValue(name, format_json(value), is_text=False)


def truncated(value: DisplayValue) -> DisplayValue:
    start = "\n".join(value.text[:PREVIEW_LENGTH].split("\n")[:PREVIEW_LINES])
    return DisplayValue(value.name, start, value.is_text, is_truncated=start != value.text)


@dataclass
class CallView:
    call: Call
    #: Whether some call in its conversation is uncertain.
    is_blocked: bool = False

    @property
    def version(self) -> str:
        # Progress must not redraw a question while someone types an answer.
        return version_of(
            self.call.status, self.call.questions or self.call.progress, self.call.updated_at
        )

    @property
    def may_change(self) -> bool:
        may_be_answered = self.call.status == Status.ACKNOWLEDGED and not self.call.result_size
        return may_be_answered or bool(TRANSITIONS[self.call.status])

    @property
    def is_open(self) -> bool:
        return self.call.status in OPEN

    @cached_property
    def evidence_until(self) -> float | None:
        return kept_until(self.call)

    @property
    def definition(self) -> JsonObject:
        return definition(self.call.definition_id)

    @cached_property
    def arguments(self) -> JsonObject:
        return self.call.arguments

    @cached_property
    def values(self) -> list[DisplayValue]:
        return [display_value(name, value) for name, value in self.arguments.items()]

    @cached_property
    def preview(self) -> list[DisplayValue]:
        return [truncated(value) for value in self.values[:PREVIEW_ARGUMENTS]]

    @cached_property
    def hidden_characters(self) -> list[str]:
        return [
            invisible_characters.name_of(each)
            for each in invisible_characters.found_in(self.arguments)
        ]

    @cached_property
    def concerns(self) -> list[JsonObject]:
        """The serious ones first."""
        return sorted(self.call.concerns, key=lambda each: not forbids_bulk_approval([each]))

    @property
    def has_serious_concern(self) -> bool:
        return forbids_bulk_approval(self.concerns)

    @property
    def needs_confirmation(self) -> bool:
        return bool((self.call.rule or {}).get("confirm"))

    @property
    def may_remember(self) -> bool:
        """Whether it has unknown destinations, all of them listed, and its owner decides."""
        values = [each["value"] for each in self.concerns if each["kind"] == UNKNOWN_DESTINATION]
        return bool(values) and all(values) and not self.call.approvers

    @property
    def must_open_reason(self) -> str | None:
        """Why the call must be approved on its own page and not from the inbox, if it must."""
        if self.has_serious_concern:
            return "Cannot be approved in bulk"
        if self.needs_confirmation:
            return "Needs confirmation"
        if self.call.previous_definition_id:
            return "The tool has changed"
        if self.is_blocked:
            return "Another call is uncertain"
        if self.hidden_characters:
            return "Invisible characters"
        return "More than fits here" if self.preview != self.values else None

    @property
    def edits(self) -> list[differences.Change]:
        if self.call.edited_arguments is None:
            return []
        return differences.between(self.call.proposed_arguments, self.arguments)

    @property
    def definition_changes(self) -> list[differences.Change]:
        previous = self.call.previous_definition_id
        return differences.between(definition(previous), self.definition) if previous else []

    @property
    def large_result(self) -> bool:
        return self.call.result_size > MAX_TIMELINE_RESULT

    @cached_property
    def result(self) -> Any:
        return self.call.result

    @cached_property
    def blocks(self) -> list[JsonObject]:
        """The result's content, without a text block that duplicates `structuredContent`."""
        result = self.result or {}
        structured = result.get("structuredContent")
        return [
            each
            for each in result.get("content", ())
            if not _duplicates_structured(each, structured)
        ]

    @property
    def block_pages(self) -> NumberedPage:
        return NumberedPage(len(self.blocks))

    def embedded_type(self, index: int) -> str | None:
        """The media type of the binary data that this one of `blocks` embeds."""
        media = embedded_media(self.blocks[index])
        return media[0] if media else None


def _duplicates_structured(block: JsonObject, structured: Any) -> bool:
    if structured is None or block["type"] != "text":
        return False
    try:
        return jsontext.digest(jsontext.loads(block["text"])) == jsontext.digest(structured)
    except (ValueError, RecursionError):
        return False
