"""Telling the parts that keep state that a project has been deleted. The notices name it by a hash only."""

from confluent_kafka import KafkaException
from confluent_kafka.admin import AdminClient

from wastewatch.runtime.kafka.admin import ensure_topics, unreachable
from wastewatch.runtime.kafka.settings import KafkaSettings
from wastewatch.runtime.kafka.side_topics import Appender
from wastewatch.schemas.hashes import digest

_KEY_START = b"/deleted/"
"""No key of a project starts with a slash."""
_VALUE = b'{"deleted_project":true}'


def project_hash(project: str) -> str:
    return digest(project, 32)


def deleted_hash(key: bytes | None) -> str:
    """The `project_hash` in a notice's key. Empty for any other key."""
    return key[len(_KEY_START) :].decode(errors="replace") if key and key.startswith(_KEY_START) else ""


def is_deletion(key: bytes | None, value: bytes | None) -> bool:
    """Of a record in the calls topic."""
    return value == _VALUE and bool(deleted_hash(key))


def announce_deletion(settings: KafkaSettings, project: str) -> None:
    """Blocks until Kafka has the notices. Raises WastewatchError.

    Each partition of the calls gets one. A worker so meets it between the same events, whenever and however often it
    reads them. The problems topic gets a tombstone, for the parts that follow it.
    """
    ensure_topics(settings)
    topics, key = settings.topics, _KEY_START + project_hash(project).encode()
    admin = AdminClient(settings.client_config())
    try:
        partitions = (
            admin.list_topics(topics.calls, timeout=settings.kafka_timeout_seconds).topics[topics.calls].partitions
        )
    except KafkaException as error:
        raise unreachable(settings, error.args[0].str()) from None
    appender = Appender(settings)
    appender.append(topics.problems, None, key)
    for partition in partitions:
        appender.append(topics.calls, _VALUE, key, partition=partition)
    appender.flush()
