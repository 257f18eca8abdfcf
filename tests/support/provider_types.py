"""Checks against the types in the providers' own packages, and the rules that their APIs add."""

import json
import re
from functools import cache

from jsonschema import Draft202012Validator
from pydantic import TypeAdapter


@cache
def _types(provider):
    if provider == "anthropic":
        from anthropic.types import MessageParam, ToolParam

        return TypeAdapter(ToolParam), TypeAdapter(MessageParam)
    if provider == "gemini":
        from google.genai.types import Content, Tool

        return TypeAdapter(Tool), TypeAdapter(Content)
    if provider == "openai":
        from openai.types import chat

        tool, message = chat.ChatCompletionFunctionToolParam, chat.ChatCompletionToolMessageParam
        return TypeAdapter(tool), TypeAdapter(message)
    from openai.types.responses import FunctionToolParam, response_input_param

    return TypeAdapter(FunctionToolParam), TypeAdapter(response_input_param.FunctionCallOutput)


def _validate(adapter, value):
    """`value` must be plain JSON, and the type must know every key of it."""
    checked = adapter.validate_python(json.loads(json.dumps(value, allow_nan=False)))
    if isinstance(checked, dict):
        assert checked.keys() == value.keys()
    return checked


def checked_parameters(tools, provider):
    """Validates a tool list, and returns each tool's parameter schema by name."""
    for tool in tools:
        _validate(_types(provider)[0], tool)
    if provider == "gemini":
        tools = [each for tool in tools for each in tool["functionDeclarations"]]
    key = {"anthropic": "input_schema", "gemini": "parametersJsonSchema"}.get(provider)
    functions = [tool.get("function", tool) for tool in tools]
    schemas = {each["name"]: each[key or "parameters"] for each in functions}
    for name, schema in schemas.items():
        assert re.fullmatch(r"[A-Za-z_][A-Za-z0-9_-]{0,63}", name)
        assert schema["type"] == "object" and isinstance(schema["properties"], dict)
        assert not schema.keys() & {"oneOf", "anyOf", "allOf", "not", "enum"}
        Draft202012Validator.check_schema(schema, Draft202012Validator.FORMAT_CHECKER)
        if provider == "anthropic":
            assert all(re.fullmatch(r"[\w.-]{1,64}", key, re.ASCII) for key in schema["properties"])
        if provider == "gemini":
            from google.genai.types import JSONSchema

            JSONSchema.model_validate(schema)
    return schemas


def checked_text(message, provider):
    """Validates a tool-result message, and returns what it tells the model."""
    checked = _validate(_types(provider)[1], message)
    if provider == "gemini":
        (text,) = checked.parts[0].function_response.response.values()
        return text
    if provider == "anthropic":
        (block,) = checked["content"]  # pydantic checks an Iterable only as it is read
        assert block == message["content"][0]
        return block["content"]
    return checked["content" if provider == "openai" else "output"]
