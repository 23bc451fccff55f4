"""genai-prices' data: finds a model's entry, and reads its rates at a moment."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from decimal import Decimal
from functools import cache

from genai_prices.data_snapshot import find_provider_by_id
from genai_prices.types import (
    ModelInfo,
    ModelPrice,
    PriceVariant,
    Provider,
    StartDateConstraint,
    TieredPrices,
    TimeOfDateConstraint,
)

from wastewatch.pricing.rates import FEE, TOKEN_UNITS
from wastewatch.schemas.model_names import clean_name, is_bedrock_id, is_fine_tuned, last_part, undated

_GATEWAY = "openrouter"
_UNITS = {
    **{f"{unit}_mtok": (unit, 1_000_000) for unit in TOKEN_UNITS},
    "audio_hours": ("audio_minute", 60),
    "input_audio_hours": ("audio_minute", 60),
    "input_mchars": ("character", 1_000_000),
    "rerank_searches_kcount": ("rerank_search", 1000),
    "web_searches_kcount": ("web_search", 1000),
    "storage_searches_kcount": (f"{FEE}file_search", 1000),
    "output_citation_mtok": (f"{FEE}citation_tokens", 1_000_000),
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
        prices = [price for table in price_tables(self.model) for price in vars(table).values()]
        return tuple(sorted({tier.start for each in prices if isinstance(each, TieredPrices) for tier in each.tiers}))

    def lists(self, tier: str) -> bool:
        """Whether the registry has a price for the tier, even if that is the standard one."""
        return any(self._variants(*term) for term in _terms_of_tier(tier))

    def rates(self, moment: datetime, tokens: int = 0, tier: str = "", speed: str = "") -> dict[str, Decimal] | None:
        """For a request of that size. None if the registry has no price for the tier or the speed.

        Their prices start on the day on which the registry checked them. Before that, they keep their proportion
        to the standard price.
        """
        context, checked = {}, moment
        for terms in filter(None, [_terms_of_tier(tier), [("speed", speed)] if speed else []]):
            term = next((term for term in terms if self._variants(*term)), None)
            if term is None:
                return None
            context[term[0]] = term[1]
            checked = max(checked, min(_start(variant, moment) for variant in self._variants(*term)))
        rates = self._rates(checked, tokens, context)
        if checked == moment:
            return rates
        then, later = self._rates(moment, tokens, {}), self._rates(checked, tokens, {})
        return {unit: rate * rates[unit] / later[unit] if later.get(unit) else rate for unit, rate in then.items()}

    def _variants(self, key: str, value: str) -> list[PriceVariant]:
        return [variant for variant in self.model.price_variants or () if variant.when == {key: value}]

    def _rates(self, moment: datetime, tokens: int, context: dict[str, str]) -> dict[str, Decimal]:
        prices = self.model.get_prices(moment, context)
        rates = {}
        for key, (unit, per) in _UNITS.items():
            price = getattr(prices, key)
            if isinstance(price, TieredPrices):
                price = next((t.price for t in reversed(price.tiers) if tokens > t.start), price.base)
            if price is not None:
                rates[unit] = price / per
        return rates


def _terms_of_tier(tier: str) -> list[tuple[str, str]]:
    """The ways in which the registry may spell it."""
    if tier == "batch":
        return [("processing", tier)]
    return [("service_tier", name) for name in (("priority", "fast") if tier == "priority" else (tier,)) if name]


def _start(variant: PriceVariant, moment: datetime) -> datetime:
    """The same time of day, on the variant's first day if it has one."""
    if isinstance(variant.constraint, StartDateConstraint):
        return datetime.combine(variant.constraint.start_date, moment.timetz())
    return moment


def price_tables(model: ModelInfo) -> list[ModelPrice]:
    """Those of every day, tier and speed."""
    own = [model.prices] if isinstance(model.prices, ModelPrice) else [dated.prices for dated in model.prices]
    return own + [variant.prices for variant in model.price_variants or ()]


class Registry:
    def __init__(self, providers: list[Provider]) -> None:
        self.providers = providers
        self.models = {(provider.id, model.id): model for provider in providers for model in provider.models}

    def find_entry(self, provider: str, model: str) -> RegistryEntry | None:
        """The biller's own entry, else the vendor's. A gateway's is the last resort: it lags behind the vendor's."""
        for candidate, name in _candidates(self.providers, provider, model.strip().lower()):
            found = candidate.find_model(name, all_providers=self.providers) if candidate and name else None
            # A fine-tuned model costs more than its base model, so only an entry for fine-tunes will do.
            if candidate and found and (is_fine_tuned(found.id) or not is_fine_tuned(model)):
                return RegistryEntry(candidate.id, found)
        return None

    def over(self, older: "Registry") -> "Registry":
        """These prices, and the older registry's for the models that these lack."""
        providers = {provider.id: provider for provider in older.providers}
        for provider in self.providers:
            models = [_with_variants(model, older.models.get((provider.id, model.id))) for model in provider.models]
            models += [model for key, model in older.models.items() if key[0] == provider.id and key not in self.models]
            providers[provider.id] = replace(provider, models=models)
        return Registry(list(providers.values()))

    def repriced_since(self, older: "Registry") -> list[tuple[str, str]]:
        """The providers and ids of the models that both have, at different prices."""
        return [
            key
            for key, model in self.models.items()
            if (old := older.models.get(key))
            and (old.prices, old.price_variants or []) != (model.prices, model.price_variants or [])
        ]


def _with_variants(model: ModelInfo, old: ModelInfo | None) -> ModelInfo:
    """An earlier format of the data has no prices for tiers. They hold for as long as the standard ones do."""
    if old and model.price_variants is None and model.prices == old.prices:
        return replace(model, price_variants=old.price_variants)
    return model


@cache
def bundled() -> Registry:
    """The prices that came with the installed genai-prices."""
    from genai_prices.data import providers

    return Registry(providers)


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
