from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from wastewatch.pricing.replay.calls import Calls, Flags
from wastewatch.pricing.replay.change import Change
from wastewatch.pricing.replay.tariffs import Tariff, Tariffs
from wastewatch.pricing.service_tiers import tier_name
from wastewatch.schemas.errors import SettingsError

TIERS = ("batch", "flex")


@dataclass(frozen=True)
class Tier(Change):
    tier: str
    hits_cache: bool = True

    name = "tier"
    rank = 20
    risk = "An answer can take up to a day, and the job has to fetch it later."

    @classmethod
    def parse(cls, text: str) -> Self:
        if (tier := text.strip().lower()) in TIERS:
            return cls(tier)
        raise SettingsError(f"tier is batch or flex; not {text[:40]!r}")

    @property
    def value(self) -> str:
        return self.tier

    @property
    def title(self) -> str:
        return f"Send the calls on the {self.tier} tier"

    @property
    def assumptions(self) -> list[str]:
        return [
            f"The same tokens have the {self.tier} tier's prices, and nobody waits for the answers. "
            "At the low end, calls come too far apart to read from the cache."
        ]

    def ends(self) -> tuple[Change, Change]:
        return replace(self, hits_cache=False), self

    def touches(self, calls: Calls) -> Flags:
        return np.array([tier_name(row.tier) != self.tier for row in calls.tariffs.rows], bool)[calls.tariff]

    def skips(self, calls: Calls) -> dict[str, Flags]:
        lacks = np.array([not self._swapped(calls.tariffs, row) for row in calls.tariffs.rows], bool)[calls.tariff]
        return {f"their model has no price on the {self.tier} tier": self.touches(calls) & lacks}

    def setting(self, program: str) -> str:
        return {
            "anthropic": "In the SDK: client.messages.batches.create(requests=[...])",
            "openai": 'In the SDK: client.batches.create(input_file_id=..., endpoint=..., completion_window="24h")',
            "google": "In the SDK: client.batches.create(model=..., src=[...])",
        }.get(program, "Send the job's requests through the provider's batch API")

    def apply(self, calls: Calls) -> Calls:
        rows = calls.tariffs.rows
        swaps = [self._swapped(calls.tariffs, row) for row in rows]
        where = self.touches(calls) & np.array([swap is not None for swap in swaps], bool)[calls.tariff]
        tariffs = Tariffs(calls.tariffs.pricer, [*rows, *(swap or row for swap, row in zip(swaps, rows, strict=True))])
        calls = replace(calls, tariffs=tariffs, tariff=calls.tariff + len(rows) * where)
        if self.hits_cache:
            return calls
        lost = calls.read * where
        return replace(calls, read=calls.read - lost, written=calls.written + lost * calls.needs_mark)

    def _swapped(self, tariffs: Tariffs, row: Tariff) -> Tariff | None:
        swap = row._replace(tier=self.tier, speed="", stored_rates=())
        return swap if tariffs.listed(swap) else None


@dataclass(frozen=True)
class JobTier(Tier):
    """For the calls that are no part of a conversation."""

    @property
    def title(self) -> str:
        return f"Run the daily job on the {self.tier} tier"

    def touches(self, calls: Calls) -> Flags:
        return super().touches(calls) & ~calls.in_conversation
