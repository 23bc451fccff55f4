"""One HTTP attempt at a provider, noted as its bytes pass."""

import hashlib
import time
import zlib
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from typing import Any

from wastewatch.schemas.errors import InvalidEventError
from wastewatch.schemas.event import Event
from wastewatch.sources.emitter.raw_events import Envelope
from wastewatch.sources.emitter.stream_usage import why_no_usage
from wastewatch.sources.providers import Exchange, read_exchange
from wastewatch.sources.providers.history import parse_request
from wastewatch.sources.settings import CaptureSettings

MAX_REPLY_BYTES = 128 * 2**20
_AUDIO_TYPES = ("audio/", "application/octet-stream")


class StreamedBody:
    """A request body that is sent in pieces: its form fields, and a checksum of its bytes.

    The checksum is taken as they pass, on the caller's thread, because a recording is too large to hold.
    """

    def __init__(self, fields: list[tuple[str, str]], boundary: bytes = b"") -> None:
        self.is_whole = False
        self._fields = fields
        self._delimiter = b"--" + boundary if boundary else b""
        self._checksum = 0
        self._length = 0

    def add(self, chunk: bytes) -> None:
        # The boundary is random, and would make every retry look like another request.
        if not (self._delimiter and chunk[: len(self._delimiter)] == self._delimiter):
            self._checksum = zlib.crc32(chunk, self._checksum)
            self._length += len(chunk)

    def __len__(self) -> int:
        return sum(len(value) for _, value in self._fields)

    def as_request(self) -> dict[str, Any]:
        request: dict[str, Any] = {}
        for name, value in self._fields:
            request[name] = [request[name], value] if name in request else value
        # Uploads that broke off early would all look like one request.
        return request | {"file": f"{self._length:016x}{self._checksum:08x}"} if self.is_whole else request


class HttpAttempt:
    """A raw event. A hook fills it in, and calls `finish` at least once. No method raises."""

    __slots__ = (
        "_chunks",
        "_decode",
        "_done",
        "_duration",
        "_error",
        "_keeps_reply",
        "_reply_bytes",
        "_started",
        "_status",
        "_url",
        "envelope",
        "missing_usage",
        "request",
        "response_headers",
    )

    def __init__(self, envelope: Envelope, url: str, request: bytes, done: Callable[["HttpAttempt"], None]) -> None:
        self.envelope = envelope
        self.request: bytes | StreamedBody = request
        self.response_headers: dict[str, str] = {}
        self.missing_usage = ""
        """Once it is read: for a stream that has no token counts, how to get them."""
        self._url = url
        self._done = [done]
        self._started = time.perf_counter()
        self._status = 0
        self._error = ""
        self._duration: float | None = None
        self._chunks: list[bytes] = []
        self._reply_bytes = 0
        self._keeps_reply = True
        self._decode: Callable[[bytes], object] | None = None

    def answered(self, status: int, content_type: str = "", decode: Callable[[bytes], object] | None = None) -> None:
        """`decode` undoes the reply's compression or framing later, off the caller's thread."""
        self._status = status
        self._keeps_reply = not content_type.startswith(_AUDIO_TYPES)
        self._decode = decode

    def add(self, chunk: bytes) -> None:
        if self._keeps_reply and self._done:
            self._chunks.append(chunk)
            self._reply_bytes += len(chunk)
            if self._reply_bytes > MAX_REPLY_BYTES:
                self._keeps_reply, self._chunks, self._reply_bytes = False, [], 0

    def finish(self, error: BaseException | None = None, *, timed: bool = True) -> None:
        """Hands the attempt over, the first time only. Safe in a finalizer."""
        try:
            done = self._done.pop()
        except IndexError:
            return
        # GeneratorExit means that the caller stopped reading, not that the call failed.
        if error is not None and not isinstance(error, GeneratorExit):
            self._error = type(error).__name__
        self._duration = time.perf_counter() - self._started if timed else None
        done(self)

    @property
    def is_redirect(self) -> bool:
        return self._status in (301, 302, 303, 307, 308)

    @property
    def size(self) -> int:
        return len(self.request) + self._reply_bytes

    def read(self, settings: CaptureSettings) -> Event:
        # The caller may keep its response, and through it this object, for a long time.
        request, reply, self.request, self._chunks = self.request, b"".join(self._chunks), b"", []
        exchange = Exchange(
            **self.envelope.fields(),
            url=self._url,
            status=self._status,
            request=_parsed(request, self.envelope),
            response=(self._decode(reply) if self._decode else reply) if reply else None,
            error=self._error,
            duration_seconds=self._duration,
            response_headers=self.response_headers,
        )
        event = read_exchange(exchange, settings)
        self.missing_usage = why_no_usage(exchange, event)
        return event


_sending: ContextVar["RequestScope | None"] = ContextVar("wastewatch_sending", default=None)


class RequestScope:
    """The block in which an attempt's request goes out. An exception in it finishes the attempt.

    One request may pass several hooks, as when httpx sends through aiohttp. Those below this block leave it alone.
    """

    __slots__ = ("_attempt", "_outer")

    def __init__(self, attempt: HttpAttempt) -> None:
        self._attempt: HttpAttempt | None = attempt

    def __enter__(self) -> None:
        self._outer = _sending.get()
        _sending.set(self)

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        # A task that was started meanwhile keeps this object in its context, and may make calls of its own later.
        attempt, self._attempt = self._attempt, None
        if _sending.get() is self:
            _sending.set(self._outer)
        if attempt and error is not None:
            attempt.finish(error)


def is_being_sent() -> bool:
    """Whether a hook further out has claimed the request that the running code is sending."""
    sending = _sending.get()
    return sending is not None and sending._attempt is not None


def _parsed(request: bytes | StreamedBody, envelope: Envelope) -> Any:
    if isinstance(request, StreamedBody):
        return request.as_request()
    if not request:
        return None
    if request[:64].lstrip().startswith(b"{"):
        with suppress(InvalidEventError):
            return parse_request(request, envelope.execution_id or envelope.lane)
    return {"file": f"{len(request)}:{hashlib.sha256(request).hexdigest()}"}
