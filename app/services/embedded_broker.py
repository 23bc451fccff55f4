"""The embedded broker of `up` and `demo`: running it, and opening its log."""

import socket
import sqlite3
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from threading import Event

from wastewatch.runtime.broker.log import Log
from wastewatch.runtime.kafka.settings import KafkaSettings
from wastewatch.runtime.local import AddressFile
from wastewatch.schemas.errors import WastewatchError
from wastewatch.schemas.topics import execution_key
from wastewatch.services.supervisor import Child, ThreadGroup
from wastewatch.settings import Settings

_HOST = "127.0.0.1"
_LOCK_SECONDS = 2
"""The broker of an `up` that was just killed holds the lock a moment longer."""


@contextmanager
def with_kafka(settings: Settings, failed: Event | None = None) -> Iterator[Settings]:
    """The settings, with an embedded broker of their own if they name no Kafka."""
    if settings.kafka:
        yield settings
        return
    with embedded_broker(settings, failed) as address:
        yield settings.model_copy(update={"kafka": address, "kafka_security_protocol": "PLAINTEXT"})


@contextmanager
def embedded_broker(settings: KafkaSettings, failed: Event | None = None) -> Iterator[str]:
    """Keeps a broker running on loopback, and yields its address. Others find it through the data folder.

    If it fails again and again, `failed` is set, and leaving the block raises WastewatchError.
    """
    with ExitStack() as stack:
        try:
            file = stack.enter_context(closing(AddressFile(settings.address_file)))
            listener = stack.enter_context(_take_address(file, settings))
        except OSError as error:
            raise WastewatchError(
                f"cannot use {settings.data_dir} (check WASTEWATCH_DATA_DIR): {error.strerror}"
            ) from None
        with open_log(settings):
            pass  # A log that cannot be read is one error here, and not five failures of the child.
        # A process of its own, or every acknowledgement would wait for the sink and the server to let go of the GIL.
        words = ["wastewatch.runtime.broker", str(settings.log_file), str(listener.fileno()), settings.topic_prefix]
        child = Child("broker", words, descriptors=[listener.fileno(), file.fileno()])
        stack.enter_context(ThreadGroup(ended=failed)).start(child.keep_running)
        yield _address(listener)


def unstored_events(settings: KafkaSettings, project: str | None = None) -> int:
    """What the embedded broker has accepted, and the sink has not stored yet."""
    if not settings.log_file.exists():
        return 0
    key_start = b"" if project is None else execution_key(project, "")
    with open_log(settings) as log:
        return log.unread(settings.topics.calls, settings.topics.group("sink"), key_start)


@contextmanager
def open_log(settings: KafkaSettings) -> Iterator[Log]:
    try:
        with closing(Log(settings.log_file)) as log:
            yield log
    except (sqlite3.Error, OSError) as error:
        raise WastewatchError(f"cannot use {settings.log_file}: {error}") from None


def _take_address(file: AddressFile, settings: KafkaSettings) -> socket.socket:
    """It keeps the port of the last run if that is free, so that clients which outlived it come back by themselves."""
    deadline = time.monotonic() + _LOCK_SECONDS
    while time.monotonic() < deadline:
        try:
            listener = socket.create_server((_HOST, int(settings.address_file.read_text().rpartition(":")[2])))
        except (OSError, ValueError):
            listener = socket.create_server((_HOST, 0))
        if file.publish(_address(listener)):
            return listener
        listener.close()
        time.sleep(0.05)
    raise WastewatchError(f"another `wastewatch up` is using {settings.data_dir} (WASTEWATCH_DATA_DIR)")


def _address(listener: socket.socket) -> str:
    return f"{_HOST}:{listener.getsockname()[1]}"
