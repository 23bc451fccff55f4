"""Storing the rows of one usage export: all of them, or none."""

import logging
import time
import uuid
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime
from decimal import Decimal
from itertools import groupby, islice
from operator import attrgetter
from typing import TypeVar

import msgspec

from wastewatch.pricing.pricer import Pricer
from wastewatch.schemas.export import ExportRow
from wastewatch.schemas.export_batch import ExportBatch
from wastewatch.schemas.money import PLACES, dollars
from wastewatch.sinks.clickhouse.clients import DatabaseError
from wastewatch.sinks.clickhouse.database import Database
from wastewatch.sinks.clickhouse.staging import stage
from wastewatch.sinks.clickhouse.statements import sql

T = TypeVar("T")
log = logging.getLogger(__name__)

_BATCH_ROWS = 5000
_NO_DOLLARS = Decimal(0).scaleb(-PLACES)
_REPLICA_SECONDS = 60
_ROWS_MISSING = 395
"""The code of `throwIf`, by which a statement says that its replica lacks some of the rows that it has to read."""
_LIST_COLUMNS = ("project", "import_id", "last_day", "imported_at", "file", "layout")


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
    return store_batches(database, pricer, project, _batched(rows), file=file, layout=layout)


def store_batches(
    database: Database, pricer: Pricer, project: str, batches: Iterable[ExportBatch], *, file: str, layout: str
) -> Imported:
    """`store_export` for rows that come as columns."""
    staging_id = uuid.uuid4().hex
    try:
        file_rows = stage(database, pricer, project, staging_id, batches)
        return _store_staged(database, project, staging_id, file_rows, file, layout)
    finally:
        database.command(sql("import_drop"), {"staging_id": staging_id})


def commit_import(database: Database, project: str, import_id: str, *, rows: int = 0, restoring: bool = False) -> None:
    """Lets an import's rows count where no fuller ones do. It first waits for the replica to have `rows` of them."""
    scope = {"project": project, "import_id": import_id, "rows": rows, "restoring": restoring}
    _on_a_whole_replica(lambda: database.command(sql("import_commit"), scope))


def imported_cost(database: Database, project: str) -> Decimal:
    """What exports add to the project's live calls."""
    days = database.query(sql("imported_days"), {"project": project})
    cost = sum((day["cost_usd"] for day in days if not day["has_calls"]), _NO_DOLLARS)
    if with_calls := [day["day"] for day in days if day["has_calls"]]:
        cost += database.query(sql("imported_cost"), {"project": project, "days": with_calls})[0]["cost_usd"]
    return cost


def _batched(rows: Iterable[ExportRow]) -> Iterator[ExportBatch]:
    for _, alike in groupby(rows, attrgetter("provider", "layout", "grouped_by")):
        while some := list(islice(alike, _BATCH_ROWS)):
            yield ExportBatch.of(some)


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
    # On a thread of its own, so that Ctrl-C cannot leave the file listed and only partly counted.
    with ThreadPoolExecutor(1) as thread:
        storing = thread.submit(_list_and_count, database, project, imported, scope)
        try:
            storing.result()
        except KeyboardInterrupt:
            log.warning("Finishing %s first: it is partly stored. `wastewatch imports` can undo it.", file)
            storing.result()
            raise
    return imported


def _list_and_count(database: Database, project: str, imported: Imported, scope: dict[str, object]) -> None:
    # It is listed first, so that an import that breaks off can be undone.
    entry = (project, imported.import_id, imported.last_day, datetime.now(UTC), imported.file, imported.layout)
    database.insert("stored_imports", _LIST_COLUMNS, [entry])
    _on_a_whole_replica(lambda: database.command(sql("import_keep"), scope))
    before = imported_cost(database, project)
    if imported.added == imported.rows:
        _on_a_whole_replica(lambda: database.command(sql("import_add"), scope | {"rows": imported.rows}))
    else:
        commit_import(database, project, imported.import_id, rows=imported.rows)
    database.command(sql("count_splits"), scope)
    imported.project_cost_change_usd = imported_cost(database, project) - before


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
