"""Publishing events in bulk, and waiting until Kafka has acknowledged each."""

from collections.abc import Iterable
from contextlib import ExitStack, closing
from dataclasses import dataclass, field

from confluent_kafka import KafkaError, Message, Producer

from wastewatch.jobs.pacing import PORTION_BYTES, Pacer
from wastewatch.runtime.kafka.admin import ensure_topics, unreachable
from wastewatch.runtime.kafka.settings import KafkaSettings
from wastewatch.schemas.codec import encode_event
from wastewatch.schemas.event import Event
from wastewatch.schemas.topics import execution_key
from wastewatch.sources.call_log import Rejected


@dataclass
class Sent:
    events: int = 0
    rejected: list[Rejected] = field(default_factory=list)


def send(items: Iterable[Event | Rejected], settings: KafkaSettings) -> Sent:
    """Raises WastewatchError if Kafka did not take an event. Sending everything again counts nothing twice."""
    sent, errors = Sent(), list[KafkaError]()
    with ExitStack() as stack:
        pacer = stack.enter_context(closing(Pacer(settings))) if ensure_topics(settings).in_memory else None

        def delivered(error: KafkaError | None, message: Message) -> None:
            if error:
                errors.append(error)
                return
            sent.events += 1
            if pacer:
                pacer.delivered(message)

        def settle() -> None:
            while producer.flush(0.2):  # In short waits, so that Ctrl-C is heard.
                pass
            if errors:
                raise unreachable(settings, f"{errors[0].str()}, after {sent.events:,} events were acknowledged")

        timeout = {"message.timeout.ms": int(max(3 * settings.kafka_timeout_seconds, 1) * 1000)}
        producer = Producer(settings.producer_config() | timeout, on_delivery=delivered)
        stack.callback(producer.purge)
        unsettled = 0
        for item in items:
            if isinstance(item, Rejected):
                sent.rejected.append(item)
                continue
            value = encode_event(item)
            producer.produce(settings.topics.calls, value, execution_key(item.project, item.execution_id))
            unsettled += len(value)
            if unsettled > PORTION_BYTES:
                unsettled = 0
                settle()
                if pacer:
                    pacer.wait()
        settle()
    return sent
