"""Checking that Kafka answers, and creating and deleting the topics."""

import time
from concurrent.futures import wait
from typing import NamedTuple

from confluent_kafka import KafkaError, KafkaException, Producer
from confluent_kafka.admin import AdminClient
from confluent_kafka.cimpl import NewTopic

from wastewatch.runtime.kafka.settings import KafkaSettings
from wastewatch.schemas.errors import WastewatchError

MAX_DEAD_LETTER_BYTES = 16_000_000
_DAY_MS = 86_400_000
_IN_MEMORY_CLUSTER_ID = "mockCluster"


class Cluster(NamedTuple):
    partitions: int
    """Of the calls topic."""
    in_memory: bool
    """librdkafka's test cluster, which keeps only the last 5 MiB of a partition."""


def unreachable(settings: KafkaSettings, reason: object) -> WastewatchError:
    return WastewatchError(f"cannot reach Kafka at {settings.broker()} (check WASTEWATCH_KAFKA): {reason}")


def ensure_topics(settings: KafkaSettings) -> Cluster:
    """Creates the topics that are missing. Blocks up to the Kafka timeout, then raises WastewatchError."""
    errors: list[KafkaError] = []
    timeout = settings.kafka_timeout_seconds
    try:
        admin = AdminClient(settings.client_config(), error_cb=errors.append)
    except KafkaException as error:
        raise unreachable(settings, error.args[0].str()) from None
    try:
        metadata = admin.list_topics(timeout=timeout)
        in_memory = (metadata.cluster_id or "").startswith(_IN_MEMORY_CLUSTER_ID)
        calls = metadata.topics.get(settings.topics.calls)
        wanted = _new_topics(settings, len(calls.partitions) if calls else settings.topic_partitions)
        missing = [topic for topic in wanted if topic.topic not in metadata.topics]
        if in_memory:
            # It refuses CreateTopics, and makes a topic when a producer first asks for it.
            producer = Producer(settings.client_config())
            for topic in missing:
                producer.list_topics(topic.topic, timeout=timeout)
        elif missing:
            _create(admin, missing, timeout)
        deadline = time.monotonic() + timeout
        while not all(topic.topic in metadata.topics and metadata.topics[topic.topic].partitions for topic in wanted):
            if time.monotonic() > deadline:
                raise unreachable(settings, "the new topics did not appear")
            time.sleep(0.05)
            metadata = admin.list_topics(timeout=timeout)
        return Cluster(len(metadata.topics[settings.topics.calls].partitions), in_memory)
    except KafkaException as error:
        admin.poll(0)
        causes = [cause for cause in errors if cause.code() != KafkaError._ALL_BROKERS_DOWN]
        raise unreachable(settings, (causes[-1] if causes else error.args[0]).str()) from None


def delete_topics(settings: KafkaSettings) -> None:
    """Deletes every topic with these settings' prefix, as far as the broker allows."""
    admin = AdminClient(settings.client_config())
    names = [topic.topic for topic in _new_topics(settings, 1)]
    wait(admin.delete_topics(names, request_timeout=settings.kafka_timeout_seconds).values())


def _new_topics(settings: KafkaSettings, partitions: int) -> list[NewTopic]:
    names = settings.topics
    retention = settings.topic_retention_days * _DAY_MS
    month = max(retention, 30 * _DAY_MS)
    compacted = {"cleanup.policy": "compact,delete", "segment.ms": 3_600_000}
    layout: dict[str, tuple[int, dict[str, object]]] = {
        names.calls: (partitions, {"retention.ms": retention, "message.timestamp.type": "LogAppendTime"}),
        names.detections: (min(partitions, 4), {"retention.ms": month}),
        names.dead: (1, {"retention.ms": month, "max.message.bytes": MAX_DEAD_LETTER_BYTES}),
        # A recovery reads all that has not been compacted, and the newest segment never is.
        names.state: (partitions, {"retention.ms": retention, **compacted, "segment.ms": 600_000}),
        names.status: (1, {"retention.ms": _DAY_MS, **compacted}),
    }
    return [
        NewTopic(name, count, config={key: str(value) for key, value in config.items()})
        for name, (count, config) in layout.items()
    ]


def _create(admin: AdminClient, topics: list[NewTopic], timeout: float) -> None:
    for name, creation in admin.create_topics(topics, request_timeout=timeout, operation_timeout=timeout).items():
        try:
            creation.result()
        except KafkaException as error:
            if error.args[0].code() != KafkaError.TOPIC_ALREADY_EXISTS:
                raise WastewatchError(f"cannot create the topic {name}: {error.args[0].str()}") from None
