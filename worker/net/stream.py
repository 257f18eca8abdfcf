"""A streamed response, read within its transfer's time and size limits."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Self

from urllib3 import BaseHTTPResponse
from urllib3.exceptions import DecodeError, HTTPError

from worker.net import errors
from worker.net.errors import RemoteError
from worker.net.transfer import ByteLimit, Transfer

CHUNK_BYTES = 64 * 1024
DRAIN_SECONDS = 0.02


class Stream:
    def __init__(self, raw: BaseHTTPResponse, transfer: Transfer) -> None:
        self.status = raw.status
        self.headers = raw.headers  # case-insensitive; repeats are joined, except by `getlist`
        self._raw = raw
        self._transfer = transfer

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """Closes the connection, unless a fully read body has returned it to the pool."""
        self._raw.close()

    @property
    def media_type(self) -> str:
        return self.headers.get("Content-Type", "").partition(";")[0].strip().lower()

    def chunks(self) -> Iterator[bytes]:
        """Yields decoded bytes as they arrive. Each read decompresses at most `CHUNK_BYTES`."""
        try:
            while chunk := self._raw.read1(CHUNK_BYTES, decode_content=True):
                self._transfer.byte_limit.consume(len(chunk))
                yield chunk
        except DecodeError:
            raise RemoteError(
                "protocol_error",
                "The server's answer is not compressed as it claims. Tell the server's operator.",
            ) from None
        except (HTTPError, OSError):
            self._transfer.check()
            raise errors.answer_lost() from None

    def read(self) -> bytes:
        return b"".join(self.chunks())

    def read_with_limits(self, seconds: float, max_bytes: int) -> bytes:
        """Reads the body with temporary limits, then restores the transfer's own."""
        transfer = self._transfer
        original_limits = transfer.deadline, transfer.byte_limit
        transfer.deadline = transfer.deadline.within(seconds)
        transfer.byte_limit = ByteLimit(max_bytes)
        try:
            return self.read()
        finally:
            transfer.deadline, transfer.byte_limit = original_limits

    def drain(self) -> None:
        """Briefly waits for the end of the body, so that the connection can be reused."""
        if self.headers.get("Connection", "").lower() != "close":
            with suppress(RemoteError):
                self.read_with_limits(DRAIN_SECONDS, CHUNK_BYTES)
