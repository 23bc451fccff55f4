"""`wastewatch report`: spend and signals of a project."""

import shlex
import sys
from typing import Annotated, Literal

import typer

from wastewatch.cli.options import SPEND, AsJson, Config
from wastewatch.cli.spend_options import Days, Project, Since, Until, read_period
from wastewatch.cli.terminal import err, plain, print_json
from wastewatch.schemas.errors import SettingsError


def register(app: typer.Typer) -> None:
    app.command(rich_help_panel=SPEND)(report)


def report(
    project: Project = "default",
    since: Since = None,
    until: Until = None,
    days: Days = None,
    as_json: AsJson = False,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print a row for each day and model, as CSV.")] = False,
    by: Annotated[
        Literal["day", "billed", "model", "tag", "signal", "signature", "execution"] | None,
        typer.Option(help="With --csv: print this table of the report instead."),
    ] = None,
    config: Config = None,
) -> None:
    """Show spend by day, model and tag, the five signals, and the costliest signatures and executions.

    It covers imports and live calls, and all stored days unless given a period.
    """
    from wastewatch.analysis.spend.report import build_report, list_projects
    from wastewatch.analysis.spend.report_csv import report_csv
    from wastewatch.cli.report_view import print_report
    from wastewatch.settings import load_settings
    from wastewatch.sinks.clickhouse.database import open_database

    if as_json and as_csv:
        raise SettingsError("give --json or --csv, not both")
    if by and not as_csv:
        raise SettingsError("--by chooses a table for --csv; add --csv")
    period = read_period(since, until, days)
    settings = load_settings(config)
    with open_database(settings) as database:
        result = build_report(database, settings, project, period, tag_values=sys.maxsize if by == "tag" else 100)
        if not result.rows:
            err.print(plain(_explain_empty(project, list_projects(database), any(period))))
    if as_json:
        print_json(result)
    elif as_csv:
        sys.stdout.buffer.write(report_csv(result, by))
        sys.stdout.buffer.flush()
    elif result.rows:
        print_report(result)


def _explain_empty(project: str, projects: list[str], has_period: bool) -> str:
    if project in projects and has_period:
        return f"Project {project} has no usage in this period."
    if others := [name for name in projects if name != project]:
        return f"Project {project} has no usage. Try --project with: {', '.join(map(shlex.quote, others[:20]))}"
    return "No usage is stored yet. Load a provider's export with `wastewatch import FILE`, or send calls to `up`."
