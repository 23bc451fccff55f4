from collections.abc import Iterator

from pydantic import Field

from wastewatch.runtime.settings import Section
from wastewatch.streams.engine.rule import CallContext, Finding, Rule
from wastewatch.streams.rules.common.repeats import Sightings, burn_of_repeats


class Thresholds(Section):
    window_seconds: float = Field(30, gt=0, le=3600, description="How far back reranks are counted.")
    min_calls: int = Field(2, ge=2, le=100, description="Identical reranks needed in the window.")


class RerankThrash(Rule[Thresholds, Sightings]):
    """The same documents are reranked for the same query again.

    ## What it finds
    `min_calls` successful rerank calls in the window that share model, query and documents. It is always a warning.

    ## Why it costs
    Each one is billed, and gives the same order. The burn is every repeat after the first.

    ## Example
    Two stages of one pipeline each rerank the retriever's results.

    ## What to check
    Find the second caller: a retry around the whole pipeline, or two components that each rerank.

    ## How to fix it
    Cache the order by a hash of model, query and documents. Ask for all scores once instead of for several `top_n`.

    ## When to ignore it
    You are measuring the reranker's speed.

    ## Where we differ
    TokenSentinel watches Cohere only; we watch Voyage too.
    """

    name = "rerank_thrash"
    rank = 12
    action = "cache_rerank_results_by_query_hash"
    sentence = "{model} reranked the same documents for the same query {call_count} times."
    kinds = frozenset({"rerank"})
    Thresholds = Thresholds
    Remembers = Sightings

    def check(self, call: CallContext, memory: Sightings) -> Iterator[Finding]:
        event = call.event
        content = event.inputs[0].hash if event.inputs else event.request_hash
        if not (content and event.succeeded):
            return
        subject = f"{event.model}/{content}"
        same = memory.add(call, subject, self.limits.window_seconds)
        if (further := len(same) - self.limits.min_calls) >= 0:
            evidence = {"request_hash": content, "call_count": len(same), "model": event.model}
            confidence = min(0.75 + 0.05 * further, 0.9)
            yield Finding(
                subject,
                confidence,
                evidence,
                burn_of_repeats(same),
                label=event.model or "unknown",
                problem=call.problems.of_request(event),
            )
