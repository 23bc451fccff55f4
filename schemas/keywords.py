"""Phrases that readers flag at the edge, so that rules can use them when an event carries no text."""

import re
from collections.abc import Sequence
from functools import lru_cache

CLASSIFICATION = (
    "classify",
    "categorize",
    "categorise",
    "label this",
    "which category",
    "yes or no",
    "true or false",
    "is this a",
    "is this an",
    "rate from 1",
    "rate this on a scale",
)
CORRECTION = (
    "no",
    "not",
    "wrong",
    "incorrect",
    "don't",
    "doesn't",
    "shouldn't",
    "isn't",
    "actually",
    "i meant",
    "instead",
    "rather",
)


def find_keywords(text: str, phrases: Sequence[str]) -> list[str]:
    """The phrases that stand in the text as whole words, in any letter case, with either apostrophe or none."""
    lower = text.lower()
    return [phrase for phrase in phrases if _part_of(phrase) in lower and _pattern(phrase).search(lower)]


@lru_cache(maxsize=1024)
def _part_of(phrase: str) -> str:
    """What each match has, and is far quicker to look for."""
    return max(re.split("[ '\u2019]", phrase.strip().lower()), key=len)


@lru_cache(maxsize=1024)
def _pattern(phrase: str) -> re.Pattern[str]:
    # The boundary is checked behind the first letter, so that the pattern starts with a literal.
    first, *rest = list(phrase.strip().lower())
    spelled = {"'": "['\u2019]?", "\u2019": "['\u2019]?", " ": r"\s+"}
    tail = "".join(spelled.get(char) or re.escape(char) for char in rest)
    return re.compile(rf"{re.escape(first)}(?<!\w.){tail}(?!\w)")
