"""Listing a project's imports, and undoing one."""

from datetime import date, datetime
from decimal import Decimal

import msgspec

from wastewatch.schemas.errors import WastewatchError
from wastewatch.sinks.clickhouse.database import Database
from wastewatch.sinks.clickhouse.imports import commit_import, imported_cost
from wastewatch.sinks.clickhouse.statements import sql


class ListedImport(msgspec.Struct, kw_only=True):
    import_id: str
    imported_at: datetime
    file: str
    layout: str
    rows: int
    first_day: date | None
    last_day: date | None
    cost_usd: Decimal | None
    """Of the file by itself, at today's stored prices. None if no row has a price."""
    billed_usd: Decimal | None
    """The same, with the provider's own figure wherever a row has one."""


class Undone(ListedImport, kw_only=True):
    project_cost_change_usd: Decimal
    overlapping_imports: list[str]
    """Other imports that have some of the same rows, which still count."""


class UnknownImportError(WastewatchError):
    """The project has no import with that id."""


def list_imports(database: Database, project: str) -> list[ListedImport]:
    """The latest first."""
    return msgspec.convert(database.query(sql("imports"), {"project": project}), list[ListedImport])


def undo_import(database: Database, project: str, import_id: str) -> Undone:
    """Leaves the project as if that file had never been imported. Blocks, and is safe to interrupt and repeat."""
    listed = next((each for each in list_imports(database, project) if each.import_id == import_id), None)
    if listed is None:
        raise UnknownImportError(f"the project has no import {import_id[:40]!r}; `wastewatch imports` lists them")
    scope = {"project": project, "import_id": import_id}
    before = imported_cost(database, project)
    others = [row["import_id"] for row in database.query(sql("import_overlaps"), scope)]
    database.command(sql("import_delete"), scope | {"table": "stored_usage"})
    for other in others:
        commit_import(database, project, other, restoring=True)
    database.command(sql("count_splits"), scope)
    # The entry goes last, so that an import that is half undone can still be found.
    for table in ("stored_import_rows", "stored_imports"):
        database.command(sql("import_delete"), scope | {"table": table})
    change = imported_cost(database, project) - before
    return Undone(**msgspec.structs.asdict(listed), project_cost_change_usd=change, overlapping_imports=others)
