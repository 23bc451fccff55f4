"""Stand-ins for a reply's body that note its bytes as the SDK reads them, and never read ahead."""

import importlib
from collections.abc import AsyncIterable, AsyncIterator, Iterable, Iterator
from contextlib import suppress
from typing import Any

from wastewatch.sources.emitter.attempt import HttpAttempt
from wastewatch.sources.json_text import parse_if_json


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
    def iter_any(self) -> AsyncIterator[bytes]:
        return self._noting_async(self._source.iter_any())

    async def read(self, size: int = -1) -> bytes:
        return await self._noted(self._source.read(size))

    async def readline(self, **options: Any) -> bytes:
        return await self._noted(self._source.readline(**options))

    async def _noted(self, reading: Any) -> bytes:
        try:
            chunk: bytes = await reading
        except BaseException as error:
            self._attempt.finish(error)
            raise
        self._attempt.add(chunk)
        if self._source.at_eof():
            self._attempt.finish()
        return chunk

    def set_exception(self, *args: Any) -> None:
        """aiohttp's way to say that the response was released."""
        self._attempt.finish()
        self._source.set_exception(*args)


def tap_aiohttp(response: Any, call: HttpAttempt) -> None:
    call.answered(response.status, response.headers.get("Content-Type", ""))
    response.content = _AiohttpTap(response.content, call)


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
