"""`wastewatch delete`."""

import sys
from typing import Annotated

import typer

from wastewatch.cli.options import OPERATE, Config
from wastewatch.cli.terminal import err, out, plain
from wastewatch.schemas.errors import SettingsError, WastewatchError


def delete(
    project: Annotated[str, typer.Option("--project", metavar="NAME", help="The project whose data is deleted.")],
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")] = False,
    config: Config = None,
) -> None:
    """Delete one project's calls, detections and imported usage, from ClickHouse and from the data folder.

    This cannot be undone. A real Kafka keeps its own copies until they expire, and new events are stored as before.
    Workers and the notifier are told through Kafka to forget the project, so calls that you resend are judged anew.
    """
    from wastewatch.services.deletion import delete_everywhere
    from wastewatch.services.embedded_broker import unstored_events
    from wastewatch.settings import load_settings
    from wastewatch.sinks.clickhouse.database import open_database
    from wastewatch.sinks.clickhouse.deletion import count_project

    name, settings = plain(project), load_settings(config)
    with open_database(settings) as database:
        counts = count_project(database, project)
        if waiting := unstored_events(settings, project):
            counts |= {"accepted and not stored yet": waiting}
        if not counts:
            raise WastewatchError(f"nothing is stored for the project '{name}'")
        rows = f"{sum(counts.values()):,} rows of the project '{name}'"
        if not yes:
            if not sys.stdin.isatty():
                raise SettingsError(f"this would delete {rows} for good; add --yes to do it")
            err.print(", ".join(f"{table}: {count:,}" for table, count in counts.items()))
            typer.confirm(f"Delete {rows} for good?", abort=True, err=True)
        delete_everywhere(settings, database, project)
    out.print(f"Deleted {rows}.")


def register(app: typer.Typer) -> None:
    app.command(rich_help_panel=OPERATE)(delete)
