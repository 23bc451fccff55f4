"""The price columns of an export's rows, for an import and for a reprice.

At given rates, a cost is the sum of each count times the price of one. So the pricer is asked for those prices once,
and Arrow makes the sums for many rows at a time, in exact decimals.
"""

from collections.abc import Iterable
from decimal import Decimal
from functools import lru_cache, reduce
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from wastewatch.pricing.pricer import Pricer
from wastewatch.schemas.event import Usage
from wastewatch.schemas.export import PARTS
from wastewatch.schemas.money import PLACES
from wastewatch.sinks.clickhouse.ingest.rows import MAX_USD, PRICE_COLUMNS

Integers = NDArray[np.int64]

TERMS = ("provider", "model", "service_tier", "speed", "region")
COUNTS = ("timestamp", "request_tokens", "requests", "input_tokens", "output_tokens", *PARTS)
_CACHED_RATES = 16_384
_MANY = 10**18
"""The price of so many of a unit shows the price of one, to more places than money has."""
_COUNT, _UNIT_PRICE, _MONEY = pa.decimal256(19, 0), pa.decimal256(48, PLACES + 18), pa.decimal128(38, PLACES)
_UNITS = (
    (Usage(input_tokens=_MANY), 0),
    (Usage(input_tokens=_MANY, cache_read_tokens=_MANY), 0),
    (Usage(input_tokens=_MANY, cache_write_tokens=_MANY), 0),
    (Usage(input_tokens=_MANY, cache_write_tokens=_MANY, cache_write_1h_tokens=_MANY), 0),
    (Usage(output_tokens=_MANY), 0),
    (Usage(output_tokens=_MANY, reasoning_tokens=_MANY), 0),
    (Usage(web_searches=_MANY), 0),
    (Usage(), _MANY),
)
"""A usage and a number of requests for each of `_unit_counts`."""
_INPUT, _OUTPUT, _FEES = slice(0, 4), slice(4, 6), slice(6, 8)


class _Terms(NamedTuple):
    """What rates depend on, beside a request's time and size."""

    provider: str
    model: str
    service_tier: str
    speed: str
    region: str
    or_standard: bool


class _Costs(NamedTuple):
    """A value for each row. `total` is null where a row has no price."""

    total: pa.Array
    input: pa.Array
    output: pa.Array
    input_rate: pa.Array
    cache_read_rate: pa.Array


class ExportPricer:
    """For one thread."""

    def __init__(self, pricer: Pricer) -> None:
        self._pricer = pricer
        self._unit_prices = lru_cache(_CACHED_RATES)(self._ask_unit_prices)

    def price(self, rows: pa.Table) -> pa.Table:
        """`PRICE_COLUMNS` for rows that have `TERMS`, `COUNTS` with 0 for unknown, `has_usage` and `reported_cost_usd`.

        A row without usage or without a price takes the provider's own figure, which has no parts and no rates.
        """
        found, codes = distinct(zip(*(rows[name].to_pylist() for name in TERMS), strict=True))
        own = [_Terms._make((*each, False)) for each in found]
        lighter = [each._replace(model=self._pricer.lighter_model(each.model) or "", or_standard=True) for each in own]
        counts = {name: rows[name].to_numpy() for name in COUNTS}
        has_usage = rows["has_usage"].to_numpy()
        has_lighter = np.array([bool(each.model) for each in lighter])[codes]

        costs = self._costs(own, codes, counts, has_usage)
        is_priced = costs.total.is_valid()
        total = pc.coalesce(costs.total, self._stand_ins(rows, is_priced))
        lighter_total = self._costs(lighter, codes, counts, has_usage & has_lighter).total
        return pa.table(
            [
                total,
                *(pc.if_else(is_priced, part, None) for part in (costs.input, costs.output)),
                *(pc.if_else(is_priced, rate, pa.scalar(0, _MONEY)) for rate in costs[-2:]),
                pa.array([each.model for each in lighter]).take(codes),
                pc.if_else(total.is_valid(), lighter_total, None),
            ],
            PRICE_COLUMNS,
        )

    def _costs(
        self, terms: list[_Terms], codes: Integers, counts: dict[str, Integers], is_wanted: NDArray[np.bool_]
    ) -> _Costs:
        """`codes` has each row's place in `terms`."""
        prices, places = self._prices(terms, codes, counts)
        *unit_prices, input_rate, cache_read_rate = (pa.array(each, _UNIT_PRICE) for each in zip(*prices, strict=True))
        amounts: list[pa.Array | None] = []
        for used, price in zip(_unit_counts(counts), unit_prices, strict=True):
            is_wanted = is_wanted & ((used == 0) | price.is_valid().to_numpy(zero_copy_only=False)[places])
            of_one = price.fill_null(Decimal(0))
            amounts.append(pc.multiply(pa.array(used).cast(_COUNT), of_one.take(places)) if used.any() else None)
        inputs, outputs, fees = (_sum(amounts[part], len(codes)) for part in (_INPUT, _OUTPUT, _FEES))
        total = _money(_sum([inputs, outputs, fees], len(codes)), "half_to_even")
        rates = [_money(rate, "towards_zero").take(places) for rate in (input_rate, cache_read_rate)]
        total = pc.if_else(reduce(pc.and_, (rate.is_valid() for rate in rates), pa.array(is_wanted)), total, None)
        return _Costs(total, _money(inputs, "half_to_even"), _money(outputs, "half_to_even"), *rates)

    def _prices(
        self, terms: list[_Terms], codes: Integers, counts: dict[str, Integers]
    ) -> tuple[list[list[Decimal | None]], Integers]:
        """The answers of `_ask_unit_prices` that the rows need, and each row's place among them."""
        prices: list[list[Decimal | None]] = []
        places = np.empty(len(codes), np.int64)
        for code, each in enumerate(terms):
            rows = np.flatnonzero(codes == code)
            seconds, starts = self._pricer.steps(each.provider, each.model)
            sizes = [0, *(start + 1 for start in starts)]
            passed = np.searchsorted(starts, counts["request_tokens"][rows])
            steps, among = np.unique(counts["timestamp"][rows] // seconds * len(sizes) + passed, return_inverse=True)
            places[rows] = len(prices) + among
            prices += [
                self._unit_prices(each, step // len(sizes) * seconds, sizes[step % len(sizes)])
                for step in steps.tolist()
            ]
        return prices, places

    def _ask_unit_prices(self, terms: _Terms, timestamp: int, request_tokens: int) -> list[Decimal | None]:
        """The dollars of one of each of `_UNITS`, and then the two rates that are stored."""
        prices = [
            self._pricer.price_total(
                terms.provider,
                terms.model,
                usage,
                timestamp,
                requests=requests,
                request_tokens=request_tokens,
                service_tier=terms.service_tier,
                speed=terms.speed,
                region=terms.region,
                or_standard=terms.or_standard,
            )
            for usage, requests in _UNITS
        ]
        rates = [prices[-1].input_rate, prices[-1].cache_read_rate] if prices[-1] else [None, None]
        each = [price.total / _MANY if price else None for price in prices]
        return [None if usd is None else Decimal(f"{usd:.{_UNIT_PRICE.scale}f}") for usd in (*each, *rates)]

    def _stand_ins(self, rows: pa.Table, is_priced: pa.Array) -> pa.Array:
        figures: list[Decimal | None] = [None] * len(rows)
        places = pc.indices_nonzero(pc.invert(is_priced))
        unpriced = rows.select(["provider", "reported_cost_usd"]).take(places).to_pydict().values()
        for place, provider, usd in zip(places.to_pylist(), *unpriced, strict=True):
            price = self._pricer.stand_in(provider, None if usd is None else Decimal(usd))
            figures[place] = price.total if price and price.total <= MAX_USD else None
        return pa.array(figures, _MONEY)


def distinct(values: Iterable[tuple[str, ...]]) -> tuple[list[tuple[str, ...]], Integers]:
    """The distinct values, and each value's place among them."""
    places: dict[tuple[str, ...], int] = {}
    codes = [places.setdefault(value, len(places)) for value in values]
    return list(places), np.array(codes, np.int64)


def _unit_counts(counts: dict[str, Integers]) -> list[Integers]:
    """No token is in two of them."""
    read, written, output = counts["cache_read_tokens"], counts["cache_write_tokens"], counts["output_tokens"]
    hour, reasoning = (
        np.minimum(counts["cache_write_1h_tokens"], written),
        np.minimum(counts["reasoning_tokens"], output),
    )
    inputs = [np.maximum(counts["input_tokens"] - read - written, 0), read, written - hour, hour]
    return [*inputs, output - reasoning, reasoning, counts["web_searches"], counts["requests"]]


def _sum(amounts: Iterable[pa.Array | None], rows: int) -> pa.Array:
    present = [each for each in amounts if each is not None]
    return reduce(pc.add, present) if present else pa.repeat(pa.scalar(0, _UNIT_PRICE), rows)


def _money(amounts: pa.Array, rounding: str) -> pa.Array:
    """Null for an amount that is too large to store."""
    fits = pc.less_equal(amounts, pa.scalar(MAX_USD))
    return pc.round(pc.if_else(fits, amounts, None), PLACES, round_mode=rounding).cast(_MONEY)
