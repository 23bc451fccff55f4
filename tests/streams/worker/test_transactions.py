"""Events from producers that use Kafka's transactions."""

from contextlib import closing

import pytest
from confluent_kafka import Producer

from tests.faults.traffic import home_partition
from tests.streams.worker.workers import expire, retry_counts, start_worker, storm, wait_until_read
from tests.support.processes import wait_for
from tests.support.topics import read_topic, send_events
from wastewatch.runtime.kafka.offsets import GroupOffsets
from wastewatch.schemas.codec import encode_event
from wastewatch.schemas.topics import execution_key

pytestmark = pytest.mark.slow

EVENTS = storm(calls=8)
HOME = home_partition(EVENTS[0], 4)
# It checks its offsets at every checkpoint. Once it is reading, two seconds behind without moving are a stall.
IMPATIENT = """service.SWEEP_SECONDS = 0
check = service.Worker._check_offsets
def impatient(worker):
    if worker._app.consumer.phase is service.Phase.READING:
        worker._stalled_seconds = 2
    print("checked", flush=True)
    return check(worker)
service.Worker._check_offsets = impatient"""


@pytest.fixture
def producer(kafka, apache_only):
    producer = Producer(kafka.producer_config() | {"transactional.id": kafka.topic_prefix})
    producer.init_transactions(60)
    return producer


def begin(producer, settings, events):
    producer.begin_transaction()
    for event in events:
        producer.produce(settings.topics.calls, encode_event(event), execution_key(event.project, event.execution_id))
    assert producer.flush(60) == 0


def position(settings):
    with closing(GroupOffsets(settings, "worker")) as offsets:
        return offsets.positions(settings.topics.calls)[HOME]


def wait_for_commit(settings, worker, offset):
    wait_for(lambda: position(settings).committed == offset or worker.process.poll() is not None)
    wait_until_read(settings, worker)


def test_aborted_events_raise_nothing_and_leave_no_lag_and_no_notice_of_loss(kafka, producer, tmp_path):
    begin(producer, kafka, EVENTS[:6])
    producer.abort_transaction(60)
    with start_worker(tmp_path / "log") as worker:
        wait_for_commit(kafka, worker, 7)
        assert read_topic(kafka, kafka.topics.detections) == []

        begin(producer, kafka, EVENTS[:5])
        producer.commit_transaction(60)
        begin(producer, kafka, EVENTS[5:] * 2000)
        producer.abort_transaction(60)
        wait_for_commit(kafka, worker, 7 + 6 + 6001)
        assert worker.stop() == 0
    assert retry_counts(kafka) == [5]

    expire(kafka, HOME, before=position(kafka).end)
    with start_worker(tmp_path / "log") as worker:
        send_events(kafka, EVENTS[5:6])
        wait_until_read(kafka, worker)
        assert worker.stop() == 0
    assert retry_counts(kafka) == [5, 6]
    assert "DATA LOST" not in worker.output


def test_an_open_transaction_holds_up_what_follows_it_and_is_no_stall(kafka, producer, tmp_path):
    send_events(kafka, EVENTS[:2])
    begin(producer, kafka, EVENTS[2:4])
    send_events(kafka, EVENTS[4:5])
    with start_worker(tmp_path / "log", IMPATIENT) as worker:
        wait_for_commit(kafka, worker, 2)
        checks = worker.output.count("checked")
        wait_for(lambda: worker.output.count("checked") > checks + 6 or worker.process.poll() is not None)
        assert (worker.process.poll(), position(kafka), retry_counts(kafka)) == (None, (0, 2, 2), [])

        producer.commit_transaction(60)
        wait_for_commit(kafka, worker, 6)
    assert retry_counts(kafka) == [5]
