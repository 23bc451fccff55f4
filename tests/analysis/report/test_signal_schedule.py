import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import fastavro
import msgspec
import pytest

from tests.support.processes import wait_for
from tests.support.spend import HAIKU, OPUS, M, claude, day, noon
from tests.support.topics import read_topic
from wastewatch.analysis.report import signal_schedule
from wastewatch.analysis.report.signal_schedule import publish_signals, run_schedule
from wastewatch.analysis.signals import publisher
from wastewatch.schemas.avro import avro_schema
from wastewatch.schemas.codec import decode_detection
from wastewatch.schemas.errors import WastewatchError


def published(kafka, account):
    detections = [decode_detection(message.value()) for message in read_topic(kafka, kafka.topics.detections)]
    return [detection for detection in detections if detection.project == account.project]


def test_the_running_schedule_publishes_once_also_across_a_restart(kafka, account, monkeypatch):
    today = (datetime.now(UTC).date() - day(0)).days
    account.load(claude((today - 40, HAIKU, 900 * M), (today, OPUS, M)))
    evaluated = []

    def counted(settings, database, project, now, stop):
        publish_signals(settings, database, project, now, stop)
        evaluated.append(project)

    monkeypatch.setattr(signal_schedule, "publish_signals", counted)
    for evaluations in 1, 2:
        stop = threading.Event()
        with ThreadPoolExecutor() as threads:
            running = threads.submit(run_schedule, kafka, stop, account.database)
            try:
                wait_for(lambda n=evaluations: evaluated.count(account.project) == n)
            finally:
                stop.set()
            running.result()

    (message,) = read_topic(kafka, kafka.topics.detections)
    assert fastavro.validate(msgspec.json.decode(message.value()), avro_schema("detection"))
    detection = decode_detection(message.value())
    assert (detection.rule, detection.execution_id, detection.severity) == ("premium_concentration", None, "warning")
    assert (float(detection.estimated_burn), detection.wasted_usd) == (1.47, 0)


def test_a_signal_escalates_ends_and_starts_again(kafka, account):
    account.load(claude((1, HAIKU, M), (13, HAIKU, 5 * M)))
    publish_signals(kafka, account.database, account.project, noon(13))
    account.load(claude((0, HAIKU, M)))
    for number in 13, 60, 13:
        publish_signals(kafka, account.database, account.project, noon(number))

    first, escalated, again = published(kafka, account)
    changes = [(each.change, each.severity) for each in (first, escalated, again)]
    assert changes == [("opened", "info"), ("escalated", "warning"), ("opened", "warning")]
    assert first.id == escalated.id != again.id and first.revision < escalated.revision


def test_a_signal_that_kafka_did_not_take_is_sent_later(kafka, account):
    account.load(claude((0, OPUS, M)))
    refusing = kafka.model_copy(update={"topic_prefix": "not a valid name", "kafka_timeout_seconds": 2})
    with pytest.raises(WastewatchError, match="Kafka"):
        publish_signals(refusing, account.database, account.project, noon(0))
    publish_signals(kafka, account.database, account.project, noon(0))
    assert len(published(kafka, account)) == 1


def test_a_crash_after_publishing_repeats_the_same_id_and_revision(kafka, account, monkeypatch):
    account.load(claude((0, OPUS, M)))
    with monkeypatch.context() as broken, pytest.raises(WastewatchError):
        broken.setattr(publisher, "_STATE_COLUMNS", ("no_such_column",))
        publish_signals(kafka, account.database, account.project, noon(0))
    publish_signals(kafka, account.database, account.project, noon(1))
    first, second = published(kafka, account)
    assert (first.id, first.revision) == (second.id, second.revision)
