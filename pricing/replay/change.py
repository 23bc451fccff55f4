"""What a change is, and the replay of calls under some."""

from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from itertools import combinations, product
from typing import ClassVar, Self

import numpy as np

from wastewatch.pricing.replay.calls import Calls, Flags, Floats, Places
from wastewatch.schemas.errors import SettingsError

_MOST_TOKENS = 10**9
_FACTORS = {"k": 1000, "m": 1_000_000}


class Change:
    """Subclass this as a frozen dataclass in one file of `changes/`; it is found there."""

    name: ClassVar[str]
    rank: ClassVar[int]
    """Changes are made in this order: prices, the cache, and then the context."""
    risk: ClassVar[str] = ""
    """Empty if the answers stay the same."""

    @classmethod
    def parse(cls, text: str) -> Self:
        """From the value of its flag. Raises SettingsError."""
        if text.strip().lower() not in ("on", "true", "1"):
            raise SettingsError(f"{cls.name.replace('_', '-')} is true, or left out; not {text[:40]!r}")
        return cls()

    @property
    def value(self) -> int | str:
        """What `parse` makes it from."""
        return "on"

    @property
    def title(self) -> str:
        """What to do, as a sentence without its full stop."""
        raise NotImplementedError

    @property
    def assumptions(self) -> list[str]:
        raise NotImplementedError

    def touches(self, calls: Calls) -> Flags:
        """A thread in which this holds for no call stays as it is, whatever other changes do to it."""
        raise NotImplementedError

    def apply(self, calls: Calls) -> Calls:
        raise NotImplementedError

    def skips(self, calls: Calls) -> dict[str, Flags]:
        """The priced calls that it is meant for and cannot be replayed on, by the reason."""
        return {}

    def ends(self) -> tuple["Change", "Change"]:
        """Itself under the assumptions that save least, and those that save most."""
        return self, self

    def setting(self, program: str) -> str:
        """What to paste, for `claude_code`, `codex`, or the API of a provider such as `anthropic`."""
        return ""


def replay(calls: Calls, changes: Iterable[Change]) -> Calls:
    for change in sorted(changes, key=lambda change: change.rank):
        calls = change.apply(calls)
    return calls


def saving(calls: Calls, changes: Sequence[Change]) -> Floats:
    """Of each call: its cost, less its cost with these changes. A call that they leave alone saves exactly 0."""
    return savings(calls, [changes])[0]


def savings(calls: Calls, variants: Sequence[Sequence[Change]]) -> list[Floats]:
    """`saving` for each list of changes, replaying only the threads that it touches."""
    touches = {change: change.touches(calls) for change in {change for changes in variants for change in changes}}
    cost, found = None, dict[tuple[Change, ...], Floats]()
    # A change that touches nothing changes nothing.
    effective = [tuple(change for change in changes if touches[change].any()) for changes in variants]
    for changes in dict.fromkeys(effective):
        found[changes] = np.zeros(len(calls))
        if changes:
            cost = calls.cost() if cost is None else cost
            places = calls.threads_with(np.logical_or.reduce([touches[change] for change in changes]))
            found[changes][places] = cost[places] - replay(calls.take(places), changes).cost()
    return [found[changes] for changes in effective]


def overlaps(calls: Calls, choices: Sequence[Sequence[Change]]) -> Iterator[tuple[tuple[Change, ...], Places, Floats]]:
    """For each way to take at most one change from each list: what it saves beyond its smaller combinations.

    So the saving of any combination is the sum over all that it contains. Each is replayed only on the threads that
    all its changes touch, because it is 0 on the others.
    """
    cost, known = calls.cost(), dict[tuple[Change, ...], tuple[Places, Floats]]()
    touched = {change: calls.threads_with(change.touches(calls)) for changes in choices for change in changes}
    for choice in product(*([None, *(change for change in changes if len(touched[change]))] for changes in choices)):
        if not (changes := tuple(filter(None, choice))):
            continue
        if not any(choice[1:]):
            known = {some: found for some, found in known.items() if some[0] not in choices[0]}
        places = touched[changes[-1]]
        if len(changes) > 1:
            among = known[changes[:-1]][0]
            places = among[np.isin(among, places, kind="table")]
        beyond = cost[places] - replay(calls.take(places), changes).cost() if len(places) else cost[places]
        for size in range(1, len(changes) if len(places) else 0):
            for theirs, saved in (known[some] for some in combinations(changes, size)):
                beyond -= saved[np.searchsorted(theirs, places)]
        known[changes] = places, beyond
        yield changes, places, beyond


def with_ends(changes: Sequence[Change]) -> list[Sequence[Change]]:
    """The variants for a saving and its range."""
    return [changes, [change.ends()[0] for change in changes], [change.ends()[1] for change in changes]]


def to_usd(amount: float) -> Decimal:
    """Without the last digits of a float, which depend on the order of a sum."""
    return round(Decimal(amount), 8) + 0


def parse_tokens(text: str, name: str, least: int) -> int:
    """Such as 200000, 200,000, 200k or 1m."""
    digits = text.strip().lower().replace(",", "").replace("_", "").replace(" ", "")
    try:
        tokens = float(digits.removesuffix("k").removesuffix("m")) * _FACTORS.get(digits[-1:], 1)
    except ValueError:
        tokens = 0
    if not least <= tokens <= _MOST_TOKENS:
        flag = name.replace("_", "-")
        raise SettingsError(
            f"{flag} takes {least:,} to {_MOST_TOKENS:,} tokens, like 200000 or 200k; not {text[:40]!r}"
        )
    return round(tokens)


def unknown_cache(calls: Calls) -> dict[str, Flags]:
    """The `skips` of a change to the cache."""
    lacking = calls.has_prompt & ~calls.has_cache & (calls.size >= calls.minimum)
    return {"their cached tokens are unknown, or their model has no cheaper reads": lacking}
