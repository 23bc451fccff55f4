"""Rows that are priced together cost what the pricer gives for each by itself."""

import random
from decimal import ROUND_DOWN, Decimal

import pyarrow as pa
import pytest

from wastewatch.pricing.pricer import Pricer
from wastewatch.schemas.event import Usage
from wastewatch.schemas.export import PARTS
from wastewatch.settings import Settings
from wastewatch.sinks.clickhouse.imports.prices import ExportPricer
from wastewatch.sinks.clickhouse.ingest.rows import _price_values

PRICES = [
    {"model": "thirds", "input_mtok": "0.333333333", "output_mtok": "1.0000005"},
    {"model": "by-request", "request": "0.004"},
    {"model": "input-only", "input_mtok": 1},
    {"model": "thinker", "input_mtok": 1, "output_mtok": 2, "output_reasoning_mtok": 7, "since": "2026-03-02"},
]
MODELS = {
    "anthropic": ["claude-opus-4-6", "claude-sonnet-4-5", "thirds", "acme-9"],
    "openai": ["gpt-5.4", "text-embedding-3-small", "by-request", "input-only", "thinker", ""],
    "openrouter": ["google/gemini-2.5-pro", "deepseek/deepseek-chat", "openai/gpt-5.4:free", "acme/unknown"],
    "deepseek": ["deepseek-chat"],
}


def odd_row(dice):
    def count():
        return dice.choice([0, 0, dice.randrange(100), dice.randrange(10**6)])

    provider, read, written = dice.choice([*MODELS]), count(), count()
    return {
        "provider": provider,
        "model": dice.choice(MODELS[provider]),
        "service_tier": dice.choice(["", "", "batch", "free"]),
        "speed": dice.choice(["", "", "", "fast"]),
        "region": dice.choice(["", "us"]),
        "timestamp": 1_772_323_200 + dice.randrange(6) * 28_800,
        "request_tokens": dice.choice([0, 200_000, 200_001, 272_001]),
        "requests": dice.choice([0, 1, 40]),
        "input_tokens": dice.choice([0, 10**13, *[read + written + count()] * 10]),
        "output_tokens": count(),
        "cache_read_tokens": read,
        "cache_write_tokens": written,
        "cache_write_1h_tokens": dice.randint(0, written + 1),
        "reasoning_tokens": dice.choice([0, 0, 20]),
        "web_searches": dice.choice([0, 0, 3]),
        "has_usage": dice.random() < 0.9,
        "reported_cost_usd": dice.choice([None, Decimal(0), Decimal("1.25")]),
    }


def priced_alone(row, pricer):
    def price_as(model, **more):
        usage = Usage(**{name: row[name] for name in ("input_tokens", "output_tokens", *PARTS)})
        terms = {name: row[name] for name in ("requests", "request_tokens", "service_tier", "speed", "region")}
        price = pricer.price_total(row["provider"], model, usage, row["timestamp"], **terms, **more)
        return price if row["has_usage"] else None

    lighter = pricer.lighter_model(row["model"]) or ""
    price = price_as(row["model"]) or pricer.stand_in(row["provider"], row["reported_cost_usd"])
    values = _price_values(price, lighter, price_as(lighter, or_standard=True) if lighter else None)
    return tuple(each.quantize(Decimal("1e-12"), ROUND_DOWN) if isinstance(each, Decimal) else each for each in values)


@pytest.mark.parametrize("size", [1, 3, 2000])
def test_a_table_has_the_prices_of_its_rows(size):
    dice, pricer = random.Random(size), Pricer(Settings(prices=PRICES))
    rows, export_pricer = [odd_row(dice) for _ in range(min(200 * size, 2000))], ExportPricer(pricer)
    tables = [export_pricer.price(pa.Table.from_pylist(rows[at : at + size])) for at in range(0, len(rows), size)]
    together = [tuple(row.values()) for row in pa.concat_tables(tables).to_pylist()]
    assert together == [priced_alone(row, pricer) for row in rows]
    assert {(row[0] is None, row[1] is None) for row in together} == {(False, False), (False, True), (True, True)}
