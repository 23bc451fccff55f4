"""A MinHash of a text's words, by which two texts can be compared where neither is kept."""

import re
import zlib
from collections.abc import Collection

_DIGITS = 64
_WORD = re.compile(r"[\u3040-\u9fff]{1,2}|[^\W\u3040-\u9fff]+")
_ASCII_WORDS = bytes(ord(chr(code).lower() if code < 128 and _WORD.match(chr(code)) else " ") for code in range(256))
"""Lowers letters and blanks what is not part of a word. Splitting that is several times faster than the pattern."""
_PRIME = 2**31 - 1
_MULTIPLIERS = [zlib.crc32(b"%d" % place) % _PRIME for place in range(_DIGITS)]
_MOST_WORDS = 128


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
