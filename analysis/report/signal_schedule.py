"""Evaluating every project's spend signals again and again, and publishing each one that starts to fire."""

import logging
import threading
from datetime import UTC, datetime
from functools import cache

import msgspec

from wastewatch.analysis.problems.store import not_waste_in
from wastewatch.analysis.refresh.rounds import refresh
from wastewatch.analysis.report.breakdown import break_down
from wastewatch.analysis.signals.publisher import Alert, publish
from wastewatch.analysis.signals.settings import SpendSettings
from wastewatch.analysis.signals.spend_signals import MAX_DRIVERS, SPIKE_REACH_DAYS, evaluate
from wastewatch.analysis.sums import Sums, list_projects
from wastewatch.runtime.kafka.admin import ensure_topics
from wastewatch.schemas.detection import Detection
from wastewatch.schemas.errors import WastewatchError
from wastewatch.schemas.signal_messages import SIGNAL_MESSAGES
from wastewatch.sinks.clickhouse.database import Database
from wastewatch.sinks.clickhouse.period import Period

log = logging.getLogger(__name__)
_RETRY_SECONDS = 30
_EVIDENCE = ("value", "threshold", "models", "days", "tags", "lighter_model", "advice")


def run_schedule(settings: SpendSettings, stop: threading.Event, database: Database) -> None:
    """Evaluates now and after each pause, until `stop` is set. An outage is logged and tried again."""
    if not settings.signals.publish:
        return
    ensure_topics(settings)
    while not stop.is_set():
        pause = settings.signals.interval_seconds
        try:
            for project in list_projects(database):
                if not stop.is_set():
                    publish_signals(settings, database, project, datetime.now(UTC), stop)
        except WastewatchError as error:
            pause = min(pause, _RETRY_SECONDS)
            log.warning("Could not publish spend signals, and will try again in %g s: %s", pause, error)
        stop.wait(pause)


def publish_signals(
    settings: SpendSettings, database: Database, project: str, now: datetime, stop: threading.Event | None = None
) -> list[Detection]:
    """Publishes the signals that have started to fire or risen in severity. Blocks; raises WastewatchError."""
    now = now.replace(microsecond=0)
    period = Period.last(settings.signals.period_days, now.date())
    stop, judged = stop or threading.Event(), Period.last(settings.signals.period_days + SPIKE_REACH_DAYS, now.date())
    freshness = refresh(database, settings, [project], judged, sink_stop=stop)
    if stop.is_set():
        return []
    sums = Sums(database, settings.terms, freshness, [project], period)
    evaluation = evaluate(sums, settings)
    signals = {signal.signal: signal for signal in evaluation.signals}
    add_tags = cache(lambda: break_down(sums, evaluation, MAX_DRIVERS))

    def describe(name: str) -> Alert:
        add_tags()
        fields = msgspec.to_builtins(signals[name])
        evidence = {key: fields[key] for key in _EVIDENCE} | {"since": str(period.since), "until": str(period.until)}
        return Alert(signals[name].note, SIGNAL_MESSAGES[name].action, signals[name].wasted_usd, evidence)

    not_waste = not_waste_in(database, project)
    firing = {
        name: signal.severity
        for name, signal in signals.items()
        if signal.severity and name not in not_waste and not settings.is_muted(project, name, {})
    }
    return publish(settings, database, project, now, signals, firing, describe)
