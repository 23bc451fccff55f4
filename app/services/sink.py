"""All that `sink` runs: storage, the refresh, notifications, signals, problems' states, budgets and retention."""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from wastewatch.analysis.budgets.alerts import run_budgets
from wastewatch.analysis.problems.lifecycle import run_lifecycle
from wastewatch.analysis.refresh.live_signals import run_live_signals
from wastewatch.analysis.refresh.rounds import run_refresh
from wastewatch.analysis.report.signal_schedule import run_schedule
from wastewatch.runtime.kafka.admin import ensure_topics
from wastewatch.runtime.kafka.database_claim import bind_database
from wastewatch.settings import Settings
from wastewatch.sinks.clickhouse.database import Database, claim_for
from wastewatch.sinks.clickhouse.deletion import run_retention
from wastewatch.sinks.clickhouse.ingest.service import run_sink
from wastewatch.sinks.notify.service import run_notifier


def run_sink_services(settings: Settings, stop: threading.Event, database: Database, *, binds: bool = True) -> None:
    """Blocks until `stop` is set and every part has finished. If one fails, sets `stop` and raises its error.

    Without `binds`, it does not record that the topics belong to this database: both are about to be thrown away.
    """
    ensure_topics(settings)
    check_database = partial(bind_database, settings, claim_for(settings, database)) if binds else lambda: None
    parts: list[Callable[[], None]] = [
        partial(run_sink, settings, stop, database, check_database),
        partial(run_notifier, _with_dashboard_url(settings), stop),
        partial(run_refresh, settings, stop, database),
        partial(run_schedule, settings, stop, database),
        partial(run_live_signals, settings, stop, database),
        partial(run_lifecycle, settings, stop, database),
        partial(run_budgets, settings, stop, database),
        partial(run_retention, settings, stop, database),
    ]

    def run(part: Callable[[], None]) -> None:
        try:
            part()
        except BaseException:
            stop.set()
            raise

    with ThreadPoolExecutor(len(parts), thread_name_prefix="storing") as threads:
        running = [threads.submit(run, part) for part in parts]
        try:
            for part in running:
                part.result()
        finally:
            stop.set()


def _with_dashboard_url(settings: Settings) -> Settings:
    """Unless told otherwise, notifications link to where `serve` listens with these settings."""
    if settings.dashboard_url or not settings.port:
        return settings
    host = "127.0.0.1" if settings.host in ("0.0.0.0", "::") else settings.host
    return settings.model_copy(
        update={"dashboard_url": f"http://{f'[{host}]' if ':' in host else host}:{settings.port}"}
    )
