"""Listing a project's imports, and undoing one."""

from datetime import UTC, date, datetime
from decimal import Decimal

import msgspec
from msgspec.structs import replace

from wastewatch.schemas.errors import WastewatchError
from wastewatch.sinks.clickhouse.connection.handle import Database
from wastewatch.sinks.clickhouse.imports import sql
from wastewatch.sinks.clickhouse.imports.manifest import DAMAGE, Undoing, changing, commit, counting, read_manifest
from wastewatch.sinks.clickhouse.imports.store import imported_cost


class ListedImport(msgspec.Struct, kw_only=True):
    import_id: str
    imported_at: datetime
    imported_by: str = ""
    """Empty if that is not known."""
    file: str
    layout: str
    rows: int
    first_day: date | None
    last_day: date | None
    cost_usd: Decimal | None
    """Of the file by itself, at today's stored prices. None if no row has a price."""
    billed_usd: Decimal | None
    """The same, with the provider's own figure wherever a row has one."""
    remark: str = ""
    """Why it adds nothing of its own, or what is wrong with it."""


class Undone(ListedImport, kw_only=True):
    project_cost_change_usd: Decimal
    overlapping_imports: list[str]
    """Other imports that have some of the same rows, which still count."""


class UnknownImportError(WastewatchError):
    """The project has no import with that id."""


class AlreadyUndoneError(UnknownImportError):
    def __init__(self, undoing: Undoing) -> None:
        by = f" by {undoing.undone_by}" if undoing.undone_by else ""
        super().__init__(f"{undoing.file} was undone already{by}, on {undoing.undone_at:%Y-%m-%d at %H:%M} UTC")


def list_imports(database: Database, project: str) -> list[ListedImport]:
    """The latest first."""
    entries = read_manifest(database, project).imports
    counted_as = {entry.rows_id: entry.import_id for entry in counting(entries)}
    remarks, actors = {}, {entry.import_id: entry.imported_by for entry in entries}
    for entry in entries:
        if entry.rows_id not in counted_as:
            remarks[entry.import_id] = "It does not count: the same file was imported again with other dates."
        elif counted_as[entry.rows_id] != entry.import_id:
            remarks[entry.import_id] = f"It has the same rows as {counted_as[entry.rows_id]}."
        else:
            remarks[entry.import_id] = DAMAGE[entry.damage]
    rows = database.query(sql("imports"), {"project": project})
    for row in rows:
        row |= {"remark": remarks.get(row["import_id"], ""), "imported_by": actors.get(row["import_id"], "")}
    return msgspec.convert(rows, list[ListedImport])


def list_undone(database: Database, project: str) -> list[Undoing]:
    """The latest first."""
    return read_manifest(database, project).undone[::-1]


def undo_import(
    database: Database, project: str, import_id: str, actor: str = "", imported_at: datetime | None = None
) -> Undone:
    """Leaves the project as if that import had never been made, or else changes nothing. Blocks.

    A file that is imported again after an undo gets the same id. `imported_at` says which time is meant.
    """

    def is_meant(each: ListedImport | Undoing) -> bool:
        return each.import_id == import_id and imported_at in (None, each.imported_at)

    with changing(database, project) as manifest:
        listed = next(filter(is_meant, list_imports(database, project)), None)
        if listed is None:
            if earlier := next(filter(is_meant, reversed(manifest.undone)), None):
                raise AlreadyUndoneError(earlier)
            raise UnknownImportError(
                f"the project {project!r} has no import {import_id[:40]!r}; `wastewatch imports` lists them"
            )
        (undone,) = (entry for entry in manifest.imports if entry.import_id == import_id)
        undoing = Undoing(
            import_id=import_id,
            file=listed.file,
            imported_at=listed.imported_at,
            imported_by=listed.imported_by,
            undone_at=datetime.now(UTC),
            undone_by=actor,
        )
        rest = [entry for entry in manifest.imports if entry is not undone]
        sharing = database.query(sql("import_overlaps"), {"project": project, "rows_id": undone.rows_id})
        before = imported_cost(database, project)
        commit(database, replace(manifest, undone=[*manifest.undone, undoing]), rest)
        change = imported_cost(database, project) - before
    others = [entry.import_id for entry in counting(rest) if {"rows_id": entry.rows_id} in sharing]
    return Undone(**msgspec.structs.asdict(listed), project_cost_change_usd=change, overlapping_imports=others)
