import logging
from contextlib import ExitStack, closing
from datetime import UTC, datetime
from functools import partial

import typer

from wastewatch.cli.backlog import mention_unstored
from wastewatch.cli.options import RUN, Config, MoveFrom, Port
from wastewatch.cli.terminal import start_logging, stop_on_signal

log = logging.getLogger(__name__)


def up(port: Port = None, config: Config = None, move_from: MoveFrom = None) -> None:
    """Run the worker, the sink and the web server together, until Ctrl-C.

    With nothing set it uses an embedded broker and an embedded ClickHouse, which the other commands find.
    Every call that it accepts is in the data folder, and the next start goes on from there, however this one ends.
    """
    stop = stop_on_signal()
    from wastewatch.analysis.problems.lifecycle import Lifecycle
    from wastewatch.runtime.kafka.database_claim import bind_database
    from wastewatch.services.embedded_broker import with_kafka
    from wastewatch.services.local_pipeline import LocalPipeline
    from wastewatch.services.sink import run_sink_services
    from wastewatch.settings import load_settings
    from wastewatch.sinks.clickhouse.database import claim_for, open_database
    from wastewatch.web.access import say_if_open
    from wastewatch.web.server import run_server

    start_logging()
    given = load_settings(config, port=port)
    if given.kafka:
        mention_unstored(given)
    with with_kafka(given, stop) as settings, open_database(settings, share=True) as database, ExitStack() as stack:
        bind_database(settings, claim_for(settings, database, move_from), takes_over=not given.kafka)
        # The worker has to know before its first event what was muted while nothing ran.
        with closing(Lifecycle(settings, database)) as lifecycle:
            lifecycle.round(datetime.now(UTC))
        pipeline = stack.enter_context(LocalPipeline(settings, config, stop))

        def start_the_others(url: str) -> None:
            linked = settings.model_copy(update={"port": int(url.rpartition(":")[2])})
            pipeline.start(partial(run_sink_services, linked, database=database))
            log.info("wastewatch is up. The dashboard is at %s; send calls with `wastewatch send FILE`", url)
            say_if_open(settings)

        run_server(settings, stop, database, start_the_others)
        # Nobody else reads the embedded broker, and a report that follows should have every call.
        if not given.kafka:
            give_up = stop_on_signal()
            log.info("Storing the last calls. Ctrl-C again leaves them for the next start")
            if not pipeline.finish(give_up):
                log.warning("Some calls wait in %s. The next start goes on with them", settings.log_file)
    log.info("Stopped")


def register(app: typer.Typer) -> None:
    app.command(rich_help_panel=RUN)(up)
