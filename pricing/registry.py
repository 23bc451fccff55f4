"""The one place that knows genai-prices: finds a model's entry, and reads its rates at a moment."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal

from genai_prices.data_snapshot import find_provider_by_id, get_snapshot
from genai_prices.types import ModelInfo, ModelPrice, Provider, TieredPrices, TimeOfDateConstraint

from wastewatch.pricing.names import clean_name, is_bedrock_id, is_fine_tuned, last_part, undated
from wastewatch.pricing.rates import FEE, TOKEN_UNITS

_GATEWAY = "openrouter"
_UNITS = {
    **{f"{unit}_mtok": (unit, 1_000_000) for unit in TOKEN_UNITS},
    "audio_hours": ("audio_minute", 60),
    "input_audio_hours": ("audio_minute", 60),
    "input_mchars": ("character", 1_000_000),
    "rerank_searches_kcount": ("rerank_search", 1000),
    "web_searches_kcount": ("web_search", 1000),
    "storage_searches_kcount": (f"{FEE}file_search", 1000),
    "requests_kcount": ("request", 1000),
}


@dataclass(frozen=True)
class RegistryEntry:
    """One model in one provider's price list."""

    provider: str
    model: ModelInfo

    @property
    def varies_by_hour(self) -> bool:
        dated = self.model.prices if isinstance(self.model.prices, list) else []
        constraints = [price.constraint for price in dated] + [v.constraint for v in self.model.price_variants or ()]
        return any(isinstance(constraint, TimeOfDateConstraint) for constraint in constraints)

    @property
    def long_context_starts(self) -> tuple[int, ...]:
        """The sizes of request above which some price changes, on any day and tier."""
        own = self.model.prices
        lists = [own] if isinstance(own, ModelPrice) else [dated.prices for dated in own]
        lists += [variant.prices for variant in self.model.price_variants or ()]
        tiered = [price for prices in lists for price in vars(prices).values() if isinstance(price, TieredPrices)]
        return tuple(sorted({tier.start for price in tiered for tier in price.tiers}))

    def lists(self, tier: str, moment: datetime) -> bool:
        """Whether the registry has checked this tier's prices by then, even if it found them to be the standard ones.

        A model that has other service tiers, and this one on no day, has no prices of its own for it.
        """
        key = _context_key(tier)
        alike = [variant for variant in self.model.price_variants or () if key in variant.when]
        variants = [variant for variant in alike if variant.when[key] == tier] or alike
        return any(not variant.constraint or variant.constraint.active(moment) for variant in variants)

    def rates(self, moment: datetime, request_tokens: int = 0, tier: str = "", speed: str = "") -> dict[str, Decimal]:
        context = {_context_key(tier): tier, "speed": speed}
        prices = self.model.get_prices(moment, context)
        rates = {}
        for key, (unit, per) in _UNITS.items():
            price = getattr(prices, key)
            if isinstance(price, TieredPrices):
                price = next((t.price for t in reversed(price.tiers) if request_tokens > t.start), price.base)
            if price is not None:
                rates[unit] = price / per
        return rates


def _context_key(tier: str) -> str:
    return "processing" if tier == "batch" else "service_tier"


def find_entry(provider: str, model: str) -> RegistryEntry | None:
    """The biller's own entry, else the vendor's. A gateway's entry is the last resort: it lags behind the vendor's."""
    providers = get_snapshot().providers
    for candidate, name in _candidates(providers, provider, model.strip().lower()):
        found = candidate.find_model(name, all_providers=providers) if candidate and name else None
        # A fine-tuned model costs more than its base model, so only an entry for fine-tunes will do.
        if candidate and found and (is_fine_tuned(found.id) or not is_fine_tuned(model)):
            return RegistryEntry(candidate.id, found)
    return None


def _candidates(providers: list[Provider], provider: str, model: str) -> Iterator[tuple[Provider | None, str]]:
    name = clean_name(model)
    spellings = list(dict.fromkeys([last_part(model), name, undated(name)]))
    if is_bedrock_id(model):
        yield find_provider_by_id(providers, "aws"), last_part(model)

    biller = find_provider_by_id(providers, provider) if provider else None
    if biller and biller.id != _GATEWAY:
        yield from ((biller, spelling) for spelling in [model, *spellings])

    # A route such as `groq/llama-3.3-70b` or `anthropic/claude-opus-5` names who serves the model.
    route = model.split("/")
    for position, part in enumerate(route[:-1]):
        if (named := find_provider_by_id(providers, part)) and named.id != _GATEWAY:
            yield from ((named, spelling) for spelling in ["/".join(route[position + 1 :]), *spellings])

    vendors = [vendor for vendor in providers if vendor.model_match and vendor.model_match.is_match(name)]
    if not vendors and not biller:
        # Their embedding, image and older models have names that the registry does not tie to a vendor.
        vendors = [vendor for vendor in providers if vendor.id in ("openai", "cohere")]
    yield from ((vendor, spelling) for vendor in vendors for spelling in spellings)

    if len(route) > 1 and (not biller or biller.id == _GATEWAY):
        slug = "/".join(route[-2:])
        gateway = find_provider_by_id(providers, _GATEWAY)
        yield from ((gateway, spelling) for spelling in (slug, slug.partition(":")[0], undated(slug.partition(":")[0])))
