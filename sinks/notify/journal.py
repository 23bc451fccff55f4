"""The topic in which the notifier records what it has decided and what it has sent."""

import logging
from collections.abc import Iterable, Iterator

import msgspec

from wastewatch.runtime.kafka.settings import KafkaSettings
from wastewatch.runtime.kafka.side_topics import Appender, ensure_side_topic, read_to_end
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
