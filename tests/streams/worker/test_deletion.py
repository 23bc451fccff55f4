"""A deleted project is forgotten at its notice's place among the events, whenever a worker reads it."""

import time

import pytest
from msgspec.structs import replace

from tests.streams.worker.test_checkpoints import EVENTS, HOME, Worker, on_a_loop
from tests.streams.worker.workers import retry_counts, start_worker, storm, wait_until_read
from tests.support.topics import read_topic, send_events
from wastewatch.runtime.kafka.deletions import announce_deletion
from wastewatch.runtime.status import Count
from wastewatch.schemas.codec import Origin, encode_event

PROJECT = EVENTS[0].project
CALLS = [(None, encode_event(event)) for event in EVENTS[:5]]


def notice(kafka, project=PROJECT):
    announce_deletion(kafka, project)
    message = [each for each in read_topic(kafka, kafka.topics.calls) if each.partition() == HOME][-1]
    return message.key(), message.value()


def read(worker, records, start=0):
    worker.processor.handle([(*record, Origin("calls", HOME, at, 0)) for at, record in enumerate(records, start)])


def kept_state(kafka):
    latest = {message.key(): message.value() for message in read_topic(kafka, kafka.topics.state)}
    return [key for key, value in latest.items() if value]


@on_a_loop
async def test_only_its_own_notice_makes_a_resend_new_and_deletes_the_state(kafka, _):
    worker = await Worker(kafka).recover()
    read(worker, CALLS)
    read(worker, [notice(kafka, "another"), *CALLS], 5)
    await worker.processor.checkpoint()
    assert (retry_counts(kafka), len(kept_state(kafka))) == ([5], 1)

    read(worker, [(None, encode_event(EVENTS[5])), notice(kafka)], 11)
    await worker.processor.checkpoint(last=True)
    assert (retry_counts(kafka), kept_state(kafka), worker.commits[-1]) == ([5], [], 13)

    read(worker, CALLS, 13)
    await worker.processor.checkpoint()
    assert (retry_counts(kafka), worker.counts[Count.DEAD_LETTERS]) == ([5, 5], 0)


@on_a_loop
async def test_a_notice_that_is_read_again_leaves_what_came_after_it(kafka, _):
    first, records = await Worker(kafka).recover(), [*CALLS, notice(kafka), *CALLS]
    read(first, records)
    await first.processor.checkpoint()
    assert retry_counts(kafka) == [5]

    second = await Worker(kafka).recover()
    read(second, [*records, *CALLS])
    await second.processor.checkpoint()
    assert retry_counts(kafka) == [5]


@pytest.mark.slow
def test_a_worker_that_was_down_judges_a_resend_anew_in_every_partition(kafka, tmp_path):
    names = [f"run-{number}" for number in range(16)]
    events = [replace(event, timestamp=time.time()) for name in names for event in storm(name, 5)]
    send_events(kafka, events)
    for _ in range(2):
        with start_worker(tmp_path / "log") as worker:
            wait_until_read(kafka, worker)
            assert worker.stop() == 0
        announce_deletion(kafka, PROJECT)
        send_events(kafka, events)
    assert len({message.partition() for message in read_topic(kafka, kafka.topics.state)}) == 4
    published = [
        message for message in read_topic(kafka, kafka.topics.detections) if b'"retry_count":5' in message.value()
    ]
    assert sorted(message.key().decode().partition("/")[2] for message in published) == sorted(names * 2)
