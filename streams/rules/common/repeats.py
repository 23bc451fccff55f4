"""Counting calls that repeat one another, inside a window or without one."""

from decimal import Decimal
from operator import attrgetter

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


class Sightings(Memory):
    recent: list[Sighting] = []
    late: list[Sighting] = []
    """Calls from before the window of the newest one, as from a slow clock. Newer calls cannot evict them."""

    def add(self, call: CallContext, key: str, seconds: float, variant: str = "") -> list[Sighting]:
        """Notes the call, and returns those in its window that have the same key, itself included."""
        new = Sighting(call.at, windows.packed(key), call.number, call.cost, variant)
        is_late = self.recent and call.at < self.recent[-1].at - seconds
        windows.add(self.late if is_late else self.recent, new, seconds, _MAX_SIGHTINGS)
        same = [seen for seen in self.recent + self.late if seen.key == new.key]
        return windows.around(sorted(same, key=attrgetter("at")) if self.late else same, call.at, seconds)


def after_the_first(sightings: list[Sighting]) -> list[Burn]:
    # The first to arrive, so that a late event cannot make every one of the calls a repeat.
    return sorted((seen.number, seen.cost) for seen in sightings)[1:]


class Group(msgspec.Struct, array_like=True, gc=False):
    count: int = 0
    waiting: list[Burn] = []


def count_repeat(groups: dict[bytes, Group], key: str, burn: Burn, needed: int) -> tuple[int, list[Burn]]:
    """How often the key has been seen and, once that is enough, the burn of repeats not yet returned."""
    packed = windows.packed(key)
    group = groups.get(packed) or Group()
    windows.remember(groups, packed, group, _MAX_GROUPS)
    group.count += 1
    if group.count > 1:
        group.waiting.append(burn)
    if group.count < needed:
        del group.waiting[:-_MAX_WAITING_BURNS]
        return group.count, []
    repeats, group.waiting = group.waiting, []
    return group.count, repeats
