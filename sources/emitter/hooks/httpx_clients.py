"""httpx and httpx2 clients, with taps on each request's upload and its reply.

The hook replaces `_send_single_request`, of one instance or of the class. Every attempt passes it, proxied or not.
Event hooks would miss connection failures, and OpenAI's SDK reads replies differently once `send` is replaced.
"""

import sys
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from functools import cache, partial
from typing import Any

from wastewatch.sources.emitter.attempt import HttpAttempt, RequestScope, StreamedBody
from wastewatch.sources.emitter.emitter import Emitter
from wastewatch.sources.emitter.guard import WasteDetected
from wastewatch.sources.emitter.hooks.request_filter import Replacement, is_watched
from wastewatch.sources.emitter.hooks.taps import Tap, aws_events
from wastewatch.sources.emitter.instrumented import Recorder, instrumented
from wastewatch.sources.providers.hosts import CACHE_HEADERS

_CACHE_HEADERS = frozenset(name.encode() for name in CACHE_HEADERS)
CLAIM = "wastewatch"
"""The extension in which a request names the watch that wraps its SDK client."""


class Sender:
    """Sends a request through `send`, as an attempt if the recorder wants it."""

    def __init__(self, httpx: Any, *, is_async: bool) -> None:
        self._httpx = httpx
        self._stream_type = httpx.AsyncByteStream if is_async else httpx.SyncByteStream
        self._reply_tap, self._upload_tap = _tap_types(httpx, is_async)

    def send(self, recorder: Recorder, send: Callable[[Any], Any], request: Any) -> Any:
        url, body = str(request.url), getattr(request, "_content", b"")
        attempt = recorder.begin(url, body) if is_watched(request.method, url) else None
        if attempt is None:
            return send(request)
        with RequestScope(attempt), nullcontext() if body else self._tapping_upload(request, attempt):
            response = send(request)
        return self._tap_reply(response, attempt)

    async def send_async(self, recorder: Recorder, send: Callable[[Any], Any], request: Any) -> Any:
        url, body = str(request.url), getattr(request, "_content", b"")
        attempt = await recorder.begin_async(url, body) if is_watched(request.method, url) else None
        if attempt is None:
            return await send(request)
        with RequestScope(attempt), nullcontext() if body else self._tapping_upload(request, attempt):
            response = await send(request)
        return self._tap_reply(response, attempt)

    @contextmanager
    def _tapping_upload(self, request: Any, attempt: HttpAttempt) -> Iterator[None]:
        """A file is never read twice: its bytes are noted as they are sent."""
        stream = request.stream
        if isinstance(stream, self._stream_type):
            parts = getattr(stream, "fields", ())
            fields = [(part.name, part.value) for part in parts if isinstance(getattr(part, "value", 0), str)]
            attempt.request = StreamedBody(fields, getattr(stream, "boundary", b""))
            request.stream = self._upload_tap(stream, attempt.request)
        try:
            yield
        finally:
            request.stream = stream

    def _tap_reply(self, response: Any, attempt: HttpAttempt) -> Any:
        content_type = encoding = ""
        # A few times faster than two look-ups, each of which decodes every header.
        for name, value in response.headers.raw:
            if (name := name.lower()) == b"content-type":
                content_type = value.decode("latin-1")
            elif name == b"content-encoding":
                encoding = value.decode("latin-1")
            elif name in _CACHE_HEADERS:
                attempt.response_headers[name.decode()] = value.decode("latin-1")
        is_read = hasattr(response, "_content")
        decode: Any = partial(_decompressed, self._httpx, encoding) if encoding and not is_read else None
        attempt.answered(response.status_code, content_type, aws_events if "eventstream" in content_type else decode)
        if is_read:
            attempt.add(response.content)
            attempt.finish()
        else:
            response.stream = self._reply_tap(response.stream, attempt)
        return response


def _decompressed(httpx: Any, encoding: str, data: bytes) -> bytes:
    """As much as can be decoded: an abandoned stream stops in the middle."""
    parts = []
    with suppress(httpx.DecodingError):
        for part in httpx.Response(200, headers={"content-encoding": encoding}, content=iter([data])).iter_bytes():
            parts.append(part)
    return b"".join(parts)


class _Reply(Tap):
    def __iter__(self) -> Iterator[bytes]:
        return self._noting(self._source)

    def close(self) -> None:
        self._attempt.finish()
        self._source.close()


class _AsyncReply(Tap):
    def __aiter__(self) -> AsyncIterator[bytes]:
        return self._noting_async(self._source)

    async def aclose(self) -> None:
        self._attempt.finish()
        await self._source.aclose()


class _Sent:
    def __init__(self, source: Any, upload: StreamedBody) -> None:
        self._source = source
        self._upload = upload

    def __iter__(self) -> Iterator[bytes]:
        for chunk in self._source:
            self._upload.add(chunk)
            yield chunk
        self._upload.is_whole = True

    async def __aiter__(self) -> AsyncIterator[bytes]:
        async for chunk in self._source:
            self._upload.add(chunk)
            yield chunk
        self._upload.is_whole = True


@cache
def _tap_types(httpx: Any, is_async: bool) -> tuple[Any, Any]:
    """Each package accepts only subclasses of its own stream types."""
    base, reply = (httpx.AsyncByteStream, _AsyncReply) if is_async else (httpx.SyncByteStream, _Reply)
    return type("WatchedReply", (reply, base), {}), type("WatchedUpload", (_Sent, base), {})


class Claim:
    """A watch's hold on a client."""

    def __init__(self, emitter: Emitter, refusal: type[WasteDetected] = WasteDetected) -> None:
        self.refusal = refusal
        self._emitter = emitter

    def __deepcopy__(self, memo: object) -> "Claim":
        return self

    def begin(self, url: str, body: bytes, /) -> HttpAttempt | None:
        return self._emitter.begin(url, body, self.refusal)

    async def begin_async(self, url: str, body: bytes, /) -> HttpAttempt | None:
        return await self._emitter.begin_async(url, body, self.refusal)


def hook_httpx(client: Any, emitter: Emitter, refusal: type[WasteDetected] = WasteDetected) -> None:
    hook = _hook_of(client)
    hook.claim = Claim(emitter, hook.claim.refusal if hook.claim and refusal is WasteDetected else refusal)
    hook.is_wrapped = True


def hook_shared_httpx(client: Any, claim: Claim) -> None:
    """For an SDK that marks its requests. Others go to an instrumenting watch, and only without one to this claim."""
    _hook_of(client).claim = claim


def httpx_methods(httpx: Any) -> Iterator[Replacement]:
    original, sender = httpx.Client._send_single_request, Sender(httpx, is_async=False)
    original_async, async_sender = httpx.AsyncClient._send_single_request, Sender(httpx, is_async=True)

    def send(client: Any, request: Any) -> Any:
        return sender.send(instrumented, partial(original, client), request)

    async def send_async(client: Any, request: Any) -> Any:
        return await async_sender.send_async(instrumented, partial(original_async, client), request)

    yield httpx.Client, "_send_single_request", send
    yield httpx.AsyncClient, "_send_single_request", send_async


def _hook_of(client: Any) -> "_Hook":
    if isinstance(hooked := getattr(client._send_single_request, "__self__", None), _Hook):
        return hooked
    packages = (kind.__module__.partition(".")[0] for kind in type(client).__mro__)
    httpx = sys.modules["httpx2" if "httpx2" in packages else "httpx"]
    is_async = isinstance(client, httpx.AsyncClient)
    hook = _Hook(client, Sender(httpx, is_async=is_async))
    client._send_single_request = hook.send_async if is_async else hook.send
    return hook


class _Hook:
    def __init__(self, client: Any, sender: Sender) -> None:
        self.claim: Claim | None = None
        self.is_wrapped = False
        """Whether the HTTP client itself was wrapped, and not only an SDK client that uses it."""
        self._client = client
        self._sender = sender

    def send(self, request: Any) -> Any:
        return self._sender.send(self._recorder(request), self._send, request)

    async def send_async(self, request: Any) -> Any:
        return await self._sender.send_async(self._recorder(request), self._send, request)

    def _recorder(self, request: Any) -> Recorder:
        unmarked = self.claim if self.is_wrapped or not instrumented.emitters else None
        return request.extensions.get(CLAIM) or unmarked or instrumented

    def _send(self, request: Any) -> Any:
        # Looked up each time, so that a recorder or mock that patches the class later still sees the call.
        return type(self._client)._send_single_request(self._client, request)
