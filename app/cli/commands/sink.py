"""`wastewatch sink`."""

import typer

from wastewatch.cli.options import RUN, Config, MoveFrom
from wastewatch.cli.terminal import start_logging, stop_on_signal


def sink(config: Config = None, move_from: MoveFrom = None) -> None:
    """Store calls and detections in ClickHouse, send notifications, and evaluate spend signals.

    Reads Kafka (WASTEWATCH_KAFKA) until Ctrl-C or SIGTERM. Writes to WASTEWATCH_CLICKHOUSE_URL, or else to
    the embedded database. Run several against one server to share the load.
    """
    from wastewatch.runtime.kafka.database_claim import bind_database
    from wastewatch.services.sink import run_sink_services
    from wastewatch.settings import load_settings
    from wastewatch.sinks.clickhouse.database import claim_for, open_database

    settings = load_settings(config)
    settings.broker()
    start_logging()
    with open_database(settings, share=True) as database:
        bind_database(settings, claim_for(settings, database, move_from))
        run_sink_services(settings, stop_on_signal(), database)


def register(app: typer.Typer) -> None:
    app.command(rich_help_panel=RUN)(sink)
