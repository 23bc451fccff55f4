"""Writing Avro's binary encoding, faster than fastavro for the types that an event has.

The emitter does this in the user's process for every call. fastavro visits each field of a record, and validates a
value before it picks the branch of a union. Here a field that is left out costs nothing, as its bytes are ready.
"""

import io
import struct
from collections.abc import Callable
from functools import partial
from typing import Any

import fastavro

Writer = Callable[[Any], bytes]

_SMALL_NUMBERS = [bytes([2 * number]) for number in range(64)]


def writer_for(schema: Any) -> Writer:
    """Takes a parsed schema. Values must have its types. The writer raises ValueError for a field that it lacks."""
    return _writer(schema, dict(_PRIMITIVES))


def _long(number: int) -> bytes:
    if 0 <= number < len(_SMALL_NUMBERS):
        return _SMALL_NUMBERS[number]
    rest, digits = 2 * number if number >= 0 else -2 * number - 1, []
    while rest > 0x7F:
        digits.append(rest & 0x7F | 0x80)
        rest >>= 7
    return bytes([*digits, rest])


def _string(text: str) -> bytes:
    data = text.encode()
    return _long(len(data)) + data


_PRIMITIVES: dict[str, Writer] = {
    "boolean": struct.Struct("?").pack,
    "double": struct.Struct("<d").pack,
    "int": _long,
    "long": _long,
    "string": _string,
}


def _writer(schema: Any, named: dict[str, Writer]) -> Writer:
    match schema:
        case str() if schema in named:
            return named[schema]
        case ["null", other]:
            write = _writer(other, named)
            return lambda value: b"\0" if value is None else b"\2" + write(value)
        case {"type": "array", "items": items}:
            write = _writer(items, named)
            return lambda values: _block(list(map(write, values)))
        case {"type": "map", "values": values}:
            write = _writer(values, named)
            return lambda pairs: _block([_string(key) + write(value) for key, value in pairs.items()])
        case {"type": "record", "name": name, "fields": fields}:
            return named.setdefault(name, _record(fields, named))
    return partial(_by_fastavro, schema)


def _by_fastavro(schema: Any, value: Any) -> bytes:
    buffer = io.BytesIO()
    fastavro.schemaless_writer(buffer, schema, value, strict_allow_default=True)
    return buffer.getvalue()


def _block(items: list[bytes]) -> bytes:
    return b"".join([_long(len(items)), *items, b"\0"]) if items else b"\0"


def _record(fields: list[dict[str, Any]], named: dict[str, Writer]) -> Writer:
    writers = {field["name"]: _writer(field["type"], named) for field in fields}
    defaults = {f["name"]: writers[f["name"]](f["default"]) if "default" in f else b"" for f in fields}
    required = {field["name"] for field in fields if "default" not in field}

    def write(values: dict[str, Any]) -> bytes:
        if not required <= values.keys() <= writers.keys():
            raise ValueError("the record has other fields than the schema")
        parts = defaults.copy()
        for name, value in values.items():
            parts[name] = writers[name](value)
        return b"".join(parts.values())

    return write
