"""The cost of a call or of a usage total, recomputed from one registry."""

import logging
from bisect import bisect_left
from decimal import Decimal
from functools import lru_cache, partial
from typing import Any

from msgspec.structs import asdict, replace

from wastewatch.pricing import tiers
from wastewatch.pricing.downloads import PricesError, load_registry, stamp_of
from wastewatch.pricing.price_list import PriceList
from wastewatch.pricing.rates import Price, Rates, apply_rates, reported_price
from wastewatch.pricing.registry import Registry
from wastewatch.pricing.settings import PricingSettings
from wastewatch.schemas.event import Event, ModelPass, Usage
from wastewatch.schemas.times import to_datetime

log = logging.getLogger(__name__)

_NOTHING = Price()
_CACHED_MODELS = 4096
_CACHED_RATES = 16_384


class Pricer:
    """None is unpriced: the usage is unknown, or the price of the model, the tier or a used unit.

    It is thread-safe, with bounded caches. Only making one, which raises PricesError, and `refresh` read a file.
    """

    def __init__(self, settings: PricingSettings) -> None:
        self._settings, self._path = settings, settings.download_path
        self._stamp = stamp_of(self._path)
        self._use(load_registry(self._path, self._stamp))

    def _use(self, registry: Registry) -> None:
        own, changes = self._settings.prices, self._settings.quality_tier
        self._price_list = lru_cache(_CACHED_MODELS)(partial(PriceList, registry, own_prices=own))
        self._lighter = lru_cache(_CACHED_MODELS)(partial(tiers.lighter_model, registry, changes=changes))
        self._rates = lru_cache(_CACHED_RATES)(_resolve)

    def refresh(self) -> bool:
        """Takes up the downloaded prices if they have changed, and says whether it did. A bad file is logged."""
        stamp = stamp_of(self._path)
        if stamp == self._stamp:
            return False
        self._stamp = stamp
        try:
            self._use(load_registry(self._path, stamp))
        except PricesError as error:
            log.error("Prices stay as they were: %s", error)
            return False
        log.info("Prices have changed in %s, and apply from now on", self._path)
        return True

    def price(self, event: Event) -> Price | None:
        """What the call cost at its own time. A mark, and a failed call with no usage, cost nothing."""
        return self.price_as(event, event.model) or self.stand_in(event.provider, event.reported_cost_usd)

    def price_as(self, event: Event, model: str) -> Price | None:
        """What the same usage would have cost on a model of that provider. Never the provider's own figure.

        Another model that has no price on the call's tier or at its speed is taken at its standard price.
        """
        usage = event.usage
        if not event.is_call:
            return _NOTHING
        prices = self._price_list(event.provider, model)
        if prices.is_free or event.service_tier == "free":
            # Only the tokens are free.
            return apply_rates({}, Usage(web_searches=usage.web_searches if usage else 0), fees=event.fees)
        if usage is None or _is_empty(usage):
            if not event.succeeded:
                return _NOTHING
            if usage is None or (usage.input_tokens is None and usage.output_tokens is None):
                return None
        if event.passes:
            usage = _without(usage, event.passes)
        rates = self._call_rates(event, prices, usage, event.speed)
        if not rates and model != event.model:
            rates = self._rates_at(prices, event.timestamp, usage.input_tokens or 0, "", "", event.region)
        if event.succeeded and _lacks_a_billed_count(event.kind, usage, rates):
            return None
        price = apply_rates(rates, usage, fees=event.fees)
        return self._with_passes(price, event, model) if price and event.passes else price

    def stand_in(self, provider: str, reported_cost_usd: Decimal | float | None) -> Price | None:
        """The provider's own figure, for usage that would otherwise be unpriced."""
        # Gateways and instrumentations write 0 for a model that they cannot price either. OpenRouter bills the call.
        if reported_cost_usd is None or not (reported_cost_usd or provider == "openrouter"):
            return None
        return reported_price(Decimal(str(reported_cost_usd)))

    def price_total(
        self,
        provider: str,
        model: str,
        usage: Usage,
        timestamp: float,
        *,
        requests: int = 0,
        request_tokens: int = 0,
        service_tier: str = "",
        speed: str = "",
        region: str = "",
        or_standard: bool = False,
    ) -> Price | None:
        """What the summed usage of several requests cost.

        Long-context rates go by `request_tokens`, the input that each request is known to have had, never by the sum.
        `or_standard` takes the standard price where the tier or the speed has none.
        """
        prices = self._price_list(provider, model)
        if prices.is_free or service_tier == "free":
            return _NOTHING
        rates = self._rates_at(prices, timestamp, request_tokens, service_tier, speed, region)
        if not rates and or_standard:
            rates = self._rates_at(prices, timestamp, request_tokens, "", "", region)
        return apply_rates(rates, usage, requests)

    def steps(self, provider: str, model: str) -> tuple[int, tuple[int, ...]]:
        """Where a model's rates can change: at multiples of so many seconds, and above these inputs of a request."""
        prices = self._price_list(provider, model)
        return prices.steady_seconds, tuple(prices.long_context_starts)

    def token_rates(
        self, provider: str, model: str, timestamp: float, tokens: int, tier: str, speed: str, region: str
    ) -> tuple[float, ...] | None:
        """Of fresh input, reads, writes, longer writes and output, in a request with so much input."""
        rates = self._rates_at(self._price_list(provider, model), timestamp, tokens, tier, speed, region)
        if "input" not in rates:
            return None
        fresh = rates["input"]
        write = rates.get("cache_write", fresh)
        longer, output = rates.get("cache_write_1h", write), rates.get("output", 0)
        return tuple(map(float, (fresh, rates.get("cache_read", fresh), write, longer, output)))

    def lighter_model(self, model: str) -> str | None:
        """None unless the model is in the quality tier. Recommend it only where `price_as` finds it cheaper."""
        return self._lighter(model)

    def price_pass(self, event: Event, one: ModelPass, model: str = "") -> Price | None:
        """Of one of the call's passes. `model` stands for the call's own, where the pass names none."""
        prices = self._price_list(event.provider, one.model or model or event.model)
        rates = self._call_rates(event, prices, one.usage, "" if one.model else event.speed)
        return apply_rates(rates, one.usage, requests=0)

    def _with_passes(self, price: Price, event: Event, model: str) -> Price:
        unpriced = set(price.unpriced_fees)
        for each in event.passes:
            if part := self.price_pass(event, each, model):
                sums = {name: getattr(price, name) + getattr(part, name) for name in ("total", "input", "output")}
                price = replace(price, **sums)
            unpriced.update(part.unpriced_fees if part else [each.model or model])
        return replace(price, unpriced_fees=tuple(sorted(unpriced)))

    def _call_rates(self, event: Event, prices: PriceList, usage: Usage, speed: str) -> Rates:
        return self._rates_at(prices, event.timestamp, usage.input_tokens or 0, event.service_tier, speed, event.region)

    def _rates_at(self, prices: PriceList, timestamp: float, tokens: int, tier: str, speed: str, region: str) -> Rates:
        start = int(timestamp) // prices.steady_seconds * prices.steady_seconds
        return self._rates(prices, start, bisect_left(prices.long_context_starts, tokens), tier, speed, region)


def _resolve(prices: PriceList, start: int, starts_passed: int, tier: str, speed: str, region: str) -> Rates:
    request_tokens = prices.long_context_starts[starts_passed - 1] + 1 if starts_passed else 0
    region = "" if region.lower() == "global" else region.lower()
    return prices.rates(to_datetime(start), request_tokens, tier, speed, region)


def _without(usage: Usage, passes: list[ModelPass]) -> Usage:
    rest: dict[str, Any] = {
        name: count and max(count - sum(getattr(each.usage, name) or 0 for each in passes), 0)
        for name, count in asdict(usage).items()
    }
    return Usage(**rest)


def _is_empty(usage: Usage) -> bool:
    return not (
        usage.input_tokens
        or usage.output_tokens
        or usage.cache_read_tokens
        or usage.cache_write_tokens
        or usage.audio_seconds
        or usage.characters
        or usage.rerank_searches
        or usage.web_searches
    )


def _lacks_a_billed_count(kind: str, usage: Usage, rates: Rates) -> bool:
    if kind != "chat" and (usage.audio_seconds or usage.characters or usage.rerank_searches):
        return False
    lacks_output = usage.output_tokens is None and kind not in ("embedding", "rerank")
    return (usage.input_tokens is None and "input" in rates) or (lacks_output and "output" in rates)
