"""What a row of the savings list is about, in a sentence without its full stop."""

from collections.abc import Mapping
from typing import Any

from wastewatch.schemas.phrases import listed

_VARYING = {"time": "A clock", "date": "A date", "id": "An id", "counter": "A counter"}
_BY_PROBLEM = {
    "cache_miss:tools": "Changing tool definitions defeat the cache",
    "cache_miss:history": "Edits to earlier messages defeat the cache",
    "cache_miss:settings": "A changing request option defeats the cache",
    "cache_miss:not_enabled": "The history is not marked for caching",
    "cache_miss:expired": "Pauses outlast the cache",
}


def title_of(problem: str, evidence: Mapping[str, Any], summary: str) -> str:
    """`summary` is that of the rule's playbook."""
    kind, _, detail = problem.partition(":")
    if problem == "cache_miss:system" or (kind == "shared_prefix" and evidence.get("system_varies")):
        what = _VARYING.get(str(evidence.get("kind") or evidence.get("variable_kind")), "Changing text")
        return f"{what} in the system prompt defeats the cache"
    by_kind = {
        "stuck": f"An agent gets stuck on {listed(detail.split('+'))}",
        "shared_prefix": "The start that conversations share is not read from the cache",
        "repeated_request": "The same request is paid for again and again",
    }
    return _BY_PROBLEM.get(problem) or by_kind.get(kind) or summary.removesuffix(".") or problem
