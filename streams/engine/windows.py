"""Memory of a bounded size for executions of any length: sliding windows in event time, counts, and a Bloom filter."""

import hashlib
from bisect import bisect_left, bisect_right, insort
from functools import lru_cache
from operator import attrgetter
from typing import TypeVar

import msgspec

# Unix seconds as floats are exact to a quarter of a microsecond; windows include both edges.
EDGE = 5e-7
_KEPT_FOR_LATE_EVENTS = 16
_time = attrgetter("at")
_HASHER = hashlib.blake2b(digest_size=8)
"""Copying it is quicker than making one."""
_BYTES = 65_536
_PROBES = 8


class Timed(msgspec.Struct, array_like=True, gc=False):
    at: float


T = TypeVar("T", bound=Timed)
K = TypeVar("K")
V = TypeVar("V")


def add(entries: list[T], entry: T, seconds: float, limit: int) -> None:
    """Puts the entry where it belongs in time, and drops what is long past or over the limit."""
    if entries and entry.at < entries[-1].at:
        insort(entries, entry, key=_time)
    else:
        entries.append(entry)
    oldest = entry.at - seconds * 1.25
    while len(entries) > limit or (len(entries) > _KEPT_FOR_LATE_EVENTS and entries[0].at < oldest):
        del entries[0]


def around(entries: list[T], at: float, seconds: float) -> list[T]:
    """The window that looks back from `at`; for a late event, the fullest window that holds it."""
    start, end = bisect_left(entries, at - seconds - EDGE, key=_time), bisect_right(entries, at + EDGE, key=_time)
    for later in range(end, bisect_right(entries, at + seconds + EDGE, end, key=_time)):
        first = bisect_left(entries, entries[later].at - seconds - EDGE, key=_time)
        if later + 1 - first > end - start:
            start, end = first, later + 1
    return entries[start:end]


def remember(table: dict[K, V], key: K, value: V, limit: int) -> None:
    """Sets the key as the newest, and forgets the oldest past the limit."""
    table.pop(key, None)
    table[key] = value
    if len(table) > limit:
        del table[next(iter(table))]


def packed(*parts: str) -> bytes:
    """Eight bytes that stand for the parts, the same in every process."""
    hasher = _HASHER.copy()
    hasher.update("\0".join(parts).encode())
    return hasher.digest()


packed_id = lru_cache(maxsize=1024)(packed)
"""For a tool call's id, which is asked about several times in a row."""


class BloomFilter(msgspec.Struct, gc=False):
    """Keys are eight bytes of a hash.

    It takes a new key for a known one less than once in a million times when it holds 10,000 keys, once in 3,000 times
    at 30,000, and once in 7 at 100,000.
    """

    bits: bytearray = msgspec.field(default_factory=lambda: bytearray(_BYTES))
    count: int = 0

    def add(self, key: bytes) -> None:
        self.count += 1
        for bit in self._probes(key):
            self.bits[bit >> 3] |= 1 << (bit & 7)

    def __contains__(self, key: bytes) -> bool:
        return all(self.bits[bit >> 3] >> (bit & 7) & 1 for bit in self._probes(key))

    def _probes(self, key: bytes) -> list[int]:
        first, step, size = int.from_bytes(key[:4]), int.from_bytes(key[4:]) | 1, 8 * len(self.bits)
        return [(first + n * step) % size for n in range(_PROBES)]
