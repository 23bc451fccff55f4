"""Leader election among notifiers: the member of the `notify` group that is given the journal's partition leads."""

from confluent_kafka import Consumer, TopicPartition

from wastewatch.runtime.kafka.consuming import GroupReader
from wastewatch.runtime.kafka.settings import KafkaSettings
from wastewatch.runtime.kafka.side_topics import partitions_of
from wastewatch.sinks.notify.journal import journal_topic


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
