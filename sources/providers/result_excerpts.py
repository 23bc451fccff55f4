"""Which tool results carry an excerpt in their event: only those that a loop may be made of.

The worker decides whether to keep an excerpt, so that no emitter needs a setting. Leaving out the results of work
that advances keeps most events as small as they would be without excerpts.
"""

import re
from collections.abc import Iterable
from functools import lru_cache

from wastewatch.schemas.excerpts import excerpt

COMPARED_RESULTS = 32
OPENING_CHARS = 400
_OPENING_WORDS = 24
_WORD = re.compile(r"(?<![\w-])[^\W\d]+(?![\w-])")


def result_excerpts(results: list[str], earlier: Iterable[str], *, goes_on: bool) -> list[str]:
    """For each result, its excerpt if it starts like one of the request's earlier results, and otherwise nothing.

    A request may hold no earlier results because the provider or the agent keeps the history. Then any result may
    be a repeat, and has an excerpt if the reply `goes_on` to call a tool.
    """
    if not results:
        return []
    known = {_opening(text[:OPENING_CHARS]) for text in earlier}
    may_repeat = [_opening(text[:OPENING_CHARS]) in known if known else goes_on for text in results]
    return [_encodable(excerpt(text)) if carried else "" for text, carried in zip(results, may_repeat, strict=True)]


@lru_cache(maxsize=2048)
def _opening(text: str) -> str:
    """Its first words, without those that have digits: times and ids change from one repeat to the next."""
    return " ".join(_WORD.findall(text)[:_OPENING_WORDS])


def _encodable(text: str) -> str:
    return text if text.isascii() else text.encode(errors="replace").decode()
