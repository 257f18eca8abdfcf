"""Finding an assistant, and deciding which tools it may use."""

from peewee import fn

from portal.base.database.prepared import Read, Select, param
from portal.logic.connections.spec import ConnectionSpec
from portal.logic.tools.selection import selection_of, selects
from portal.models.assistants import Assistant
from portal.models.people import ApiToken, User

SWITCHED_OFF = "The MCP endpoint is switched off. An administrator can switch it on under Settings."
_BY_ID = Select(Assistant, lambda: Assistant.id == param("id"))


def _of_token() -> object:
    token = ApiToken.select(ApiToken.id).where(ApiToken.digest == param("digest"))
    named = User.select(User.id).where(User.tenant == ApiToken.tenant, User.email == param("email"))
    user = token.select(fn.COALESCE(ApiToken.user, named))
    return (Assistant.token == token) & (Assistant.user == user)


_OF_TOKEN = Select(Assistant, _of_token)


def assistant_read(assistant_id: str) -> Read:
    return _BY_ID.read(id=assistant_id)


def load_assistant(assistant_id: str) -> Assistant | None:
    """Load an assistant with no access check. None if it was revoked."""
    return _BY_ID.first(id=assistant_id)


def token_assistant_read(digest: str, email: str) -> Read:
    return _OF_TOKEN.read(digest=digest, email=email)


def assistant_of_token(digest: str, email: str) -> Assistant | None:
    """`email` names the user if it is an application's token."""
    return _OF_TOKEN.first(digest=digest, email=email)


def allowed_selection(assistant: Assistant) -> frozenset[str] | None:
    """The groups and aliases that the user ticked. None allows every enabled connection."""
    stored = Assistant.selection.text(assistant)
    return selection_of(stored) if stored else None


def may_use(assistant: Assistant, spec: ConnectionSpec, alias: str) -> bool:
    selection = allowed_selection(assistant)
    return selection is None or selects(selection, spec, alias)
