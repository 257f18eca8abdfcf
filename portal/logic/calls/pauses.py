"""An administrator's pause: `reason`, `tools`, `by` and `since`. It is empty when there is none."""

from portal.base.jsontext import JsonObject
from portal.logic.name_matching import ToolList

PAUSED = "paused"
ALL_TOOLS = "*"


def reason_for(remote_name: str, *pauses: JsonObject) -> str | None:
    """The reason of the first pause that covers the tool."""
    covering = (each for each in pauses if each and ToolList(each["tools"]).covers(remote_name))
    return next((each["reason"] for each in covering), None)


def explain(reason: str) -> str:
    return f"An administrator has paused this tool: {reason}"
