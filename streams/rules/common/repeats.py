"""Counting calls that repeat one another, inside a window or without one.

Of calls that ask the same, one was needed: the first that delivered or, while none has, the first attempt. First means
first to arrive, because a claim is never taken back, and a late event must not make every one of the calls a repeat.
"""

from collections.abc import Iterable
from decimal import Decimal
from operator import attrgetter
from typing import Protocol, TypeVar

import msgspec

from wastewatch.streams.engine import windows
from wastewatch.streams.engine.ledger import Burn
from wastewatch.streams.engine.rule import CallContext, Memory

_MAX_SIGHTINGS = 256
_MAX_GROUPS = 256
_MAX_WAITING_BURNS = 16


class Sighting(windows.Timed):
    key: bytes
    number: int
    cost: Decimal
    variant: str = ""
    delivered: bool | None = None

    def __post_init__(self) -> None:
        # Earlier releases did not store it. A call that fails is seldom billed.
        if self.delivered is None:
            self.delivered = self.cost > 0


class Sightings(Memory):
    recent: list[Sighting] = []
    late: list[Sighting] = []
    """Calls from before the window of the newest one, as from a slow clock. Newer calls cannot evict them."""

    def add(self, call: CallContext, key: str, seconds: float, variant: str = "") -> list[Sighting]:
        """Notes the call, and returns those in its window that have the same key, itself included."""
        new = Sighting(call.at, windows.packed(key), call.number, call.cost, variant, call.event.delivered)
        is_late = self.recent and call.at < self.recent[-1].at - seconds
        windows.add(self.late if is_late else self.recent, new, seconds, _MAX_SIGHTINGS)
        same = [seen for seen in self.recent + self.late if seen.key == new.key]
        return windows.around(sorted(same, key=attrgetter("at")) if self.late else same, call.at, seconds)


class _Call(Protocol):
    @property
    def number(self) -> int: ...
    @property
    def delivered(self) -> bool | None: ...


C = TypeVar("C", bound=_Call)


def needless(calls: Iterable[C]) -> list[C]:
    """All but the one that was needed, in the order of their arrival."""
    in_order = sorted(calls, key=attrgetter("number"))
    needed = next((call for call in in_order if call.delivered), in_order[0])
    return [call for call in in_order if call is not needed]


def burn_of_repeats(sightings: list[Sighting]) -> list[Burn]:
    return [(seen.number, seen.cost) for seen in needless(sightings)]


class Group(msgspec.Struct, array_like=True, gc=False):
    count: int = 0
    waiting: list[Burn] = []
    first_attempt: Burn | None = None
    """While no call has delivered. The one that does takes its place as the call that was needed."""


def count_repeat(
    groups: dict[bytes, Group], key: str, burn: Burn, needed: int, *, delivered: bool
) -> tuple[int, list[Burn]]:
    """How often the key has been seen and, once that is enough, the burn of repeats not yet returned."""
    packed = windows.packed(key)
    group = groups.get(packed) or Group()
    windows.remember(groups, packed, group, _MAX_GROUPS)
    group.count += 1
    if group.count == 1:
        group.first_attempt = None if delivered else burn
    elif delivered and group.first_attempt:
        group.waiting.append(group.first_attempt)
        group.first_attempt = None
    else:
        group.waiting.append(burn)
    if group.count < needed:
        del group.waiting[:-_MAX_WAITING_BURNS]
        return group.count, []
    repeats, group.waiting = group.waiting, []
    return group.count, repeats
