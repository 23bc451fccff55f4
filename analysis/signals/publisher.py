"""Publishing each signal when it starts to fire, and again if its severity rises or, for an outage, it grows.

A signal is published first and recorded after. A crash in between sends the same id and revision again,
which the sink and the notifier take as one. Once the sink has stored it, that serves as its record.
"""

import logging
from collections.abc import Callable, Collection, Mapping
from datetime import datetime
from decimal import Decimal
from typing import Any, NamedTuple

import msgspec
from confluent_kafka import KafkaError, KafkaException, Producer

from wastewatch.analysis.signals import sql
from wastewatch.runtime.kafka.admin import unreachable
from wastewatch.runtime.kafka.settings import KafkaSettings
from wastewatch.schemas.codec import encode_detection
from wastewatch.schemas.detection import SEVERITY_RANK, Detection, Severity
from wastewatch.schemas.hashes import digest
from wastewatch.sinks.clickhouse.database import Database

log = logging.getLogger(__name__)
_RENEWED_FOR = ("symptoms", "audiences", "last_at")
_STATE_COLUMNS = ("project", "timestamp", "signal", "version", "episode", "severity", "opened_at")


class Alert(NamedTuple):
    """What a firing signal has to say."""

    note: str
    action: str
    usd: float
    evidence: dict[str, Any]
    tags: Mapping[str, str] = {}


class _State(msgspec.Struct):
    signal: str
    """A signature."""
    version: int
    episode: int
    severity: str
    opened_at: datetime
    timestamp: datetime


def publish(
    settings: KafkaSettings,
    database: Database,
    project: str,
    now: datetime,
    judged: Collection[str],
    firing: Mapping[str, Severity],
    describe: Callable[[str], Alert],
    outlived: Mapping[str, datetime] = {},
    *,
    renews: bool = False,
) -> list[Detection]:
    """`firing` has all signatures of the `judged` signals that fire now. Blocks; raises WastewatchError.

    `outlived` has when some were resolved, though they have gone on since. Those are published as new.
    With `renews`, one that goes on is published again as it changes.
    """
    stored = msgspec.convert(database.query(sql("signal_states"), {"project": project}), list[_State])
    states = {state.signal: state for state in stored if state.signal.partition(":")[0] in judged}
    states = {signature: _State(signature, 0, 0, "", now, now) for signature in firing} | states
    changed, detections, caught_up = [], [], _catch_up(database, project, states.values())
    for signature, state in states.items():
        severity = firing.get(signature)
        if severity and signature in outlived and state.opened_at <= outlived[signature] < now:
            state.severity = ""
        if renews and severity and SEVERITY_RANK.get(state.severity, -1) >= SEVERITY_RANK[severity]:
            detections += _renewals(database, project, now, state, describe(signature))
        if severity and (not state.severity or SEVERITY_RANK[severity] > SEVERITY_RANK[state.severity]):
            opened = not state.severity
            if opened:
                state.episode, state.opened_at = state.episode + 1, now
            detections.append(_detection(project, now, state, severity, describe(signature), opened=opened))
            state.severity = severity
        elif state.severity and not severity:
            state.severity = ""
        elif signature not in caught_up and not (severity and state.timestamp.date() < now.date()):
            # A state that still fires is written once a day, so that retention does not take it.
            continue
        changed.append((project, now, signature, state.version + 1, state.episode, state.severity, state.opened_at))
    send_detections(settings, detections)
    database.insert("stored_signal_states", _STATE_COLUMNS, changed)
    return detections


def _catch_up(database: Database, project: str, states: Collection[_State]) -> set[str]:
    """Moves on the states whose next episode was published and not recorded, so that a return gets an id of its own."""
    following = {_id(project, state.signal, state.episode + 1): state for state in states}
    rows = database.query(sql("published"), {"project": project, "ids": list(following)}) if following else []
    for row in rows:
        state = following[row["id"]]
        state.episode, state.severity, state.opened_at = state.episode + 1, row["severity"], row["opened_at"]
    return {following[row["id"]].signal for row in rows}


def _renewals(database: Database, project: str, now: datetime, state: _State, alert: Alert) -> list[Detection]:
    """If it differs from the revision that is stored. None until one is."""
    rows = database.query(sql("published"), {"project": project, "ids": [_id(project, state.signal, state.episode)]})
    renewals = []
    for row in rows:
        told = msgspec.json.decode(row["evidence"])
        if row["note"] != alert.note or any(told.get(key) != alert.evidence.get(key) for key in _RENEWED_FOR):
            renewed = _detection(project, now, state, row["severity"], alert, opened=False)
            renewals.append(msgspec.structs.replace(renewed, revision=row["revision"] + 1, change="updated"))
    return renewals


def _id(project: str, signature: str, episode: int) -> str:
    return digest(f"{project}/{signature}/{episode}", 32)


def _detection(
    project: str, now: datetime, state: _State, severity: Severity, alert: Alert, *, opened: bool
) -> Detection:
    return Detection(
        id=_id(project, state.signal, state.episode),
        revision=SEVERITY_RANK[severity] + 1,
        project=project,
        execution_id=None,
        tags=dict(alert.tags),
        rule=state.signal.partition(":")[0],
        signature=state.signal,
        severity=severity,
        note=alert.note,
        confidence=1.0 if severity == "warning" else 0.5,
        suggested_action=alert.action,
        evidence=alert.evidence,
        opened_at=state.opened_at,
        updated_at=now,
        estimated_burn=Decimal(f"{alert.usd:.9f}"),
        # The estimates overlap each other and the executions' detections, so none of them may be added up.
        wasted_usd=Decimal(0),
        change="opened" if opened else "escalated",
    )


def send_detections(settings: KafkaSettings, detections: list[Detection]) -> None:
    """Blocks until Kafka has them; raises WastewatchError."""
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
        log.info("Published %s for project %r", detection.signature, detection.project)
