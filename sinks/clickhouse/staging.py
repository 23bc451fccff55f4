"""Pricing an export's rows and sending them to `staged_usage`, where they wait until the last has been read."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np
import pyarrow as pa

from wastewatch.pricing.names import base_model
from wastewatch.pricing.pricer import Pricer
from wastewatch.schemas.export_batch import ExportBatch
from wastewatch.schemas.money import PLACES
from wastewatch.sinks.clickhouse.batch_prices import BatchPricer, Integers, distinct
from wastewatch.sinks.clickhouse.database import Database

_INSERT_ROWS = 50_000
"""Each insert makes a part, and reading the staged rows takes memory for each part."""
_COUNTS = ("timestamp", "bucket_seconds", "request_tokens", "requests", "input_tokens", "output_tokens")
_AMOUNT = f".{PLACES}f"


def stage(database: Database, pricer: Pricer, project: str, staging_id: str, batches: Iterable[ExportBatch]) -> int:
    """Returns the number of rows. Blocks; ClickHouse stores some rows while the next are read."""
    rows = 0
    sending: Future[None] | None = None
    with ThreadPoolExecutor(1, "staging") as sender:
        for columns in _inserts(batches, BatchPricer(pricer), {"import_id": staging_id, "project": project}):
            if sending:
                sending.result()
            sending = sender.submit(database.insert_columns, "staged_usage", columns)
            rows += len(columns)
    if sending:
        sending.result()
    pa.default_memory_pool().release_unused()
    return rows


def _inserts(batches: Iterable[ExportBatch], pricer: BatchPricer, scope: Mapping[str, str]) -> Iterator[pa.Table]:
    tables, number = [], 1
    for batch in batches:
        tables.append(_columns(batch, number, pricer, scope))
        number += len(batch)
        if sum(map(len, tables)) >= _INSERT_ROWS:
            yield pa.concat_tables(tables)
            tables = []
    if tables:
        yield pa.concat_tables(tables)


def _columns(batch: ExportBatch, first_number: int, pricer: BatchPricer, scope: Mapping[str, str]) -> pa.Table:
    numbers = {name: getattr(batch, name) for name in _COUNTS} | batch.parts
    stated = {name: pa.array(values, pa.int64()) for name, values in numbers.items()}
    counts = {name: values.fill_null(0).to_numpy() for name, values in stated.items()}
    has_usage = np.logical_and(stated["input_tokens"].is_valid(), stated["output_tokens"].is_valid())
    prices = pricer.price(batch, counts, has_usage)
    shared = {**scope, "provider": batch.provider, "layout": batch.layout, "grouped_by": ",".join(batch.grouped_by)}
    models = pa.array(batch.model, pa.string()).dictionary_encode()
    reported = [None if usd is None else format(usd, _AMOUNT) for usd in batch.reported_cost_usd]
    return pa.table(
        {
            **{name: pa.repeat(text, len(batch)) for name, text in shared.items()},
            **{name: pa.array(getattr(batch, name), pa.string()) for name in ("id", "service_tier", "speed")},
            **counts,
            **dict(zip(prices.column_names, prices.columns, strict=True)),
            "requests": stated["requests"],
            "copy": _copies(batch, first_number, counts["input_tokens"] + counts["output_tokens"]),
            "model": models.dictionary_decode(),
            "base_model": pa.array(map(base_model, models.dictionary.to_pylist()), pa.string()).take(models.indices),
            "tags": _tags(batch.tags, len(batch)),
            "has_usage": has_usage,
            "priced": prices["cost_usd"].is_valid(),
            "reported_cost_usd": pa.array(reported, pa.string()),
        }
    )


def _copies(batch: ExportBatch, first_number: int, tokens: Integers) -> pa.Array:
    """Copies of a call stay apart, and the fullest sorts first. Other rows have 0. Each is a UInt128."""
    low = np.arange(first_number, first_number + len(batch), dtype=np.uint64)
    high = np.uint64(2**63) - tokens.astype(np.uint64)
    halves = (np.stack([low, high], axis=1) * np.array(batch.id_is_call)[:, None]).astype("<u8")
    return pa.Array.from_buffers(pa.binary(16), len(batch), [None, pa.py_buffer(halves)])


def _tags(columns: Mapping[str, Sequence[str]], rows: int) -> pa.Array:
    found, codes = distinct(zip(*columns.values(), strict=True) if columns else [()] * rows)
    maps = [[(name, value) for name, value in zip(columns, values, strict=True) if value] for values in found]
    return pa.array(maps, pa.map_(pa.string(), pa.string())).take(codes)
