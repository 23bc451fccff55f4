"""One model's rates: its list prices, with users' own prices, shipped estimates and regional surcharges."""

import re
from collections.abc import Sequence
from datetime import date, datetime
from decimal import Decimal

from wastewatch.pricing.list_prices import SEARCH_CONTEXT_FEES, ListPrices
from wastewatch.pricing.rates import FEE, TOKEN_UNITS, ZERO, Rates, is_fee, scaled
from wastewatch.pricing.registry import Registry
from wastewatch.pricing.service_tiers import speed_name, tier_name
from wastewatch.pricing.settings import OwnPrice
from wastewatch.schemas.model_names import clean_name, is_bedrock_id, last_part, prices_model

GOVCLOUD = "us-gov"
_TENTH_MORE = Decimal("1.1")
_CLAUDE_BEFORE_4_5 = r"claude-(?:[23]|v1|instant|4-(?:opus|sonnet)|(?:opus|sonnet)-4(?:-[01])?(?:-\d{8})?$)"
_GEMINI_SINCE = date(2026, 7, 1)
_SURCHARGES = [
    (biller, re.compile(models), factor)
    for biller, models, factor in [
        ("anthropic", "claude", _TENTH_MORE),
        ("azure", "claude", _TENTH_MORE),
        ("google", rf"(?!{_CLAUDE_BEFORE_4_5})claude", _TENTH_MORE),
        ("google", r"gemini-[3-9](?!.*preview)", _TENTH_MORE),
        ("openai", r"gpt-(?:5\.[4-9]|[6-9])", _TENTH_MORE),
        ("mistral", "", _TENTH_MORE),
        ("together", "", Decimal("1.25")),
    ]
]
_OTHER_UNITS = ("audio_minute", "character", "rerank_search", "web_search", "request")


def regional_factor(biller: str, model: str, day: date) -> Decimal:
    """What token prices are multiplied by when a call names a region. A Bedrock id has its region's price already."""
    name = clean_name(model)
    factors = (factor for own, models, factor in _SURCHARGES if own == biller and models.match(name))
    is_exempt = is_bedrock_id(model) or (name.startswith("gemini") and day < _GEMINI_SINCE)
    return Decimal(1) if is_exempt else next(factors, Decimal(1))


def is_govcloud_id(model: str) -> bool:
    return last_part(model).startswith(f"{GOVCLOUD}.")


def govcloud_terms(model: str) -> tuple[str, str, Decimal]:
    """The provider and model whose price a Bedrock model's in AWS GovCloud goes by, and the factor on that price."""
    name = clean_name(model)
    if name.startswith("claude"):
        return "anthropic", name, Decimal("1.2")
    if re.match(r"gpt-\d", name):
        return "openai", name, Decimal("1.35")
    return "aws", last_part(model).removeprefix(f"{GOVCLOUD}."), Decimal("1.2")


class PriceList:
    """Resolving takes tens of microseconds and more, so callers keep the list and the rates that it gives."""

    def __init__(self, registry: Registry, provider: str, model: str, own_prices: Sequence[OwnPrice]) -> None:
        self._provider = provider.strip().lower()
        self._model, self._name = model, clean_name(model)
        entry = registry.find_entry(self._provider, model)
        biller = entry.provider if entry else self._provider
        self._list = self._govcloud_list = ListPrices(biller, model, entry)
        if self._provider == "aws" or is_govcloud_id(model):
            seller, name, factor = govcloud_terms(model)
            self._govcloud_list = ListPrices("aws", model, registry.find_entry(seller, name), factor)
        if is_govcloud_id(model):
            self._list = self._govcloud_list
        self._own = [
            own
            for own in own_prices
            if prices_model(own.model, model) and own.provider.lower() in ("", self._provider or self._list.biller)
        ]
        self.is_free = model.strip().lower().endswith(":free")
        entries = [prices.entry for prices in (self._list, self._govcloud_list) if prices.entry]
        self.long_context_starts = tuple(sorted({start for each in entries for start in each.long_context_starts}))
        self.steady_seconds = 60 if any(each.varies_by_hour for each in entries) else 86_400
        """Rates do not change within a UTC period of this length."""

    def rates(self, moment: datetime, request_tokens: int, tier: str, speed: str, region: str = "") -> Rates:
        """Only the units that have a price, and none if the tier or the speed has no price."""
        tier, speed = tier_name(tier, self._provider), speed_name(speed)
        listed = self._govcloud_list if region.startswith(GOVCLOUD) else self._list
        rates = self._with_own(listed, moment, request_tokens, tier, speed)
        if (tier or speed) and (own := self._own_prices(moment, tier, speed)):
            short, sized = (self._with_own(listed, moment, tokens, "", "") for tokens in (0, request_tokens))
            rates = _on_own_tier(own, short, sized, rates)
        return scaled(rates, regional_factor(listed.biller, self._model, moment.date())) if region else rates

    def _with_own(self, listed: ListPrices, moment: datetime, tokens: int, tier: str, speed: str) -> dict[str, Decimal]:
        """An own price for the standard tier moves with the list price: by the tier, and by the request's size."""
        rates, standard = listed.rates(moment, tokens, tier, speed), listed.rates(moment) or {}
        if rates is None:
            return {}
        factor = rates["input"] / standard["input"] if standard.get("input") else listed.tier_factor(tier) or 1
        own = _units(self._own_prices(moment, "", ""))
        if "request" in own:
            rates |= {fee: ZERO for fee in SEARCH_CONTEXT_FEES if fee in rates}
        for unit, rate in own.items():
            if standard.get(unit) and unit not in SEARCH_CONTEXT_FEES:
                rates[unit] = rate * rates[unit] / standard[unit]
            else:
                rates[unit] = rate * factor if unit in TOKEN_UNITS else rate
        if not standard and all(map(is_fee, rates)):
            rates |= self._estimates()
        if listed.long_write_factor and "cache_write" in rates and "input" in rates:
            rates.setdefault("cache_write_1h", rates["input"] * listed.long_write_factor)
        return rates

    def _own_prices(self, moment: datetime, tier: str, speed: str) -> list[OwnPrice]:
        return [
            own
            for own in self._own
            if (tier_name(own.service_tier), speed_name(own.speed)) == (tier, speed)
            and (own.since is None or own.since <= moment.date())
        ]

    def _estimates(self) -> Rates:
        """List prices that the registry lacks. They differ by plan."""
        if self._provider == "deepgram" or (not self._provider and self._name.startswith("nova-")):
            return {"audio_minute": Decimal("0.0043")}
        if self._provider == "elevenlabs" or self._name.startswith("eleven_"):
            return {"character": Decimal("0.00018")}
        return {"rerank_search": Decimal("0.002")}


def _units(prices: Sequence[OwnPrice]) -> dict[str, Decimal]:
    rates: dict[str, Decimal] = {}
    for own in prices:
        rates |= {u: p / 1_000_000 for u in TOKEN_UNITS if (p := getattr(own, f"{u}_mtok")) is not None}
        rates |= {u: p for u in _OTHER_UNITS if (p := getattr(own, u)) is not None}
        rates |= {f"{FEE}{name}": price for name, price in own.fees.items()}
    return rates


def _on_own_tier(prices: Sequence[OwnPrice], short: Rates, sized: Rates, known: Rates) -> dict[str, Decimal]:
    """A tier's rates by the user's entries for it.

    `short` and `sized` are the standard rates of a short request and of this one. `known` is the tier's, if it has any.
    """
    multipliers = [own.multiplier for own in prices if own.multiplier is not None]
    rates = scaled(sized, multipliers[-1]) if multipliers else dict(known)
    own = _units(prices)
    if not rates:
        # The parts of the input and of the output follow their whole, so that a cache read keeps its discount.
        for unit, rate in sized.items():
            whole = "output" if unit.startswith("output") else "input"
            if unit not in TOKEN_UNITS:
                rates[unit] = rate
            elif whole in own and short.get(whole):
                rates[unit] = rate * own[whole] / short[whole]
    return rates | {unit: rate * sized[unit] / short[unit] if short.get(unit) else rate for unit, rate in own.items()}
