from typing import Any

from pydantic import Field

from wastewatch.analysis.signals.signal import Row, SignalKind
from wastewatch.pricing.cache_terms import cache_terms
from wastewatch.runtime.settings import Section
from wastewatch.schemas.event import VARIABLE_KINDS
from wastewatch.schemas.phrases import counted


class Thresholds(Section):
    min_conversations: int = Field(5, ge=2, le=10**6, description="Conversations of one day that must start alike.")
    unread_share: float = Field(
        0.5, ge=0, le=1, description="Least share of those that came in time, and did not read it from the cache."
    )


class SharedPrefix(SignalKind):
    """Many conversations start alike, and the start is not read from the cache. Its dollars are net of writes."""

    name = "shared_prefix"
    rank = 2
    action = "cache_the_shared_prefix"
    quiet = "No long start that executions share goes uncached."
    unjudged = "No call shows both its tools or system prompt and what it read from the cache."
    dollars = "that caching might save"
    threshold = "min_conversations"
    is_saving = True
    Thresholds = Thresholds

    def value(self, row: Row) -> float:
        return float(row["calls"] + 1)

    def can_judge(self, service: Row, limits: Any) -> bool:
        return bool(service["has_starts"])

    def may_fire(self, day: Row, limits: Any) -> bool:
        return bool(day["unread_starts"] > 1)

    def note(self, row: Row) -> str:
        found = (
            f"{counted(row['calls'], 'conversation')} with {row['model']} began with about {row['start_tokens']:,} "
            "tokens of tools and system prompt that had just been sent, and did not read them from the cache"
        )
        causes = [cause for cause, _ in _causes(row)]
        return f"{found}: {', and '.join(causes)}." if causes else f"{found}."

    def advice(self, row: Row) -> str:
        terms = cache_terms(row["model"])
        otherwise = terms.hint or f"Mark its end for caching, with {terms.mark}."
        return " ".join(fix for _, fix in _causes(row)) or f"The start is the same each time. {otherwise}"


def _causes(row: Row) -> list[tuple[str, str]]:
    """Each with its fix."""
    causes = []
    if row["is_unmarked"]:
        fix = f"Mark the last block of the system prompt for caching, with {cache_terms(row['model']).mark}."
        causes.append(("the requests have no cache mark", fix))
    if row["tools_vary"]:
        causes.append(("the tools come in another order", "Send the tools in one fixed order."))
    if row["system_varies"]:
        kind = VARIABLE_KINDS.get(row["variable_kind"])
        place = (
            f"at about character {row['variable_character']:,}, in what looks like {kind}"
            if kind
            else "in a time or an id"
        )
        causes.append(
            (
                f"the system prompt changes {place}",
                "Move that value out of the system prompt and into the user's message.",
            )
        )
    return causes
