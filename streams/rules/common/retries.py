"""Counting calls in a row that came to nothing, where each is another attempt at the one before."""

from collections.abc import Callable

import msgspec

from wastewatch.schemas.event import Event
from wastewatch.streams.engine.ledger import Burn
from wastewatch.streams.engine.rule import CallContext, Memory
from wastewatch.streams.engine.windows import packed, remember

_THREADS = 32


class Attempt(msgspec.Struct, array_like=True, gc=False):
    """What a later request is compared with."""

    request: str
    ending: bytes
    """Stands for the system prompt, and all that follows the last assistant message."""
    messages: int
    size: int
    """Of a request that failed, or 0 if that is unknown."""
    system: str
    results: bytes
    """Stands for the tool results that it carries, with the ids of their calls."""

    @classmethod
    def of(cls, event: Event) -> "Attempt":
        said = event.input_hash or (event.prompt.hash if event.prompt else "")
        results = event.tool_results or []
        return cls(
            request=event.stable_hash or event.request_hash,
            ending=packed(event.system_hash, said, *[result.hash for result in results]),
            messages=event.message_count,
            size=event.failed_bytes,
            system=event.system_hash,
            results=packed(*[result.call_id + result.hash for result in results]) if results else b"",
        )


class Series(msgspec.Struct, array_like=True, gc=False):
    first: Attempt
    latest: Attempt
    count: int = 1
    waiting: list[Burn] = []
    """The attempts after the first that no finding has named yet."""

    def take_burn(self) -> list[Burn]:
        burn, self.waiting = self.waiting, []
        return burn


class Retries(Memory):
    by_thread: dict[str, Series] = {}

    def add(self, call: CallContext, is_retry: Callable[[Attempt, Attempt], bool]) -> Series:
        """Adds the call to its thread's series if it retries the latest attempt, and else starts another."""
        attempt, series = Attempt.of(call.event), self.by_thread.get(call.event.thread)
        if series and is_retry(series.latest, attempt):
            series.latest, series.count = attempt, series.count + 1
            series.waiting.append((call.number, call.cost))
        else:
            series = Series(attempt, attempt)
        remember(self.by_thread, call.event.thread, series, _THREADS)
        return series

    def end(self, event: Event) -> None:
        """Ends the thread's series, unless the call is an aside: a shorter request under another system prompt."""
        series = self.by_thread.get(event.thread)
        if series and (event.system_hash == series.latest.system or event.message_count >= series.latest.messages):
            del self.by_thread[event.thread]
