"""httpx and httpx2 clients.

The hook replaces one instance's `_send_single_request`, which every attempt passes, with or without a proxy.
Event hooks would miss connection failures, and OpenAI's SDK reads replies differently once `send` is replaced.
"""

import sys
from collections.abc import AsyncIterator, Iterator
from contextlib import suppress
from functools import cache, partial
from typing import Any

from wastewatch.sources.emitter.attempt import HttpAttempt, StreamedBody
from wastewatch.sources.emitter.emitter import Emitter
from wastewatch.sources.emitter.guard import WasteDetected
from wastewatch.sources.emitter.hooks.taps import Tap, aws_events
from wastewatch.sources.providers import is_fetch
from wastewatch.sources.providers.gateways import CACHE_HEADERS

_CACHE_HEADERS = frozenset(name.encode() for name in CACHE_HEADERS)


def hook_httpx(client: Any, emitter: Emitter, refusal: type[WasteDetected] = WasteDetected) -> None:
    if isinstance(hooked := getattr(client._send_single_request, "__self__", None), _Hook):
        hooked.emitter = emitter
        hooked.refusal = hooked.refusal if refusal is WasteDetected else refusal
        return
    packages = (kind.__module__.partition(".")[0] for kind in type(client).__mro__)
    httpx = sys.modules["httpx2" if "httpx2" in packages else "httpx"]
    hook = _Hook(httpx, client, emitter, refusal)
    client._send_single_request = hook.send_async if hook.is_async else hook.send


class _Hook:
    def __init__(self, httpx: Any, client: Any, emitter: Emitter, refusal: type[WasteDetected]) -> None:
        self.emitter = emitter
        self.refusal = refusal
        self.is_async = isinstance(client, httpx.AsyncClient)
        self._httpx = httpx
        self._client = client
        self._reply_tap, self._upload_tap = _tap_types(httpx, self.is_async)

    def _send(self, request: Any) -> Any:
        # Looked up each time, so that a recorder or mock that patches the class later still sees the call.
        return type(self._client)._send_single_request(self._client, request)

    def send(self, request: Any) -> Any:
        body = getattr(request, "_content", b"")
        attempt = self.emitter.begin(str(request.url), body, self.refusal) if _is_watched(request) else None
        if attempt is None:
            return self._send(request)
        stream = None if body else self._tap_upload(request, attempt)
        try:
            response = self._send(request)
        except BaseException as error:
            attempt.finish(error)
            raise
        finally:
            if stream is not None:
                request.stream = stream
        return self._tap_reply(response, attempt)

    async def send_async(self, request: Any) -> Any:
        body = getattr(request, "_content", b"")
        attempt = await self.emitter.begin_async(str(request.url), body, self.refusal) if _is_watched(request) else None
        if attempt is None:
            return await self._send(request)
        stream = None if body else self._tap_upload(request, attempt)
        try:
            response = await self._send(request)
        except BaseException as error:
            attempt.finish(error)
            raise
        finally:
            if stream is not None:
                request.stream = stream
        return self._tap_reply(response, attempt)

    def _tap_upload(self, request: Any, attempt: HttpAttempt) -> Any:
        """Returns the stream to put back. A file is never read twice: its bytes are noted as they are sent."""
        stream = request.stream
        if not isinstance(stream, self._httpx.AsyncByteStream if self.is_async else self._httpx.SyncByteStream):
            return None
        fields = [(f.name, f.value) for f in getattr(stream, "fields", ()) if isinstance(getattr(f, "value", 0), str)]
        attempt.request = StreamedBody(fields, getattr(stream, "boundary", b""))
        request.stream = self._upload_tap(stream, attempt.request)
        return stream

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


def _is_watched(request: Any) -> bool:
    return bool(request.method == "POST" or (request.method == "GET" and is_fetch(str(request.url))))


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
