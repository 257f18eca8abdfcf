"""The state of the argument form: which view is shown, what was typed, and its errors."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

from portal.base import jsontext
from portal.base.errors import PortalError
from portal.base.jsontext import JsonObject
from portal.base.settings import settings
from portal.logic.approvals import argument_edits, argument_form, differences
from portal.logic.approvals.contents.sensitive import FINDERS
from portal.logic.invisible_characters import from_markers
from portal.web.middleware.bounded_request import check_value_count
from portal.web.pages.calls.view import DisplayValue, display_value, truncated

JSON_KEY = "arguments-json"
# The key of an error that belongs to no single field.
FORM_ERROR_KEY = "arguments"
# The `view` of a list's "Add item" button is this, and then the list's key.
ADD_ITEM = "add:"


@dataclass
class ArgumentEditor:
    schema: JsonObject
    proposed: JsonObject
    #: What the controls were built from: the proposal, or an edit made in the other view.
    draft: JsonObject
    wants_json: bool = False
    posted: Mapping[str, str] = field(default_factory=dict)
    errors: dict[str, str] = field(default_factory=dict)
    #: The list that has just been given an item.
    extended_key: str | None = None
    concerns: list[JsonObject] = field(default_factory=list)

    @classmethod
    def from_form(
        cls, schema: JsonObject, proposed: JsonObject, posted: Mapping[str, str]
    ) -> "ArgumentEditor":
        check_value_count(*(text.encode() for text in posted.values()))
        draft = _read_json(posted["draft"]) if posted.get("draft") else proposed
        return cls(schema, proposed, draft, JSON_KEY in posted, posted)

    @property
    def fits_a_form(self) -> bool:
        return argument_form.fits_a_form(self.schema, self.draft)

    @property
    def as_json(self) -> bool:
        return self.wants_json or not self.fits_a_form

    @cached_property
    def fields(self) -> list[argument_form.Field]:
        return [] if self.as_json else argument_form.build(self.schema, self.draft, self.posted)

    @cached_property
    def may_add_items(self) -> bool:
        return sum(each.added for each in argument_form.walk(self.fields)) < argument_form.MAX_ADDED

    @cached_property
    def focus_key(self) -> str | None:
        """The first control of the item that has just been added."""
        for each in argument_form.walk(self.fields):
            if each.key == self.extended_key:
                inner = argument_form.walk(each.children[-1:])
                return next((control.key for control in inner if not control.is_group), None)
        return None

    @property
    def json_text(self) -> str:
        if JSON_KEY in self.posted:
            return self.posted[JSON_KEY]
        return argument_form.json_text(self.draft)

    @property
    def draft_to_post(self) -> str:
        """The value of the hidden `draft` field. Empty if the server can rebuild the draft."""
        return "" if self.as_json or self.draft is self.proposed else jsontext.dumps(self.draft)

    def concerns_at(self, control: argument_form.Field) -> list[JsonObject]:
        """Those whose value stands in the control as it was proposed."""
        if control.is_group or not self.concerns:
            return []
        text = from_markers(control.text)
        kinds = {each["kind"] for each in self.concerns} & FINDERS.keys()
        masked = {value for kind in kinds for value in FINDERS[kind](text)}
        return [
            each
            for each in self.concerns
            if each["value"] in masked or (each["value"] and each["value"] in text)
        ]

    def has_input(self, fields: list[argument_form.Field]) -> bool:
        """Whether any of these unset fields was filled in, or given an item."""
        return any(
            each.added or self.posted.get(each.key) or each.empty_key in self.posted
            for each in argument_form.walk(fields)
        )

    def read(self) -> JsonObject:
        if JSON_KEY in self.posted:
            return _read_json(self.posted[JSON_KEY])
        return self._form_edits.arguments()

    @cached_property
    def _form_edits(self) -> argument_edits.Edits:
        return argument_edits.Edits(self.fields, self.draft, self.posted, settings().max_json_depth)

    @cached_property
    def current(self) -> JsonObject | None:
        """The arguments with the posted edits, or None if those do not parse."""
        try:
            return self.read()
        except PortalError:
            return None

    @property
    def edits(self) -> list[differences.Change]:
        return [] if self.current is None else differences.between(self.proposed, self.current)

    @property
    def matchable(self) -> list[DisplayValue]:
        """The arguments that a standing approval can be limited to."""
        arguments = list((self.draft if self.current is None else self.current).items())
        return [truncated(display_value(*pair)) for pair in arguments[: argument_form.MAX_FIELDS]]

    def switch_view(self, view: str) -> "ArgumentEditor":
        """Show the same arguments as a form or as JSON. If they do not parse, stay in this view."""
        if view.startswith(ADD_ITEM):
            return self._with_item_added(view.removeprefix(ADD_ITEM))
        try:
            return ArgumentEditor(self.schema, self.proposed, self.read(), view == "json")
        except PortalError as error:
            return self.with_errors(error)

    def _with_item_added(self, key: str) -> "ArgumentEditor":
        lists = (each for each in argument_form.walk(self.fields) if each.key == key)
        counts = {each.added_key: str(each.added + 1) for each in lists if self.may_add_items}
        return replace(self, posted=dict(self.posted.items()) | counts, extended_key=key)

    def with_errors(self, error: PortalError) -> "ArgumentEditor":
        for problem in error.details or [{"field": "", "message": error.message}]:
            key, message = self._locate_error(problem["field"], problem["message"])
            self.errors[key] = f"{self.errors.get(key, '')} {message}".strip()
        return self

    def _locate_error(self, path: str, message: str) -> tuple[str, str]:
        """Return the key of the control beside which to show an error, and the text to show."""
        place = path
        while place and place not in self._form_edits.keys:
            place = place.rpartition(".")[0]
        text = message if place == path else f"{path}: {message}"
        if not place:
            return JSON_KEY if self.as_json else FORM_ERROR_KEY, text
        return self._form_edits.keys[place], text


def _read_json(text: str) -> JsonObject:
    return argument_edits.read_json(text, settings().max_json_depth)
