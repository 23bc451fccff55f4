"""An upgrade from the first release's own code, in the middle of loops."""

import os

import pytest
from confluent_kafka import Producer

from tests.faults.pipeline import Pipeline
from tests.releases.frozen_streams import event_in, values
from tests.support.processes import Service
from tests.support.releases import FIRST, NEEDS, unpack
from tests.support.topics import read_topic
from wastewatch.analysis.totals import read_detections, read_executions
from wastewatch.schemas.codec import decode_detection, encode_detection
from wastewatch.schemas.topics import execution_key
from wastewatch.services.scanner import scan
from wastewatch.settings import load_settings
from wastewatch.sinks.clickhouse.database import open_database

pytestmark = pytest.mark.slow


@pytest.fixture
def first_release(tmp_path):
    """The environment in which `wastewatch` is the first release."""
    give_up = pytest.fail if os.environ.get("CI") else pytest.skip
    return unpack(tmp_path / "first-release", FIRST) or give_up(NEEDS)


def send(settings, messages):
    producer = Producer(settings.producer_config())
    for value in messages:
        event = event_in(value)
        producer.produce(settings.topics.calls, value, execution_key(event.project, event.execution_id))
    assert producer.flush(60) == 0


def test_an_upgrade_in_mid_loop_gives_the_detections_and_dollars_of_scan(kafka, apache_only, first_release, tmp_path):
    before, after = values("v1", "traffic-before"), values("v1", "traffic-after")
    send(kafka, before)
    with Pipeline(kafka, tmp_path) as pipeline:
        # The first release advised this lighter model, and its state holds what that would have saved.
        pipeline.configure('quality_tier = { "gpt-4o" = "gpt-4o-mini" }')
        with (
            Service(tmp_path / "old-worker.log", "worker", env=first_release) as worker,
            Service(tmp_path / "old-sink.log", "sink", env=first_release) as sink,
        ):
            pipeline.catch_up("worker")
            pipeline.catch_up("sink")
            pipeline.catch_up("sink", kafka.topics.detections)
            assert sink.stop() == 0, sink.output
            stored = read_topic(kafka, kafka.topics.detections)
            assert worker.stop() == 0, worker.output
        published = read_topic(kafka, kafka.topics.detections)
        assert len(published) > len(stored) > 0, "detections of the first release should be both stored and waiting"

        # The last event that it read comes again, as after a producer's retry.
        send(kafka, [before[-1], *after])
        pipeline.sink.start()
        pipeline.worker.start()
        pipeline.finish_work()
        pipeline.finish_storing()

    expected = scan(map(event_in, before + after), load_settings(quality_tier={"gpt-4o": "gpt-4o-mini"}))
    wasted = {found.id: found.wasted_usd for found in expected.detections}
    old = [decode_detection(message.value()) for message in published]
    assert any(0 < found.wasted_usd < wasted[found.id] for found in old), "a paged loop should span the upgrade"
    # The first release named no problems, and a warning stays the problem that on-call was told of.
    told = {found.id for found in old if found.severity != "info"}
    for found in expected.detections:
        found.problem = found.signature if found.id in told else found.problem
    with open_database(kafka) as database:
        assert read_executions(database) == sorted(expected.executions, key=lambda row: row["execution_id"])
        assert {found.id: found.as_result() for found in read_detections(database) if found.execution_id} == {
            found.id: decode_detection(encode_detection(found).value).as_result() for found in expected.detections
        }
