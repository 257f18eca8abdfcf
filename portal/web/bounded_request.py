"""A request whose body is read whole or refused."""

from functools import cached_property
from typing import IO, cast

from flask import Request
from werkzeug.exceptions import RequestEntityTooLarge
from werkzeug.wsgi import LimitedStream

from portal.base.database import release


class _NeverCut(LimitedStream):
    def readall(self) -> bytes:
        data = super().readall()
        if self.is_exhausted:
            raise RequestEntityTooLarge
        return data


class BoundedRequest(Request):
    """Werkzeug silently cuts a chunked body at the limit, and half a form still parses."""

    @cached_property
    def stream(self) -> IO[bytes]:
        # The client decides how long its body takes, and must not hold a connection meanwhile.
        release()
        limit = self.max_content_length
        if self.content_length is None and "wsgi.input_terminated" in self.environ and limit:
            return cast(IO[bytes], _NeverCut(self.environ["wsgi.input"], limit + 1, is_max=True))
        return super().stream
