"""One model's rates: the registry's entry, with tier discounts, shipped estimates and users' own prices."""

from collections.abc import Sequence
from datetime import datetime
from decimal import Decimal

from wastewatch.pricing.names import clean_name, prices_model
from wastewatch.pricing.rates import FEE, TOKEN_UNITS, Rates, is_fee
from wastewatch.pricing.registry import find_entry
from wastewatch.pricing.settings import OwnPrice
from wastewatch.pricing.surcharges import regional_factor

_HALF_PRICE_TIERS = ("batch", "flex")
_HALF_PRICE_PROVIDERS = ("openai", "anthropic", "google", "azure", "aws", "mistral")
_OTHER_UNITS = ("audio_minute", "character", "rerank_search", "web_search", "request")
_CLAUDE_WEB_SEARCH = Decimal("0.01")


class PriceList:
    """Resolving takes tens of microseconds and more, so callers keep the list and the rates that it gives."""

    def __init__(self, provider: str, model: str, own_prices: Sequence[OwnPrice]) -> None:
        self._provider = provider.strip().lower()
        self._name = clean_name(model)
        self._entry = find_entry(self._provider, model)
        self._biller = self._entry.provider if self._entry else self._provider
        self._own = [
            own
            for own in own_prices
            if prices_model(own.model, model) and own.provider.lower() in ("", self._provider or self._biller)
        ]
        self._regional_factor = regional_factor(self._biller, model)
        self.is_free = model.strip().lower().endswith(":free")
        self.long_context_starts = self._entry.long_context_starts if self._entry else ()
        self.steady_seconds = 60 if self._entry and self._entry.varies_by_hour else 86_400
        """Rates do not change within a UTC period of this length."""

    def rates(self, moment: datetime, request_tokens: int, tier: str, speed: str, region: str = "") -> Rates:
        """Only the units that have a price."""
        standard: dict[str, Decimal] = {}
        rates: dict[str, Decimal] = {}
        halved = tier in _HALF_PRICE_TIERS and self._biller in _HALF_PRICE_PROVIDERS
        discount = Decimal("0.5") if halved else Decimal(1)
        if entry := self._entry:
            standard = entry.rates(moment)
            # The registry lists these tiers only for some models, and only from the day on which it checked them.
            if not halved or entry.lists(tier, moment):
                rates = entry.rates(moment, request_tokens, tier, speed)
            elif entry.lists("batch", moment):
                rates = entry.rates(moment, request_tokens, "batch", speed)
            else:
                rates = _scaled(entry.rates(moment, request_tokens, "", speed), discount)

        for unit, rate in self._own_rates(moment).items():
            if standard.get(unit):
                rates[unit] = rate * rates[unit] / standard[unit]
            else:
                rates[unit] = rate * discount if unit in TOKEN_UNITS else rate
        if not standard and all(map(is_fee, rates)):
            rates |= self._estimates()
        if self._biller == "anthropic" or (self._biller == "google" and self._name.startswith("claude")):
            # It is the same for every Claude and on Vertex AI, but the registry has it for only some entries.
            rates.setdefault("web_search", _CLAUDE_WEB_SEARCH)
        return _scaled(rates, self._regional_factor) if region else rates

    def _own_rates(self, moment: datetime) -> dict[str, Decimal]:
        rates: dict[str, Decimal] = {}
        for own in self._own:
            if own.since is None or own.since <= moment.date():
                rates |= {u: p / 1_000_000 for u in TOKEN_UNITS if (p := getattr(own, f"{u}_mtok")) is not None}
                rates |= {u: p for u in _OTHER_UNITS if (p := getattr(own, u)) is not None}
                rates |= {f"{FEE}{name}": price for name, price in own.fees.items()}
        return rates

    def _estimates(self) -> Rates:
        """List prices that the registry lacks. They differ by plan."""
        if self._provider == "deepgram" or (not self._provider and self._name.startswith("nova-")):
            return {"audio_minute": Decimal("0.0043")}
        if self._provider == "elevenlabs" or self._name.startswith("eleven_"):
            return {"character": Decimal("0.00018")}
        return {"rerank_search": Decimal("0.002")}


def _scaled(rates: Rates, factor: Decimal) -> dict[str, Decimal]:
    """Discounts and surcharges are on tokens, not on fees."""
    return {unit: rate * factor if unit in TOKEN_UNITS else rate for unit, rate in rates.items()}
