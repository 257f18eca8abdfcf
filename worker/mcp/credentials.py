"""The credential during one operation: renewing it, and keeping it out of what comes back."""

from typing import Any

from portal.base import jsontext
from worker.mcp.contract import Auth, AuthRefused

# The first renewal may only pick up a token that another process stored, and that has expired too.
MAX_RENEWALS = 2
# A secret as short as a word is hidden in errors, but hiding it in results would corrupt them.
SHORTEST_IN_ERRORS = 4
SHORTEST_IN_RESULTS = 12
HIDDEN = "[hidden]"


class Credentials:
    def __init__(self, auth: Auth) -> None:
        self._auth = auth
        self._renewals_left = MAX_RENEWALS
        self._secrets: list[str] = []
        self._load()

    def renew(self, refusal: AuthRefused) -> bool:
        if refusal.status != 401 or not self._renewals_left:
            return False
        if not self._auth.renew(refusal):
            self._renewals_left = 0
            return False
        self._renewals_left -= 1
        self._load()
        return True

    def hide(self, text: str, shortest: int = SHORTEST_IN_ERRORS) -> str:
        for secret in self._secrets:
            if len(secret) >= shortest:
                text = text.replace(secret, HIDDEN)
        return jsontext.clean_text(text)

    def clean(self, value: Any) -> Any:
        """A copy that is safe to store and show: no echoed secret, NUL or half surrogate pair."""
        if isinstance(value, str):
            return self.hide(value, SHORTEST_IN_RESULTS)
        if isinstance(value, list):
            return [self.clean(item) for item in value]
        if isinstance(value, dict):
            return {self.clean(key): self.clean(item) for key, item in value.items()}
        return value

    def _load(self) -> None:
        self.headers = dict(self._auth.headers())
        # The part after a scheme such as "Bearer", since servers echo it with or without.
        self._secrets += [value.split(" ", 1)[-1].strip() for value in self.headers.values()]
        self._secrets.sort(key=len, reverse=True)
