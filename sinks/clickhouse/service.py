"""The sink: calls and detections from Kafka into ClickHouse. It inserts a batch, and only then commits."""

import logging
import threading
import time
from contextlib import closing
from typing import NamedTuple

from confluent_kafka import Consumer, Message, TopicPartition

from wastewatch.pricing.pricer import Pricer
from wastewatch.runtime.kafka.admin import ensure_topics
from wastewatch.runtime.kafka.consuming import Complaints, GroupReader, Place, next_offsets, offset_of, place_of
from wastewatch.runtime.kafka.expiry import ExpiryWatch, expiry_notice
from wastewatch.runtime.kafka.settings import KafkaSettings
from wastewatch.runtime.status import Count, StatusReporter
from wastewatch.schemas.codec import Origin, decode_detection, decode_event
from wastewatch.schemas.detection import Detection
from wastewatch.schemas.errors import InvalidEventError
from wastewatch.schemas.event import Event
from wastewatch.sinks.clickhouse.clients import DatabaseError
from wastewatch.sinks.clickhouse.database import Database
from wastewatch.sinks.clickhouse.rows import event_version
from wastewatch.sinks.clickhouse.settings import SinkSettings
from wastewatch.sinks.clickhouse.writer import Writer

log = logging.getLogger(__name__)

BATCH_MESSAGES = 10_000
BATCH_SECONDS = 0.5
_LONGEST_PAUSE_SECONDS = 5


class Batch(NamedTuple):
    events: list[Event]
    versions: list[int]
    detections: list[Detection]


def run_sink(settings: SinkSettings, stop: threading.Event, database: Database) -> None:
    """Blocks until `stop` is set. Raises WastewatchError if Kafka cannot be reached at the start."""
    ensure_topics(settings)
    with closing(StatusReporter(settings, "sink")) as status, closing(GroupReader(settings, "sink")) as reader:
        _Sink(settings, Writer(database, Pricer(settings)), reader, status).run(stop)


class _Sink:
    def __init__(self, settings: KafkaSettings, writer: Writer, reader: GroupReader, status: StatusReporter) -> None:
        self._topics = settings.topics
        self._writer = writer
        self._reader = reader
        self._status = status
        self._complaints = Complaints()
        self._expiry = ExpiryWatch(reader.consumer, settings.kafka_timeout_seconds, self._report_expired)
        self._done: dict[Place, int] = {}

    def run(self, stop: threading.Event) -> None:
        topics = [self._topics.calls, self._topics.detections]
        self._reader.consumer.subscribe(topics, on_assign=self._on_assign, on_revoke=self._on_revoke)
        while not stop.is_set():
            # 1. Read.
            messages = self._reader.take(BATCH_MESSAGES, BATCH_SECONDS)
            self._expiry.check(messages)
            # 2. Insert. Rows that are inserted twice, by a retry or by the next owner of a partition, show once.
            if messages and not self._store(self._decode(messages), stop):
                return
            # 3. Commit.
            done, self._done = self._done | next_offsets(messages), {}
            self._reader.commit(done)
            self._status.report_if_due()

    def _decode(self, messages: list[Message]) -> Batch:
        batch, calls = Batch([], [], []), self._topics.calls
        for message in messages:
            origin = Origin(*place_of(message), offset_of(message), message.timestamp()[1])
            try:
                if origin.topic == calls:
                    batch.events.append(decode_event(message.value(), origin))
                    batch.versions.append(event_version(origin.timestamp_ms, origin.offset))
                else:
                    batch.detections.append(decode_detection(message.value()))
            except InvalidEventError as error:
                where = f"partition {origin.partition}, offset {origin.offset}"
                self._complaints.warn(f"The sink skips unreadable messages on {origin.topic}", f"{where}: {error}")
        return batch

    def _store(self, batch: Batch, stop: threading.Event) -> bool:
        """Tries until ClickHouse has the batch. False if `stop` was set first."""
        counts, failures = self._status.counts, 0
        while True:
            start = time.monotonic()
            try:
                unpriced = self._writer.write_events(batch.events, batch.versions)
                self._writer.write_detections(batch.detections)
                break
            except DatabaseError as error:
                failures += 1
                counts[Count.INSERT_FAILURES] += 1
                self._complaints.warn("The sink cannot insert, and keeps trying while Kafka holds the events", error)
                self._status.report_if_due()
            if stop.wait(min(0.25 * failures, _LONGEST_PAUSE_SECONDS)):
                return False
        if failures:
            log.info("ClickHouse takes inserts again, after %d failed attempts", failures)
        counts[Count.INSERTS] += 1
        counts[Count.INSERT_SECONDS] += time.monotonic() - start
        counts[Count.EVENTS] += len(batch.events)
        counts[Count.DETECTIONS] += len(batch.detections)
        counts[Count.UNPRICED_CALLS] += unpriced
        return True

    def _on_assign(self, _: Consumer, partitions: list[TopicPartition]) -> None:
        self._done = self._expiry.assigned(partitions)
        log.info("The sink reads %d partitions", len(partitions))

    def _on_revoke(self, _: Consumer, __: list[TopicPartition]) -> None:
        self._reader.forget()
        self._done = {}

    def _report_expired(self, place: Place, first: int, count: int) -> None:
        if place[0] == self._topics.calls:
            self._status.counts[Count.EXPIRED] += count
        log.error(expiry_notice("sink", f"partition {place[1]} of {place[0]}", range(first, first + count)))
