"""librdkafka's in-memory Kafka cluster, for trying things out with no broker."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager

from confluent_kafka import Producer

from wastewatch.runtime.kafka.settings import KafkaSettings
from wastewatch.schemas.errors import WastewatchError

NOTICE = (
    "Using an in-memory Kafka cluster: it keeps 5 MiB a partition and forgets everything on exit. "
    "Set WASTEWATCH_KAFKA to use a real one."
)


@contextmanager
def memory_cluster(settings: KafkaSettings) -> Iterator[str]:
    """Serves the Kafka protocol on loopback, and yields its address. Others find it through the data folder."""
    try:
        settings.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        file = settings.address_file.open("a")
    except OSError as error:
        raise WastewatchError(f"cannot use {settings.data_dir} (check WASTEWATCH_DATA_DIR): {error.strerror}") from None
    with file:
        if settings.in_memory_broker():
            raise WastewatchError(f"another `wastewatch up` is using {settings.data_dir} (WASTEWATCH_DATA_DIR)")
        fcntl.flock(file, fcntl.LOCK_EX)
        host = Producer({"test.mock.num.brokers": 1, "log_level": 0})
        (broker,) = host.list_topics(timeout=10).brokers.values()
        file.truncate(0)
        file.write(f"{broker.host}:{broker.port}")
        file.flush()
        yield f"{broker.host}:{broker.port}"
