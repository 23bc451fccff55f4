"""Holding a sender back, so that the in-memory cluster drops nothing that has not been read."""

import time
from collections import defaultdict, deque

from confluent_kafka import Message

from wastewatch.runtime.kafka.offsets import GroupOffsets
from wastewatch.runtime.kafka.settings import KafkaSettings
from wastewatch.schemas.errors import WastewatchError

PORTION_BYTES = 500_000
"""Send at most about this much between two calls of `wait`."""
_UNREAD_BYTES = 3_000_000
_STALLED_SECONDS = 60


class Pacer:
    """That cluster keeps 5 MiB a partition. This knows how much of it the worker or the sink has yet to commit."""

    def __init__(self, settings: KafkaSettings) -> None:
        self._topic = settings.topics.calls
        self._groups = [GroupOffsets(settings, service) for service in ("worker", "sink")]
        self._unread: defaultdict[int | None, deque[tuple[int, int]]] = defaultdict(deque)
        self._bytes: defaultdict[int | None, int] = defaultdict(int)

    def delivered(self, message: Message) -> None:
        size = len(message) + len(message.key() or b"")
        self._unread[message.partition()].append((message.offset() or 0, size))
        self._bytes[message.partition()] += size

    def wait(self) -> None:
        """Blocks until there is room for another portion. Raises WastewatchError if nothing is being read."""
        deadline = time.monotonic() + _STALLED_SECONDS
        while max(self._bytes.values(), default=0) > _UNREAD_BYTES:
            if self._forget_committed():
                deadline = time.monotonic() + _STALLED_SECONDS
            elif time.monotonic() > deadline:
                raise WastewatchError("the in-memory cluster is full, and the worker or the sink is not reading it")
            else:
                time.sleep(0.1)

    def _forget_committed(self) -> bool:
        groups, moved = [group.positions(self._topic) for group in self._groups], False
        for partition in groups[0]:
            committed, unread = min(group[partition].committed for group in groups), self._unread[partition]
            while unread and unread[0][0] < committed:
                self._bytes[partition] -= unread.popleft()[1]
                moved = True
        return moved

    def close(self) -> None:
        for group in self._groups:
            group.close()
