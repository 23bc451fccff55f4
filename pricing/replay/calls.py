"""Calls as columns, thread after thread, and what other use of the cache or a shorter history makes of them."""

from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from wastewatch.pricing.replay.tariffs import Tariffs

Floats = NDArray[np.float64]
Places = NDArray[np.intp]
Flags = NDArray[np.bool_]

# Why a call did not read what it shares with the call before. Several can hold at once.
EXPIRED, START_CHANGED, EDITED, OTHER_MODEL, UNEXPLAINED = 1, 2, 4, 8, 16
COMPACTED_SHARE = 0.8
"""A call with less than this of the input before it has a new history."""
_NOT_BY_CALL = ("tariffs", "result_of", "result_tokens")


def before(values: Floats) -> Floats:
    """Each call gets the value of the one in front of it."""
    return np.roll(values, 1)


def latest(marks: Flags) -> Places:
    """For each call, the place of the last marked call up to it."""
    return np.maximum.accumulate(np.where(marks, np.arange(len(marks)), 0))


def running_sum(values: Floats, restarts: Flags) -> Floats:
    sums = np.cumsum(values)
    result: Floats = sums - (sums - values)[latest(restarts)]
    return result


def so_far(flags: Flags, restarts: Flags) -> Flags:
    """Whether it held for the call, or for one since the last restart."""
    return flags[latest(flags | restarts)]


@dataclass(frozen=True, eq=False)
class Calls:
    """Each array has an entry for each call. A change returns new arrays, and never writes to these."""

    tariffs: Tariffs
    place: Places
    """Among the stored calls that it was made from."""
    tariff: Places
    usd: Floats
    """As billed."""
    other_usd: Floats
    """What it costs beyond its tokens: fees, and the calls that a change adds in front of it or spares."""
    input_scale: Floats
    output_scale: Floats
    """The billed cost over that at the rates for text. It is 1 unless the call has audio, images or passes."""

    size: Floats
    """All its input, in tokens."""
    read: Floats
    written: Floats
    longer_share: Floats
    """The part of its writes that buys the longer lifetime."""
    output: Floats
    reasoning: Floats
    start: Floats
    """The input that every call of its thread begins with."""

    has_prompt: Flags
    """Whether it is one priced prompt, whose context can be replayed."""
    has_cache: Flags
    """Whether it also says what it read, and reads cost less."""
    needs_mark: Flags
    minimum: Floats
    slack: Floats
    longer_seconds: Floats
    """These four are as in `CacheTerms`."""

    continues: Flags
    """Whether it carries on the history of the call in front of it."""
    has_earlier: Flags
    """Whether the fields below compare it with a call of its own execution, and not with the last that began alike."""
    pause: Floats
    """NaN where no such call is known."""
    lifetime: Floats
    shared: Floats
    """The input that both have, or would have if nothing drifted."""
    held: Floats
    """How much of that the other call left in the cache."""
    causes: NDArray[np.uint8]
    start_pause: Floats
    """Since the last call of the day that began alike, in any execution."""
    in_conversation: Flags
    """Whether any call of the day that begins like it carries on a history."""
    only_searches: Flags
    """Whether it is a sub-agent's that has changed nothing."""

    knows_results: Flags
    result_of: Places
    result_tokens: Floats
    """For each new tool result, the call that first sent it, and its size."""

    def __len__(self) -> int:
        return len(self.place)

    def take(self, places: Places) -> Self:
        """In rising order."""
        if len(places) == len(self):
            return self
        now_at = np.full(len(self), -1)
        now_at[places] = np.arange(len(places))
        owners = now_at[self.result_of]
        columns = {f.name: getattr(self, f.name)[places] for f in fields(self) if f.name not in _NOT_BY_CALL}
        return replace(self, **columns, result_of=owners[owners >= 0], result_tokens=self.result_tokens[owners >= 0])

    def threads_with(self, flags: Flags) -> Places:
        """The places of all calls of the threads in which it holds for any."""
        thread = np.cumsum(~self.continues)
        return np.flatnonzero(np.bincount(thread, flags)[thread]) if flags.any() else np.empty(0, np.intp)

    def parts(self) -> tuple[Floats, Floats, Floats]:
        """The dollars for cache reads, for all other input, and for output."""
        fresh, read, write, longer, output = self.tariffs.at(self.tariff, self.size)
        written = self.written * (write + self.longer_share * (longer - write))
        other = (self.size - self.read - self.written) * fresh + written
        return self.read * read * self.input_scale, other * self.input_scale, self.output * output * self.output_scale

    def cost(self) -> Floats:
        reads, other_input, output = self.parts()
        return reads + other_input + output + self.other_usd

    @property
    def missed(self) -> Floats:
        """The tokens that it paid for again, though they had been put in the cache."""
        unread = self.held - self.read
        return np.where((unread >= self.slack) & (self.held >= self.minimum), unread, 0)

    def paid_for_pauses(self) -> Floats:
        """What each call paid above the read price, because its thread's entry had expired."""
        expired = self.has_earlier & (self.causes & (EXPIRED | OTHER_MODEL) == EXPIRED)
        return self.cost() - self.reading_all(expired).cost() if expired.any() else np.zeros(len(self))

    def without(self, causes: int, where: Flags) -> Self:
        """A call whose last cause of a miss is gone reads what the cache holds."""
        left = np.where(where, self.causes & np.uint8(255 - causes), self.causes)
        return replace(self, causes=left).reading_all((left == 0) & (self.causes != 0))

    def reading_all(self, where: Flags) -> Self:
        gained = np.where(where, self.missed, 0)
        return replace(self, read=self.read + gained, written=np.maximum(self.written - gained, 0))

    def marked(self, where: Flags) -> Self:
        """With all of each request put in the cache."""
        where = where & self.has_cache & (self.size >= self.minimum)
        grows = where & self.continues & (self.held < self.shared)
        calls = replace(self, held=np.where(grows, self.shared, self.held)).reading_all(grows & (self.causes == 0))
        return replace(calls, written=np.where(where, calls.size - calls.read, calls.written))

    def kept_for(self, seconds: Floats, where: Flags, *, shares_start: bool = True) -> Self:
        """With another lifetime. An entry that the provider kept beyond its lifetime is still kept."""
        where = where & self.has_cache
        expires = where & (self.pause > seconds) & (self.pause <= self.lifetime)
        keeps_start = (self.start_pause <= seconds) & shares_start
        lost = np.where(expires, self.read - np.minimum(self.read, self.start) * keeps_start, 0)
        calls = replace(
            self,
            read=self.read - lost,
            written=self.written + lost * (self.needs_mark | (self.written > 0)),
            causes=np.where(expires, self.causes | np.uint8(EXPIRED), self.causes),
            lifetime=np.where(where, seconds, self.lifetime),
            longer_share=np.where(where, seconds == self.longer_seconds, self.longer_share),
        )
        return calls.without(EXPIRED, where & (self.pause <= seconds))

    def shortened(self, cut: Floats, cut_before: Floats | None = None) -> Self:
        """With so many tokens less in each call's history, and in that of the call before it."""
        earlier = before(cut) * self.continues if cut_before is None else cut_before

        def moved(tokens: Floats, by: Floats) -> Floats:
            # Only a prefix that has most of the history gets longer with it.
            by = np.where(2 * tokens >= self.size, by, np.maximum(by, 0))
            return np.minimum(np.where(tokens > self.start, np.maximum(tokens - by, self.start), tokens), size)

        size = self.size - cut
        read = moved(self.read, earlier)
        written = np.maximum(moved(self.read + self.written, cut) - read, 0) * (self.written > 0)
        shared, held = moved(self.shared, earlier), moved(self.held, earlier)
        return replace(self, size=size, read=read, written=written, shared=shared, held=held)
