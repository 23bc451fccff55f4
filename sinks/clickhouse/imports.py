"""Storing the rows of one usage export: all of them, or none."""

import uuid
from collections.abc import Iterable
from datetime import date
from decimal import Decimal
from functools import lru_cache
from itertools import islice

import msgspec

from wastewatch.pricing.names import clean_name, undated
from wastewatch.pricing.pricer import Pricer
from wastewatch.schemas.export import ExportRow
from wastewatch.schemas.money import PLACES
from wastewatch.sinks.clickhouse.database import Database
from wastewatch.sinks.clickhouse.rows import PRICE_COLUMNS, Row
from wastewatch.sinks.clickhouse.statements import sql
from wastewatch.sinks.clickhouse.usage_prices import usage_price_values

_BATCH_ROWS = 20_000
_COLUMNS = (
    *("import_id", "project", "copy", "layout", "id", "bucket_seconds", "grouped_by", "timestamp", "provider"),
    *("model", "base_model", "tags", "service_tier", "speed", "request_tokens", "has_usage", "priced", "requests"),
    *("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens", "cache_write_1h_tokens"),
    *("reasoning_tokens", "web_searches", "reported_cost_usd", *PRICE_COLUMNS),
)


class Imported(msgspec.Struct, kw_only=True):
    """What one file held, and what it changed. Its rows about the same usage count as one."""

    file: str = ""
    layout: str = ""
    rows: int
    added: int
    replaced: int
    """Rows that were fuller than the stored ones that they match."""
    unchanged: int
    first_day: date | None
    last_day: date | None
    cost_usd: Decimal
    reported_cost_usd: Decimal | None
    unpriced_rows: int
    unpriced_models: list[str]
    project_cost_change_usd: Decimal = Decimal(0)
    """The change in the project's imported spend. Less than `cost_usd` where the file overlaps earlier ones."""


def store_export(database: Database, pricer: Pricer, project: str, rows: Iterable[ExportRow]) -> Imported:
    """Blocks. If `rows` raises, nothing is stored. Memory does not grow with the number of rows read."""
    import_id = uuid.uuid4().hex
    parameters = {"import_id": import_id, "project": project}
    staged = ((import_id, project, *_staged(number, row, pricer)) for number, row in enumerate(rows, 1))
    try:
        while batch := list(islice(staged, _BATCH_ROWS)):
            database.insert("staged_usage", _COLUMNS, batch)
        imported = msgspec.convert(database.query(sql("import_summary"), parameters)[0], Imported)
        if imported.added or imported.replaced:
            before = database.query(sql("imported_cost"), parameters)[0]["cost_usd"]
            database.command(sql("import_commit"), parameters)
            imported.project_cost_change_usd = database.query(sql("imported_cost"), parameters)[0]["cost_usd"] - before
        return imported
    finally:
        database.command(sql("import_drop"), parameters)


def _staged(number: int, row: ExportRow, pricer: Pricer) -> Row:
    usage, prices = row.usage, usage_price_values(row, pricer)
    tokens = (usage.input_tokens or 0) + (usage.output_tokens or 0)
    return (
        # Copies of a call stay apart, and the fullest sorts first.
        str((2**63 - tokens) * 2**64 + number) if row.id_is_call else "0",
        row.layout,
        row.id,
        row.bucket_seconds,
        ",".join(row.grouped_by),
        row.timestamp,
        row.provider,
        row.model,
        _base_model(row.model),
        row.tags,
        row.service_tier,
        row.speed,
        row.request_tokens,
        int(row.has_usage),
        int(prices[0] is not None),
        row.requests,
        usage.input_tokens or 0,
        usage.output_tokens or 0,
        usage.cache_read_tokens,
        usage.cache_write_tokens,
        usage.cache_write_1h_tokens,
        usage.reasoning_tokens,
        usage.web_searches,
        None if row.reported_cost_usd is None else f"{row.reported_cost_usd:.{PLACES}f}",
        *prices,
    )


@lru_cache(4096)
def _base_model(model: str) -> str:
    """The same for `claude-4.6-opus-20260205` and `anthropic/claude-opus-4-6`."""
    parts = undated(clean_name(model)).replace(".", "-").split("-")
    return "-".join(sorted(parts, key=str.isdigit))
