"""What a project has imported, and the one way to change that.

A project's manifest is one row. It lists the imports, and names for each day the version of `stored_usage` that counts.
The views show nothing else, so a change is whole or absent wherever it stops:

1. Take the project's turn, and read its manifest.
2. Store any new rows in `stored_import_rows`, under an id that nothing names yet.
3. Work out the days that change from the listed imports' rows, under a new version.
4. Insert the new manifest.
5. Delete what it does not name.

Everything here blocks, and raises DatabaseError.
"""

import logging
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from datetime import date, datetime
from typing import Literal, NamedTuple, TypeVar

import msgspec

from wastewatch.schemas.hashes import digest
from wastewatch.sinks.clickhouse.connection.clients import DatabaseError
from wastewatch.sinks.clickhouse.connection.handle import Database
from wastewatch.sinks.clickhouse.connection.locks import BusyError
from wastewatch.sinks.clickhouse.imports import sql
from wastewatch.sinks.clickhouse.imports.renames import Rename, common_names

T = TypeVar("T")
log = logging.getLogger(__name__)

RETIRED_SECONDS = 60
"""How long a day's replaced version is kept, for a query that read the manifest before."""
DAMAGE = {
    "": "",
    "mended": "An earlier release had stored its calls more than once. They now count once.",
    "altered": "An earlier release stored other rows than it read, unless retention has deleted some. Import it again.",
}
_LIST_ITEMS = 3000
"""A server takes 128 KiB in one parameter."""
_COLUMNS = ("project", "version", "imports", "days", "retired", "undone")


class Entry(msgspec.Struct, kw_only=True, omit_defaults=True):
    """One import. It is stored as JSON: a field keeps its name, and a new one needs a default."""

    import_id: str
    rows_id: str
    """The `import_id` of its rows in `stored_import_rows`. Imports of the same rows share them."""
    imported_at: datetime
    file: str
    layout: str
    imported_by: str = ""
    file_hash: str = ""
    rows_hash: str = ""
    """Empty if a release before 0.3 stored it, and `expired` once retention has taken some of its rows."""
    moves_calls: bool = False
    """Whether it has a generation under another day than an earlier import."""
    renames: list[Rename] = []
    damage: Literal["", "mended", "altered"] = ""
    """What the upgrade found of an import that a release before 0.3 stored."""


class Undoing(msgspec.Struct, kw_only=True):
    """What is remembered of an import that was undone. It is stored as JSON, like an Entry."""

    import_id: str
    file: str
    imported_at: datetime
    imported_by: str
    undone_at: datetime
    undone_by: str


class Day(NamedTuple):
    day: date
    provider: str
    by_model: bool
    version: int


class Retired(NamedTuple):
    day: date
    version: int
    retired_at: int


class Manifest(msgspec.Struct):
    project: str
    version: int = 0
    imports: list[Entry] = []
    """The oldest first."""
    days: list[Day] = []
    retired: list[Retired] = []
    undone: list[Undoing] = []
    """The oldest first."""


def read_manifest(database: Database, project: str) -> Manifest:
    for row in database.query(sql("manifest"), {"project": project}):
        days, retired = [Day(**each) for each in row["days"]], [Retired(**each) for each in row["retired"]]
        imports = msgspec.json.decode(row["imports"], type=list[Entry])
        undone = msgspec.json.decode(row["undone"] or "[]", type=list[Undoing])
        return Manifest(project, row["version"], imports, days, retired, undone)
    return Manifest(project)


def importing_projects(database: Database) -> list[str]:
    """Those that have anything in the tables of imports."""
    return [row["project"] for row in database.query(sql("importing_projects"))]


@contextmanager
def changing(database: Database, project: str, *, wait: bool = True) -> Iterator[Manifest]:
    """The project's manifest, which nobody else changes meanwhile. Without `wait` it can raise BusyError."""
    name = f"imports_{digest(project)}"
    with ExitStack() as turn:
        try:
            turn.enter_context(database.lock(name, wait=False))
        except BusyError:
            if not wait:
                raise
            log.warning("Waiting for another import, undo, repricing or deletion in the project %r", project)
            turn.enter_context(database.lock(name))
        yield read_manifest(database, project)


def counting(imports: Sequence[Entry]) -> list[Entry]:
    """The imports whose rows count, each set of rows once. Of equally full rows, that of the first one wins.

    A file that was read in several ways counts as it was read last.
    """
    last_reading = {entry.file_hash: entry.rows_id for entry in imports if entry.file_hash}
    standing = [entry for entry in imports if last_reading.get(entry.file_hash, entry.rows_id) == entry.rows_id]
    first: dict[str, Entry] = {}
    for entry in [*(entry for entry in reversed(standing) if entry.moves_calls), *standing]:
        first.setdefault(entry.rows_id, entry)
    return list(first.values())


def commit(
    database: Database,
    before: Manifest,
    imports: Sequence[Entry],
    days: Collection[date] = (),
    *,
    since: date = date.min,
) -> Manifest:
    """Steps 3 to 5, inside `changing`. Beside the days that another list of imports changes, it works out `days`.

    The days before `since` are dropped.
    """
    version = max(time.time_ns(), before.version + 1)
    changed = {*days, *_changed_days(database, before, imports)}
    batches = _batches(sorted(day for day in changed if day >= since))
    rebuilt = [each for some in batches for each in _rebuild(database, before.project, imports, some, version)]
    now = time.time_ns()
    retired = {Retired(each.day, each.version, now) for each in before.days if each.day in changed}
    retired |= {each for each in before.retired if now - each.retired_at < RETIRED_SECONDS * 10**9}
    kept = [each for each in before.days if each.day not in changed and each.day >= since]
    readable = sorted(each for each in retired if each.day >= since)
    after = Manifest(before.project, version, list(imports), kept + rebuilt, readable, before.undone)
    if read_manifest(database, before.project).version != before.version:
        raise DatabaseError("another process changed the project's imports meanwhile, so this did nothing; try again")
    lists = [[each._asdict() for each in part] for part in (after.days, after.retired)]
    listed, undone = (msgspec.json.encode(part).decode() for part in (after.imports, after.undone))
    database.insert("stored_manifests", _COLUMNS, [(after.project, version, listed, *lists, undone)])
    try:
        _delete_leftovers(database, after)
    except DatabaseError as error:
        log.warning("Rows that no longer count stay on disk for now: %s", error)
    return after


def rebuild_all(database: Database, before: Manifest) -> Manifest:
    """A `commit` that works out every day anew."""
    rows_ids = [entry.rows_id for entry in before.imports]
    return commit(database, before, before.imports, _days_of(database, before.project, rows_ids, []))


def tidy(database: Database, project: str) -> None:
    """Deletes retired versions, and what a killed process left. Raises BusyError during a change."""
    with changing(database, project, wait=False) as manifest:
        if _leftovers(database, msgspec.structs.replace(manifest, retired=[])):
            # A newer manifest outranks any that a killed process may still have under way.
            commit(database, manifest, manifest.imports)


def _changed_days(database: Database, before: Manifest, imports: Sequence[Entry]) -> list[date]:
    old, new = ({(entry.rows_id, entry.import_id) for entry in counting(each)} for each in (before.imports, imports))
    every = [rows_id for rows_id, _ in old | new]
    if _renames(before.imports) != _renames(imports):
        return _days_of(database, before.project, every, every)
    return _days_of(database, before.project, [rows_id for rows_id, _ in old ^ new], every)


def _days_of(database: Database, project: str, rows_ids: list[str], among: list[str]) -> list[date]:
    scope = {"project": project, "rows_ids": rows_ids, "others": sorted({*among} - {*rows_ids})}
    return [row["day"] for row in database.query(sql("import_days"), scope)] if rows_ids else []


def _renames(imports: Sequence[Entry]) -> list[Rename]:
    return list(dict.fromkeys(rename for entry in imports for rename in entry.renames))


def _rebuild(database: Database, project: str, imports: Sequence[Entry], days: list[date], version: int) -> list[Day]:
    sources = counting(imports)
    if not sources:
        return []
    scope = {"project": project, "days": days, "version": version, **common_names(_renames(imports))}
    ids = {"rows_ids": [each.rows_id for each in sources], "import_ids": [each.import_id for each in sources]}
    database.command(sql("usage_copy"), scope | ids)
    counted = database.query(sql("usage_splits"), scope)
    for lesser in _batches([split for row in counted for split in row["lesser_splits"]]):
        database.command(sql("usage_drop_splits"), scope | {"splits": lesser})
    return [Day(row["day"], row["provider"], row["by_model"], version) for row in counted]


def _leftovers(database: Database, manifest: Manifest) -> list[tuple[str, str]]:
    """Each is a table and an id, which for `stored_usage` is a day and a version."""
    named = {("stored_import_rows", entry.rows_id) for entry in manifest.imports}
    versions: list[Day | Retired] = [*manifest.days, *manifest.retired]
    named |= {("stored_usage", f"{each.day} {each.version}") for each in versions}
    stored = database.query(sql("import_parts"), {"project": manifest.project})
    return sorted({(row["table"], row["id"]) for row in stored} - named)


def _delete_leftovers(database: Database, manifest: Manifest) -> None:
    """By name, so that a deletion that outlives its process takes nothing that is stored later."""
    found = _leftovers(database, manifest)
    for table, statement in (("stored_import_rows", "import_delete"), ("stored_usage", "usage_delete")):
        for ids in _batches([name for holder, name in found if holder == table]):
            database.command(sql(statement), {"project": manifest.project, "ids": ids})
    for staging_id in (name for holder, name in found if holder == "staged_usage"):
        database.command(sql("import_drop"), {"staging_id": staging_id})


def _batches(items: list[T]) -> list[list[T]]:
    return [items[start : start + _LIST_ITEMS] for start in range(0, len(items), _LIST_ITEMS)]
