"""Mean pairwise TF-IDF cosine of character n-grams, in time linear in the texts' length."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

MAX_DOCUMENTS = 256
_MULTIPLIERS = np.array(
    [0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB, 0xD6E8FEB86659FD93, 0xC2B2AE3D27D4EB4F], np.uint64
)
_BUCKET_SHIFT = np.uint64(64 - 11)
# One word holds a 40-bit hash of the n-gram, the document's place and the count, so one sort groups them.
_GRAM_SHIFT, _PLACE_SHIFT, _COUNT_MASK = 24, 16, 0xFFFF
_LOG = np.log(np.arange(1, MAX_DOCUMENTS + 2))
_PLACES = np.arange(MAX_DOCUMENTS, dtype=np.int64) << _PLACE_SHIFT


def _hashes(text: str, size: int) -> NDArray[np.uint64]:
    """One for each n-gram. The high bits are the good ones."""
    pad = "\x01" * (size - 1)
    points = np.frombuffer(f"{pad}{text.lower()}{pad}".encode("utf-32-le"), np.uint32)
    return np.correlate(points, _MULTIPLIERS[:size]).view(np.uint64)


def sketch(text: str, size: int) -> tuple[bytes, int]:
    """A bit for each n-gram's bucket, and the sum of the buckets' squared counts. See `similarity.unlikeness`."""
    counts = np.bincount((_hashes(text, size) >> _BUCKET_SHIFT).view(np.int64))
    return np.packbits(counts.astype(bool), bitorder="little").tobytes(), int(counts.dot(counts))


@lru_cache(maxsize=2048)
def _grams(text: str, size: int) -> NDArray[np.int64]:
    grams = _hashes(text, size).view(np.int64) >> _GRAM_SHIFT
    grams.sort()
    starts, counts = _runs(grams)
    return (grams[starts] << _GRAM_SHIFT) | counts


def _runs(ordered: NDArray[np.int64]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Where each run of equal values starts, and its length."""
    edges = np.empty(len(ordered) + 1, bool)
    edges[0] = edges[-1] = True
    np.not_equal(ordered[1:], ordered[:-1], out=edges[1:-1])
    places = edges.nonzero()[0]
    return places[:-1], places[1:] - places[:-1]


def mean_cosine(texts: Sequence[str], size: int) -> float:
    """For 2 to 256 texts of under 65,000 characters. The mean over pairs is (|sum of v|^2 - N) / (N (N - 1))."""
    total = len(texts)
    documents = [_grams(text, size) for text in texts]
    words = np.concatenate(documents)
    words |= _PLACES[:total].repeat([len(document) for document in documents])
    words.sort()
    starts, frequencies = _runs(words >> _GRAM_SHIFT)
    places = (words >> _PLACE_SHIFT) & 0xFF
    weights = (_LOG[total] + 1 - _LOG[frequencies]).repeat(frequencies) * (words & _COUNT_MASK)
    weights /= np.sqrt(np.bincount(places, weights * weights))[places]
    summed = np.add.reduceat(weights, starts)
    return (float((summed * summed).sum()) - total) / (total * (total - 1))
