"""Listing the messages that a service could not read, and sending again those that now can be.

A topic of its own names the ones that were resent, so that none goes twice by accident.
"""

from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import Literal

from confluent_kafka import Message
from msgspec import Struct

from wastewatch.runtime.kafka.consuming import origin_of
from wastewatch.runtime.kafka.settings import KafkaSettings
from wastewatch.runtime.kafka.side_topics import Appender, ensure_side_topic, read_to_end
from wastewatch.schemas.codec import Origin, decode_detection, decode_event, encode_detection, encode_event
from wastewatch.schemas.errors import InvalidEventError
from wastewatch.schemas.event import MAX_TIMESTAMP
from wastewatch.schemas.timestamps import to_datetime
from wastewatch.schemas.topics import execution_key

State = Literal["unreadable", "readable", "resent"]
_RESENT_DAYS = 3650
_IF_FORGOTTEN = "A dead letter that outlasts the topic's retention can be resent twice. It still counts once."
_RESEND_BATCH = 500


class DeadLetter(Struct, kw_only=True):
    origin: Origin
    key: bytes
    value: bytes
    reason: str
    """Why it was refused."""
    state: State
    problem: str = ""
    """Why this release cannot read it either."""

    @property
    def time(self) -> datetime:
        return to_datetime(min(max(self.origin.timestamp_ms / 1000, 0), MAX_TIMESTAMP))


def read_dead_letters(settings: KafkaSettings) -> Iterator[DeadLetter]:
    """Oldest first, and once each although several services may have written one. Raises WastewatchError."""
    ensure_side_topic(settings, _resent_topic(settings), _RESENT_DAYS, _IF_FORGOTTEN)
    resent = {message.value() for message in read_to_end(settings, _resent_topic(settings))}
    seen: set[Origin] = set()
    for message in read_to_end(settings, settings.topics.dead):
        headers = {name: _text(value) for name, value in dict(message.headers() or []).items()}
        origin = _origin(message, headers)
        if origin in seen:
            continue
        seen.add(origin)
        key, value, reason = message.key() or b"", message.value() or b"", headers.get("reason", "")
        letter = DeadLetter(origin=origin, key=key, value=value, reason=reason, state="resent")
        if _entry(origin) not in resent:
            try:
                _to_resend(settings, letter)
                letter.state = "readable"
            except InvalidEventError as error:
                letter.state, letter.problem = "unreadable", str(error)
        yield letter


def resend(settings: KafkaSettings, letters: Iterable[DeadLetter]) -> int:
    """Publishes the readable ones with the id and time that they would have had, and returns how many.

    If it is interrupted some may go twice, and their ids then make them count once. Raises WastewatchError.
    """
    producer, count = Appender(settings), 0
    batch: list[Origin] = []

    def record() -> None:
        producer.flush()
        while batch:
            producer.append(_resent_topic(settings), _entry(batch.pop()))
        producer.flush()

    for letter in letters:
        if letter.state == "readable":
            producer.append(*_to_resend(settings, letter))
            batch.append(letter.origin)
            count += 1
            if len(batch) == _RESEND_BATCH:
                record()
    record()
    return count


def _resent_topic(settings: KafkaSettings) -> str:
    return f"{settings.topic_prefix}.resent"


def _entry(origin: Origin) -> bytes:
    return " ".join(map(str, origin)).encode()


def _to_resend(
    settings: KafkaSettings, letter: DeadLetter
) -> tuple[str, bytes, bytes, list[tuple[str, str | bytes | None]]]:
    """The topic, value, key and headers. Raises InvalidEventError."""
    if letter.origin.topic == settings.topics.detections:
        key, _, headers = encode_detection(decode_detection(letter.value))
        return settings.topics.detections, letter.value, key, headers
    event = decode_event(letter.value, letter.origin)
    return settings.topics.calls, encode_event(event), execution_key(event.project, event.execution_id), []


def _text(value: str | bytes | None) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else value or ""


def _origin(message: Message, headers: dict[str, str]) -> Origin:
    try:
        return Origin(headers["topic"], int(headers["partition"]), int(headers["offset"]), int(headers["timestamp"]))
    except (KeyError, ValueError):
        # Somebody put it there by hand, for example a corrected copy.
        return origin_of(message)
