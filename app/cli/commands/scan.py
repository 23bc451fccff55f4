import gc
from typing import Annotated

import typer

from wastewatch.cli.inputs import Files, check_files, read_inputs
from wastewatch.cli.options import TRY, AsJson, Config, SeverityChoice

_OBJECTS_PER_COLLECTION = 50_000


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
    from wastewatch.sources.notices import Notice

    check_files(files)
    settings = load_settings(config)
    # Reading and judging make almost no cycles, so the collector would search the same objects in vain.
    gc.freeze()
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    notices: list[Notice] = []
    result = scanner.scan(read_inputs(files, settings, notices), settings)
    result.notices = notices
    show(result, as_json)
    if result.rejected or (fail_on and result.reaches(fail_on)):
        raise typer.Exit(1)


def register(app: typer.Typer) -> None:
    app.command(rich_help_panel=TRY)(scan)
