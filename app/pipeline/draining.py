"""Waiting until the services have read what Kafka has, and counting what they have not."""

import logging
import threading
import time
from collections import Counter
from collections.abc import Callable
from contextlib import closing, suppress

import msgspec

from wastewatch.runtime.kafka.offsets import GroupOffsets
from wastewatch.runtime.kafka.settings import KafkaSettings
from wastewatch.runtime.kafka.side_topics import read_to_end
from wastewatch.runtime.status import Count, Status

log = logging.getLogger(__name__)

_NAMES = {"notify": "notifier"}


class Drain:
    """A wait ends early when `give_up` is set, when the service has `ended`, or when nothing moves for a while."""

    def __init__(self, settings: KafkaSettings, give_up: threading.Event | None) -> None:
        self._settings = settings
        self._give_up = give_up or threading.Event()
        self._announce = give_up is not None

    def catch_up(self, service: str, topics: list[str], ended: threading.Event, stall_seconds: float) -> bool:
        """Waits until the service has committed all that is on the topics now, for producers may go on sending."""
        with closing(GroupOffsets(self._settings, service)) as offsets:
            ends = {topic: {n: at.end for n, at in offsets.positions(topic).items()} for topic in topics}

            def lag() -> int:
                positions = ((ends[topic][n], at) for topic in topics for n, at in offsets.positions(topic).items())
                return sum(max(0, end - at.committed) for end, at in positions)

            return self.wait(
                f"messages that the {_NAMES.get(service, service)} has yet to read", lag, ended, stall_seconds
            )

    def wait(self, what: str, count: Callable[[], int], ended: threading.Event, stall_seconds: float) -> bool:
        """True if the count came down to 0."""
        last, deadline = None, 0.0
        while left := count():
            if ended.is_set() or self._give_up.is_set():
                return False
            if last is None and self._announce:
                log.warning("Waiting for %s: %s. Ctrl-C again gives up", what, f"{left:,}")
            if left != last:
                last, deadline = left, time.monotonic() + stall_seconds
            elif time.monotonic() > deadline:
                log.error("Gave up waiting for %s: nothing has moved for %g s", what, stall_seconds)
                return False
            time.sleep(0.1)
        return True


def unread(settings: KafkaSettings, service: str, topic: str) -> int:
    """The messages after the service's committed offsets, whether or not Kafka still has them."""
    with closing(GroupOffsets(settings, service)) as offsets:
        return sum(at.end - at.committed for at in offsets.positions(topic).values())


def expired(settings: KafkaSettings) -> Counter[str]:
    """By service, the events that it passed because Kafka had deleted them."""
    latest: dict[tuple[str, str], Status] = {}
    for message in read_to_end(settings, settings.topics.status):
        with suppress(msgspec.DecodeError):
            report = msgspec.json.decode(message.value() or b"", type=Status)
            latest[report.service, report.instance] = report
    totals: Counter[str] = Counter()
    for report in latest.values():
        totals[report.service] += int(report.counts.get(Count.EXPIRED, 0))
    return totals
