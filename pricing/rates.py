"""What each unit of one model costs at one moment, and the arithmetic from a usage to dollars."""

from collections.abc import Mapping
from decimal import Context, Decimal

import msgspec

from wastewatch.schemas.event import Usage
from wastewatch.schemas.money import PLACES

ZERO = Decimal(0)
TOKEN_UNITS = (
    "input",
    "output",
    "cache_read",
    "cache_write",
    "cache_write_1h",
    "input_audio",
    "cache_audio_read",
    "output_audio",
    "input_image",
    "output_image",
    "output_reasoning",
)
FEE = "fee:"
"""In front of a name in an event's `fees`, it makes the name of a unit."""
_STEP = Decimal(1).scaleb(-PLACES)
_WIDE = Context(prec=50)

Rates = Mapping[str, Decimal]
"""Dollars for one of each unit that has a price: a token unit, audio_minute, character, rerank_search, web_search,
request or a fee."""


class Price(msgspec.Struct, frozen=True, gc=False):
    """Dollars for one usage. `total` also holds fees that are neither input nor output, such as web searches."""

    total: Decimal = ZERO
    input: Decimal = ZERO
    output: Decimal = ZERO
    input_rate: Decimal = ZERO
    cache_read_rate: Decimal = ZERO
    unpriced_fees: tuple[str, ...] = ()
    """The fees, and the models of passes, that `total` leaves out for want of a price."""
    is_reported: bool = False
    """Whether `total` is the provider's own figure, which has no parts or rates."""
    cache_write_rate: Decimal = ZERO
    cache_write_1h_rate: Decimal = ZERO


def reported_price(usd: Decimal) -> Price:
    return Price(_rounded(usd), is_reported=True)


def is_fee(unit: str) -> bool:
    return unit == "web_search" or unit.startswith(FEE)


def scaled(rates: Rates, factor: Decimal) -> dict[str, Decimal]:
    """Discounts and surcharges are on tokens, not on fees."""
    return {unit: rate * factor if unit in TOKEN_UNITS else rate for unit, rate in rates.items()}


def apply_rates(rates: Rates, usage: Usage, requests: int = 1, fees: Mapping[str, int] | None = None) -> Price | None:
    """None if the work itself has no price. A fee without one is named in the result, and left out of its total.

    Tokens, seconds, characters and rerank searches are different measures of the same work, and a provider may
    report more of them than it bills. One measure with a price is enough.
    """
    input_tokens = max(usage.input_tokens or 0, usage.cache_read_tokens + usage.cache_write_tokens)
    output_tokens = usage.output_tokens or 0
    used = bool(input_tokens or output_tokens)
    priced = used and (not input_tokens or "input" in rates) and (not output_tokens or "output" in rates)
    input_cost = _input_cost(rates, usage, input_tokens) if input_tokens and "input" in rates else ZERO
    output_cost = _output_cost(rates, usage, output_tokens) if output_tokens and "output" in rates else ZERO

    if usage.audio_seconds or usage.characters or usage.rerank_searches:
        used = True
        measures = {
            "audio_minute": Decimal(str(usage.audio_seconds)) / 60,
            "character": Decimal(usage.characters),
            "rerank_search": Decimal(usage.rerank_searches),
        }
        for unit, count in measures.items():
            if count and unit in rates:
                input_cost += count * rates[unit]
                priced = True

    fee_cost, unpriced_fees = ZERO, []
    if "request" in rates:
        fee_cost = requests * rates["request"]
        priced = priced or all(unit == "request" or is_fee(unit) for unit in rates)
    if used and not priced:
        return None
    if usage.web_searches or fees:
        counts = {f"{FEE}{name}": count for name, count in (fees or {}).items()} | {"web_search": usage.web_searches}
        fee_cost += sum(count * rates[unit] for unit, count in counts.items() if unit in rates)
        unpriced_fees = sorted(unit.removeprefix(FEE) for unit, count in counts.items() if count and unit not in rates)
    input_rate = rates.get("input", ZERO)
    write_rate = rates.get("cache_write", input_rate)
    return Price(
        _rounded(input_cost + output_cost + fee_cost),
        _rounded(input_cost),
        _rounded(output_cost),
        input_rate,
        rates.get("cache_read", input_rate),
        tuple(unpriced_fees),
        cache_write_rate=write_rate,
        cache_write_1h_rate=rates.get("cache_write_1h", write_rate),
    )


def _input_cost(rates: Rates, usage: Usage, tokens: int) -> Decimal:
    read, written = usage.cache_read_tokens, usage.cache_write_tokens
    if not (written or usage.input_audio_tokens or usage.input_image_tokens):
        return (tokens - read) * rates["input"] + read * rates.get("cache_read", rates["input"])
    cached_audio = 0
    if "cache_audio_read" in rates:
        cached_audio = min(usage.cache_audio_read_tokens, read, usage.input_audio_tokens)
    hour = min(usage.cache_write_1h_tokens, written) if "cache_write_1h" in rates else 0
    parts = (
        ("cache_audio_read", cached_audio),
        ("cache_read", read - cached_audio),
        ("cache_write_1h", hour),
        ("cache_write", written - hour),
        ("input_audio", usage.input_audio_tokens - cached_audio),
        ("input_image", usage.input_image_tokens),
    )
    return _cost_of_parts(rates, "input", tokens, parts)


def _output_cost(rates: Rates, usage: Usage, tokens: int) -> Decimal:
    parts = (
        ("output_audio", usage.output_audio_tokens),
        ("output_image", usage.output_image_tokens),
        ("output_reasoning", usage.reasoning_tokens),
    )
    return _cost_of_parts(rates, "output", tokens, parts)


def _cost_of_parts(rates: Rates, whole: str, tokens: int, parts: tuple[tuple[str, int], ...]) -> Decimal:
    """Each part at its own price if it has one, and the rest at the whole's. No token is billed twice."""
    cost = ZERO
    for unit, count in parts:
        if count and unit in rates:
            count = min(count, tokens)
            cost += count * rates[unit]
            tokens -= count
    return cost + tokens * rates[whole]


def _rounded(amount: Decimal) -> Decimal:
    return _WIDE.quantize(amount, _STEP)
