"""Publishing events in bulk until Kafka has acknowledged each, once or for as long as logs grow."""

import logging
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path

from confluent_kafka import KafkaError, Message, Producer

from wastewatch.runtime.kafka.admin import ensure_topics, unreachable
from wastewatch.runtime.kafka.settings import KafkaSettings
from wastewatch.schemas.codec import encode_event
from wastewatch.schemas.errors import WastewatchError
from wastewatch.schemas.event import Event
from wastewatch.schemas.topics import execution_key
from wastewatch.settings import Settings
from wastewatch.sources.files.checkpoints import Checkpoints, checkpoints_path
from wastewatch.sources.files.collation import Collation
from wastewatch.sources.files.follower import Follower
from wastewatch.sources.notices import Notice, Rejected

_UNSETTLED_BYTES = 500_000
_ROUND_SECONDS = 1
_RETRY_SECONDS = 5
log = logging.getLogger(__name__)


@dataclass
class Sent:
    events: int = 0
    rejected: list[Rejected] = field(default_factory=list)


def send(items: Iterable[Event | Rejected], settings: KafkaSettings) -> Sent:
    """Raises WastewatchError if Kafka did not take an event. Sending everything again counts nothing twice."""
    ensure_topics(settings)
    sent, errors = Sent(), list[KafkaError]()

    def delivered(error: KafkaError | None, _: Message) -> None:
        if error:
            errors.append(error)
        else:
            sent.events += 1

    def settle() -> None:
        while producer.flush(0.2):  # In short waits, so that Ctrl-C is heard.
            pass
        if errors:
            raise unreachable(settings, f"{errors[0].str()}, after {sent.events:,} events were acknowledged")

    timeout = {"message.timeout.ms": int(max(3 * settings.kafka_timeout_seconds, 1) * 1000)}
    producer = Producer(settings.producer_config() | timeout, on_delivery=delivered)
    try:
        unsettled = 0
        for item in items:
            if isinstance(item, Rejected):
                sent.rejected.append(item)
                continue
            value = encode_event(item)
            producer.produce(settings.topics.calls, value, execution_key(item.project, item.execution_id))
            unsettled += len(value)
            if unsettled > _UNSETTLED_BYTES:
                unsettled = 0
                settle()
        settle()
    finally:
        producer.purge()
    return sent


class _Stopped(Exception):
    pass


def follow(
    paths: Sequence[Path], settings: Settings, stop: threading.Event, report: Callable[[Notice | Rejected], object]
) -> int:
    """Returns how many events it sent. Raises WastewatchError in its first round; later it waits and tries again."""
    ensure_topics(settings)
    topic = f"{settings.kafka or ''}/{settings.topics.calls}"
    events, has_worked, fault = 0, False, ""

    def accepted(items: Iterable[Event | Rejected]) -> Iterator[Event]:
        for item in items:
            if stop.is_set():
                raise _Stopped
            if isinstance(item, Rejected):
                report(item)
            else:
                yield item

    while not stop.is_set():
        try:
            with closing(Collation(Checkpoints(checkpoints_path(settings.data_dir), topic))) as collation:
                follower = Follower(paths, settings, collation, report)
                while not stop.is_set():
                    new = accepted(follower.round())
                    if first := next(new, None):
                        events += send(chain([first], new), settings).events
                    collation.checkpoints.commit()
                    if fault or not has_worked:
                        log.info("following the logs; events sent to %s so far: %d", settings.topics.calls, events)
                    has_worked, fault = True, ""
                    stop.wait(_ROUND_SECONDS)
        except _Stopped:
            break
        except WastewatchError as error:
            if not has_worked:
                raise
            if fault != str(error):
                log.warning("%s; trying again until it works", error)
            fault = str(error)
            stop.wait(_RETRY_SECONDS)
    return events
