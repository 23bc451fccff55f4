"""A consumer group's committed offsets and lag."""

import time
from typing import NamedTuple

from confluent_kafka import Consumer, KafkaException, TopicPartition

from wastewatch.runtime.kafka.admin import unreachable
from wastewatch.runtime.kafka.settings import KafkaSettings


class Position(NamedTuple):
    start: int
    committed: int
    """0 until the group has committed."""
    end: int

    @property
    def lag(self) -> int:
        return max(0, self.end - max(self.start, self.committed))


class GroupOffsets:
    """Looks at a consumer group from outside, without joining it."""

    def __init__(self, settings: KafkaSettings, service: str) -> None:
        self._settings = settings
        self._consumer = Consumer(settings.consumer_config(settings.topics.group(service)))

    def positions(self, topic: str) -> dict[int, Position]:
        """By partition. Blocks; raises WastewatchError when Kafka does not answer."""
        timeout = self._settings.kafka_timeout_seconds
        deadline = time.monotonic() + timeout
        while True:
            try:
                return self._read(topic, timeout)
            except KafkaException as error:
                # A broker that is starting, or a leader that is still being chosen, answers with an error at once.
                if time.monotonic() > deadline:
                    raise unreachable(self._settings, error.args[0].str()) from None
                time.sleep(0.2)

    def _read(self, topic: str, timeout: float) -> dict[int, Position]:
        metadata = self._consumer.list_topics(topic, timeout=timeout).topics[topic]
        if metadata.error:
            raise KafkaException(metadata.error)
        partitions, positions = metadata.partitions, {}
        for found in self._consumer.committed([TopicPartition(topic, n) for n in partitions], timeout=timeout):
            start, end = self._consumer.get_watermark_offsets(found, timeout=timeout)
            positions[found.partition] = Position(start, max(found.offset, 0), end)
        return positions

    def lag(self, topic: str) -> int:
        return sum(position.lag for position in self.positions(topic).values())

    def close(self) -> None:
        self._consumer.close()
