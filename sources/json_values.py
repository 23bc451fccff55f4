"""Parsing JSON within limits, taking values out of it, and writing it in the one form that hashes are taken of.

Nobody promised its shape, so a value of the wrong type reads as missing.
"""

import gc
import re
from collections.abc import Callable
from typing import Any

import msgspec

from wastewatch.schemas.errors import InvalidEventError
from wastewatch.schemas.event import MAX_NAME_CHARS

MAX_DEPTH = 200
MAX_CONTAINERS = 2_000_000
TOO_DEEP = f"JSON is nested too deeply; the limit is {MAX_DEPTH} levels"

_ESCAPE = re.compile(rb"(\\\\|\\ud[89ab]..\\ud[c-f]..)|\\ud[89a-f]..", re.IGNORECASE)
_NOT_FINITE = re.compile(rb'("(?:[^"\\]++|\\.)*+"?)|NaN|-?Infinity', re.DOTALL)
_CONTAINERS = (dict, list)
_MAX_MATCHES = 1_000_000
"""`sub` holds every piece until it joins them, at a hundred times the size of the shortest."""
_decode = msgspec.json.Decoder().decode

canonical = msgspec.json.Encoder(order="sorted", enc_hook=repr).encode
"""Compact JSON with sorted keys."""
Json = dict[str, Any]

_MAX_COUNT = 10**11
_MAX_AMOUNT = 10**8


def parse_json(text: bytes | str, depth: int = 0, decode: Callable[[bytes], Any] = _decode) -> Any:
    """`depth` is how many levels enclose the text. Raises InvalidEventError, whose message never quotes the text."""
    data = text.encode(errors="replace") if isinstance(text, str) else text
    if len(data) > MAX_CONTAINERS and data.count(b"{") + data.count(b"[") > MAX_CONTAINERS:
        raise InvalidEventError(f"JSON has too many objects and arrays; the limit is {MAX_CONTAINERS:,}")
    try:
        try:
            value = decode(data)
        except msgspec.DecodeError:
            # Few texts need mending, and looking for them first takes over twice as long as parsing.
            if (mended := _mended(data)) == data:
                raise
            value = decode(mended)
    except RecursionError:
        raise InvalidEventError(TOO_DEEP) from None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        if "utf-8" in str(error).lower():
            raise InvalidEventError("not UTF-8 text; save the file as UTF-8") from None
        raise InvalidEventError(f"not valid JSON: {str(error).removeprefix('JSON is malformed: ')}") from None
    if len(data) > MAX_DEPTH - depth:
        _check_depth(value, depth)
    return value


def _mended(data: bytes) -> bytes:
    """Python's `json` writes NaN, and half a pair for text cut inside an emoji. The call was still paid for."""
    if b"NaN" in data or b"Infinity" in data:
        data = _NOT_FINITE.sub(lambda found: found[1] or b"null", data, _MAX_MATCHES)
    if b"\\u" not in data and b"\\U" not in data:
        return data
    return _ESCAPE.sub(lambda escape: escape[1] or rb"\ufffd", data, _MAX_MATCHES)


def parse_if_json(value: Any) -> Any:
    """What a string holds if that is JSON; anything else as it is."""
    try:
        return parse_json(value) if isinstance(value, str) else value
    except InvalidEventError:
        return value


def _check_depth(value: Any, depth: int) -> None:
    level = [value]
    for _ in range(MAX_DEPTH - depth):
        # All that the objects and arrays hold, in a fifth of the time that a loop takes.
        if not (level := gc.get_referents(*level)):
            return
    if any(type(each) in _CONTAINERS for each in level):
        raise InvalidEventError(TOO_DEEP)


def obj(value: Any) -> Json:
    return value if isinstance(value, dict) else {}


def objects(value: Any) -> list[Json]:
    """The objects in an array."""
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def string(value: Any) -> str:
    return value if isinstance(value, str) else ""


def label(value: Any) -> str:
    """A string cut to the length that an event allows for a name."""
    return value[:MAX_NAME_CHARS] if isinstance(value, str) else ""


def amount(value: Any, limit: float = _MAX_AMOUNT) -> float | None:
    """A number that is not negative, also when it is written as text."""
    if value is None or isinstance(value, bool):
        return None
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        return None
    return number if 0 <= number <= limit else None


def count(fields: Json, *keys: str) -> int | None:
    """The whole number under the first key that has one."""
    for key in keys:
        value = fields.get(key)
        if type(value) is int and 0 <= value <= _MAX_COUNT:
            return value
        if value is not None and (number := amount(value, _MAX_COUNT)) is not None:
            return int(number)
    return None


def part(fields: Json, *keys: str) -> int:
    """Like `count`, for a share of a total: missing means none."""
    for key in keys:
        if key in fields:
            value = fields[key]
            return value if type(value) is int and 0 <= value <= _MAX_COUNT else count(fields, *keys) or 0
    return 0
