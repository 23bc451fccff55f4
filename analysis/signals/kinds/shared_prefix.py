from typing import Any

from pydantic import Field

from wastewatch.analysis.signals.signal import Row, SignalKind
from wastewatch.pricing.cache_terms import cache_terms
from wastewatch.runtime.settings import Section
from wastewatch.schemas.event import VARIABLE_KINDS
from wastewatch.schemas.phrases import counted

_SAME_PROBLEMS = {
    "system_varies": "cache_miss:system",
    "tools_vary": "cache_miss:tools",
    "is_unmarked": "cache_miss:not_enabled",
}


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
        return bool(day["unread_starts"] > 1 and day["conversations"] >= limits.min_conversations)

    def same_problems(self, evidence: Row) -> list[str]:
        return [problem for sign, problem in _SAME_PROBLEMS.items() if evidence.get(sign)]

    def note(self, row: Row) -> str:
        causes = ", and ".join(cause for cause, _ in _causes(row))
        lead = f"{causes[0].upper()}{causes[1:]}, so" if causes else "The start is the same each time, yet"
        return (
            f"{lead} {counted(row['calls'], 'conversation')} with {row['model']} missed the cache on tools and a "
            f"system prompt of about {row['start_tokens']:,} tokens that had just been sent."
        )

    def advice(self, row: Row) -> str:
        return " ".join(fix for _, fix in _causes(row)) or _fix_for_steady_text(row)


def _causes(row: Row) -> list[tuple[str, str]]:
    """Each with its fix."""
    causes = []
    if row["is_unmarked"]:
        fix = f"Mark the last block of the system prompt for caching, with {cache_terms(row['model']).mark}."
        causes.append(("the requests have no cache mark", fix))
    if row["tools_vary"]:
        causes.append(("the tools come in another order", "Send the tools in one fixed order."))
    if row["system_varies"]:
        causes.append(_change_in_system(row))
    if row["is_head_unread"]:
        causes.append(("even the text before that is not read", _fix_for_steady_text(row)))
    return causes


def _fix_for_steady_text(row: Row) -> str:
    terms = cache_terms(row["model"])
    return terms.hint or f"Mark the end of the shared text for caching, with {terms.mark}."


def _change_in_system(row: Row) -> tuple[str, str]:
    cause, fix = "the system prompt changes", "out of the system prompt and into the user's message."
    if kind := VARIABLE_KINDS.get(row["variable_kind"]):
        place = f"at about character {row['variable_character']:,}, in what looks like {kind}"
        return f"{cause} {place}", f"Move that value {fix}"
    if row["to_character"]:
        place = f"between characters {row['from_character']:,} and {row['to_character']:,}"
        return f"{cause} {place}", f"Move what varies there, and anything that varies further down, {fix}"
    return f"{cause} from one conversation to the next", f"Move what varies {fix}"
