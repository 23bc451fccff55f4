"""Evaluating every project's signals again and again, and publishing each one that starts to fire.

A signal is published first and recorded after. A crash in between sends the same id and revision again,
which the sink and the notifier take as one.
"""

import logging
import threading
from datetime import UTC, datetime
from decimal import Decimal

import msgspec
from confluent_kafka import KafkaError, KafkaException, Producer

from wastewatch.analysis.spend.breakdown import break_down
from wastewatch.analysis.spend.report import list_projects
from wastewatch.analysis.spend.settings import SpendSettings
from wastewatch.analysis.spend.signals import MAX_DRIVERS, Signal, evaluate
from wastewatch.analysis.spend.statements import sql
from wastewatch.runtime.kafka.admin import ensure_topics, unreachable
from wastewatch.runtime.kafka.settings import KafkaSettings
from wastewatch.schemas.codec import encode_detection
from wastewatch.schemas.detection import SEVERITY_RANK, Detection
from wastewatch.schemas.errors import WastewatchError
from wastewatch.schemas.hashing import digest
from wastewatch.schemas.signal_wording import WORDING
from wastewatch.sinks.clickhouse.database import Database
from wastewatch.sinks.clickhouse.period import Period

log = logging.getLogger(__name__)
_RETRY_SECONDS = 30
_STATE_COLUMNS = ("project", "timestamp", "signal", "version", "episode", "severity", "opened_at")


class _State(msgspec.Struct):
    signal: str
    version: int
    episode: int
    severity: str
    opened_at: datetime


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
                    publish_signals(settings, database, project, datetime.now(UTC))
        except WastewatchError as error:
            pause = min(pause, _RETRY_SECONDS)
            log.warning("Could not publish spend signals, and will try again in %g s: %s", pause, error)
        stop.wait(pause)


def publish_signals(settings: SpendSettings, database: Database, project: str, now: datetime) -> list[Detection]:
    """Publishes the signals that have started to fire or risen in severity. Blocks; raises WastewatchError."""
    now = now.replace(microsecond=0)
    period = Period.last(settings.signals.period_days, now.date())
    evaluation = evaluate(database, settings, project, period)
    stored = msgspec.convert(database.query(sql("signal_states"), {"project": project}), list[_State])
    states = {state.signal: state for state in stored}
    was_firing = any(state.severity for state in stored)

    news = []
    for signal in evaluation.signals:
        if signal.severity:
            state = states.setdefault(signal.signal, _State(signal.signal, 0, 0, "", now))
            opened = not state.severity
            if opened:
                state.episode, state.opened_at = state.episode + 1, now
            if opened or SEVERITY_RANK[signal.severity] > SEVERITY_RANK[state.severity]:
                state.severity = signal.severity
                news.append((signal, state, opened))
        elif signal.signal in states:
            states[signal.signal].severity = ""

    if news:
        break_down(database, settings, project, period, evaluation, MAX_DRIVERS)
    detections = [_detection(project, period, now, *each) for each in news]
    _send(settings, detections)
    # Unchanged states are written too, so that retention does not take them while the project lives.
    rows = [(project, now, s.signal, s.version + 1, s.episode, s.severity, s.opened_at) for s in states.values()]
    if evaluation.rows or was_firing:
        database.insert("stored_signal_states", _STATE_COLUMNS, rows)
    return detections


def _detection(project: str, period: Period, now: datetime, signal: Signal, state: _State, opened: bool) -> Detection:
    assert signal.severity
    fields = msgspec.to_builtins(signal)
    evidence = {key: fields[key] for key in ("value", "threshold", "models", "days", "tags", "lighter_model", "advice")}
    return Detection(
        id=digest(f"{project}/{signal.signal}/{state.episode}", 32),
        revision=SEVERITY_RANK[signal.severity] + 1,
        project=project,
        execution_id=None,
        rule=signal.signal,
        signature=signal.signal,
        severity=signal.severity,
        note=signal.note,
        confidence=1.0 if signal.severity == "warning" else 0.5,
        suggested_action=WORDING[signal.signal].action,
        evidence=evidence | {"since": str(period.since), "until": str(period.until)},
        opened_at=state.opened_at,
        updated_at=now,
        estimated_burn=Decimal(f"{signal.wasted_usd:.9f}"),
        # The estimates overlap each other and the executions' detections, so none of them may be added up.
        wasted_usd=Decimal(0),
        change="opened" if opened else "escalated",
    )


def _send(settings: KafkaSettings, detections: list[Detection]) -> None:
    if not detections:
        return
    outcomes: list[KafkaError | None] = []
    seconds = settings.kafka_timeout_seconds
    try:
        producer = Producer(settings.producer_config())
        for detection in detections:
            key, value, headers = encode_detection(detection)
            producer.produce(
                settings.topics.detections,
                value,
                key,
                headers=list(headers),
                on_delivery=lambda e, _: outcomes.append(e),
            )
        if producer.flush(seconds):
            producer.purge()
            raise unreachable(settings, f"no acknowledgement in {seconds:g} s")
    except KafkaException as error:
        raise unreachable(settings, error.args[0].str()) from None
    if failure := next(filter(None, outcomes), None):
        raise unreachable(settings, failure.str())
    for detection in detections:
        log.info("Published %s for project %r", detection.rule, detection.project)
