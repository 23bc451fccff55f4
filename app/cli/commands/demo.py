import logging
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from wastewatch.cli.inputs import FILES_HELP, check_files, read_inputs
from wastewatch.cli.options import TRY, AsJson, Config, Port
from wastewatch.cli.terminal import err, out, start_logging, stop_on_signal

if TYPE_CHECKING:
    from wastewatch.services.demo import Stage


def demo(
    files: Annotated[list[Path] | None, typer.Argument(metavar="FILE", help=FILES_HELP)] = None,
    as_json: AsJson = False,
    serve: Annotated[bool, typer.Option("--serve", help="Stay up afterwards, with the dashboard.")] = False,
    port: Port = None,
    config: Config = None,
) -> None:
    """Run the whole pipeline once, on call logs or on generated sample traffic.

    Events go through the broker, the worker and ClickHouse, and the result is read back from there. It makes topics
    and a database of its own, removes them afterwards, and notifies nobody.
    """
    from wastewatch.cli.result_view import show
    from wastewatch.services.demo import run_once, throwaway
    from wastewatch.services.sample_traffic import sample_lines
    from wastewatch.settings import load_settings
    from wastewatch.sources.files.call_log import read_record
    from wastewatch.sources.notices import Notice

    check_files(files or [])
    settings = load_settings(config, port=port)
    start_logging(logging.WARNING)
    notices: list[Notice] = []
    items = read_inputs(files, settings, notices) if files else (read_record(line, settings) for line in sample_lines())
    with throwaway(settings, config) as stage:
        source = "the calls" if files else "generated sample traffic (made up; no provider is called)"
        err.print(f"Sending {source} through the broker, the worker and ClickHouse...")
        result = run_once(stage, items)
        result.notices = notices
        err.print()
        show(result, as_json)
        if not as_json:
            _show_savings(stage, len({row["project"] for row in result.executions}))
        if serve:
            _serve(stage)
    if result.rejected:
        raise typer.Exit(1)


def _show_savings(stage: "Stage", projects: int) -> None:
    from wastewatch.cli.savings_view import first_steps
    from wastewatch.services.demo import MOST_REPORTS, reports

    found = [report for report in reports(stage) if report.month_from_days]
    if projects > MOST_REPORTS:
        out.print(
            f"\nSavings of the {MOST_REPORTS} busiest projects of {projects}. `wastewatch report FILE` covers all."
        )
    for report in found:
        out.print()
        out.print(first_steps(report, names_project=len(found) > 1))


def _serve(stage: "Stage") -> None:
    from wastewatch.services.local_pipeline import LocalPipeline
    from wastewatch.services.sink import run_sink_services
    from wastewatch.web.server import run_server

    settings, database, config = stage
    stop = stop_on_signal()
    silent = settings.model_copy(
        update={"routes": [], "webhook_url": None, "webhook_routing_key": None, "retention_days": None}
    )
    with LocalPipeline(settings, config, stop, quiet=True) as pipeline:
        pipeline.start(partial(run_sink_services, silent, database=database, binds=False))
        run_server(settings, stop, database, lambda url: err.print(f"\nThe dashboard is at {url} (Ctrl-C stops)"))


def register(app: typer.Typer) -> None:
    app.command(rich_help_panel=TRY)(demo)
