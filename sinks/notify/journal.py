"""The topic in which the notifier records what it has decided and sent, and the election of the one who writes it.

The member of the `notify` group that is given the journal's partition leads.
"""

import logging
from collections.abc import Iterable, Iterator

import msgspec
from confluent_kafka import Consumer, TopicPartition

from wastewatch.runtime.kafka.group_reader import GroupReader
from wastewatch.runtime.kafka.settings import KafkaSettings
from wastewatch.runtime.kafka.side_topics import Appender, ensure_side_topic, partitions_of, read_to_end
from wastewatch.sinks.notify.records import Changes

log = logging.getLogger(__name__)

JOURNAL_DAYS = 7
_IF_FORGOTTEN = "If the topic's retention is under three days, a restart can repeat or lose a notification."


def journal_topic(settings: KafkaSettings) -> str:
    return f"{settings.topic_prefix}.notifications"


def ensure_journal(settings: KafkaSettings) -> None:
    ensure_side_topic(settings, journal_topic(settings), JOURNAL_DAYS, _IF_FORGOTTEN)


class Journal:
    """For one thread. Every method raises WastewatchError when Kafka fails."""

    def __init__(self, settings: KafkaSettings) -> None:
        self._settings = settings
        self._topic = journal_topic(settings)
        self._appender = Appender(settings)

    def replay(self) -> Iterator[Changes]:
        for message in read_to_end(self._settings, self._topic):
            try:
                yield msgspec.json.decode(message.value() or b"", type=Changes)
            except ValueError as error:
                log.error("Skipping offset %s of %s: %s", message.offset(), self._topic, error)

    def append(self, entries: Iterable[Changes]) -> None:
        for changes in entries:
            self._appender.append(self._topic, msgspec.json.encode(changes))

    def flush(self) -> None:
        """Blocks until Kafka has all that was appended."""
        self._appender.flush()


class LeaderElection:
    """Joins the group through `member`. Raises WastewatchError if Kafka does not answer."""

    def __init__(self, settings: KafkaSettings, member: GroupReader) -> None:
        self._member = member
        self._term = 0
        self._leading = False
        partitions_of(settings, member.consumer, journal_topic(settings))
        member.consumer.subscribe([journal_topic(settings)], on_assign=self._on_assign, on_revoke=self._on_revoke)

    def poll(self, seconds: float) -> int | None:
        """This process's term as leader, which is a new one after each rebalance. None while it stands by."""
        self._member.take(100, seconds)
        return self._term if self._leading else None

    def _on_assign(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        consumer.assign(partitions)
        consumer.pause(partitions)
        self._term += 1
        self._leading = any(partition.partition == 0 for partition in partitions)

    def _on_revoke(self, _: Consumer, __: list[TopicPartition]) -> None:
        self._leading = False
        self._member.forget()
