"""The hashes that emitters and the worker must compute alike. They let texts be compared where none is kept."""

import hashlib
import heapq
import math
import re
import zlib
from base64 import b64encode
from collections import Counter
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
_ROLLING_FACTOR = 0x9E3779B97F4A7C15F39CC0605CEDC835
"""Multiplied by this, each byte of a text becomes a hash of the 16 up to it: a rolling hash without a loop."""
_CHUNK = re.compile(rb"[^\0-\x1f]{4,61}")
_SAMPLE_CHARS = 3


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


def first_change(chain: str, other: str, length: int) -> range | None:
    """The characters of the first stretch in which two chains differ, within the `length` of the first one's text.

    If that text only ends earlier than the other, this is its last character.
    """
    for at in range(0, max(len(chain), len(other)), _STRETCH_DIGITS):
        if chain[at : at + _STRETCH_DIGITS] != other[at : at + _STRETCH_DIGITS]:
            stretch = at // _STRETCH_DIGITS
            return range(min(_start(stretch), max(length - 1, 0)), min(_start(stretch + 1), length))
    return None


def last_stretch(chain: str) -> range:
    """The characters among which the chain's text ends."""
    count = max(len(chain) // _STRETCH_DIGITS, 1)
    return range(_start(count - 1), _start(count))


def _start(stretch: int) -> int:
    return int(32 * 1.5 ** (stretch - 1)) if stretch else 0


def samples_of(text: str) -> str:
    """Min-hashes of the text's content-defined chunks: the two least of each quarter, in the order of the quarters.

    Texts that are the same but for a few short stretches share nearly all eight, wherever those lie and however they
    shift the rest. Texts that share only their first or last half cannot share six.
    """
    data = text.encode(errors="replace")
    rolled = (int.from_bytes(data, "little") * _ROLLING_FACTOR).to_bytes(len(data) + 16, "little")
    chunks, least = _CHUNK.findall(rolled), []
    for quarter in range(4):
        counts = Counter(chunks[len(chunks) * quarter // 4 : len(chunks) * (quarter + 1) // 4])
        # Each repeat has a hash of its own, so that text which repeats itself weighs as much as it is long.
        repeats = [zlib.crc32(chunk, n) for chunk, count in counts.items() if count > 1 for n in range(1, count)]
        least += heapq.nsmallest(2, [*map(zlib.crc32, counts), *repeats])
    return "".join(b64encode(value.to_bytes(4, "little")).decode()[:_SAMPLE_CHARS] for value in least)


def samples_of_parts(long_part: str, short_part: str) -> str:
    """Six samples that stand for the one and two for the other, so that the short part alone may vary."""
    return digest(long_part, 6 * _SAMPLE_CHARS) + digest(short_part, 2 * _SAMPLE_CHARS)


def split_samples(samples: str) -> list[str]:
    return [samples[at : at + _SAMPLE_CHARS] for at in range(0, len(samples), _SAMPLE_CHARS)]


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
