from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from wastewatch.pricing.cache_terms import EXTENDED_RETENTION, LIFETIMES, cache_terms, expected_lifetime
from wastewatch.pricing.replay.calls import Calls, Flags, Floats
from wastewatch.pricing.replay.change import Change, unknown_cache
from wastewatch.schemas.errors import SettingsError
from wastewatch.schemas.phrases import duration, listed


@dataclass(frozen=True)
class CacheLifetime(Change):
    seconds: int = 0
    """0 for the longer one that each call could have asked for."""
    is_doubtful: bool = False
    is_hopeful: bool = False

    name = "cache_lifetime"
    rank = 50

    @classmethod
    def parse(cls, text: str) -> Self:
        if seconds := LIFETIMES.get(text.strip().lower()):
            return cls(seconds)
        raise SettingsError(f"cache-lifetime is one of {listed(list(LIFETIMES), 9)}; not {text[:40]!r}")

    @property
    def value(self) -> str:
        return next((name for name, seconds in LIFETIMES.items() if seconds == self.seconds), "")

    @property
    def title(self) -> str:
        return f"Keep the cache for {duration(self.seconds)}" if self.seconds else "Keep the cache for longer"

    @property
    def assumptions(self) -> list[str]:
        sentences = [
            "Writes cost what that lifetime costs, and a call after a pause hits or misses by it. Other misses stay.",
            "Other threads keep a shared start in the cache. The low end does not count on that.",
        ]
        if self.seconds == EXTENDED_RETENTION:
            sentences.append("A day is a maximum, so one hour is counted on. The high end takes the whole day.")
        return sentences

    def ends(self) -> tuple[Change, Change]:
        return replace(self, is_doubtful=True), replace(self, is_hopeful=self.seconds == EXTENDED_RETENTION)

    def touches(self, calls: Calls) -> Flags:
        return calls.has_cache & (self._seconds(calls) > 0)

    def skips(self, calls: Calls) -> dict[str, Flags]:
        return unknown_cache(calls) | {"their model has no such lifetime": calls.has_cache & ~self.touches(calls)}

    def apply(self, calls: Calls) -> Calls:
        where = self.touches(calls)
        if self.is_doubtful:
            where &= calls.has_earlier | ~(calls.pause > calls.lifetime)
            # Their writes still cost what the lifetime costs.
            longer = np.where(self.touches(calls), self._seconds(calls) == calls.longer_seconds, calls.longer_share)
            calls = replace(calls, longer_share=longer)
        return calls.kept_for(self._seconds(calls), where, shares_start=not self.is_doubtful)

    def _seconds(self, calls: Calls) -> Floats:
        if not self.seconds:
            return calls.longer_seconds
        seconds = self.seconds if self.is_hopeful else expected_lifetime(self.seconds)
        offered = [self.seconds in cache_terms(row.model).lifetimes for row in calls.tariffs.rows]
        return np.where(offered, float(seconds), 0.0)[calls.tariff]
