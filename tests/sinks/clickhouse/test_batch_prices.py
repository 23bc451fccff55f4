"""Rows that are priced together cost what each costs by itself."""

import random
from decimal import ROUND_DOWN, Decimal

import pytest

from tests.support.storage import database  # noqa: F401
from wastewatch.pricing.pricer import Pricer
from wastewatch.schemas.event import Usage
from wastewatch.schemas.export import REGION_TAG, ExportRow
from wastewatch.schemas.export_batch import ExportBatch
from wastewatch.settings import Settings
from wastewatch.sinks.clickhouse.imports import prices, store
from wastewatch.sinks.clickhouse.imports.prices import usage_price_values
from wastewatch.sinks.clickhouse.imports.store import store_export
from wastewatch.sinks.clickhouse.ingest.rows import PRICE_COLUMNS

PRICES = [
    {"model": "thirds", "input_mtok": "0.333333333", "output_mtok": "1.0000005"},
    {"model": "by-request", "request": "0.004"},
    {"model": "thinker", "input_mtok": 1, "output_mtok": 2, "output_reasoning_mtok": 7, "since": "2026-03-02"},
]
MODELS = {
    "anthropic": ["claude-opus-4-6", "claude-sonnet-4-5", "thirds", "acme-9"],
    "openai": ["gpt-5.4", "text-embedding-3-small", "by-request", "thinker", ""],
    "openrouter": ["google/gemini-2.5-pro", "deepseek/deepseek-chat", "openai/gpt-5.4:free", "acme/unknown"],
    "deepseek": ["deepseek-chat"],
}


def odd_row(dice, provider, number):
    def count():
        return dice.choice([0, 0, dice.randrange(100), dice.randrange(10**6)])

    read, written = count(), count()
    usage = Usage(
        input_tokens=dice.choice([None, 10**13, *[read + written + count()] * 10]),
        output_tokens=dice.choice([None, *[count()] * 10]),
        cache_read_tokens=read,
        cache_write_tokens=written,
        cache_write_1h_tokens=dice.randint(0, written),
        reasoning_tokens=dice.choice([0, 0, 20]),
        web_searches=dice.choice([0, 0, 3]),
    )
    return ExportRow(
        id=f"{number:04}",
        provider=provider,
        layout="made-up",
        grouped_by=("model",),
        timestamp=1_772_323_200 + dice.randrange(6) * 28_800,
        bucket_seconds=1,
        model=dice.choice(MODELS[provider]),
        tags=dice.choice([{}, {REGION_TAG: "us"}]),
        service_tier=dice.choice(["", "", "batch", "free"]),
        request_tokens=dice.choice([0, 200_000, 200_001, 272_001]),
        requests=dice.choice([None, 1, 40]),
        usage=usage,
        reported_cost_usd=dice.choice([None, Decimal("1.25")]),
    )


def as_stored(value):
    return value.quantize(Decimal("1e-12"), ROUND_DOWN) if isinstance(value, Decimal) else value


@pytest.mark.parametrize("provider", MODELS)
def test_a_batch_has_the_prices_of_its_rows(provider, monkeypatch):
    dice, pricer, alone = random.Random(provider), Pricer(Settings(prices=PRICES)), []
    rows = [odd_row(dice, provider, number) for number in range(500)]
    monkeypatch.setattr(prices, "usage_price_values", lambda *a: alone.append(a) or usage_price_values(*a))
    (table,) = store._inserts([ExportBatch.of(rows)], prices.BatchPricer(pricer), {})
    together = [tuple(row.values()) for row in table.select(PRICE_COLUMNS).to_pylist()]
    assert together == [tuple(map(as_stored, usage_price_values(row, pricer))) for row in rows]
    assert 0 < len(alone) < 400


def test_rows_of_several_providers_can_be_stored_as_one_import(database):  # noqa: F811
    dice, pricer = random.Random(1), Pricer(Settings(prices=PRICES))
    rows = [odd_row(dice, provider, number) for number, provider in enumerate([*MODELS] * 2)]
    imported = store_export(database, pricer, "several-providers", rows)
    assert (imported.rows, imported.cost_usd) == (8, sum(usage_price_values(row, pricer)[0] or 0 for row in rows))
