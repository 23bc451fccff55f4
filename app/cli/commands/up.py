import logging

import typer

from wastewatch.cli.options import RUN, Config, Port
from wastewatch.cli.terminal import start_logging, stop_on_signal

log = logging.getLogger(__name__)


def up(port: Port = None, config: Config = None) -> None:
    """Run the worker, the sink and the web server together, until Ctrl-C.

    With nothing set it uses an in-memory Kafka and an embedded ClickHouse, which the other commands find.
    """
    stop = stop_on_signal()
    from wastewatch.pipeline.storing import run_storing
    from wastewatch.pipeline.supervisor import ThreadGroup, run_worker_process, with_kafka
    from wastewatch.settings import load_settings
    from wastewatch.sinks.clickhouse.database import open_database
    from wastewatch.web.server import run_server

    start_logging()
    with with_kafka(load_settings(config, port=port)) as settings, open_database(settings, share=True) as database:
        with ThreadGroup(stop) as parts:

            def start_the_others(url: str) -> None:
                linked = settings.model_copy(update={"port": int(url.rpartition(":")[2])})
                parts.start(lambda stop: run_worker_process(settings, config, stop))
                parts.start(lambda stop: run_storing(linked, stop, database))
                log.info("wastewatch is up. The dashboard is at %s; send calls with `wastewatch send FILE`", url)

            run_server(settings, stop, database, start_the_others)
        log.info("Stopped")


def register(app: typer.Typer) -> None:
    app.command(rich_help_panel=RUN)(up)
