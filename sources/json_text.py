"""Parsing JSON within limits, and writing it in the one form that hashes are taken of."""

import gc
import re
from typing import Any

import msgspec

from wastewatch.schemas.errors import InvalidEventError

MAX_DEPTH = 200
MAX_CONTAINERS = 2_000_000
TOO_DEEP = f"JSON is nested too deeply; the limit is {MAX_DEPTH} levels"

_ESCAPE = re.compile(rb"(\\\\|\\ud[89ab]..\\ud[c-f]..)|\\ud[89a-f]..", re.IGNORECASE)
_NOT_FINITE = re.compile(rb'("(?:[^"\\]++|\\.)*+"?)|NaN|-?Infinity', re.DOTALL)
_MAX_MATCHES = 1_000_000
"""`sub` holds every piece until it joins them, at a hundred times the size of the shortest."""
_decode = msgspec.json.Decoder().decode

canonical = msgspec.json.Encoder(order="sorted", enc_hook=repr).encode
"""Compact JSON with sorted keys."""


def parse_json(text: bytes | str, depth: int = 0) -> Any:
    """`depth` is how many levels enclose the text. Raises InvalidEventError, whose message never quotes the text."""
    data = text.encode(errors="replace") if isinstance(text, str) else text
    if len(data) > MAX_CONTAINERS and data.count(b"{") + data.count(b"[") > MAX_CONTAINERS:
        raise InvalidEventError(f"JSON has too many objects and arrays; the limit is {MAX_CONTAINERS:,}")
    try:
        try:
            value = _decode(data)
        except msgspec.DecodeError:
            value = _decode(_mended(data))
    except RecursionError:
        raise InvalidEventError(TOO_DEEP) from None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        if "utf-8" in str(error).lower():
            raise InvalidEventError("not UTF-8 text; save the file as UTF-8") from None
        raise InvalidEventError(f"not valid JSON: {str(error).removeprefix('JSON is malformed: ')}") from None
    if len(data) > MAX_DEPTH - depth:
        check_depth(value, depth)
    return value


def _mended(data: bytes) -> bytes:
    """Python's `json` writes NaN, and half a pair for text cut inside an emoji. The call was still paid for."""
    if b"NaN" in data or b"Infinity" in data:
        data = _NOT_FINITE.sub(lambda found: found[1] or b"null", data, _MAX_MATCHES)
    return _ESCAPE.sub(lambda escape: escape[1] or rb"\ufffd", data, _MAX_MATCHES)


def parse_if_json(value: Any) -> Any:
    """What a string holds if that is JSON; anything else as it is."""
    try:
        return parse_json(value) if isinstance(value, str) else value
    except InvalidEventError:
        return value


def check_depth(value: Any, depth: int = 0) -> None:
    """For parsed JSON only. Raises InvalidEventError."""
    # get_referents lists a whole level's children in C, ten times faster than a walk in Python.
    level = [value]
    for _ in range(MAX_DEPTH - depth):
        if not (level := gc.get_referents(*level)):
            return
    if any(isinstance(item, dict | list) for item in level):
        raise InvalidEventError(TOO_DEEP)
