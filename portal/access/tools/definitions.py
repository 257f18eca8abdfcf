"""Stored tool definitions. An id is a hash of the content, so definitions are safe to cache."""

from collections.abc import Iterable
from functools import lru_cache

from peewee import chunked

from portal.base import jsontext
from portal.base.caching import cached_by_text
from portal.base.database import release, tuples
from portal.base.database.prepared import Prepared, param
from portal.base.errors import Invalid
from portal.base.jsontext import JsonObject
from portal.logic.approvals.argument_rules.schema import Schema, read_schema
from portal.logic.json_schemas import invalid
from portal.logic.tools.null_arguments import without_forbidden_nulls
from portal.logic.tools.schemas import CompiledSchema, UnusableSchema, compile_schema
from portal.models.connections import ToolDefinition

_BODY = Prepared(
    lambda: ToolDefinition.select(ToolDefinition.body).where(ToolDefinition.id == param("id"))
)
_parsed = cached_by_text(jsontext.loads)


def definition(definition_id: str) -> JsonObject:
    """A tool's name, title, description, inputSchema, outputSchema and annotations.

    The result is cached and shared between callers, so do not change it.
    """
    body: JsonObject = _parsed(_BODY.value(id=definition_id))
    return body


def definitions(ids: Iterable[str]) -> dict[str, JsonObject]:
    """In the order of `ids`, without any that is not stored."""
    wanted, found = dict.fromkeys(ids), dict[str, str]()
    for batch in chunked(wanted, 500):
        rows = ToolDefinition.select(ToolDefinition.id, ToolDefinition.body)
        found.update(tuples(rows.where(ToolDefinition.id.in_(batch))))
    return {key: jsontext.loads(found[key]) for key in wanted if key in found}


@lru_cache(maxsize=512)
def _input_schema(definition_id: str) -> CompiledSchema:
    return compile_schema(definition(definition_id)["inputSchema"])


@lru_cache(maxsize=512)
def output_schema(definition_id: str) -> CompiledSchema | None:
    schema = definition(definition_id).get("outputSchema")
    try:
        return None if schema is None else compile_schema(schema)
    except UnusableSchema:
        return None


def input_schema(definition_id: str) -> JsonObject:
    """Like `definition(...)["inputSchema"]`, with no query for a tool that was called lately."""
    return _input_schema(definition_id).source


@lru_cache(maxsize=512)
def declared_arguments(definition_id: str) -> Schema:
    """The input schema, as rules read it."""
    return read_schema(jsontext.clean(definition(definition_id)["inputSchema"]))


def check_arguments(definition_id: str, arguments: JsonObject) -> None:
    schema = _input_schema(definition_id)
    release()  # Large arguments take long to check.
    if problems := schema.problems(arguments):
        raise invalid(problems, "invalid_arguments")


def mend_nulls(definition_id: str, arguments: JsonObject) -> tuple[JsonObject, str] | None:
    """For arguments that fail only by optional nulls: those that fit, and a warning."""
    return without_forbidden_nulls(_input_schema(definition_id), arguments)


def as_submitted(definition_id: str, arguments: JsonObject) -> JsonObject:
    """Sample arguments as the rules would see them in a call. Raises `Invalid` as it would."""
    try:
        check_arguments(definition_id, arguments)
    except Invalid:
        if not (mended := mend_nulls(definition_id, arguments)):
            raise
        return mended[0]
    return arguments


def why_invalid(error: Invalid) -> str:
    problems = " ".join(
        f"{each['field']}: {each['message']}".lstrip(": ") for each in error.details
    )
    return f"The arguments do not fit the tool, so the call is refused before any rule. {problems}"
