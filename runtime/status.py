"""The counters that services report on the status topic, so that one `/metrics` covers every process."""

import os
import socket
import time
from collections import defaultdict
from contextlib import suppress
from enum import StrEnum

import msgspec
from confluent_kafka import Producer

from wastewatch.runtime.kafka.settings import KafkaSettings

REPORT_SECONDS = 2


class Count(StrEnum):
    EVENTS = "events"
    DETECTIONS = "detections"
    DEAD_LETTERS = "dead_letters"
    UNSTORED = "unstored_messages"
    FORWARDED = "forwarded_events"
    EXPIRED = "expired_events"
    RULE_ERRORS = "rule_errors"
    UNPRICED_CALLS = "unpriced_calls"
    INSERTS = "inserts"
    INSERT_SECONDS = "insert_seconds"
    INSERT_FAILURES = "insert_failures"
    NOTIFICATIONS = "notifications"
    NOTIFICATION_FAILURES = "notification_failures"


class Status(msgspec.Struct):
    """One process's totals since it started, as JSON, keyed `service/instance`."""

    service: str
    instance: str
    timestamp: float
    counts: dict[str, float]


class StatusReporter:
    """Counts, and publishes the totals now and then. That never blocks; a lost report is replaced by the next."""

    def __init__(self, settings: KafkaSettings, service: str) -> None:
        self.counts: defaultdict[str, float] = defaultdict(float)
        self._service = service
        self._instance = f"{socket.gethostname()}-{os.getpid()}"
        self._topic = settings.topics.status
        self._producer = Producer(settings.client_config() | {"message.timeout.ms": 10_000})
        self._due = 0.0

    def report_if_due(self) -> None:
        if time.monotonic() >= self._due:
            self._report()

    def close(self) -> None:
        """Waits a moment for Kafka to take the last totals."""
        if self.counts:
            self._report()
            self._producer.flush(1)
        self._producer.purge()

    def _report(self) -> None:
        self._due = time.monotonic() + REPORT_SECONDS
        status = Status(self._service, self._instance, time.time(), {str(k): n for k, n in self.counts.items()})
        with suppress(BufferError):
            self._producer.produce(self._topic, msgspec.json.encode(status), f"{self._service}/{self._instance}")
        self._producer.poll(0)
