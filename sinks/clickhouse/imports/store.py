"""Storing the rows of one usage export: all of them, or none. They wait in `staged_usage` until the last is read."""

import secrets
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import PurePath
from typing import TypeVar

import msgspec
import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from wastewatch.pricing.pricer import Pricer
from wastewatch.schemas.export import REGION_TAG, ExportBatch
from wastewatch.schemas.hashes import digest
from wastewatch.schemas.model_names import base_model
from wastewatch.schemas.money import PLACES, dollars
from wastewatch.sinks.clickhouse.connection.clients import DatabaseError
from wastewatch.sinks.clickhouse.connection.handle import Database
from wastewatch.sinks.clickhouse.imports import sql
from wastewatch.sinks.clickhouse.imports.manifest import Entry, Manifest, changing, commit, counting
from wastewatch.sinks.clickhouse.imports.prices import ExportPricer, Integers, distinct
from wastewatch.sinks.clickhouse.imports.renames import Rename, common_names, find_renames

_INSERT_ROWS = 50_000
"""Each insert makes a part, and reading the staged rows takes memory for each part."""
_COUNTS = ("timestamp", "bucket_seconds", "request_tokens", "requests", "input_tokens", "output_tokens")
_AMOUNT = f".{PLACES}f"
T = TypeVar("T")
_NO_DOLLARS = Decimal(0).scaleb(-PLACES)
_REPLICA_SECONDS = 60
_ROWS_MISSING = 395
"""The code of `throwIf`, by which a statement says that its replica lacks some of the rows that it has to read."""


def stage(database: Database, pricer: Pricer, project: str, staging_id: str, batches: Iterable[ExportBatch]) -> int:
    """Returns the number of rows. Blocks; ClickHouse stores some rows while the next are read."""
    rows = 0
    sending: Future[None] | None = None
    with ThreadPoolExecutor(1, "staging") as sender:
        for columns in _inserts(batches, ExportPricer(pricer), {"import_id": staging_id, "project": project}):
            if sending:
                sending.result()
            sending = sender.submit(database.insert_columns, "staged_usage", columns)
            rows += len(columns)
    if sending:
        sending.result()
    pa.default_memory_pool().release_unused()
    return rows


def _inserts(batches: Iterable[ExportBatch], pricer: ExportPricer, scope: Mapping[str, str]) -> Iterator[pa.Table]:
    tables, number = [], 1
    for batch in batches:
        tables.append(_columns(batch, number, pricer, scope))
        number += len(batch)
        if sum(map(len, tables)) >= _INSERT_ROWS:
            yield pa.concat_tables(tables)
            tables = []
    if tables:
        yield pa.concat_tables(tables)


def _columns(batch: ExportBatch, first_number: int, pricer: ExportPricer, scope: Mapping[str, str]) -> pa.Table:
    numbers = {name: getattr(batch, name) for name in _COUNTS} | batch.parts
    stated = {name: pa.array(values, pa.int64()) for name, values in numbers.items()}
    counts = {name: values.fill_null(0).to_numpy() for name, values in stated.items()}
    has_usage = np.logical_and(stated["input_tokens"].is_valid(), stated["output_tokens"].is_valid())
    shared = {**scope, "provider": batch.provider, "layout": batch.layout, "grouped_by": ",".join(batch.grouped_by)}
    models = pa.array(batch.model, pa.string()).dictionary_encode()
    reported = [None if usd is None else format(usd, _AMOUNT) for usd in batch.reported_cost_usd]
    rows = {
        **{name: pa.repeat(text, len(batch)) for name, text in shared.items()},
        **{name: pa.array(getattr(batch, name), pa.string()) for name in ("id", "service_tier", "speed")},
        **counts,
        "model": models.dictionary_decode(),
        "has_usage": has_usage,
        "reported_cost_usd": pa.array(reported, pa.string()),
    }
    prices = pricer.price(pa.table(rows | {"region": batch.tags.get(REGION_TAG) or [""] * len(batch)}))
    return pa.table(
        {
            **rows,
            **dict(zip(prices.column_names, prices.columns, strict=True)),
            "requests": stated["requests"],
            "copy": _copies(batch, first_number, counts["input_tokens"] + counts["output_tokens"]),
            "base_model": pa.array(map(base_model, models.dictionary.to_pylist()), pa.string()).take(models.indices),
            "tags": _tags(batch.tags, len(batch)),
            "priced": prices["cost_usd"].is_valid(),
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


class Repeats(msgspec.Struct):
    """Rows that equal stored ones in all but their key or workspace, and are too few to prove a rename. Both count."""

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
    """Rows that were fuller than the stored ones that they match, or that move a generation to another day."""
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
    renames: list[Rename] = []
    same_as: str = ""
    """An earlier import that has the very same rows."""
    replaces: list[str] = []
    """Earlier imports of this file, with other dates or damaged, that no longer count."""

    @property
    def remarks(self) -> list[str]:
        """What it has to do with earlier imports, in words."""
        remarks = [str(rename) for rename in self.renames]
        if self.same_as:
            remarks.append(f"Import {self.same_as} has the same rows. They count once, until both are undone.")
        if self.replaces:
            remarks.append(f"It takes the place of {', '.join(self.replaces)}, an earlier reading of the same file.")
        return remarks


def store_batches(
    database: Database,
    pricer: Pricer,
    project: str,
    batches: Iterable[ExportBatch],
    *,
    file: str,
    layout: str,
    file_hash: str = "",
    actor: str = "",
) -> Imported:
    """Blocks. If `batches` raises, nothing is stored. Memory does not grow with the number of rows read.

    The import takes the place of another reading of the same `file_hash`.
    """
    staging_id = secrets.token_hex(7)
    with changing(database, project) as manifest:
        try:
            file_rows = stage(database, pricer, project, staging_id, batches)
            new = Entry(
                import_id="",
                rows_id=staging_id,
                imported_at=datetime.now(UTC),
                imported_by=actor,
                file=file,
                layout=layout,
                file_hash=file_hash,
            )
            return _store_staged(database, manifest, new, file_rows)
        finally:
            database.command(sql("import_drop"), {"staging_id": staging_id})


def imported_cost(database: Database, project: str) -> Decimal:
    """What exports add to the project's live calls."""
    days = database.query(sql("imported_days"), {"project": project})
    cost = sum((day["cost_usd"] for day in days if not day["has_calls"]), _NO_DOLLARS)
    if with_calls := [day["day"] for day in days if day["has_calls"]]:
        cost += database.query(sql("imported_cost"), {"project": project, "days": with_calls})[0]["cost_usd"]
    return cost


def _store_staged(database: Database, manifest: Manifest, new: Entry, file_rows: int) -> Imported:
    project, counted = manifest.project, counting(manifest.imports)
    others = [entry.rows_id for entry in counted]
    scope = {"project": project, "staging_id": new.rows_id, "file_rows": file_rows, "others": others}
    (summary,) = _on_a_whole_replica(lambda: database.query(sql("import_summary"), scope))
    imported = msgspec.convert(summary | {"file": new.file, "layout": new.layout}, Imported)
    if not imported.rows:
        return imported

    earlier = [
        entry for entry in manifest.imports if not _is_damaged_copy(database, project, entry, new, summary["ids"])
    ]
    new.import_id = imported.import_id = _free_id(summary["ids"][0], earlier)
    new.rows_hash, new.moves_calls = summary["rows_hash"], summary["moves_calls"]
    if twin := next((entry for entry in earlier if _has_same_rows(entry, new, summary["ids"])), None):
        new.rows_id, new.renames = twin.rows_id, twin.renames
        imported.same_as = twin.import_id if twin.rows_id in others else ""
    else:
        _on_a_whole_replica(lambda: database.command(sql("import_keep"), scope))
        kept = {"project": project, "rows_id": new.rows_id, "rows": imported.rows}
        _on_a_whole_replica(lambda: database.query(sql("import_rows"), kept))
    earlier = _with_earlier_readings(database, project, earlier, new)
    standing = {entry.rows_id for entry in counting([*earlier, new])}
    imported.replaces = [entry.import_id for entry in counted if entry.rows_id not in standing]
    if imported.added and (rivals := sorted(standing - {new.rows_id})):
        new.renames = imported.renames = find_renames(database, project, new.rows_id, rivals)
        known = common_names(rename for entry in [*earlier, new] for rename in entry.renames)
        days = {"since": imported.first_day, "until": imported.last_day}
        (repeats,) = database.query(
            sql("import_repeats"), scope | known | days | {"rows_id": new.rows_id, "others": rivals}
        )
        imported.repeats = msgspec.convert(repeats, Repeats) if repeats["rows"] else None

    before = imported_cost(database, project)
    commit(database, manifest, [*earlier, new])
    imported.project_cost_change_usd = imported_cost(database, project) - before
    return imported


def _with_earlier_readings(database: Database, project: str, earlier: list[Entry], new: Entry) -> list[Entry]:
    """An import from before 0.3 has no `file_hash`. It gets the new one's if it is that file, in either date order."""
    name = PurePath(new.file).name
    others = [entry.rows_id for entry in earlier if not entry.file_hash and PurePath(entry.file).name == name]
    if not (others and new.file_hash):
        return earlier
    scope = {"project": project, "rows_id": new.rows_id, "others": others}
    alike = {row["rows_id"] for row in database.query(sql("import_readings"), scope)}.intersection(others)
    return [replace(entry, file_hash=new.file_hash) if entry.rows_id in alike else entry for entry in earlier]


def _has_same_rows(entry: Entry, new: Entry, ids: list[str]) -> bool:
    return entry.rows_hash == new.rows_hash if entry.rows_hash else entry.import_id == ids[0]


def _is_damaged_copy(database: Database, project: str, entry: Entry, new: Entry, ids: list[str]) -> bool:
    """Whether a release before 0.3 stored the same file wrongly. Doubled rows are fuller, so they would win."""
    has_its_name = PurePath(entry.file).name == PurePath(new.file).name
    if entry.damage != "altered":
        return has_its_name and not entry.rows_hash and entry.import_id in ids[1:]
    scope = {"project": project, "rows_id": entry.rows_id, "staging_id": new.rows_id}
    return entry.import_id in ids or (has_its_name and not database.query(sql("import_beyond"), scope)[0]["rows"])


def _free_id(import_id: str, listed: list[Entry]) -> str:
    taken = {entry.import_id for entry in listed}
    while import_id in taken:
        import_id = digest(import_id, len(import_id))
    return import_id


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
