"""`wastewatch serve`"""

from typing import Annotated

import typer

from wastewatch.cli.options import RUN, Config
from wastewatch.cli.terminal import err, start_logging, stop_on_signal

_HOST = "The address to listen on. Any but loopback needs tokens or a sign-in proxy."


def serve(
    host: Annotated[str | None, typer.Option(help=_HOST)] = None,
    port: Annotated[int | None, typer.Option(help="The port to listen on: 8484 unless set.")] = None,
    config: Config = None,
) -> None:
    """Run the web server alone: the HTTP API, the dashboard, health and metrics."""
    from wastewatch.settings import load_settings
    from wastewatch.sinks.clickhouse.database import open_database
    from wastewatch.web.access import say_if_open
    from wastewatch.web.server import run_server

    settings = load_settings(config, host=host, port=port)
    settings.check_host()
    settings.broker()
    start_logging()
    stop = stop_on_signal()

    def announce(url: str) -> None:
        err.print(f"Serving on {url}")
        say_if_open(settings)

    with open_database(settings, share=True) as database:
        run_server(settings, stop, database, announce)


def register(app: typer.Typer) -> None:
    app.command(rich_help_panel=RUN)(serve)
