"""Stand-ins for a reply's body that note its bytes as the SDK reads them, and never read ahead."""

import importlib
import zlib
from collections.abc import AsyncIterable, AsyncIterator, Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial, partialmethod
from typing import Any

from wastewatch.sources.emitter.attempt import HttpAttempt
from wastewatch.sources.json_values import parse_if_json
from wastewatch.sources.providers.hosts import CACHE_HEADERS


class Tap:
    """Finishes the attempt when the body ends, fails, is closed, or is dropped unread."""

    def __init__(self, source: Any, call: HttpAttempt) -> None:
        self._source = source
        self._attempt = call

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_source"), name)

    def __del__(self) -> None:
        self._attempt.finish(timed=False)

    def _noting(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        try:
            for chunk in chunks:
                self._attempt.add(chunk)
                yield chunk
        except BaseException as error:
            self._attempt.finish(error)
            raise
        self._attempt.finish()

    async def _noting_async(self, chunks: AsyncIterable[bytes]) -> AsyncIterator[bytes]:
        iterator = aiter(chunks)
        try:
            async for chunk in iterator:
                self._attempt.add(chunk)
                yield chunk
        except BaseException as error:
            self._attempt.finish(error)
            if hasattr(iterator, "aclose"):
                await iterator.aclose()
            raise
        self._attempt.finish()


class Urllib3Tap(Tap):
    def stream(self, *args: Any, **kwargs: Any) -> Iterator[bytes]:
        return self._noting(self._source.stream(*args, **kwargs))

    def read(self, *args: Any, **kwargs: Any) -> bytes:
        try:
            chunk: bytes = self._source.read(*args, **kwargs)
        except BaseException as error:
            self._attempt.finish(error)
            raise
        self._attempt.add(chunk)
        if self._source.isclosed():
            self._attempt.finish()
        return chunk

    def close(self) -> None:
        self._attempt.finish()
        self._source.close()


class _AiohttpTap(Tap):
    """Every way to read aiohttp's `StreamReader`."""

    def __aiter__(self) -> AsyncIterator[bytes]:
        return _UntilEnd(self.readline, b"")

    def iter_any(self) -> AsyncIterator[bytes]:
        return _UntilEnd(self.readany, b"")

    def iter_chunked(self, n: int) -> AsyncIterator[bytes]:
        return _UntilEnd(partial(self.read, n), b"")

    def iter_chunks(self) -> AsyncIterator[tuple[bytes, bool]]:
        return _UntilEnd(self.readchunk, (b"", False))

    def read_nowait(self, n: int = -1) -> Any:
        return self._noted(self._source.read_nowait(n))

    async def _read(self, name: str, *args: Any, **options: Any) -> Any:
        try:
            result = await getattr(self._source, name)(*args, **options)
        except BaseException as error:
            self._attempt.finish(error)
            raise
        return self._noted(result)

    read = partialmethod(_read, "read")
    readany = partialmethod(_read, "readany")
    readchunk = partialmethod(_read, "readchunk")
    readexactly = partialmethod(_read, "readexactly")
    readline = partialmethod(_read, "readline")
    readuntil = partialmethod(_read, "readuntil")

    def _noted(self, result: bytes | tuple[bytes, bool]) -> Any:
        self._attempt.add(result[0] if isinstance(result, tuple) else result)
        if self._source.at_eof():
            self._attempt.finish()
        return result

    def set_exception(self, *args: Any) -> None:
        """aiohttp's way to say that the response was released."""
        self._attempt.finish()
        self._source.set_exception(*args)


class _UntilEnd:
    """Not a generator, which a caller that stops early would leave to the event loop to close."""

    def __init__(self, read: Callable[[], Any], end: object) -> None:
        self._read = read
        self._end = end

    def __aiter__(self) -> "_UntilEnd":
        return self

    async def __anext__(self) -> Any:
        if (result := await self._read()) == self._end:
            raise StopAsyncIteration
        return result


def tap_aiohttp(response: Any, call: HttpAttempt) -> None:
    if not note_answer(response, call):
        response.content = _AiohttpTap(response.content, call)


def note_answer(response: Any, attempt: HttpAttempt) -> bool:
    """For aiohttp, urllib and urllib3. True if the body was read already, which finishes the attempt."""
    headers = response.headers
    content_type = headers.get("Content-Type", "")
    # They decompress a reply themselves, unless their caller asks for it raw.
    attempt.answered(response.status, content_type, aws_events if "eventstream" in content_type else _gunzipped)
    attempt.response_headers = {name: headers[name] for name in CACHE_HEADERS if name in headers}
    if isinstance(body := getattr(response, "_body", None), bytes):
        attempt.add(body)
        attempt.finish()
    return isinstance(body, bytes)


def _gunzipped(data: bytes) -> bytes:
    with suppress(zlib.error):
        return zlib.decompressobj(wbits=31).decompress(data)
    return data


def aws_events(data: bytes) -> list[dict[str, Any]]:
    """AWS's binary event stream as the dicts that boto3 yields, up to where it is cut or broken."""
    eventstream = importlib.import_module("botocore.eventstream")
    buffer, events = eventstream.EventStreamBuffer(), []
    with suppress(eventstream.ParserError):
        # In pieces, because the buffer copies all that it holds after each message.
        for start in range(0, len(data), 4096):
            buffer.add_data(data[start : start + 4096])
            for message in buffer:
                name = message.headers.get(":event-type") or message.headers.get(":exception-type") or "error"
                events.append({name: parse_if_json(message.payload.decode(errors="replace"))})
    return events
