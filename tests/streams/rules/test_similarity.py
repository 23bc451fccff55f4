import math
from collections import Counter
from itertools import combinations
from statistics import mean

import pytest
from hypothesis import given
from hypothesis import strategies as st

from wastewatch.streams.rules.common.similarity import mean_similarity, sketch, unlikeness


def plain_mean_cosine(texts, size):
    padded = ["\x01" * (size - 1) + text.lower() + "\x01" * (size - 1) for text in texts]
    counts = [Counter(text[n : n + size] for n in range(len(text) - size + 1)) for text in padded]
    holders = Counter(gram for count in counts for gram in count)
    vectors = [{g: n * (math.log((len(texts) + 1) / (holders[g] + 1)) + 1) for g, n in c.items()} for c in counts]
    return mean(
        sum(weight * b.get(gram, 0) for gram, weight in a.items()) / math.hypot(*a.values()) / math.hypot(*b.values())
        for a, b in combinations(vectors, 2)
    )


@given(st.lists(st.text("abAİ é😀", min_size=1, max_size=40), min_size=2, max_size=9), st.integers(3, 5))
def test_the_fast_cosine_is_the_plain_one(texts, size):
    fast = mean_similarity(texts, texts, "tfidf_charngram", size)
    assert fast == pytest.approx(plain_mean_cosine(texts, size), abs=1e-6)


def test_texts_that_were_not_captured_are_alike_only_if_their_hashes_are_equal():
    assert mean_similarity([""] * 4, ["a", "a", "a", "b"], "tfidf_charngram", 4) == 0.5
    assert mean_similarity([""] * 3, [""] * 3, "tfidf_charngram", 4) == 0


@given(st.lists(st.text("ab c", min_size=1, max_size=60), min_size=2, max_size=9), st.integers(3, 5))
def test_the_cheap_bound_is_never_below_the_cosine(texts, size):
    sketches = [sketch(text, size) for text in texts]
    unlike = sum(sum(unlikeness(one, sketches[:place])) for place, one in enumerate(sketches))
    assert 1 - unlike / (len(texts) * (len(texts) - 1)) >= plain_mean_cosine(texts, size) - 1e-9


def test_the_cheap_bound_tells_unlike_texts_apart():
    assert unlikeness(sketch("grep -rn invoice src", 4), [sketch("python -m pytest tests", 4)])[0] > 1.5
