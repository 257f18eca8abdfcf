"""Holds the credential during one operation, renews it, and redacts it from responses."""

from functools import lru_cache
from typing import Any

from portal.base import jsontext
from portal.logic.connections.url_keys import MASK, echoes_of, keys_in
from worker.mcp.contract import Auth, AuthRefused

# Two, because the first renewal may load a token that another process stored and that has expired.
MAX_RENEWALS = 2
# A short secret may also be an ordinary word, so redacting it in results would corrupt them.
MIN_SECRET_LENGTH_IN_ERRORS = 4
MIN_SECRET_LENGTH_IN_RESULTS = 12
HIDDEN = "[hidden]"


@lru_cache(maxsize=1024)
def _secrets_in(endpoint: str) -> tuple[list[str], list[str]]:
    """What to redact in errors, and what in results."""
    # An opaque part of a URL may be an id that results need, so they lose only a credential that
    # is named as one, and the path as a whole.
    echoes = [each for each in echoes_of(endpoint) if len(each) >= MIN_SECRET_LENGTH_IN_RESULTS]
    return sorted(keys_in(endpoint), key=len, reverse=True), echoes


class Credentials:
    def __init__(self, auth: Auth, endpoint: str) -> None:
        self._url_keys, self._url_echoes = _secrets_in(endpoint)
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

    def redact(self, text: str) -> str:
        """For an error's text."""
        for key in self._url_keys:
            if len(key) >= MIN_SECRET_LENGTH_IN_ERRORS:
                text = text.replace(key, MASK)
        return self.redact_headers(text, MIN_SECRET_LENGTH_IN_ERRORS)

    def redact_headers(self, text: str, min_length: int = MIN_SECRET_LENGTH_IN_RESULTS) -> str:
        for secret in self._secrets:
            if len(secret) >= min_length:
                text = text.replace(secret, HIDDEN)
        return jsontext.clean_text(text)

    def sanitize(self, value: Any) -> Any:
        """Returns the value safe to store and show: with no secret, NUL or lone surrogate.

        Lists and dictionaries are changed in place, because a copy would double the peak memory.
        """
        if isinstance(value, str):
            for echo in self._url_echoes:
                value = value.replace(echo, MASK)
            return self.redact_headers(value)
        if isinstance(value, list):
            value[:] = map(self.sanitize, value)
        elif isinstance(value, dict):
            for key, item in value.items():
                value[key] = self.sanitize(item)
            if any(self.sanitize(key) != key for key in value):
                return {self.sanitize(key): item for key, item in value.items()}
        return value

    def _load(self) -> None:
        self.headers = dict(self._auth.headers())
        # The part after a scheme such as "Bearer", since servers echo it with or without.
        self._secrets += [value.split(" ", 1)[-1].strip() for value in self.headers.values()]
        self._secrets.sort(key=len, reverse=True)
