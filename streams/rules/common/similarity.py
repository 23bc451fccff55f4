"""How alike several texts are. Texts that were not captured are compared by their hashes."""

import importlib
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cache, lru_cache
from itertools import combinations
from typing import Any, Literal

import msgspec

Metric = Literal["tfidf_charngram", "jaccard"]
_WORD = re.compile(r"[^\W_]+")
_MAX_JACCARD_TEXTS = 24


def mean_similarity(texts: Sequence[str], hashes: Sequence[str], metric: Metric, size: int) -> float:
    """The mean over all pairs of two or more texts, from 0 to 1."""
    if not all(texts):
        equal_pairs = sum(count * (count - 1) for key, count in Counter(hashes).items() if key)
        return equal_pairs / (len(hashes) * (len(hashes) - 1))
    if texts.count(texts[0]) == len(texts):
        return 1.0
    if metric == "jaccard":
        words = [set(_WORD.findall(text.lower())) for text in texts[-_MAX_JACCARD_TEXTS:]]
        scores = [jaccard(first, second) for first, second in combinations(words, 2)]
        return round(sum(scores) / len(scores), 6)
    return round(float(_tfidf().mean_cosine(texts, size)), 6)


class Sketch(msgspec.Struct, array_like=True, gc=False):
    """Enough of a text to prove, in a microsecond, that it is unlike another."""

    bits: bytes
    mass: int


def sketch(text: str, size: int) -> Sketch:
    return Sketch(*_tfidf().sketch(text, size))


def unlikeness(one: Sketch, others: Iterable[Sketch]) -> list[float]:
    """For each pair, at least what share of each text's squared n-gram counts the other lacks, the two added.

    By Cauchy-Schwarz, and because idf only lowers the weight of what is shared, the mean TF-IDF cosine of N texts is
    at most 1 - S / (N (N - 1)), where S is the sum of this over any of their pairs.
    """
    (bits, own), shares = _as_number(one.bits), []
    for other in others:
        theirs, count = _as_number(other.bits)
        shared = (bits & theirs).bit_count()
        shares.append((own - shared) / one.mass + (count - shared) / other.mass)
    return shares


@lru_cache(maxsize=8192)
def _as_number(bits: bytes) -> tuple[int, int]:
    """Also how many are set. A sketch is compared with many later ones."""
    number = int.from_bytes(bits, "little")
    return number, number.bit_count()


@cache
def _tfidf() -> Any:
    """NumPy would slow the start of every command."""
    return importlib.import_module("wastewatch.streams.rules.common.tfidf")


def jaccard(first: set[str] | frozenset[str], second: set[str] | frozenset[str]) -> float:
    shared = len(first & second)
    return shared / (len(first) + len(second) - shared) if shared else 0.0
