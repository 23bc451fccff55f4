"""Measuring several sides in turns, so that a change in the machine's speed reaches all of them alike."""

import statistics
from collections.abc import Callable, Iterable
from typing import TypeVar

T = TypeVar("T")

OURS, LAST_RELEASE, PEER = "wastewatch", "last release", "TokenSentinel"


def in_turns(sides: dict[str, Callable[[int], T]], rounds: int) -> dict[str, list[T]]:
    """Each side's result in each round. A side is given the round's number, and another starts each round."""
    names = list(sides)
    results: dict[str, list[T]] = {name: [] for name in names}
    for number in range(rounds):
        for place in range(len(names)):
            name = names[(number + place) % len(names)]
            results[name].append(sides[name](number))
    return results


def median_ratio(numerators: Iterable[float], denominators: Iterable[float]) -> float:
    """Of each round's own ratio."""
    return statistics.median(one / other for one, other in zip(numerators, denominators, strict=True))
