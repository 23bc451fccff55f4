"""Compacting the worker's changelog on the in-memory cluster, which drops the oldest messages instead."""

import logging
from collections import defaultdict
from functools import partial
from typing import NamedTuple

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, KafkaException, Message, Producer, TopicPartition

from wastewatch.runtime.kafka.admin import unreachable
from wastewatch.runtime.kafka.consuming import offset_of
from wastewatch.runtime.kafka.settings import KafkaSettings
from wastewatch.runtime.kafka.side_topics import partitions_of

log = logging.getLogger(__name__)


class _Row(NamedTuple):
    offset: int
    value: bytes


class ChangelogMirror:
    """Keeps each key's newest value. For one thread at a time. Close it."""

    def __init__(self, settings: KafkaSettings) -> None:
        self.lost = 0
        """At most this many executions' state could not be restored."""
        self._settings = settings
        self._topic = settings.topics.state
        config = settings.consumer_config(settings.topics.group("mirror"))
        self._consumer = Consumer(config | {"fetch.wait.max.ms": 50})
        self._next = dict.fromkeys(partitions_of(settings, self._consumer, self._topic), 0)
        self._rows: defaultdict[int, dict[bytes, _Row]] = defaultdict(dict)
        """By partition, in the order of their last change."""
        self._missed = 0
        self._consumer.assign([TopicPartition(self._topic, number, OFFSET_BEGINNING) for number in self._next])

    def follow(self, seconds: float = 0) -> None:
        """Call it often while the worker runs."""
        for message in self._consumer.consume(100_000, seconds):
            partition, offset, key = message.partition() or 0, offset_of(message), message.key() or b""
            if message.error() or offset < self._next[partition]:
                continue
            self._missed += offset - self._next[partition]
            self._next[partition] = offset + 1
            self._rows[partition].pop(key, None)
            if value := message.value():
                self._rows[partition][key] = _Row(offset, value)

    def restore(self) -> None:
        """Call it before a worker starts, to write again what the cluster has dropped. Raises WastewatchError."""
        try:
            lost = sum(map(self._restore, self._next)) + self._missed
        except KafkaException as error:
            raise unreachable(self._settings, error.args[0].str()) from None
        self._missed = 0
        self.lost += lost
        if lost:
            log.error(
                "DATA LOST: the state of up to %s executions did not fit in the in-memory cluster. Their calls are "
                "stored, but the rules start over on them. Set WASTEWATCH_KAFKA to use a real Kafka.",
                f"{lost:,}",
            )

    def close(self) -> None:
        self._consumer.close()

    def _restore(self, partition: int) -> int:
        """Returns how many rows do not fit."""
        start, end = self._watermarks(partition)
        while self._next[partition] < end:
            self.follow(0.05)
        rows = self._rows[partition]
        if all(row.offset >= start for row in rows.values()):
            return 0

        def delivered(key: bytes, error: KafkaError | None, message: Message) -> None:
            rows[key] = _Row(-1 if error else offset_of(message), rows[key].value)

        # All of them, since writing some would push out others.
        producer = Producer(self._settings.producer_config() | {"message.max.bytes": 16_000_000})
        for key, row in list(rows.items()):
            producer.produce(self._topic, row.value, key, partition=partition, on_delivery=partial(delivered, key))
            if len(producer) >= 1000:
                producer.flush()
        producer.flush()
        start, self._next[partition] = self._watermarks(partition)
        self._rows[partition] = {key: row for key, row in rows.items() if row.offset >= start}
        return len(rows) - len(self._rows[partition])

    def _watermarks(self, partition: int) -> tuple[int, int]:
        timeout = self._settings.kafka_timeout_seconds
        return self._consumer.get_watermark_offsets(TopicPartition(self._topic, partition), timeout=timeout)
