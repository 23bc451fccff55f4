"""One model's list prices: the registry's entry, and what providers publish that the registry lacks."""

import re
from collections.abc import Iterable
from datetime import date, datetime
from decimal import Decimal

from wastewatch.pricing.rates import FEE, scaled
from wastewatch.pricing.registry import RegistryEntry
from wastewatch.schemas.model_names import clean_name, undated

Factors = list[tuple[re.Pattern[str], Decimal]]


def _factors(*rows: tuple[str, str]) -> Factors:
    return [(re.compile(pattern), Decimal(factor)) for pattern, factor in rows]


# Times the standard price, by "tier biller model". The registry's own price for a tier comes first.
_TIERS = _factors(
    (r"(batch|flex) (openai|anthropic|google|azure|aws|mistral) ", "0.5"),
    (r"flex groq ", "1"),
    (r"priority google gemini", "1.8"),
    (r"priority aws (?!claude|grok|gpt-\d)", "1.75"),
    (r"ultrafast (openai|aws) gpt-(6-astra|6\.1-sol)$", "6"),
    (r"ultrafast aws gpt-6\.2-astra$", "3"),
)
# Times the price of fresh input, for a write that is kept for an hour (Claude) or for 12 hours (GPT).
_LONG_WRITES = _factors(("claude", "2"), ("gpt", "2.5"))
_CLAUDE_WEB_SEARCH = Decimal("0.01")
SEARCH_CONTEXT_FEES = (f"{FEE}search_context_medium", f"{FEE}search_context_high")
_DEEPSEEK_WEEKENDS = date(2026, 8, 23)


def _factor(factors: Factors, text: str) -> Decimal | None:
    return next((factor for pattern, factor in factors if pattern.match(text)), None)


class ListPrices:
    def __init__(self, biller: str, model: str, entry: RegistryEntry | None, factor: Decimal = Decimal(1)) -> None:
        """Token prices are `factor` times the entry's."""
        self.biller = biller
        self.entry = entry
        self._name = undated(clean_name(model))
        self._factor = factor
        self.long_write_factor = _factor(_LONG_WRITES, self._name)

    def tier_factor(self, tier: str) -> Decimal | None:
        """For a tier that the registry does not list. None if its price is unknown."""
        if tier == "flex" and self.entry and self.entry.lists("priority"):
            # The registry has been through this model's tiers, and found no flex price.
            return None
        return _factor(_TIERS, f"{tier} {self.biller} {self._name}") if tier else Decimal(1)

    def rates(self, moment: datetime, tokens: int = 0, tier: str = "", speed: str = "") -> dict[str, Decimal] | None:
        """None if the tier or the speed has no price. A model that is unknown has no units."""
        entry, factor = self.entry, self.tier_factor(tier)
        if entry is None:
            return None if speed or factor is None else {}
        if tier == "flex" and factor == Decimal("0.5") and not entry.lists(tier) and entry.lists("batch"):
            tier = "batch"
        if entry.lists(tier):
            factor = Decimal(1)
        else:
            tier = ""
        rates = entry.rates(self._billed_at(moment), tokens, tier, speed)
        if rates is None or factor is None:
            return None
        return scaled(rates, factor * self._factor) | dict(self._fees(rates))

    def _billed_at(self, moment: datetime) -> datetime:
        """DeepSeek's weekends are off-peak all day, but the registry can only tell hours apart."""
        is_weekend = moment.weekday() >= 5 and moment.date() >= _DEEPSEEK_WEEKENDS
        has_peaks = self.biller == "deepseek" and re.match(r"deepseek-(flash|v4)", self._name)
        return moment.replace(hour=12) if is_weekend and has_peaks else moment

    def _fees(self, rates: dict[str, Decimal]) -> Iterable[tuple[str, Decimal]]:
        if self.biller in ("anthropic", "google") and self._name.startswith("claude"):
            # It is the same for every Claude and on Vertex AI, but the registry has it for only some entries.
            yield "web_search", rates.get("web_search", _CLAUDE_WEB_SEARCH)
        if self.biller == "perplexity" and self._name.startswith("sonar"):
            if high := rates.get("request"):
                # The registry has only the dearest size. A request pays for the default one, and a larger one adds.
                low, medium = map(Decimal, ("0.006", "0.01") if self._name.endswith("pro") else ("0.005", "0.008"))
                yield from (("request", low), ("web_search", Decimal(0)))
                yield from zip(SEARCH_CONTEXT_FEES, (medium - low, max(high - low, Decimal(0))), strict=True)
            elif "web_search" in rates:
                yield from ((fee, Decimal(0)) for fee in SEARCH_CONTEXT_FEES)
