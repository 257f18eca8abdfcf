"""Loading the host's hooks module."""

import dataclasses
import importlib
import runpy
from functools import lru_cache

from portal.base.errors import Misconfigured
from portal.base.settings import settings
from portal.hooks import Hooks


def hooks() -> Hooks:
    return _load(settings().hooks)


@lru_cache(maxsize=8)
def _load(name: str) -> Hooks:
    """`name` is a module on the Python path, or the path of a `.py` file."""
    if not name:
        return Hooks()
    try:
        found = (
            runpy.run_path(name) if name.endswith(".py") else vars(importlib.import_module(name))
        )
    except Exception as error:
        raise Misconfigured(
            f"MCP_PORTAL_HOOKS: {name} cannot be loaded: {type(error).__name__}: {error}"
        ) from error
    return Hooks(**{hook.name: found.get(hook.name) for hook in dataclasses.fields(Hooks)})
