"""A producer that keeps a record of what Kafka acknowledged, and spoils events when told to."""

import random
import time
from collections import Counter, deque
from contextlib import contextmanager
from typing import NamedTuple

import msgspec
from aiokafka.partitioner import murmur2
from confluent_kafka import Producer

from tests.faults.executions import events
from tests.support.processes import in_background
from wastewatch.schemas.codec import encode_event
from wastewatch.schemas.event import MAX_EVENT_BYTES
from wastewatch.schemas.topics import execution_key

BAD_INPUT = ("duplicate", "late", "wrongly partitioned", "undecodable", "oversized", "newer-schema")
_SPOILED_SHARE = 0.03
_AT_A_TIME = 6
_LATE_BY_EVENTS = 400


class Sent(NamedTuple):
    value: bytes | None
    readable: bool


def home_partition(event, partitions):
    return (murmur2(execution_key(event.project, event.execution_id)) & 0x7FFFFFFF) % partitions


class Traffic:
    """With `plain`, no loop comes back to its file, and bad events get executions of their own, to leave no gaps."""

    def __init__(self, settings, seed, plain=False):
        self.acknowledged = {}
        """By partition and offset."""
        self.spoiled = Counter()
        self._settings, self._plain = settings, plain
        self._events, self._rng = events(seed, returns=not plain), random.Random(seed)
        self._producer = Producer(settings.producer_config())
        self._recent, self._late, self._to_spoil = deque(maxlen=300), deque(), deque()
        self._count, self._errors = 0, []

    @contextmanager
    def flowing(self, events_a_second=80):
        """Sends steadily from a thread. On leaving, Kafka has acknowledged everything."""

        def flow(stop):
            try:
                while not stop.wait(0.05) or self._to_spoil:
                    self.send_next(events_a_second // 20)
            except Exception as error:
                self._errors.append(error)

        with in_background(flow):
            yield
        self.settle()

    def spoil(self, kind):
        """Gives that fault to a few of the next events."""
        self._to_spoil.extend([kind] * _AT_A_TIME)

    def send_next(self, count):
        for _ in range(count):
            event = next(self._events)
            self._count += 1
            if self._to_spoil and self._recent and self._rng.random() < _SPOILED_SHARE * len(self._to_spoil) / 2:
                self._send_spoiled(self._to_spoil.popleft(), event)
            else:
                self.send(event)
            if self._late and self._late[0][0] <= self._count:
                self.send(self._late.popleft()[1])
        self._producer.poll(0)

    def send(self, event):
        self._recent.append(event)
        self._produce(event, encode_event(event))

    def send_together(self, events, hours_ago=0):
        """From any thread. Returns a function that says whether Kafka has them all."""
        places, record_time = [], round((time.time() - hours_ago * 3600) * 1000)
        for event in events:
            self._produce(event, encode_event(event), places=places, timestamp=record_time)

        def are_acknowledged():
            self._producer.poll(0.02)
            return len(places) == len(events)

        return are_acknowledged

    def settle(self):
        while self._late:
            self.send(self._late.popleft()[1])
        deadline = time.monotonic() + 120
        while self._producer.flush(0.2):
            assert time.monotonic() < deadline, "Kafka does not acknowledge the traffic"
        assert not self._errors, self._errors

    def _send_spoiled(self, kind, event):
        if self._plain:
            self.send(event)
            event = msgspec.structs.replace(event, execution_id=f"spoiled-{self._count}")
        turn, fields = self.spoiled[kind], msgspec.to_builtins(event)
        self.spoiled[kind] += 1
        if kind == "duplicate":
            self.send(self._rng.choice(self._recent))
            self.send(event)
        elif kind == "late":
            self._late.append((self._count + _LATE_BY_EVENTS, event))
        elif kind == "wrongly partitioned":
            count = self._settings.topic_partitions
            wrong = (home_partition(event, count) + self._rng.randrange(1, count)) % count
            without_id = msgspec.json.encode(fields | {"id": None})
            self._produce(event, without_id if turn % 2 else encode_event(event), partition=wrong)
        elif kind == "undecodable":
            broken = [b"\xff" + self._rng.randbytes(80), encode_event(event)[:30], b'{"model": 4', b"{}", b"", None]
            self._produce(event, broken[turn % len(broken)], readable=False)
        elif kind == "oversized":
            self._produce(event, msgspec.json.encode(fields | {"system_text": "x" * MAX_EVENT_BYTES}), readable=False)
        elif turn % 2:
            self._produce(event, msgspec.json.encode(fields | {"field_of_next_year": [1, 2]}))
        else:
            self._produce(event, b"\xc3\x01newer..." + encode_event(event)[10:], readable=False)

    def _produce(self, event, value, readable=True, places=None, **options):
        def delivered(error, message):
            if error:
                self._errors.append(error)
            else:
                self.acknowledged[message.partition(), message.offset()] = Sent(value, readable)
                if places is not None:
                    places.append((message.partition(), message.offset()))

        key = execution_key(event.project, event.execution_id)
        self._producer.produce(self._settings.topics.calls, value, key, on_delivery=delivered, **options)
