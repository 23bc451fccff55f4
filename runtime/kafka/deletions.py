"""Telling the parts that keep state what has been deleted. The notices name a project or executions by hashes only."""

from collections.abc import Callable, Sequence
from functools import cache

import msgspec
from confluent_kafka import KafkaException
from confluent_kafka.admin import AdminClient

from wastewatch.runtime.kafka.admin import ensure_topics, unreachable
from wastewatch.runtime.kafka.settings import KafkaSettings
from wastewatch.runtime.kafka.side_topics import Appender
from wastewatch.schemas.hashes import digest

_KEY_START = b"/deleted/"
"""No key of a project starts with a slash."""
_EXECUTIONS_KEY = _KEY_START + b"executions"
_EXECUTIONS_PER_NOTICE = 10_000


class _Notice(msgspec.Struct, omit_defaults=True, forbid_unknown_fields=True):
    deleted_project: bool = False
    deleted_executions: frozenset[str] = frozenset()


def project_hash(project: str) -> str:
    return digest(project, 32)


def deleted_hash(key: bytes | None) -> str:
    """The `project_hash` in a notice's key. Empty for any other key."""
    return key[len(_KEY_START) :].decode(errors="replace") if key and key.startswith(_KEY_START) else ""


def read_deletion(key: bytes | None, value: bytes | None) -> Callable[[str], bool] | None:
    """For a notice in the calls topic: whether it covers a `project` or a `project/execution`. None for an event."""
    if not (deleted := deleted_hash(key)):
        return None
    try:
        notice = msgspec.json.decode(value or b"", type=_Notice)
    except (ValueError, RecursionError):
        return None
    if notice.deleted_project:
        is_deleted = cache(lambda project: project_hash(project) == deleted)
        return lambda name: is_deleted(name.partition("/")[0])
    return lambda name: digest(name) in notice.deleted_executions


def announce_deletion(settings: KafkaSettings, project: str) -> None:
    """Blocks until Kafka has the notices. Raises WastewatchError.

    The problems topic gets a tombstone, for the parts that follow it.
    """
    key = _KEY_START + project_hash(project).encode()
    appender = _to_each_partition(settings, key, [_Notice(deleted_project=True)])
    appender.append(settings.topics.problems, None, key)
    appender.flush()


def announce_expiry(settings: KafkaSettings, executions: Sequence[str]) -> None:
    """The same for executions, each given as `project/execution`, whose calls retention has deleted."""
    hashes, step = list(map(digest, executions)), _EXECUTIONS_PER_NOTICE
    notices = [_Notice(deleted_executions=frozenset(hashes[at : at + step])) for at in range(0, len(hashes), step)]
    _to_each_partition(settings, _EXECUTIONS_KEY, notices).flush()


def _to_each_partition(settings: KafkaSettings, key: bytes, notices: Sequence[_Notice]) -> Appender:
    """A worker so meets a notice between the same calls, whenever and however often it reads them."""
    ensure_topics(settings)
    admin, topic = AdminClient(settings.client_config()), settings.topics.calls
    try:
        partitions = admin.list_topics(topic, timeout=settings.kafka_timeout_seconds).topics[topic].partitions
    except KafkaException as error:
        raise unreachable(settings, error.args[0].str()) from None
    appender = Appender(settings)
    for value in map(msgspec.json.encode, notices):
        for partition in partitions:
            appender.append(topic, value, key, partition=partition)
    return appender
