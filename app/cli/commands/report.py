"""`wastewatch report`: what to fix first, and the spend and signals of one project or several."""

import shlex
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, NamedTuple

import typer

from wastewatch.cli.backlog import mention_unstored
from wastewatch.cli.inputs import FILES_HELP, check_files, file_run
from wastewatch.cli.options import SPEND, AsJson, Config, Dates, Days, Since, Until, read_period
from wastewatch.cli.progress_bar import ProgressBar
from wastewatch.cli.terminal import err, plain, print_error, print_json
from wastewatch.schemas.errors import SettingsError

if TYPE_CHECKING:
    from wastewatch.settings import Settings
    from wastewatch.sinks.clickhouse.database import Database
    from wastewatch.sources.exports.times import DateOrder

_SHOWN_NOTICES = 3


class _Subject(NamedTuple):
    database: "Database"
    project: str
    left_out: Sequence[str] = ()
    """A remark for each kind of input that is not in the report."""
    has_rejected: bool = False
    pooled: Sequence[str] = ()
    """The projects whose calls `project` holds a copy of, if the report is about several."""
    others: Sequence[str] = ()
    """The stored projects that are left out, though none was named."""


def register(app: typer.Typer) -> None:
    app.command(rich_help_panel=SPEND)(report)


def report(
    project: Annotated[
        str | None,
        typer.Option(
            "--project",
            metavar="NAME",
            help="Only this project. Without it: all in the files, or the stored `default`.",
        ),
    ] = None,
    since: Since = None,
    until: Until = None,
    days: Days = None,
    as_json: AsJson = False,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print a row for each day and model, as CSV.")] = False,
    by: Annotated[
        Literal["saving", "project", "day", "billed", "model", "tag", "signal", "problem", "signature", "execution"]
        | None,
        typer.Option(help="With --csv: print this table of the report instead."),
    ] = None,
    config: Config = None,
    files: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[FILE_OR_FOLDER]...", help=f"{FILES_HELP} Usage exports too.", show_default=False),
    ] = None,
    dates: Dates = None,
    tag: Annotated[
        str | None,
        typer.Option(
            "--tag", metavar="KEY=VALUE", help="Only the usage with this tag. `KEY=` is the usage without it."
        ),
    ] = None,
) -> None:
    """Show what to fix first, the signals, and spend by day, model and tag.

    It covers what is stored, on all days unless given a period. Given files or folders, it covers those alone: it
    needs no broker, and keeps nothing.
    """
    from wastewatch.analysis.refresh.rounds import fresh_sums
    from wastewatch.analysis.report.csv_tables import report_csv
    from wastewatch.analysis.report.projects import build_pooled_report
    from wastewatch.analysis.report.report import build_report
    from wastewatch.analysis.sums import list_projects
    from wastewatch.analysis.tag import Tag
    from wastewatch.cli.refresh_progress import refresh_progress
    from wastewatch.cli.report_view import print_report
    from wastewatch.settings import load_settings

    if as_json and as_csv:
        raise SettingsError("give --json or --csv, not both")
    if by and not as_csv:
        raise SettingsError("--by chooses a table for --csv; add --csv")
    period = read_period(since, until, days)
    only = None if tag is None else Tag.parse(tag)
    settings = load_settings(config)
    with _from_files(files, settings, project, dates) if files else _stored(settings, project) as subject:
        database, project = subject.database, subject.project
        values = sys.maxsize if by == "tag" else 100
        with refresh_progress() as progress:
            sums = fresh_sums(database, settings, [project, *subject.pooled], period, only, progress)
        if subject.pooled:
            result = build_pooled_report(sums, settings, project, tag_values=values)
        else:
            result = build_report(sums, settings, tag_values=values)
        result.remarks, result.other_projects = [*subject.left_out, *result.remarks], list(subject.others)
        if behind := sums.lag_notice:
            result.remarks.insert(0, behind)
            err.print(behind, style="yellow")
        if not result.rows and subject.pooled:
            err.print(
                plain(f"The files hold no {only.calls if only else 'usage'}{' in this period' if any(period) else ''}.")
            )
        elif not result.rows and only and project in list_projects(database):
            err.print(plain(f"Project {project} has no {only.calls}{' in this period' if any(period) else ''}."))
        elif not result.rows:
            err.print(plain(_explain_empty(project, list_projects(database), any(period), from_files=bool(files))))
        if subject.others and (result.rows or project in list_projects(database)):
            remark = f"This is project {project} alone. Try --project with: {_names(subject.others)}"
            result.remarks.insert(0, remark)
            err.print(plain(remark), style="yellow")
    if as_json:
        print_json(result)
    elif as_csv:
        sys.stdout.buffer.write(report_csv(result, by))
        sys.stdout.buffer.flush()
    elif result.rows:
        print_report(result, is_stored=not files)
    if subject.has_rejected:
        raise typer.Exit(1)


@contextmanager
def _stored(settings: "Settings", project: str | None) -> Iterator[_Subject]:
    from wastewatch.analysis.sums import list_projects
    from wastewatch.sinks.clickhouse.database import open_database

    mention_unstored(settings)
    with open_database(settings) as database:
        if project is None:
            yield _Subject(database, "default", others=[name for name in list_projects(database) if name != "default"])
        else:
            yield _Subject(database, project)


@contextmanager
def _from_files(
    paths: Sequence[Path], settings: "Settings", project: str | None, dates: "DateOrder | None"
) -> Iterator[_Subject]:
    from wastewatch.analysis.report.projects import pool_calls
    from wastewatch.schemas.phrases import counted
    from wastewatch.services.scratch_database import load_files, scratch_database
    from wastewatch.sources.exports.discovery import split_exports
    from wastewatch.sources.exports.table import ExportError

    exports, logs = split_exports(paths)
    if not exports or not all(path.is_dir() for path in logs):
        check_files(logs)
    with ExitStack() as stack:
        # The other processes start first, and read while this one opens the database.
        with file_run(logs, settings) as run:
            database = stack.enter_context(scratch_database(settings))
            projects = load_files(database, run)
        stack.enter_context(closing(ProgressBar())).begin("Adding up", None)
        rejected, notices = run.rejected, run.notices
        left_out = [f"Not read: {counted(len(rejected), 'rejected line')}."] if rejected else []
        left_out += [f"{notice.file}: {notice.text}." for notice in notices[-_SHOWN_NOTICES:]]
        pooled = projects if project is None and len(projects) > 1 else []
        if project is None:
            project = pool_calls(database, pooled) if pooled else next(iter(projects), "default")
        refused = []
        for path in exports:
            from wastewatch.services.importer import import_export

            name = str(path).encode(errors="replace").decode()
            try:
                with path.open("rb") as stream:
                    import_export(database, settings, stream, name, project, dates)
            except ExportError as error:
                print_error(f"{error}. Nothing of this file is in the report.")
                refused.append(f"Not read: {name}.")
        yield _Subject(database, project, left_out + refused, bool(rejected or refused), pooled)


def _names(projects: Sequence[str]) -> str:
    more = f", and {len(projects) - 20:,} more" if len(projects) > 20 else ""
    return ", ".join(map(shlex.quote, projects[:20])) + more


def _explain_empty(project: str, projects: list[str], has_period: bool, *, from_files: bool) -> str:
    if project in projects and has_period:
        return f"Project {project} has no usage in this period."
    if others := [name for name in projects if name != project]:
        return f"Project {project} has no usage. Try --project with: {_names(others)}"
    if from_files:
        return "The files hold no calls or usage."
    return "No usage is stored yet. Load a provider's export with `wastewatch import FILE`, or send calls to `up`."
