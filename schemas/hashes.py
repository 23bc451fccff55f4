"""The hashes that emitters and the worker must compute alike. They let texts be compared where none is kept."""

import hashlib
import math
import re
import zlib
from collections.abc import Collection
from typing import Any

import msgspec

_STRETCH_DIGITS = 2
_SKETCH_DIGITS = 64
_WORD = re.compile(r"[\u3040-\u9fff]{1,2}|[^\W\u3040-\u9fff]+")
_ASCII_WORDS = bytes(ord(chr(code).lower() if code < 128 and _WORD.match(chr(code)) else " ") for code in range(256))
"""Lowers letters and blanks what is not part of a word. Splitting that is several times faster than the pattern."""
_PRIME = 2**31 - 1
_MULTIPLIERS = [zlib.crc32(b"%d" % place) % _PRIME for place in range(_SKETCH_DIGITS)]
_MOST_WORDS = 128


def digest(data: str | bytes, length: int = 16) -> str:
    """The first hex digits of the SHA-256."""
    return hashlib.sha256(data.encode(errors="replace") if isinstance(data, str) else data).hexdigest()[:length]


def state_hash(state: Any) -> str:
    """The digest of a checkpoint's JSON state in canonical form, or "" for an empty state."""
    canonical = _canonical(state)
    return "" if canonical in (None, "", [], {}) else digest(msgspec.json.encode(canonical, order="sorted"))


def _canonical(value: Any) -> Any:
    if isinstance(value, dict):
        return {str(key).lower(): _canonical(value[key]) for key in sorted(value, key=str)}
    if isinstance(value, list | tuple):
        return [_canonical(item) for item in value]
    if isinstance(value, str):
        return value.strip().lower()
    if isinstance(value, float) and math.isfinite(value):
        rounded = round(value, 2)
        return int(rounded) if rounded.is_integer() else rounded
    return value


def chain_of(text: str) -> str:
    """A short hash for each stretch of the text, so that the place of a change can be told without the text.

    Each stretch is half as long as all before it, so the chain stays short and the place is known to within a third.
    """
    hashes: list[str] = []
    while (start := _start(len(hashes))) < len(text):
        hashes.append(digest(text[start : _start(len(hashes) + 1)], _STRETCH_DIGITS))
    return "".join(hashes)


def first_change(one: str, other: str) -> range | None:
    """The characters of the first stretch in which two chains differ."""
    for at in range(0, max(len(one), len(other)), _STRETCH_DIGITS):
        if one[at : at + _STRETCH_DIGITS] != other[at : at + _STRETCH_DIGITS]:
            return range(_start(at // _STRETCH_DIGITS), _start(at // _STRETCH_DIGITS + 1))
    return None


def _start(stretch: int) -> int:
    return int(32 * 1.5 ** (stretch - 1)) if stretch else 0


def words_in(text: str) -> frozenset[str]:
    """In lower case. Chinese and Japanese, which have no spaces, are cut into pairs of characters."""
    if text.isascii():
        return frozenset(text.encode().translate(_ASCII_WORDS).decode().split())
    return frozenset(_WORD.findall(text.lower()))


def word_sketch(words: Collection[str]) -> str:
    """One hex digit for each of 64 hash functions: the last four bits of its least value over the words."""
    hashes = sorted(zlib.crc32(word.encode(errors="replace")) for word in words)[:_MOST_WORDS]
    if not hashes:
        return ""
    return "".join(f"{min([value * multiplier % _PRIME for value in hashes]) & 15:x}" for multiplier in _MULTIPLIERS)


def shared_words(first: str, second: str) -> float:
    """An estimate of the Jaccard index of two sketched sets of words, with a standard error of about 0.06."""
    if not first or len(first) != len(second):
        return 0.0
    equal = sum(one == other for one, other in zip(first, second, strict=True)) / len(first)
    # One pair of digits in 16 is equal by chance.
    return max(0.0, (16 * equal - 1) / 15)
