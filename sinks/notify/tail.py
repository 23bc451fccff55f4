"""Following the detections topic without joining a group or committing."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import closing

from confluent_kafka import OFFSET_BEGINNING, KafkaException, Message, TopicPartition

from wastewatch.runtime.kafka.admin import ensure_topics, unreachable
from wastewatch.runtime.kafka.group_reader import GroupReader
from wastewatch.runtime.kafka.settings import KafkaSettings
from wastewatch.runtime.kafka.side_topics import partitions_of, read_to_end
from wastewatch.schemas.codec import decode_detection
from wastewatch.schemas.detection import Detection
from wastewatch.schemas.errors import InvalidEventError

log = logging.getLogger(__name__)


def published_detections(settings: KafkaSettings) -> Iterator[Detection]:
    """Every message that is on the topic now. Raises WastewatchError."""
    ensure_topics(settings)
    for message in read_to_end(settings, settings.topics.detections):
        yield from _decoded(message)


def follow_detections(
    settings: KafkaSettings, stop: threading.Event, *, from_start: bool, ready: Callable[[], None]
) -> Iterator[Detection]:
    """Until `stop` is set. Nothing published after `ready` was called is missed. Raises WastewatchError."""
    ensure_topics(settings)
    topic = settings.topics.detections
    with closing(GroupReader(settings, "tail")) as reader:
        consumer = reader.consumer

        def start(number: int) -> int:
            if from_start:
                return OFFSET_BEGINNING
            return consumer.get_watermark_offsets(TopicPartition(topic, number), settings.kafka_timeout_seconds)[1]

        try:
            consumer.assign([TopicPartition(topic, n, start(n)) for n in partitions_of(settings, consumer, topic)])
        except KafkaException as error:
            raise unreachable(settings, error.args[0].str()) from None
        ready()
        while not stop.is_set():
            for message in reader.take(500, 0.1):
                yield from _decoded(message)


def _decoded(message: Message) -> Iterator[Detection]:
    try:
        yield decode_detection(message.value())
    except InvalidEventError as error:
        log.warning("Skipping partition %s, offset %s: %s", message.partition(), message.offset(), error)
