"""Storing the rows of one usage export: all of them, or none."""

import time
import uuid
from collections.abc import Callable, Iterable
from datetime import UTC, date, datetime
from decimal import Decimal
from itertools import islice
from typing import TypeVar

import msgspec

from wastewatch.pricing.names import base_model
from wastewatch.pricing.pricer import Pricer
from wastewatch.schemas.export import ExportRow
from wastewatch.schemas.money import PLACES, dollars
from wastewatch.sinks.clickhouse.clients import DatabaseError
from wastewatch.sinks.clickhouse.database import Database
from wastewatch.sinks.clickhouse.rows import PRICE_COLUMNS, Row
from wastewatch.sinks.clickhouse.statements import sql
from wastewatch.sinks.clickhouse.usage_prices import usage_price_values

T = TypeVar("T")

_BATCH_ROWS = 20_000
_REPLICA_SECONDS = 60
_ROWS_MISSING = 395
"""The code of `throwIf`, by which a statement says that its replica lacks some of the rows that it has to read."""
_LIST_COLUMNS = ("project", "import_id", "last_day", "imported_at", "file", "layout")
_COLUMNS = (
    *("import_id", "project", "copy", "layout", "id", "bucket_seconds", "grouped_by", "timestamp", "provider"),
    *("model", "base_model", "tags", "service_tier", "speed", "request_tokens", "has_usage", "priced", "requests"),
    *("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens", "cache_write_1h_tokens"),
    *("reasoning_tokens", "web_searches", "reported_cost_usd", *PRICE_COLUMNS),
)


class Repeats(msgspec.Struct):
    """Rows that equal stored ones in all but their key or workspace. Both count: two keys can do equal work."""

    rows: int
    cost_usd: Decimal
    stored_under: list[str]
    now_under: list[str]

    def __str__(self) -> str:
        return (
            f"Possibly counted twice: {self.rows:,} of its rows ({dollars(self.cost_usd)}) under "
            f"{'; '.join(self.now_under)} have the same times and counts as stored rows under "
            f"{'; '.join(self.stored_under)}. If that was renamed, undo this import, "
            "put the old name back in the file, and import it again."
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
    """The change in the project's spend. Less than `cost_usd` where the file overlaps live calls or earlier files."""
    import_id: str = ""
    """What undoes it. Empty for a file with no usage."""
    billed_usd: Decimal = Decimal(0)
    """`cost_usd`, with the provider's own figure wherever a row has one."""
    repeats: Repeats | None = None


def store_export(
    database: Database, pricer: Pricer, project: str, rows: Iterable[ExportRow], *, file: str = "", layout: str = ""
) -> Imported:
    """Blocks. If `rows` raises, nothing is stored. Memory does not grow with the number of rows read."""
    staging_id, file_rows = uuid.uuid4().hex, 0
    staged = ((staging_id, project, *_staged(number, row, pricer)) for number, row in enumerate(rows, 1))
    try:
        while batch := list(islice(staged, _BATCH_ROWS)):
            database.insert("staged_usage", _COLUMNS, batch)
            file_rows += len(batch)
        return _store_staged(database, project, staging_id, file_rows, file, layout)
    finally:
        database.command(sql("import_drop"), {"staging_id": staging_id})


def commit_import(database: Database, project: str, import_id: str, *, rows: int = 0, restoring: bool = False) -> None:
    """Lets an import's rows count where no fuller ones do. It first waits for the replica to have `rows` of them."""
    scope = {"project": project, "import_id": import_id, "rows": rows, "restoring": restoring}
    _on_a_whole_replica(lambda: database.command(sql("import_commit"), scope))


def imported_cost(database: Database, project: str) -> Decimal:
    """What exports add to the project's live calls."""
    cost: Decimal = database.query(sql("imported_cost"), {"project": project})[0]["cost_usd"]
    return cost


def _store_staged(
    database: Database, project: str, staging_id: str, file_rows: int, file: str, layout: str
) -> Imported:
    scope: dict[str, object] = {"project": project, "staging_id": staging_id, "file_rows": file_rows}
    (summary,) = _on_a_whole_replica(lambda: database.query(sql("import_summary"), scope))
    imported = msgspec.convert(summary | {"file": file, "layout": layout}, Imported)
    if not imported.rows:
        return msgspec.structs.replace(imported, import_id="")
    scope |= {"import_id": imported.import_id, "since": imported.first_day, "until": imported.last_day}
    if imported.added and (repeats := database.query(sql("import_repeats"), scope)[0])["rows"]:
        imported.repeats = msgspec.convert(repeats, Repeats)
    # It is listed first, so that an import that breaks off can be undone.
    entry = (project, imported.import_id, imported.last_day, datetime.now(UTC), file, layout)
    database.insert("stored_imports", _LIST_COLUMNS, [entry])
    _on_a_whole_replica(lambda: database.command(sql("import_keep"), scope))
    before = imported_cost(database, project)
    commit_import(database, project, imported.import_id, rows=imported.rows)
    database.command(sql("count_splits"), scope)
    imported.project_cost_change_usd = imported_cost(database, project) - before
    return imported


def _on_a_whole_replica(statement: Callable[[], T]) -> T:
    """Behind a load balancer, a statement can reach a replica that has yet to get what was just inserted."""
    deadline = time.monotonic() + _REPLICA_SECONDS
    while True:
        try:
            return statement()
        except DatabaseError as error:
            if error.code != _ROWS_MISSING:
                raise
        if time.monotonic() > deadline:
            raise DatabaseError("a ClickHouse replica still lacks some of the file's rows; import it again")
        time.sleep(0.2)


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
        base_model(row.model),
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
