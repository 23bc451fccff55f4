"""What OTLP's signals share: attributes, ids and times, in protobuf and in JSON, and the limit on a body."""

import base64
import re
from collections.abc import Iterable
from functools import cache
from typing import Any

from google.protobuf.message import DecodeError

from wastewatch.schemas.errors import InvalidEventError
from wastewatch.sources.json_values import MAX_CONTAINERS, Json, amount, obj, objects, string

_VARINT, _DELIMITED = 0, 2
_FIXED_BYTES = {1: 8, 5: 4}
_MAX_NANOSECONDS = 2**64
_HEX = re.compile(r"(?:[0-9a-fA-F]{2})*")


def check_messages(body: bytes, descriptor: Any, items: str = "spans") -> None:
    """Raises InvalidEventError past the limit, and DecodeError if the bytes are not protobuf."""
    if len(body) <= 2 * MAX_CONTAINERS:
        return
    messages = 0
    waiting = [(descriptor, 0, len(body))]
    while waiting:
        message, at, end = waiting.pop()
        known = message.fields_by_number
        while at < end:
            tag, at = _varint(body, at, end)
            if tag & 7 == _DELIMITED:
                size, at = _varint(body, at, end)
                if at + size > end:
                    raise DecodeError("a field is cut short")
                if (field := known.get(tag >> 3)) and field.message_type:
                    waiting.append((field.message_type, at, at + size))
                    messages += 1
                at += size
            elif tag & 7 == _VARINT:
                at = _varint(body, at, end)[1]
            elif tag & 7 in _FIXED_BYTES:
                at += _FIXED_BYTES[tag & 7]
            else:
                raise DecodeError("unknown wire type")
            if messages > MAX_CONTAINERS:
                raise InvalidEventError(
                    f"the export has too many {items}, attributes and values; the limit is {MAX_CONTAINERS:,} together"
                )


def _varint(body: bytes, at: int, end: int) -> tuple[int, int]:
    if at < end and body[at] < 128:
        return body[at], at + 1
    value = 0
    for index, byte in enumerate(body[at : min(at + 10, end)]):
        value |= (byte & 127) << 7 * index
        if byte < 128:
            return value, at + index + 1
    raise DecodeError("a number is cut short")


def parse_protobuf(body: bytes, message: Any, what: str, items: str) -> Any:
    """The body as a message of this class. `what` and `items` are for errors. Raises InvalidEventError."""
    from google.protobuf.message import DecodeError

    from wastewatch.sources.otlp.wire_format import check_messages

    try:
        check_messages(body, message.DESCRIPTOR, items)
        return message.FromString(body)
    except DecodeError:
        raise InvalidEventError(f"not an OTLP {what} export in protobuf") from None


def protobuf_pairs(pairs: Iterable[Any]) -> Json:
    return {pair.key: protobuf_value(pair.value) for pair in pairs if _is_wanted(pair.key)}


def protobuf_value(value: Any) -> Any:
    match kind := value.WhichOneof("value"):
        case "array_value":
            return [protobuf_value(item) for item in value.array_value.values]
        case "kvlist_value":
            return protobuf_pairs(value.kvlist_value.values)
        case "bytes_value":
            return base64.b64encode(value.bytes_value).decode()
    return getattr(value, kind) if kind else None


def json_pairs(pairs: Any) -> Json:
    return {key: json_value(pair.get("value")) for pair in objects(pairs) if _is_wanted(key := string(pair.get("key")))}


def json_value(value: Any) -> Any:
    for kind, content in obj(value).items():
        if kind.startswith("array"):
            return [json_value(item) for item in objects(obj(content).get("values"))]
        if kind.startswith("kvlist"):
            return json_pairs(obj(content).get("values"))
        if kind.startswith("int") and re.fullmatch(r"-?[0-9]{1,19}", string(content)):
            return int(content)
        if content is not None:
            return content
    return None


def field(fields: Json, name: str) -> Any:
    """OTLP spells keys in camelCase; protobuf's own JSON writer may keep snake_case."""
    return fields.get(name, fields.get(_snake_case(name)))


@cache
def _snake_case(name: str) -> str:
    return re.sub(r"[A-Z]", r"_\g<0>", name).lower()


def hex_id(value: Any) -> str:
    """OTLP writes ids in hex; protobuf's own JSON writer uses base64."""
    text = string(value)
    if _HEX.fullmatch(text):
        return text.lower()
    try:
        return base64.b64decode(text, validate=True).hex()
    except ValueError:
        return text


def seconds(nanoseconds: Any) -> float:
    return (amount(nanoseconds, _MAX_NANOSECONDS) or 0) / 1e9


def _is_wanted(key: str) -> bool:
    return not key.endswith(".embedding.vector")
