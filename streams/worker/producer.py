"""What the worker publishes: detections, forwarded events, dead letters and its table's changelog."""

import asyncio
from collections.abc import Iterable
from typing import Any

from confluent_kafka import KafkaError, Producer

from wastewatch.runtime.kafka.admin import MAX_DEAD_LETTER_BYTES
from wastewatch.runtime.kafka.settings import KafkaSettings
from wastewatch.runtime.status import Count
from wastewatch.schemas.codec import Origin, encode_detection
from wastewatch.schemas.detection import Detection
from wastewatch.schemas.errors import WastewatchError

_DEAD_PART_BYTES = MAX_DEAD_LETTER_BYTES // 2 - 10_000
_POLL_SECONDS = 0.005


class _Receipts:
    """Of the messages that were sent between two waits, so that later ones cannot prolong a wait."""

    def __init__(self) -> None:
        self.missing = 0
        self.error: KafkaError | None = None

    def delivered(self, error: KafkaError | None, _message: object) -> None:
        self.missing -= 1
        self.error = self.error or error


class WorkerProducer:
    """Sends at once, without waiting. `acknowledged` is where a failure shows."""

    def __init__(self, settings: KafkaSettings, counts: dict[str, float]) -> None:
        self._topics = settings.topics
        self._counts = counts
        self._receipts = _Receipts()
        sizes = {"message.max.bytes": MAX_DEAD_LETTER_BYTES, "batch.size": 900_000}
        self._producer = Producer(settings.producer_config() | sizes)

    def publish(self, detections: Iterable[Detection]) -> None:
        for detection in detections:
            key, value, headers = encode_detection(detection)
            self._counts[Count.DETECTIONS] += 1
            self._send(self._topics.detections, key=key, value=value, headers=headers)

    def forward(self, partition: int, key: bytes, value: bytes) -> None:
        self._counts[Count.FORWARDED] += 1
        self._send(self._topics.calls, key=key, value=value, partition=partition)

    def dead_letter(self, key: bytes | None, value: bytes | None, origin: Origin, reason: str) -> None:
        if max(len(key or b""), len(value or b"")) > _DEAD_PART_BYTES:
            key, value = key and key[:_DEAD_PART_BYTES], value and value[:_DEAD_PART_BYTES]
            reason += f"; only its first {_DEAD_PART_BYTES:,} bytes are kept"
        names = ("topic", "partition", "offset", "timestamp")
        headers = [("reason", reason[:1000].encode(errors="replace")), *zip(names, map(str, origin), strict=True)]
        self._counts[Count.DEAD_LETTERS] += 1
        self._send(self._topics.dead, key=key, value=value, headers=headers)

    def changelog(self, partition: int, key: bytes, value: bytes | None) -> None:
        self._send(self._topics.state, key=key, value=value, partition=partition)

    async def acknowledged(self) -> None:
        """Returns when Kafka has all that was sent since the last call. Raises WastewatchError if it refused any."""
        receipts, self._receipts = self._receipts, _Receipts()
        while receipts.missing and not receipts.error:
            await asyncio.sleep(_POLL_SECONDS)
            self._producer.poll(0)
        if receipts.error:
            raise WastewatchError(f"Kafka did not take a message from the worker: {receipts.error.str()}")

    def close(self) -> None:
        self._producer.purge()

    def _send(self, topic: str, **message: Any) -> None:
        self._receipts.missing += 1
        try:
            self._producer.produce(topic, on_delivery=self._receipts.delivered, **message)
        except BufferError:
            self._producer.flush()
            self._producer.produce(topic, on_delivery=self._receipts.delivered, **message)
