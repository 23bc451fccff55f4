"""Events and detections as Kafka messages."""

import re
from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec

from wastewatch.schemas.detection import Detection
from wastewatch.schemas.errors import InvalidEventError
from wastewatch.schemas.event import MAX_EVENT_BYTES, MAX_ID_BYTES, PROJECT_RULE, Event, is_project_name
from wastewatch.schemas.hashes import digest
from wastewatch.schemas.redaction import drop_texts, mask, mask_event
from wastewatch.schemas.times import parse_timestamp
from wastewatch.schemas.topics import execution_key
from wastewatch.schemas.usage_checks import STRAY_NAMES, add_parts_left_out, check_usage_names

if TYPE_CHECKING:
    from wastewatch.schemas.avro import VersionedCodec

_JSON_OBJECT = re.compile(rb"\s*\{")
_QUOTED_VALUE = re.compile(r"""(?:(?<=enum value)|(?<=^timestamp)) (['"]).*\1""", re.DOTALL)
_USAGE_NAMES = STRAY_NAMES | {"usage", "passes"}
_event_decoder = msgspec.json.Decoder(Event)
_outline_decoder = msgspec.json.Decoder(dict[str, msgspec.Raw])
_detection_decoder = msgspec.json.Decoder(Detection)

json_encoder = msgspec.json.Encoder(decimal_format="number")
"""Writes money as JSON numbers."""


class Origin(NamedTuple):
    """Where a message lies in Kafka. It supplies the id and time of an event that came without."""

    topic: str
    partition: int
    offset: int
    timestamp_ms: int


class EncodedDetection(NamedTuple):
    key: bytes
    value: bytes
    headers: list[tuple[str, str | bytes | None]]


def checked(fields: Event | dict[str, Any]) -> Event:
    """A copy of the event as the worker and the sink will see it, and so masked.

    Raises InvalidEventError if they would refuse it, or if no new project may have its project's name.
    """
    event = _validated(msgspec.to_builtins(fields) if isinstance(fields, Event) else fields)
    if not is_project_name(event.project):
        raise InvalidEventError(PROJECT_RULE)
    return _finished(event)


def _validated(fields: Any) -> Event:
    try:
        return msgspec.convert(fields, Event)
    except msgspec.ValidationError as error:
        raise InvalidEventError(without_values(str(error).replace("`$.", "`"))) from None


def without_values(reason: str) -> str:
    """Why a message was refused, without the value that the parser quotes. Any text may be in the wrong field."""
    return mask(_QUOTED_VALUE.sub("", reason))


def _finished(event: Event) -> Event:
    """Every event passes here, whether a source makes it or a message holds it."""
    mask_event(event)
    add_parts_left_out(event)
    if len(event.id.encode()) > MAX_ID_BYTES:
        event.id = digest(event.id, 32)
    return event


def encode_event(event: Event) -> bytes:
    """Avro single-object encoding. Raises InvalidEventError past the size limit."""
    value = _avro_events().encode(msgspec.to_builtins(event))
    _check_size(len(value))
    return value


def decode_event(value: bytes | None, origin: Origin, *, with_texts: bool = True) -> Event:
    """Reads Avro single-object encoding or JSON. Raises InvalidEventError, and nothing else, on any bytes.

    Without `with_texts`, excerpts are dropped, which is quicker than masking them.
    """
    if not value:
        raise InvalidEventError("the message is empty")
    _check_size(len(value))
    event = _read_json(value) if _JSON_OBJECT.match(value) else _validated(_read_avro(value))
    if not with_texts:
        drop_texts(event)
    _finished(event)
    # The record time tells apart equal offsets of a topic that was deleted and made again.
    event.id = event.id or f"{origin.topic[-80:]}-{origin.partition}-{origin.offset}-{origin.timestamp_ms}"
    event.timestamp = event.timestamp or max(origin.timestamp_ms, 0) / 1000
    return event


def encode_detection(detection: Detection) -> EncodedDetection:
    return EncodedDetection(
        execution_key(detection.project, detection.execution_id or ""),
        json_encoder.encode(detection),
        [("severity", detection.severity), ("rule", detection.rule), ("change", detection.change)],
    )


def decode_detection(value: bytes | None) -> Detection:
    """Raises InvalidEventError."""
    try:
        return _detection_decoder.decode(value or b"")
    except (ValueError, RecursionError) as error:
        raise InvalidEventError(f"not a detection: {without_values(str(error))}") from None


def _check_size(size: int) -> None:
    if size > MAX_EVENT_BYTES:
        raise InvalidEventError(f"the event has {size:,} bytes; the limit is {MAX_EVENT_BYTES:,}")


@cache
def _avro_events() -> "VersionedCodec":
    # Imported at first use, here and below: the client has fastavro only with its Kafka extra.
    from wastewatch.schemas.avro import VersionedCodec, schema_history

    return VersionedCodec(schema_history("event"))


def _read_avro(value: bytes) -> Any:
    from wastewatch.schemas.avro import MARK

    if not value.startswith(MARK):
        raise InvalidEventError("neither Avro single-object encoding nor a JSON object")
    return _avro_events().decode(value)


def _read_json(value: bytes) -> Event:
    # This is several times as fast as what follows, which also takes nulls and times in words, and says what is wrong.
    with suppress(ValueError, RecursionError):
        if (event := _event_decoder.decode(value)).timestamp:
            outline = _outline_decoder.decode(value)
            check_usage_names({name: msgspec.json.decode(outline[name]) for name in _USAGE_NAMES.intersection(outline)})
            return event
    try:
        fields = _without_nulls(msgspec.json.decode(value))
    except (ValueError, RecursionError) as error:
        raise InvalidEventError(f"broken JSON: {error}") from None
    check_usage_names(fields)
    if "timestamp" in fields:
        try:
            fields["timestamp"] = parse_timestamp(fields["timestamp"])
        except InvalidEventError as error:
            raise InvalidEventError(without_values(str(error))) from None
    return _validated(fields)


def _without_nulls(value: Any) -> Any:
    """Serializers in other languages write null for a field that was not set."""
    if isinstance(value, dict):
        return {key: _without_nulls(item) for key, item in value.items() if item is not None}
    return [_without_nulls(item) for item in value] if isinstance(value, list) else value
