from typing import Annotated

import typer

from wastewatch.cli.inputs import Files, check_files, file_run
from wastewatch.cli.options import TRY, AsJson, Config, SeverityChoice


def scan(
    files: Files,
    as_json: AsJson = False,
    config: Config = None,
    fail_on: Annotated[
        SeverityChoice | None,
        typer.Option(case_sensitive=False, help="Exit with 1 if a detection is at least this severe."),
    ] = None,
) -> None:
    """Run the rules over call logs, traces or coding agents' logs, with no broker or database.

    It finds what the pipeline would, so use it with --config to try thresholds on past traffic.
    """
    from wastewatch.cli.result_view import show
    from wastewatch.services import scanner
    from wastewatch.settings import load_settings

    check_files(files)
    settings = load_settings(config)
    with file_run(files, settings) as run:
        result = scanner.scan_files(run)
    show(result, as_json)
    if result.rejected or (fail_on and result.reaches(fail_on)):
        raise typer.Exit(1)


def register(app: typer.Typer) -> None:
    app.command(rich_help_panel=TRY)(scan)
