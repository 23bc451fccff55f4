"""Writing to topics and reading them whole."""

import time

from confluent_kafka import Consumer, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, AlterConfigOpType, ConfigEntry, ConfigResource

from tests.support.processes import wait_for
from wastewatch.schemas.codec import encode_event
from wastewatch.schemas.topics import execution_key


def send_events(settings, events):
    producer = Producer(settings.producer_config())
    for event in events:
        producer.produce(settings.topics.calls, encode_event(event), execution_key(event.project, event.execution_id))
    assert producer.flush(60) == 0


def read_topic(settings, topic):
    """Every message that is on the topic now, in order within each partition."""
    consumer = Consumer(
        settings.consumer_config("test-reader") | {"enable.partition.eof": True, "fetch.wait.max.ms": 20}
    )
    try:
        waiting = set(consumer.list_topics(topic, timeout=30).topics[topic].partitions)
        consumer.assign([TopicPartition(topic, partition, -2) for partition in waiting])
        messages, deadline = [], time.monotonic() + 120
        while waiting:
            assert time.monotonic() < deadline, f"could not read {topic} to its end"
            for message in consumer.consume(1000, 0.05):
                if not message.error():
                    messages.append(message)
                elif message.error().name() == "_PARTITION_EOF":
                    waiting.discard(message.partition())
        return messages
    finally:
        consumer.close()


def topic_config(settings, topic):
    admin = AdminClient(settings.client_config())
    (described,) = admin.describe_configs([ConfigResource("topic", topic)]).values()
    return {name: entry.value for name, entry in described.result().items()}


def set_topic_limit(settings, topic, most_bytes):
    set_topic_config(settings, topic, "max.message.bytes", str(most_bytes))


def set_topic_config(settings, topic, name, value):
    admin = AdminClient(settings.client_config())
    entry = ConfigEntry(name, value, incremental_operation=AlterConfigOpType.SET)
    (change,) = admin.incremental_alter_configs([ConfigResource("topic", topic, incremental_configs=[entry])]).values()
    change.result()
    wait_for(lambda: topic_config(settings, topic)[name] == value)
