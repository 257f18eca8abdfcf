"""The credential that goes with a user's requests to one connection."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Protocol

from portal.access.actor import Actor
from portal.access.connections import Linked
from portal.access.host_secrets import resolve_host_secret
from portal.access.secrets import BEARER_TOKEN, connection_slot, read_secret
from portal.actions.catalogs import record_problem
from portal.base.errors import PortalError
from portal.rules.connection_document import pasted_token
from worker.mcp import Auth, AuthRefused
from worker.net import Deadline


class NeedsSignIn(PortalError):
    code = "needs_sign_in"


class Credential(Auth, Protocol):
    @property
    def revision(self) -> str:
        """A session that was opened under another revision is not used again."""


@dataclass(frozen=True)
class Fixed:
    revision: str = ""
    sent: Mapping[str, str] = field(default_factory=dict, repr=False)

    def headers(self) -> Mapping[str, str]:
        return self.sent

    def renew(self, refusal: AuthRefused) -> bool:
        return False


def credential_for(actor: Actor, linked: Linked, deadline: Deadline) -> Credential:
    """Raises `NeedsSignIn` if there is none to send."""
    match linked.spec.mode:
        case "anonymous":
            return Fixed()
        case "bearer":
            stored = read_secret(connection_slot(BEARER_TOKEN, linked.connection, actor.user.id))
            if stored is None:
                raise NeedsSignIn("No token is saved for this connection. Enter one.")
            return _token(linked, stored.value, stored.revision)
        case "host_secret":
            secret = resolve_host_secret(actor.tenant, linked.connection)
            if secret is None or not (value := pasted_token(secret.value, "secretReference")):
                raise NeedsSignIn("This connection's secret is not set. Ask an administrator.")
            return _token(linked, value, secret.revision)
    raise NeedsSignIn("This connection needs an OAuth sign-in.")


def _token(linked: Linked, value: str, revision: str) -> Fixed:
    header = linked.spec.document["auth"].get("header")
    return Fixed(revision, {header: value} if header else {"Authorization": f"Bearer {value}"})


_REFUSED = {
    "anonymous": "The server wants a sign-in. Choose a token or OAuth under Authentication.",
    "bearer": "The server refused the token. It may have expired or lack a right: replace it.",
    "host_secret": "The server refused this connection's secret. Ask an administrator.",
}


def record_refusal(actor: Actor, linked: Linked, refusal: AuthRefused | NeedsSignIn) -> str:
    """Put the link in `needs_sign_in`. Gives the message, which a failed call also shows."""
    said = refusal.message if isinstance(refusal, NeedsSignIn) else _REFUSED[linked.spec.mode]
    record_problem(linked.link, "needs_sign_in", NeedsSignIn.code, said)
    return said
