"""What the worker does with messages that it cannot simply apply."""

import signal

import msgspec
from confluent_kafka import Producer

from tests.faults.traffic import home_partition
from tests.streams.worker.workers import expire, retry_counts, start_worker, storm, wait_until_read
from tests.support.topics import read_topic, send_events
from wastewatch.schemas.codec import Origin, decode_event, encode_event


def produce(settings, partition, values, key=None):
    producer = Producer(settings.producer_config())
    for value in values:
        producer.produce(settings.topics.calls, value, key, partition=partition)
    assert producer.flush(60) == 0


def event_in(message):
    origin = Origin(message.topic(), message.partition(), message.offset(), message.timestamp()[1])
    return decode_event(message.value(), origin)


def test_undecodable_messages_become_dead_letters_and_hold_nothing_up(kafka, tmp_path):
    events = storm(calls=5)
    home = home_partition(events[0], 4)
    reasons = {
        b"plain text": "neither Avro",
        b'{"model": "gpt-4o"}': "execution_id",
        None: "empty",
        b"\xc3\x01newer...": "unknown Avro schema",
        b"{" + b" " * 1_000_000: "the limit is 1,000,000",
    }
    produce(kafka, home, reasons, key=b"\xffkey")
    send_events(kafka, events)

    with start_worker(tmp_path / "log") as worker:
        wait_until_read(kafka, worker)

    letters = read_topic(kafka, kafka.topics.dead)
    assert [(letter.key(), letter.value()) for letter in letters] == [(b"\xffkey", value) for value in reasons]
    for offset, (letter, reason) in enumerate(zip(letters, reasons.values(), strict=True)):
        headers = {name: value.decode() for name, value in letter.headers()}
        assert reason in headers["reason"]
        assert (headers["topic"], headers["partition"], headers["offset"]) == (
            kafka.topics.calls,
            str(home),
            str(offset),
        )
    assert retry_counts(kafka) == [5]


def test_events_on_the_wrong_partition_are_forwarded_with_their_ids(kafka, tmp_path):
    events = storm(calls=5)
    home = home_partition(events[0], 4)
    without_id = msgspec.json.encode(msgspec.structs.replace(events[4], id=""))
    send_events(kafka, events[:3])
    produce(kafka, (home + 1) % 4, [encode_event(events[3]), without_id])

    with start_worker(tmp_path / "log") as worker:
        wait_until_read(kafka, worker)

    messages = read_topic(kafka, kafka.topics.calls)
    misplaced = [event_in(message) for message in messages if message.partition() != home]
    forwarded = [message for message in messages if message.partition() == home][3:]
    assert len(misplaced) == 2
    assert [event_in(message) for message in forwarded] == misplaced
    assert {message.key() for message in forwarded} == {b"faults/run"}
    assert retry_counts(kafka) == [5]


def test_events_that_expired_unread_are_reported_loudly(kafka, apache_only, tmp_path):
    events = storm(calls=15)
    home = home_partition(events[0], 4)
    send_events(kafka, events[:4])
    expire(kafka, home, before=3)

    with start_worker(tmp_path / "log", env={"WASTEWATCH_KAFKA_SESSION_SECONDS": "120"}) as worker:
        wait_until_read(kafka, worker)
        assert (
            f"DATA LOST: 3 messages expired from partition {home} of the calls topic (offsets 0 to 2)" in worker.output
        )

        worker.process.send_signal(signal.SIGSTOP)
        # The first of these may answer a fetch that the worker had already sent.
        send_events(kafka, events[4:5])
        read_topic(kafka, kafka.topics.calls)
        send_events(kafka, events[5:])
        expire(kafka, home, before=10)
        worker.process.send_signal(signal.SIGCONT)
        worker.wait_for_output(" to 9) before the worker read them")
        wait_until_read(kafka, worker)

    assert worker.output.count("DATA LOST") == 2
    assert retry_counts(kafka)[0] == 5
