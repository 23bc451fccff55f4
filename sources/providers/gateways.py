"""What a gateway changes about who pays: answers from its cache, and OpenRouter's free variants."""

from collections.abc import Mapping
from typing import Any

_CACHE_STATUS = ("cf-aig-cache-status", "helicone-cache", "x-portkey-cache-status")
_CACHE_KEY = "x-litellm-cache-key"
"""LiteLLM sends it only with a hit."""

CACHE_HEADERS = frozenset({*_CACHE_STATUS, _CACHE_KEY})


def is_cache_hit(headers: Mapping[str, Any]) -> bool:
    """Whether a reply's headers say that no provider was called. Its body repeats the first reply's usage."""
    found = {name.lower(): value for name, value in headers.items()}
    return bool(found.get(_CACHE_KEY)) or any("hit" in str(found.get(name)).lower() for name in _CACHE_STATUS)


def was_free(requested: str, served: str, reported_cost_usd: float | None) -> bool:
    """A request for a free variant may be answered by a paid fallback. The reply often leaves out `:free`."""
    if not requested.lower().endswith(":free"):
        return False
    if reported_cost_usd is not None:
        return reported_cost_usd == 0
    asked, answered = (name.lower().rpartition("/")[2].removesuffix(":free") for name in (requested, served))
    date = answered.removeprefix(f"{asked}-").replace("-", "")
    return answered == asked or (date.isdecimal() and answered.startswith(asked))
