"""What recent calls cost and who has claimed it, so that each wasted dollar is credited once.

Where a call has no price, its tokens stand in for dollars. They only choose a severity, and are never an amount.
Each claim is also kept as a share of its call, from which storage works out the dollars at any prices.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from decimal import ROUND_DOWN, Decimal
from itertools import accumulate
from operator import attrgetter
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from wastewatch.schemas.detection import Share
from wastewatch.schemas.event import Usage
from wastewatch.schemas.money import PLACES

ZERO = Decimal(0)
NAMED_CALLS = 256
_SMALLEST = Decimal(1).scaleb(-PLACES)
_number = attrgetter("number")

Burn = tuple[int, Decimal]
"""A call, by its number in the execution, and the dollars of it that a rule counts.

Of a call that has no cost, zero is all of it, and a negative amount is that part of `NO_COST`.
"""
NO_COST = Decimal(-1)
"""Divide this in place of a cost of zero, so that the size of the part is not lost."""
WHOLE = Share(cost=1.0)
_ONLY_WHOLE = (WHOLE,)
_CACHED_SHARE = 0.1
_TOKENS_PER_AUDIO_SECOND = 15
"""At the default `tokens_per_usd`, this makes a minute count for about what Deepgram bills."""
_RECALLED_CALLS = 64
_MOST_TOKENS = 2**62

Tokens = tuple[int, int]
"""A call, by its number in the execution, and the tokens of it that a rule counts."""


def share(amount: Decimal, part: float, whole: float = 1) -> Decimal:
    """`part` in `whole` of the amount, rounded down, and never more than all or less than none."""
    if part <= 0 or whole <= 0:
        return ZERO
    return (amount * Decimal(min(part, whole)) / Decimal(whole)).quantize(_SMALLEST, ROUND_DOWN)


def fraction(part: float, whole: float) -> float:
    """From 0 to 1."""
    return min(part / whole, 1.0) if part > 0 and whole > 0 else 0.0


def covers(one: Share, other: Share) -> bool:
    """Whether the one is at least the other at any prices."""
    if one.cost >= 1 or one == other:
        return True
    if any(each.unread_tokens or each.written_tokens or each.written_1h_tokens for each in (one, other)):
        return False
    return one.cost >= other.cost + max(other.input - one.input, 0) + max(other.above_lighter - one.above_lighter, 0)


Turns = list[tuple[int, Share]]
"""The claims on a call in their order, each with the place of its detection."""


def shares_of(holder: int, turns: Turns) -> tuple[Share, ...]:
    """As a claim lists them."""
    return tuple([each if place == holder else replace(each, is_taken=True) for place, each in turns])


class LedgerEntry(msgspec.Struct, array_like=True, gc=False):
    number: int
    event_id: str
    cost: Decimal
    held: dict[int, Decimal] | None = None
    """Dollars claimed, by the detection's place in the execution."""
    unpriced_tokens: int = 0
    """What stands in for the cost of a call that has none."""
    is_empty: bool = False
    """Whether it used nothing, and so costs nothing at any prices."""
    turns: Turns | None = None
    """None while every claim is a fraction of a known cost, which `held` tells as well."""

    def share_of(self, amount: Decimal) -> Share:
        """Of a burn's amount."""
        if amount < ZERO:
            return Share(-float(amount))
        return WHOLE if amount >= self.cost else Share(float(amount / self.cost))

    def as_shares(self, amount: Decimal) -> tuple[Share, ...]:
        return _ONLY_WHOLE if amount >= self.cost else (self.share_of(amount),)

    def is_plain(self, part: Share | None) -> bool:
        """Whether its dollars keep their proportions at any prices, with a claim on that part or a fraction of all."""
        return part is None and self.turns is None and bool(self.cost)

    def turns_with(self, holder: int, amount: Decimal, part: Share | None) -> Turns | None:
        """The claims on it with this one last. None if that adds nothing at any prices."""
        if self.is_empty:
            return None
        turns, part = self.turns, part or self.share_of(amount)
        if turns is None:
            held = self.held or {}
            turns = list(zip(held, map(self.share_of, accumulate(held.values())), strict=True))
        for _, earlier in turns:
            if covers(earlier, part):
                return None
        return [*turns, (holder, part)]

    def unclaimed(self, amount: Decimal) -> Decimal:
        """What the amount exceeds the claims on this call by. It may be negative."""
        amount = min(amount, self.cost)
        return amount - sum(self.held.values()) if self.held else amount

    def give(self, holder: int, gain: Decimal) -> Decimal:
        """Returns the gain, or zero for one that is negative."""
        if gain <= 0:
            return ZERO
        held = self.held or {}
        self.held = held | {holder: held.get(holder, ZERO) + gain}
        return gain


class Balance(msgspec.Struct, array_like=True, gc=False):
    """The ledger's sums at one moment, by which the calls after it can be added up when they are too old to name."""

    at: float
    cost: Decimal
    claimed: Decimal
    number: int = 2**62
    """Of the latest call."""


class OlderBurn(NamedTuple):
    """The calls from some time on that are too old to name."""

    since: float
    cost: Decimal
    unclaimed: Decimal


class Ledger(msgspec.Struct, array_like=True, gc=False):
    entries: list[LedgerEntry] = []
    older: LedgerEntry = msgspec.field(default_factory=lambda: LedgerEntry(0, "", ZERO))
    """All calls that have left `entries`, as one. Its number is the last of them."""
    older_claimed: Decimal = ZERO

    def add(
        self, number: int, event_id: str, cost: Decimal, unpriced_tokens: int = 0, is_empty: bool = False
    ) -> LedgerEntry | None:
        """Returns the call that leaves `entries` to make room, if one does."""
        self.entries.append(LedgerEntry(number, event_id, cost, None, unpriced_tokens, is_empty))
        if len(self.entries) <= NAMED_CALLS:
            return None
        oldest = self.entries.pop(0)
        self.older.number = oldest.number
        self.older.cost += oldest.cost
        self.older_claimed += sum((oldest.held or {}).values())
        return oldest

    def since(self, number: int) -> list[Burn]:
        """The whole cost of each named call after that event."""
        return [(e.number, e.cost) for e in self.entries[bisect_right(self.entries, number, key=_number) :]]

    def balance(self, at: float) -> Balance:
        cost = sum((entry.cost for entry in self.entries), self.older.cost)
        claimed = sum((usd for entry in self.entries for usd in (entry.held or {}).values()), self.older_claimed)
        return Balance(at, cost, claimed, self.entries[-1].number if self.entries else 0)

    def older_since(self, balance: Balance) -> OlderBurn | None:
        """What `since` leaves out. Any claim made after the balance may be on these calls, so all count against it."""
        cost = self.older.cost - balance.cost
        claimed = max(self.older_claimed - balance.claimed, ZERO)
        if cost > 0 or self.older.number > balance.number:
            return OlderBurn(balance.at, max(cost, ZERO), max(cost - claimed, ZERO))
        return None

    def entry(self, number: int) -> LedgerEntry:
        """Of a call. `older` if it is too old to name."""
        if number <= self.older.number:
            return self.older
        latest = self.entries[-1]
        return latest if latest.number == number else self.entries[bisect_left(self.entries, number, key=_number)]

    def unpriced_tokens(self, number: int) -> int:
        """Of a call. Zero if it has a price, or is too old to name."""
        place = bisect_left(self.entries, number, key=_number)
        return next((entry.unpriced_tokens for entry in self.entries[place : place + 1] if entry.number == number), 0)

    def claim(self, holder: int, entry: LedgerEntry, amount: Decimal) -> Decimal:
        """Gives the holder what the amount exceeds earlier claims on that call by, and returns that gain.

        Two rules' parts of one call may be the same dollars, so the larger counts and not their sum.
        """
        left = entry.unclaimed(amount)
        return entry.give(holder, left - self.older_claimed if entry is self.older else left)

    def claim_older(self, holder: int, amount: Decimal) -> Decimal:
        """Like `claim`, for dollars of older calls that the holder has not claimed before. Returns the gain.

        The amount must leave out what was claimed of those calls while they had names. What others have claimed
        since may be on the same calls, so it is taken off here.
        """
        held = self.older.held or {}
        of_others = sum((usd for place, usd in held.items() if place != holder), ZERO)
        left = self.older.unclaimed(self.older.cost) - self.older_claimed
        return self.older.give(holder, min(amount - of_others, left))


def input_weight(usage: Usage | None, tokens: float) -> int:
    """Of that many of a call's input tokens. Ten that are read from the cache count as one."""
    if not (usage and usage.input_tokens):
        return 0
    cached = min(usage.cache_read_tokens / usage.input_tokens, 1)
    return round(min(tokens, usage.input_tokens) * (1 - (1 - _CACHED_SHARE) * cached))


def weight(usage: Usage | None) -> int:
    """Of a whole call."""
    if usage is None:
        return 0
    tokens = input_weight(usage, usage.input_tokens or 0) + (usage.output_tokens or 0)
    return tokens or round(usage.audio_seconds * _TOKENS_PER_AUDIO_SECOND) or usage.characters


class UnpricedBurn(msgspec.Struct, omit_defaults=True, gc=False):
    """What a detection has burned in calls without a price, apart from work that had an excuse."""

    tokens: int = 0
    recent: dict[int, int] = {}
    """The latest calls in `tokens`, so that naming one again adds nothing."""
    forgotten: int = 0

    def add(self, calls: Iterable[Tokens]) -> None:
        for number, tokens in calls:
            if number > self.forgotten and (more := tokens - self.recent.get(number, 0)) > 0:
                self.recent[number] = tokens
                self.tokens = min(self.tokens + more, _MOST_TOKENS)
        if len(self.recent) > 2 * _RECALLED_CALLS:
            self.forgotten = sorted(self.recent)[-_RECALLED_CALLS - 1]
            self.recent = {number: tokens for number, tokens in self.recent.items() if number > self.forgotten}

    def stand_in(self, tokens_per_usd: int) -> Decimal:
        """What it counts for against a threshold in dollars."""
        return Decimal(self.tokens) / tokens_per_usd
