"""`wastewatch imports`: list a project's imports, or undo one."""

from datetime import datetime
from typing import TYPE_CHECKING, Annotated

import typer

from wastewatch.cli.options import SPEND, AsJson, Config, Project
from wastewatch.cli.terminal import new_table, out, plain, print_json
from wastewatch.schemas.money import dollars, visibly_differ

if TYPE_CHECKING:
    from wastewatch.sinks.clickhouse.imports.history import ListedImport, Undone
    from wastewatch.sinks.clickhouse.imports.manifest import Undoing


def register(app: typer.Typer) -> None:
    app.command(rich_help_panel=SPEND)(imports)


def imports(
    project: Project = "default",
    undo: Annotated[str | None, typer.Option("--undo", metavar="ID", help="Take this import out again.")] = None,
    as_json: AsJson = False,
    config: Config = None,
) -> None:
    """List the usage exports that were imported, or undo one.

    Undoing leaves the project as if that file had never been imported. Live calls and other imports stay.
    """
    from wastewatch.cli.refresh_progress import refresh_after_change
    from wastewatch.runtime.local import local_user
    from wastewatch.settings import load_settings
    from wastewatch.sinks.clickhouse.database import open_database
    from wastewatch.sinks.clickhouse.imports.history import list_imports, list_undone, undo_import

    settings = load_settings(config)
    with open_database(settings) as database:
        if undo is not None:
            undone = undo_import(database, project, undo.strip().lower(), local_user())
            refresh_after_change(database, settings, [project])
            return print_json({"project": project, "undone": undone}) if as_json else _print_undone(undone, project)
        listed, earlier = list_imports(database, project), list_undone(database, project)
    if as_json:
        return print_json({"project": project, "imports": listed, "undone_imports": earlier})
    _print_list(listed, project)
    return _print_earlier(earlier)


def _when(at: datetime, actor: str) -> str:
    return f"{at:%Y-%m-%d %H:%M}" + (f" by {plain(actor)}" if actor else "")


def _print_earlier(earlier: "list[Undoing]") -> None:
    if earlier:
        table = new_table("Undone import", "Imported", "Undone")
        for each in earlier:
            times = _when(each.imported_at, each.imported_by), _when(each.undone_at, each.undone_by)
            table.add_row(plain(each.file), *times)
        out.print()
        out.print(table)


def _print_list(listed: "list[ListedImport]", project: str) -> None:
    if not listed:
        out.print(plain(f"Project {project} has no imports."))
        return
    table = new_table("Id", "File", "Days", "Rows>", "Cost>")
    table.columns[0].no_wrap = True
    for each in listed:
        cost = "unpriced" if each.cost_usd is None else dollars(each.cost_usd)
        if each.billed_usd is not None and visibly_differ(each.billed_usd, each.cost_usd or 0):
            cost += f"\nbilled {dollars(each.billed_usd)}"
        imported = _when(each.imported_at, each.imported_by)
        file = f"{plain(each.file)}\n{each.layout}, imported {imported}\n{each.remark}".rstrip()
        days = f"{each.first_day} to\n{each.last_day}" if each.rows else ""
        table.add_row(each.import_id, file, days, f"{each.rows:,}", cost)
    out.print(table)
    out.print("Files can overlap, so these costs do not add up. `--undo ID` takes one out.", style="dim")


def _print_undone(undone: "Undone", project: str) -> None:
    change = dollars(undone.project_cost_change_usd)
    out.print(
        plain(f"Undid {undone.file} ({undone.layout}). The spend of project {project} changed by {change}."),
        soft_wrap=True,
    )
    if undone.overlapping_imports:
        others = ", ".join(undone.overlapping_imports)
        out.print(f"Some of its rows are also in other imports, and still count: {others}", soft_wrap=True)
