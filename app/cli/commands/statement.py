"""`wastewatch statement`: a month's spend for every team, customer or other value of a tag."""

import sys
from typing import Annotated

import typer

from wastewatch.cli.options import SPEND, AsJson, Config, Dates
from wastewatch.cli.subject import Files, open_subject
from wastewatch.cli.terminal import err, plain, print_json
from wastewatch.schemas.errors import SettingsError


def register(app: typer.Typer) -> None:
    app.command(rich_help_panel=SPEND)(statement)


def statement(
    month: Annotated[
        str | None, typer.Option("--month", metavar="MONTH", help="Like 2026-11. The default is the last whole one.")
    ] = None,
    by: Annotated[
        list[str] | None,
        typer.Option(
            "--by",
            metavar="NAMES",
            help="A tag, `project`, `provider` or `model`, or several, like `team,model`. The default is `team`.",
        ),
    ] = None,
    project: Annotated[
        str | None, typer.Option("--project", metavar="NAME", help="Only this project. Without it: all.")
    ] = None,
    as_json: AsJson = False,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print the rows as CSV.")] = False,
    config: Config = None,
    files: Files = None,
    dates: Dates = None,
) -> None:
    """Show a month's spend against the month before, for every value of a tag.

    It covers all stored projects, and its months are in UTC. Given files or folders, it covers those alone.
    """
    from wastewatch.analysis.refresh.rounds import fresh_sums
    from wastewatch.analysis.statement.month import Month
    from wastewatch.analysis.statement.statement import build_statement
    from wastewatch.analysis.sums import list_projects
    from wastewatch.cli.refresh_progress import refresh_progress
    from wastewatch.cli.statement_view import print_statement
    from wastewatch.runtime.settings import nearest
    from wastewatch.settings import load_settings

    if as_json and as_csv:
        raise SettingsError("give --json or --csv, not both")
    asked, settings = Month.parse(month), load_settings(config)
    with open_subject(files, settings, project, dates) as subject:
        if project is not None and (stored := list_projects(subject.database)) and project not in stored:
            raise SettingsError(f"there is no project {project!r}; {nearest(project, stored)}")
        projects = [subject.project, *subject.pooled, *subject.others]
        with refresh_progress() as progress:
            sums = fresh_sums(subject.database, settings, projects, progress=progress)
        result = build_statement(sums, settings, asked, ",".join(by or ()), subject.project if subject.pooled else "")
        result.remarks += subject.left_out
    if as_json:
        print_json(result)
    elif as_csv:
        sys.stdout.buffer.write(result.table().csv())
        sys.stdout.buffer.flush()
        if result.unpriced:
            err.print(plain(f"Unpriced, and in no amount: {result.unpriced}."), style="yellow")
    else:
        print_statement(result)
    for remark in result.remarks:
        err.print(plain(remark), style="yellow")
    if subject.has_rejected:
        raise typer.Exit(1)
