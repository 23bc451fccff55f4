"""The price columns of an export's rows.

At given rates, a cost is the sum of each count times the price of one. So the pricer is asked for those prices, and the
sums are made in whole picodollars. A row for which that would not be exact is priced by itself.
"""

from collections.abc import Hashable, Iterable, Sequence
from decimal import ROUND_DOWN, Context, Decimal
from functools import lru_cache, partial
from typing import NamedTuple, TypeVar

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from wastewatch.pricing.pricer import Pricer
from wastewatch.schemas.event import Usage
from wastewatch.schemas.export import REGION_TAG, ExportRow
from wastewatch.schemas.export_batch import ExportBatch
from wastewatch.schemas.money import PLACES
from wastewatch.sinks.clickhouse.ingest.rows import PRICE_COLUMNS, Row, values_of_prices

T = TypeVar("T", bound=Hashable)
Integers = NDArray[np.int64]

_MONEY = pa.decimal128(38, PLACES)
_STEP = Decimal(1).scaleb(-PLACES)
_CUTTING = Context(prec=50, rounding=ROUND_DOWN)
_MOST_PICODOLLARS = 2**62
_NO_PRICE = -1
_CACHED_RATES = 16_384
_MANY = 10**18
"""The price of so many of a unit shows the price of one, to more places than money has."""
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
"""A usage and a number of requests for each column of `_unit_counts`."""
_INPUT, _OUTPUT = slice(0, 4), slice(4, 6)


def usage_price_values(row: ExportRow, pricer: Pricer) -> Row:
    """The values of `rows.PRICE_COLUMNS`. A row with an empty token count has only the provider's figure."""
    price_as = partial(
        pricer.price_total,
        row.provider,
        usage=row.usage,
        timestamp=row.timestamp,
        requests=row.requests or 0,
        request_tokens=row.request_tokens,
        service_tier=row.service_tier,
        speed=row.speed,
        region=row.tags.get(REGION_TAG, ""),
    )
    lighter_model = pricer.lighter_model(row.provider, row.model) or ""
    price = price_as(row.model) if row.has_usage else None
    lighter = price_as(lighter_model, or_standard=True) if lighter_model and row.has_usage else None
    return values_of_prices(price or pricer.stand_in(row.provider, row.reported_cost_usd), lighter_model, lighter)


class _Terms(NamedTuple):
    """What rates depend on, beside a request's time and size."""

    provider: str
    model: str
    service_tier: str
    speed: str
    region: str
    or_standard: bool = False


def distinct(values: Iterable[T]) -> tuple[list[T], Integers]:
    """The distinct values, and each value's place among them."""
    places: dict[T, int] = {}
    codes = [places.setdefault(value, len(places)) for value in values]
    return list(places), np.array(codes, np.int64)


class BatchPricer:
    """For one thread."""

    def __init__(self, pricer: Pricer) -> None:
        self._pricer = pricer
        self._unit_prices = lru_cache(_CACHED_RATES)(self._ask_unit_prices)

    def price(self, batch: ExportBatch, counts: dict[str, Integers], has_usage: NDArray[np.bool_]) -> pa.Table:
        """It has the columns `rows.PRICE_COLUMNS`. `counts` has the batch's whole numbers, with 0 for unknown."""
        regions = batch.tags.get(REGION_TAG) or [""] * len(batch)
        found, codes = distinct(zip(batch.model, batch.service_tier, batch.speed, regions, strict=True))
        own = [_Terms(batch.provider, *each) for each in found]
        lighter_model = self._pricer.lighter_model
        lighter = [
            each._replace(model=lighter_model(each.provider, each.model) or "", or_standard=True) for each in own
        ]
        has_lighter = np.array([bool(each.model) for each in lighter])[codes]

        units = _unit_counts(counts)
        prices, lighter_prices = (self._prices(terms, codes, counts) for terms in (own, lighter))
        costs, lighter_costs = units * prices[:, :-2], units * lighter_prices[:, :-2]
        table = pa.table(
            [
                *(_money(costs[:, part].sum(axis=1)) for part in (slice(None), _INPUT, _OUTPUT)),
                _money(prices[:, -2]),
                _money(prices[:, -1]),
                pa.array([each.model for each in lighter]).take(codes),
                _money(lighter_costs.sum(axis=1), has_lighter),
            ],
            PRICE_COLUMNS,
        )
        is_exact = has_usage & _is_exact(units, prices) & (_is_exact(units, lighter_prices) | ~has_lighter)
        if is_exact.all():
            return table
        others = np.flatnonzero(~is_exact)
        alone = zip(*(usage_price_values(batch.row(index), self._pricer) for index in others.tolist()), strict=True)
        places = np.arange(len(batch))
        places[others] = len(batch) + np.arange(len(others))
        return pa.concat_tables([table, pa.table(list(map(_stored, alone)), schema=table.schema)]).take(places)

    def _prices(self, terms: Sequence[_Terms], codes: Integers, counts: dict[str, Integers]) -> Integers:
        """For each row, what `_ask_unit_prices` gives."""
        prices = np.empty((len(codes), len(_UNITS) + 2), np.int64)
        for code, each in enumerate(terms):
            rows = np.flatnonzero(codes == code)
            seconds, starts = self._pricer.steps(each.provider, each.model)
            sizes = [0, *(start + 1 for start in starts)]
            passed = np.searchsorted(starts, counts["request_tokens"][rows])
            steps, places = np.unique(counts["timestamp"][rows] // seconds * len(sizes) + passed, return_inverse=True)
            asked = [
                self._unit_prices(each, step // len(sizes) * seconds, sizes[step % len(sizes)])
                for step in steps.tolist()
            ]
            prices[rows] = np.array(asked)[places]
        return prices

    def _ask_unit_prices(self, terms: _Terms, timestamp: int, request_tokens: int) -> list[int]:
        """The picodollars of one of each of `_UNITS`, and then the two rates that are stored."""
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
        return [_picodollars(usd) for usd in (*each, *rates)]


def _unit_counts(counts: dict[str, Integers]) -> Integers:
    """No token is in two columns."""
    read, written, hour = (counts[f"cache_{part}_tokens"] for part in ("read", "write", "write_1h"))
    reasoning = counts["reasoning_tokens"]
    inputs = (counts["input_tokens"] - read - written, read, written - hour, hour)
    outputs = (counts["output_tokens"] - reasoning, reasoning)
    return np.stack([*inputs, *outputs, counts["web_searches"], counts["requests"]], axis=1)


def _is_exact(units: Integers, prices: Integers) -> NDArray[np.bool_]:
    """No part exceeds its whole, all that is used has a price in whole picodollars, and the sum does not overflow."""
    is_priced = ((units == 0) | ((units > 0) & (prices[:, :-2] != _NO_PRICE))).all(axis=1)
    fits = np.einsum("ij,ij->i", units, prices[:, :-2], dtype=np.float64) < _MOST_PICODOLLARS
    exact: NDArray[np.bool_] = is_priced & fits & (prices[:, -2:] != _NO_PRICE).all(axis=1)
    return exact


def _picodollars(usd: Decimal | None) -> int:
    amount = Decimal(_NO_PRICE) if usd is None else usd.scaleb(PLACES)
    return int(amount) if amount == int(amount) and amount < _MOST_PICODOLLARS else _NO_PRICE


def _money(picodollars: Integers, is_known: NDArray[np.bool_] | None = None) -> pa.Array:
    whole = pa.array(picodollars, mask=None if is_known is None else ~is_known)
    return whole.cast(pa.decimal128(38, 0)).view(_MONEY)


def _stored(values: Iterable[object]) -> list[object]:
    """A rate can have more places than its column."""
    return [value.quantize(_STEP, context=_CUTTING) if isinstance(value, Decimal) else value for value in values]
