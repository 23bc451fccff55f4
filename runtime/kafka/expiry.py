"""Noticing messages that Kafka deleted before they were read."""

from collections.abc import Callable, Iterable
from contextlib import suppress

from confluent_kafka import Consumer, KafkaException, Message, TopicPartition

from wastewatch.runtime.kafka.group_reader import Place, offset_of, place_of


def expiry_notice(service: str, place: str, offsets: range) -> str:
    return (
        f"DATA LOST: {len(offsets)} messages expired from {place} (offsets {offsets[0]} to {offsets[-1]}) before the "
        f"{service} read them. Raise the topic's retention, or keep the {service} running."
    )


class ExpiryWatch:
    """Calls `report(place, first, count)` for each run of lost offsets. Methods may block on Kafka."""

    def __init__(self, consumer: Consumer, timeout: float, report: Callable[[Place, int, int], None]) -> None:
        self._consumer = consumer
        self._timeout = timeout
        self._report = report
        self._expected: dict[Place, int] = {}

    def assigned(self, partitions: list[TopicPartition]) -> dict[Place, int]:
        """Checks partitions before they are read, for no message may follow a loss. Returns where losses end."""
        self._expected = {}
        ends = {}
        with suppress(KafkaException):
            for found in self._consumer.committed(partitions, timeout=self._timeout) if partitions else []:
                place, committed = (found.topic, found.partition), max(found.offset, 0)
                if found.error:
                    continue
                self._expected[place] = committed
                if (start := self._start(place)) > committed:
                    self._report(place, committed, start - committed)
                    self._expected[place] = ends[place] = start
        return ends

    def check(self, messages: Iterable[Message]) -> None:
        starts: dict[Place, int] = {}
        for message in messages:
            place, offset = place_of(message), offset_of(message)
            expected = self._expected.get(place, offset)
            self._expected[place] = offset + 1
            if offset <= expected:
                continue
            # A producer's transaction markers also leave gaps, but within what Kafka still has.
            if place not in starts:
                try:
                    starts[place] = self._start(place)
                except KafkaException:
                    starts[place] = offset
            if starts[place] > expected:
                self._report(place, expected, min(starts[place], offset) - expected)

    def _start(self, place: Place) -> int:
        return self._consumer.get_watermark_offsets(TopicPartition(*place), timeout=self._timeout)[0]
