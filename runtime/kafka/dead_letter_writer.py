"""Putting messages that a service cannot read on the dead topic. It commits past them only afterwards."""

import threading
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from confluent_kafka import KafkaError, KafkaException, Message, Producer

from wastewatch.runtime.kafka.layout import MAX_DEAD_LETTER_BYTES
from wastewatch.runtime.kafka.settings import KafkaSettings
from wastewatch.schemas.codec import Origin
from wastewatch.schemas.errors import WastewatchError

_REASON_CHARS = 1000
_TOO_LARGE = (KafkaError.MSG_SIZE_TOO_LARGE, KafkaError.RECORD_LIST_TOO_LARGE)


class Unreadable(NamedTuple):
    key: bytes | None
    value: bytes | None
    origin: Origin
    reason: str

    @property
    def size(self) -> int:
        return max(len(self.key or b""), len(self.value or b""))

    def cut(self, most: int) -> "Unreadable":
        note = f"; only its first {most:,} of {self.size:,} bytes are kept"
        reason = self.reason[: min(most, _REASON_CHARS - len(note))] + note
        return Unreadable(self.key and self.key[:most], self.value and self.value[:most], self.origin, reason)


class DeadLetterWriter:
    """Several services may write the same message. Its origin, in the headers, makes the copies one dead letter."""

    def __init__(self, settings: KafkaSettings, service: str) -> None:
        self._service = service
        self._topic = settings.topics.dead
        # Copies do no harm, and an idempotent producer would have to start anew after each refusal.
        changes = {"enable.idempotence": False, "message.max.bytes": MAX_DEAD_LETTER_BYTES, "batch.size": 900_000}
        self._producer = Producer(settings.producer_config() | changes | {"acks": "all"})

    def write(self, messages: Sequence[Unreadable], stop: threading.Event) -> None:
        """Blocks until Kafka has each, cut if need be. Raises WastewatchError if it refuses one or `stop` is set."""
        for message in self._too_large(messages, stop):
            # Only a refusal tells the limit, which applies after compression, and to a batch as a whole.
            attempt, most = message, message.size
            while self._too_large([attempt], stop):
                if not most:
                    raise WastewatchError(f"{self._topic} takes not even an empty message: raise its max.message.bytes")
                most //= 2
                attempt = message.cut(most)

    def close(self) -> None:
        self._producer.purge()

    def _too_large(self, messages: Sequence[Unreadable], stop: threading.Event) -> list[Unreadable]:
        """Sends them, and returns those that were refused for their size."""
        refused: list[tuple[Unreadable, KafkaError]] = []

        def delivered(message: Unreadable, error: KafkaError | None, _: Message) -> None:
            if error:
                refused.append((message, error))

        for message in messages:
            headers: list[tuple[str, str | bytes | None]] = [
                ("reason", message.reason[:_REASON_CHARS].encode(errors="replace")),
                *zip(("topic", "partition", "offset", "timestamp"), map(str, message.origin), strict=True),
                ("service", self._service),
            ]
            while True:
                try:
                    report = partial(delivered, message)
                    self._producer.produce(self._topic, message.value, message.key, headers=headers, on_delivery=report)
                except BufferError:
                    self._flush(stop)
                    continue
                except KafkaException as error:
                    refused.append((message, error.args[0]))
                break
        self._flush(stop)
        for _, refusal in refused:
            if refusal.code() not in _TOO_LARGE:
                raise WastewatchError(f"cannot write to {self._topic}: {refusal.str()}")
        return [message for message, _ in refused]

    def _flush(self, stop: threading.Event) -> None:
        while self._producer.flush(1):
            if stop.is_set():
                raise WastewatchError(f"cannot write to {self._topic}: no acknowledgement")
