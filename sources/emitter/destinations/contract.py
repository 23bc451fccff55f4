"""What the buffer needs of a destination, and the guard of a feed."""

from collections.abc import Iterable
from typing import NamedTuple, Protocol

from msgspec import Struct

from wastewatch.schemas.codec import json_encoder
from wastewatch.schemas.detection import Detection
from wastewatch.schemas.event import Event

BLOCK_SECONDS = 3600
"""A blocked execution is silent, and after an hour of silence the rules start it afresh."""


class EncodedEvent(NamedTuple):
    """An event as one destination sends it. Only Kafka uses the key."""

    key: bytes
    value: bytes


class SendResult(Struct, kw_only=True):
    """What became of a batch. Whatever it does not mention was acknowledged."""

    again: list[EncodedEvent] = []
    refused: int = 0
    """How many were turned down for good."""
    problem: str = ""
    retry_after: float = 0


class Destination(Protocol):
    name: str

    def pack(self, event: Event) -> EncodedEvent:
        """Does no I/O. Raises InvalidEventError."""

    def send(self, events: list[EncodedEvent]) -> SendResult:
        """Blocks for a bounded time. Any exception means that the whole batch should be sent again."""

    def close(self) -> None: ...


class Feed(Protocol):
    hears_everything: bool
    """Whether `fetch` also gives the blocks of executions that it was not asked about."""
    memory_seconds: float
    """How long an idle execution is still asked about."""

    def fetch(self, execution_ids: list[str]) -> Iterable[Detection]:
        """Gives at least what is new for these executions up to now. Blocks; raises if the source is away."""

    def pause(self, seconds_taken: float) -> float:
        """How long to rest after asking about every execution."""

    def close(self) -> None: ...


def as_line(event: Event) -> EncodedEvent:
    """The call-log line that carries a ready event."""
    return EncodedEvent(b"", json_encoder.encode({"event": event}) + b"\n")
